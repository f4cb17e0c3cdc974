//! A stand-in for NVIDIA's libraries, for testing broken installations. The tests compile this file
//! once and copy it under each library's name. It moves memory, but computes nothing
//! unless `emulator.rs` is told to run kernels.
//!
//! Like the real ones, it crashes when called in a forked child or after its exit handler.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `DOUBLE_DRIVER` | The driver's copy, which keeps the shared state |
//! | `DOUBLE_VERSION` | The driver's CUDA version, such as `12040` |
//! | `DOUBLE_GPUS` | `capability/multiprocessors/free MiB/unified addressing`, comma-separated |
//! | `DOUBLE_FAIL` | `function=status`, comma-separated |
//! | `DOUBLE_LOSE_AT` | The launch from which every call fails with 700 |
//! | `DOUBLE_COMPUTES` | If set, single `f32` products are computed |
//! | `DOUBLE_NO_POOLS` | If set, the GPUs have no memory pools |
//! | `DOUBLE_DEAD_LINKS` | If set, peer copies report success and move nothing |
#![allow(non_snake_case)]

mod system;

use std::cell::Cell;
use std::env::var;
use std::ffi::CString;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering::SeqCst};
use system::{dlopen, dlsym};

unsafe extern "C" {
    fn atexit(handler: extern "C" fn()) -> i32;
    fn malloc(bytes: usize) -> *mut u8;
    fn free(memory: *mut u8);
}

static LAUNCHES: AtomicUsize = AtomicUsize::new(0);
static LIVE_OBJECTS: AtomicI64 = AtomicI64::new(0);
/// The calls that allocate, copy or launch: how many there have been, and which is to fail, and how.
static STEPS: AtomicI64 = AtomicI64::new(0);
static FAILING_STEP: AtomicI64 = AtomicI64::new(0);
static FAILING_STATUS: AtomicI64 = AtomicI64::new(0);
static TORN_DOWN: AtomicBool = AtomicBool::new(false);
static STARTED_BY: OnceLock<u32> = OnceLock::new();

thread_local! {
    /// The thread's context stack, one byte for each entry.
    static CONTEXTS: Cell<usize> = const { Cell::new(0) };
}

fn number(name: &str) -> Option<usize> {
    var(name).ok()?.parse().ok()
}

fn gpus() -> Vec<Vec<i32>> {
    let fields = |gpu: &str| gpu.split(['.', '/']).map(|field| field.parse().unwrap()).collect();
    var("DOUBLE_GPUS").unwrap().split_terminator(',').map(fields).collect()
}

/// The CUDA release that this copy's file name belongs to.
fn release() -> i32 {
    let path = system::own_path();
    let (stem, version) = path.rsplit_once(system::BEFORE_VERSION).unwrap();
    version[..2].parse::<i32>().unwrap() + i32::from(stem.ends_with("cufft"))
}

extern "C" fn tear_down() {
    TORN_DOWN.store(true, SeqCst);
    std::thread::sleep(std::time::Duration::from_millis(5));
}

/// What a call needs.
const ANY_TIME: u8 = 0;
const CONTEXT: u8 = 1;
const LAUNCH: u8 = 2;
const COPY: u8 = 3;

#[unsafe(no_mangle)]
extern "C" fn double_admit(needs: u8, objects: i64) -> i32 {
    if TORN_DOWN.load(SeqCst) || STARTED_BY.get().is_some_and(|&pid| pid != std::process::id()) {
        std::process::abort();
    }
    if needs == ANY_TIME {
        return 0;
    }
    if needs == LAUNCH && LAUNCHES.fetch_add(1, SeqCst) == 0 {
        unsafe { atexit(tear_down) };
    }
    if number("DOUBLE_LOSE_AT").is_some_and(|launch| LAUNCHES.load(SeqCst) >= launch) {
        return 700;
    }
    if CONTEXTS.get() == 0 {
        return 201;
    }
    let is_step = needs != CONTEXT || objects > 0;
    let (steps, failing) =
        (STEPS.fetch_add(is_step.into(), SeqCst) + i64::from(is_step), FAILING_STEP.load(SeqCst));
    match FAILING_STATUS.load(SeqCst) as i32 {
        700 if steps >= failing => return 700,
        status if status > 0 && is_step && steps == failing => return status,
        _ => {}
    }
    LIVE_OBJECTS.fetch_add(objects, SeqCst);
    0
}

#[unsafe(no_mangle)]
extern "C" fn double_steps() -> i64 {
    STEPS.load(SeqCst)
}

/// Counts the steps afresh. The status 700 is sticky.
#[unsafe(no_mangle)]
extern "C" fn double_fail_step(step: i64, status: i64) -> i64 {
    FAILING_STEP.store(step, SeqCst);
    FAILING_STATUS.store(status, SeqCst);
    STEPS.swap(0, SeqCst)
}

#[unsafe(no_mangle)]
extern "C" fn double_live_objects() -> i64 {
    LIVE_OBJECTS.load(SeqCst)
}

#[unsafe(no_mangle)]
extern "C" fn double_context_stack() -> usize {
    CONTEXTS.get()
}

fn admit(function: &str, needs: u8, objects: i64) -> i32 {
    static ADMIT: OnceLock<extern "C" fn(u8, i64) -> i32> = OnceLock::new();
    let failures = var("DOUBLE_FAIL").unwrap_or_default();
    if let Some(status) =
        failures.split(',').find_map(|failure| failure.strip_prefix(function)?.strip_prefix('='))
    {
        return status.parse().unwrap();
    }
    // The libraries tell their versions without a driver.
    if needs == ANY_TIME && !std::path::Path::new(&var("DOUBLE_DRIVER").unwrap()).exists() {
        return 0;
    }
    let status = ADMIT.get_or_init(|| unsafe {
        let driver = dlopen(CString::new(var("DOUBLE_DRIVER").unwrap()).unwrap().as_ptr(), 2);
        std::mem::transmute(dlsym(driver, c"double_admit".as_ptr()))
    })(needs, objects);
    // The libraries report the driver's failures as their own "execution failed".
    match status {
        1.. if function.starts_with("cublas") => 13,
        1.. if function.starts_with("cufft") => 6,
        _ => status,
    }
}

/// `[needs, objects made]` comes before each list of functions with one body. Trailing arguments are left out, which the
/// C calling convention allows.
macro_rules! exports {
    ($([$needs:ident, $objects:literal] [$($name:ident)+] $arguments:tt $body:block)*) => {
        $($(exports!(@one $needs $objects $name $arguments $body);)+)*
    };
    (@one $needs:ident $objects:literal $name:ident ($($argument:tt: $type:ty),*) $body:block) => {
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        unsafe extern "C" fn $name($($argument: $type),*) -> i32 {
            let status = crate::admit(stringify!($name), crate::$needs, $objects);
            if status == 0 {
                unsafe { $body };
            }
            status
        }
    };
}

mod emulator;

exports! {
    [ANY_TIME, 0] [cuInit]() { STARTED_BY.get_or_init(std::process::id); }
    [ANY_TIME, 0] [cuDriverGetVersion](out: *mut i32) { *out = number("DOUBLE_VERSION").unwrap() as i32 }
    [ANY_TIME, 0] [cuGetErrorName](_: i32, out: *mut usize) { *out = 0 }
    [ANY_TIME, 0] [cuDeviceGetCount cudaGetDeviceCount](out: *mut i32) { *out = gpus().len() as i32 }
    [ANY_TIME, 0] [cuDeviceGet](out: *mut i32, ordinal: i32) { *out = ordinal }
    [ANY_TIME, 0] [cuDeviceGetName](out: *mut u8) { out.copy_from(b"Double\0".as_ptr(), 7) }
    [ANY_TIME, 0] [cuDeviceTotalMem_v2](out: *mut usize) { *out = 8 << 30 }
    [ANY_TIME, 0] [cuDeviceGetAttribute](out: *mut i32, attribute: i32, device: i32) {
        let gpu = &gpus()[device as usize];
        *out = match attribute {
            75 => gpu[0],
            76 => gpu[1],
            16 => gpu[2],
            41 => gpu[4],
            13 => 1_500_000,
            115 => var("DOUBLE_NO_POOLS").is_err().into(),
            _ => 0,
        }
    }
    [ANY_TIME, 0] [cuDevicePrimaryCtxRetain](out: *mut usize, device: i32) { *out = device as usize + 1 }
    [ANY_TIME, 0] [cuDeviceCanAccessPeer](out: *mut i32) { *out = 1 }
    [CONTEXT, 0] [cuCtxEnablePeerAccess cuMemPoolSetAccess]() {}
    [COPY, 0] [cuMemcpyPeerAsync](to: *mut u8, _: usize, from: *const u8, _: usize, bytes: usize) {
        if var("DOUBLE_DEAD_LINKS").is_err() { to.copy_from(from, bytes) }
    }
    [ANY_TIME, 0] [cuCtxCreate_v2](out: *mut usize, _: u32, device: i32) {
        *out = device as usize + 0x11;
        CONTEXTS.set(CONTEXTS.get() << 8 | *out)
    }
    [ANY_TIME, 0] [cuDevicePrimaryCtxRelease_v2]() {}
    [ANY_TIME, 0] [cuCtxPushCurrent_v2](context: usize) { CONTEXTS.set(CONTEXTS.get() << 8 | context) }
    [ANY_TIME, 0] [cuCtxPopCurrent_v2](out: *mut usize) { *out = CONTEXTS.replace(CONTEXTS.get() >> 8) & 0xff }
    [CONTEXT, 0] [cuCtxGetStreamPriorityRange](low: *mut i32, high: *mut i32) { (*low, *high) = (0, -5) }
    [CONTEXT, 0] [cuMemGetInfo_v2](free: *mut usize, total: *mut usize) {
        (*free, *total) = ((gpus()[(CONTEXTS.get() & 0x0f) - 1][3] as usize) << 20, 8 << 30)
    }
    [CONTEXT, 1] [cuMemAlloc_v2 cuMemAllocFromPoolAsync cuMemHostAlloc](out: *mut *mut u8, bytes: usize) { *out = malloc(bytes) }
    [CONTEXT, 1] [cuMemPoolCreate cuStreamCreateWithPriority cuEventCreate
        cublasCreate_v2](out: *mut *mut u8) { *out = malloc(1) }
    [CONTEXT, -1] [cuMemFree_v2 cuMemFreeAsync cuMemPoolDestroy cuStreamDestroy_v2 cuEventDestroy_v2
        cuMemFreeHost cublasDestroy_v2](object: *mut u8) { free(object) }
    [CONTEXT, 0] [cuMemHostGetDevicePointer_v2](out: *mut usize, host: usize) { *out = host }
    [CONTEXT, 1] [cuMemHostRegister_v2 cufftCreate]() {}
    [CONTEXT, -1] [cuMemHostUnregister cufftDestroy]() {}
    [COPY, 0] [cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuMemcpyDtoDAsync_v2](
        to: *mut u8, from: *const u8, bytes: usize
    ) { to.copy_from(from, bytes) }
    [COPY, 0] [cuMemsetD8Async](to: *mut u8, byte: u8, bytes: usize) { to.write_bytes(byte, bytes) }
    [CONTEXT, 0] [cuCtxSynchronize cuStreamQuery cuStreamSynchronize cuStreamWaitEvent cuEventRecord
        cuEventQuery cuEventSynchronize cuEventElapsedTime cuMemPoolSetAttribute
        cuMemPoolGetAttribute cuMemPoolTrimTo cublasSetStream_v2 cublasSetWorkspace_v2 cublasSetMathMode
        cufftSetAutoAllocation cufftMakePlanMany64 cufftSetStream cufftSetWorkArea]() {}
    [LAUNCH, 0] [cublasGemmStridedBatchedEx cufftXtExec]() {}
    [LAUNCH, 0] [cublasGemmEx](
        _: usize, a_turned: i32, b_turned: i32, m: i32, n: i32, k: i32, alpha: &f32, a: *const f32, _: i32, a_leading: i32,
        b: *const f32, _: i32, b_leading: i32, beta: &f32, c: *mut f32, _: i32, c_leading: i32
    ) {
        let steps = |turned: i32, leading: i32| if turned == 0 { [1, leading as usize] } else { [leading as usize, 1] };
        let ([a_down, a_across], [b_down, b_across]) = (steps(a_turned, a_leading), steps(b_turned, b_leading));
        let columns = if var("DOUBLE_COMPUTES").is_ok() { n as usize } else { 0 };
        for (i, j) in (0..columns).flat_map(|j| (0..m as usize).map(move |i| (i, j))) {
            let sum: f32 = (0..k as usize).map(|t| *a.add(i * a_down + t * a_across) * *b.add(t * b_down + j * b_across)).sum();
            let at = c.add(i + j * c_leading as usize);
            *at = alpha * sum + if *beta == 0.0 { 0.0 } else { beta * *at };
        }
    }

    [ANY_TIME, 0] [cudaRuntimeGetVersion](out: *mut i32) { *out = release() * 1000 + 80 }
    [ANY_TIME, 0] [cublasGetProperty cufftGetProperty](part: i32, out: *mut i32) { *out = [release(), 8, 1][part as usize] }
    [ANY_TIME, 0] [nvrtcVersion](major: *mut i32, minor: *mut i32) { (*major, *minor) = (release(), 8) }
    [ANY_TIME, 0] [nvrtcGetNumSupportedArchs](out: *mut i32) { *out = 3 }
    [ANY_TIME, 0] [nvrtcGetSupportedArchs](out: *mut [i32; 3]) { *out = [[35, 50, 75][release() as usize - 11], 80, 90] }
}
