//! The dynamic loader, under Unix's names on Windows too.

pub use platform::*;

#[cfg(unix)]
mod platform {
    use std::ffi::{CStr, c_char, c_void};

    unsafe extern "C" {
        pub fn dlopen(path: *const c_char, flags: i32) -> *mut c_void;
        pub fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
        pub fn dlclose(library: *mut c_void) -> i32;
        fn dladdr(address: *const c_void, info: *mut [*const c_char; 4]) -> i32;
    }

    /// What comes before the version in a library's file name.
    pub const BEFORE_VERSION: &str = ".so.";

    pub fn own_path() -> String {
        let mut info = [std::ptr::null(); 4];
        unsafe { dladdr(own_path as *const c_void, &mut info) };
        unsafe { CStr::from_ptr(info[0]) }.to_str().unwrap().into()
    }
}

#[cfg(windows)]
mod platform {
    use std::ffi::{c_char, c_void};

    #[link(name = "kernel32")]
    unsafe extern "system" {
        #[link_name = "GetProcAddress"]
        pub fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
        #[link_name = "FreeLibrary"]
        pub fn dlclose(library: *mut c_void) -> i32;
        fn LoadLibraryA(path: *const c_char) -> *mut c_void;
        fn GetModuleHandleExW(flags: u32, address: *const c_void, module: *mut usize) -> i32;
        fn GetModuleFileNameW(module: usize, path: *mut u16, capacity: u32) -> u32;
    }

    pub const BEFORE_VERSION: &str = "64_";
    const BY_ADDRESS: u32 = 4;

    pub unsafe fn dlopen(path: *const c_char, _: i32) -> *mut c_void {
        unsafe { LoadLibraryA(path) }
    }

    pub fn own_path() -> String {
        let (mut module, mut path) = (0, [0; 1024]);
        unsafe { GetModuleHandleExW(BY_ADDRESS, own_path as *const c_void, &mut module) };
        let len = unsafe { GetModuleFileNameW(module, path.as_mut_ptr(), 1024) };
        String::from_utf16_lossy(&path[..len as usize])
    }
}
