//! The double's compiler, modules and textures. With `DOUBLE_CXX` set, that host compiler builds each
//! kernel against `gpu.h`, trapping undefined behaviour, and a launch runs it. Each library that
//! `DOUBLE_NVRTC` lists must accept the kernel too. Otherwise a launch does nothing.

use super::system::{dlclose, dlopen, dlsym};
use super::{CONTEXT, LAUNCH, admit};
use std::env::{split_paths, temp_dir, var_os};
use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

const MAGIC: &[u8; 8] = b"emulated";
const INLINE_PTX: [(&str, &str); 4] = [
    (r#"asm volatile("prefetch.global.L2 [%0];" : : "l"(address))"#, "(void)address"),
    (r#"asm("mov.b32 %0, %1;" : "=r"(copy) : "r"(x))"#, "copy = x"),
    (r#"asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits))"#, "wide = from_half(x.bits)"),
    (r#"asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(x))"#, "narrow.bits = to_half(x)"),
];

struct Program {
    source: CString,
    /// The image, or the log.
    output: Vec<u8>,
}

fn scratch(extension: &str) -> PathBuf {
    static FILES: AtomicUsize = AtomicUsize::new(0);
    temp_dir().join(format!(
        "double-{}-{}.{extension}",
        std::process::id(),
        FILES.fetch_add(1, SeqCst)
    ))
}

unsafe fn open(path: &Path) -> *mut c_void {
    let library =
        unsafe { dlopen(CString::new(path.as_os_str().as_encoded_bytes()).unwrap().as_ptr(), 2) };
    assert!(!library.is_null(), "cannot open {path:?}");
    library
}

unsafe fn check_with_nvrtc(
    path: &Path,
    source: &CStr,
    count: i32,
    options: *const *const c_char,
) -> Result<(), Vec<u8>> {
    type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> i32;
    let (mut program, mut len) = (0usize, 0usize);
    unsafe {
        for neighbour in path.parent().unwrap().read_dir().unwrap().map(|entry| entry.unwrap()) {
            if neighbour.file_name().to_string_lossy().starts_with("libnvrtc-builtins.so") {
                open(&neighbour.path());
            }
        }
        let library = open(path);
        let call = |name: &CStr, a, b, c| {
            std::mem::transmute::<_, Function>(dlsym(library, name.as_ptr()))(a, b, c, 0, 0, 0)
        };
        call(c"nvrtcCreateProgram", &raw mut program as usize, source.as_ptr() as usize, 0);
        let status = call(c"nvrtcCompileProgram", program, count as usize, options as usize);
        call(c"nvrtcGetProgramLogSize", program, &raw mut len as usize, 0);
        let mut log = vec![0u8; len];
        call(c"nvrtcGetProgramLog", program, log.as_mut_ptr() as usize, 0);
        call(c"nvrtcDestroyProgram", &raw mut program as usize, 0, 0);
        if status == 0 { Ok(()) } else { Err(log) }
    }
}

fn build(compiler: &OsStr, source: &str) -> Result<Vec<u8>, Vec<u8>> {
    let has_barriers = source.contains("__syncthreads")
        && !["{ map(job); }", "{ spread(job); }"].iter().any(|entry| source.contains(entry));
    let team = source.split_once("unsigned TEAM = ").and_then(|(_, rest)| rest.split_once(';'));
    let team = team.map_or("0", |(threads, _)| threads);
    let mut text = format!(
        "#define HAS_BARRIERS {has_barriers}\n#define TEAM_THREADS {team}\n{}\n{source}\n",
        include_str!("gpu.h")
    );
    for (assembly, replacement) in INLINE_PTX {
        text = text.replace(assembly, replacement);
    }
    for declaration in source.split("__global__ void ").skip(1) {
        let rest = declaration
            .strip_prefix("__launch_bounds__")
            .map_or(declaration, |rest| rest.split_once(' ').unwrap().1);
        text += &format!("EXPORT({})\n", rest.split_once('(').unwrap().0);
    }
    let (input, library) = (scratch("cpp"), scratch("so"));
    std::fs::write(&input, text).unwrap();
    let flags = "-std=c++17 -Og -w -s -shared -fPIC -fwhole-program -fno-strict-aliasing -ffp-contract=off -U_FORTIFY_SOURCE \
        -fno-gnu-unique -fcf-protection=none -fsanitize=undefined,float-cast-overflow -fsanitize-undefined-trap-on-error";
    let output = Command::new(compiler)
        .args(flags.split_whitespace())
        .arg(&input)
        .arg("-o")
        .arg(&library)
        .output()
        .unwrap();
    let image = std::fs::read(&library).map_err(|_| output.stderr);
    [input, library].iter().for_each(|file| _ = std::fs::remove_file(file));
    image.map(|image| [MAGIC, &image.len().to_ne_bytes(), &*image].concat())
}

/// Mirrors `EmulatedTexture` in gpu.h.
#[repr(C)]
struct Texture {
    values: *const f32,
    lens: [usize; 3],
    modes_and_filter: [i32; 4],
    border: f32,
    channels: u32,
}

struct Array {
    lens: [usize; 3],
    channels: usize,
    holds_bytes: bool,
    values: Vec<f32>,
}

/// Like `exports!`, for bodies that give a status.
macro_rules! fallible {
    ($([$needs:expr, $objects:literal] $name:ident($($argument:tt: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        unsafe extern "C" fn $name($($argument: $type),*) -> i32 {
            match admit(stringify!($name), $needs, $objects) {
                0 => unsafe { $body },
                status => status,
            }
        }
    )*};
}

exports! {
    [ANY_TIME, 0] [nvrtcCreateProgram](out: *mut *mut Program, source: *const c_char) {
        *out = Box::into_raw(Box::new(Program { source: CStr::from_ptr(source).into(), output: Vec::new() }))
    }
    [ANY_TIME, 0] [nvrtcDestroyProgram](program: *mut *mut Program) { drop(Box::from_raw(*program)) }
    [ANY_TIME, 0] [nvrtcGetCUBINSize nvrtcGetPTXSize nvrtcGetProgramLogSize](program: &Program, out: *mut usize) {
        *out = program.output.len()
    }
    [ANY_TIME, 0] [nvrtcGetCUBIN nvrtcGetPTX nvrtcGetProgramLog](program: &Program, out: *mut u8) {
        out.copy_from(program.output.as_ptr(), program.output.len())
    }
    [CONTEXT, -1] [cuModuleUnload](module: *mut c_void) { if !module.is_null() { dlclose(module); } }
    [CONTEXT, 0] [cuFuncGetAttribute](out: *mut i32) { *out = 32 }
    [CONTEXT, 0] [cuFuncSetAttribute]() {}

    [CONTEXT, 1] [cuArray3DCreate_v2](out: *mut *mut Array, descriptor: &[usize; 4]) {
        let lens = [0, 1, 2].map(|axis| descriptor[axis].max(1));
        let (holds_bytes, channels) = (descriptor[3] as u32 == 1, descriptor[3] >> 32);
        let values = vec![f32::NAN; lens.iter().product::<usize>() * channels];
        *out = Box::into_raw(Box::new(Array { lens, channels, holds_bytes, values }))
    }
    [CONTEXT, -1] [cuArrayDestroy](array: *mut Array) { drop(Box::from_raw(array)) }
    // The descriptors are read as words, at the offsets that cuda.h gives their fields.
    [CONTEXT, 0] [cuMemcpy3DAsync_v2](copy: &[usize; 25]) {
        let Array { lens: [width, height, depth], channels, holds_bytes, values } = &mut *(copy[18] as *mut Array);
        let row = *width * *channels * if *holds_bytes { 1 } else { 4 };
        assert_eq!([copy[4] as u32, copy[15] as u32], [1, 3]);
        assert_eq!([copy[9], copy[10], copy[22], copy[23], copy[24]], [row, *height, row, *height, *depth]);
        for (position, value) in values.iter_mut().enumerate() {
            let fraction = || f32::from(*(copy[5] as *const u8).add(position)) / 255.0;
            *value = if *holds_bytes { fraction() } else { *(copy[5] as *const f32).add(position) };
        }
    }
    [CONTEXT, 1] [cuTexObjectCreate](out: *mut *mut Texture, resource: &[usize; 18], sampling: &[i32; 26]) {
        let array = &*(resource[1] as *const Array);
        assert_eq!((resource[0] as u32, sampling[4]), (0, 2));
        let (values, lens, border) = (array.values.as_ptr(), array.lens, f32::from_bits(sampling[10] as u32));
        *out = Box::into_raw(Box::new(Texture { values, lens, modes_and_filter: *sampling.first_chunk().unwrap(), border, channels: array.channels as u32 }))
    }
    [CONTEXT, -1] [cuTexObjectDestroy](texture: *mut Texture) { drop(Box::from_raw(texture)) }
}

fallible! {
    [super::ANY_TIME, 0] nvrtcCompileProgram(program: &mut Program, count: i32, options: *const *const c_char) {
        // A machine with the libraries alone has no header to include, and no path to look on.
        let mut given = std::slice::from_raw_parts(options, count as usize).iter().map(|&option| CStr::from_ptr(option).to_string_lossy());
        if program.source.to_string_lossy().contains("#include") || given.any(|option| option.starts_with("-I") || option.contains("include")) {
            program.output = b"the toolkit's headers are hidden".to_vec();
            return 6;
        }
        let real = var_os("DOUBLE_NVRTC").unwrap_or_default();
        let mut real = split_paths(&real).filter(|path| path.is_file());
        let outcome = real.try_for_each(|path| check_with_nvrtc(&path, &program.source, count, options)).and_then(|()| {
            var_os("DOUBLE_CXX").map_or(Ok(vec![0; 8]), |compiler| build(&compiler, program.source.to_str().unwrap()))
        });
        let status = if outcome.is_ok() { 0 } else { 6 };
        program.output = outcome.unwrap_or_else(|log| log);
        status
    }
    [CONTEXT, 1] cuModuleLoadData(out: *mut *mut c_void, image: *const [u8; 8]) {
        *out = null_mut();
        if *image == *MAGIC {
            let (file, len) = (scratch("loaded"), usize::from_ne_bytes(*image.add(1)));
            std::fs::write(&file, std::slice::from_raw_parts(image.add(2).cast::<u8>(), len)).unwrap();
            *out = open(&file);
            std::fs::remove_file(file).unwrap();
        }
        0
    }
    [CONTEXT, 0] cuModuleGetFunction(out: *mut *const c_void, module: *mut c_void, name: *const c_char) {
        let name = CString::new([b"emulate_", CStr::from_ptr(name).to_bytes()].concat()).unwrap();
        *out = if module.is_null() { null() } else { dlsym(module, name.as_ptr()) };
        if module.is_null() || !(*out).is_null() { 0 } else { 500 }
    }
    [LAUNCH, 0] cuLaunchKernel(
        function: Option<unsafe extern "C" fn(*const u32, usize)>,
        x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, _: u32, _: usize, parameters: usize
    ) {
        let sizes = [x, y, z, width, height, depth];
        let is_valid = !sizes.contains(&0) && y.max(z) <= 65_535 && width * height * depth <= 1024;
        function.filter(|_| is_valid).inspect(|run| run(sizes.as_ptr(), parameters));
        (!is_valid).into()
    }
}
