//! The one function of Windows's that Rust's standard library needs and older versions of Wine lack.
#![no_std]

#[link(name = "advapi32")]
unsafe extern "system" {
    #[link_name = "SystemFunction036"]
    fn RtlGenRandom(bytes: *mut u8, len: u32) -> u8;
}

#[unsafe(no_mangle)]
unsafe extern "system" fn ProcessPrng(bytes: *mut u8, len: usize) -> i32 {
    // SAFETY: the caller gives room for `len` bytes, and the tests ask for only a few.
    unsafe { RtlGenRandom(bytes, len as u32) }.into()
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
