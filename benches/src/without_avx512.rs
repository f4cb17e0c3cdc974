//! Hides AVX-512 from this process, so that one machine can time the AVX2 loops too.
//!
//! We and every Rust peer ask the standard library, which reads `cpuid` once. Linux can make that
//! instruction trap, and the handler then answers in its place.

use crate::Outcome;
use libc::{REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RIP, SIGSEGV, c_int, c_long, c_void};

const ARCH_SET_CPUID: c_long = 0x1012;
const EXTENDED_FEATURES: u32 = 7;
const AVX512F: u32 = 1 << 16;
const CPUID_BYTES: i64 = 2;

fn allow_cpuid(is_allowed: bool) -> bool {
    // SAFETY: the call changes only whether this thread's `cpuid` traps.
    unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_SET_CPUID, c_long::from(is_allowed)) == 0 }
}

extern "C" fn answer(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes the interrupted thread's context to a handler that has `SA_SIGINFO`.
    let registers = unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
    let [leaf, subleaf] = [REG_RAX, REG_RCX].map(|name| registers[name as usize] as u32);
    allow_cpuid(true);
    // SAFETY: every x86-64 processor has the instruction. Rust before 1.94 does not know that.
    #[allow(unused_unsafe)]
    let found = unsafe { std::arch::x86_64::__cpuid_count(leaf, subleaf) };
    allow_cpuid(false);
    let ebx =
        if (leaf, subleaf) == (EXTENDED_FEATURES, 0) { found.ebx & !AVX512F } else { found.ebx };
    for (name, value) in
        [(REG_RAX, found.eax), (REG_RBX, ebx), (REG_RCX, found.ecx), (REG_RDX, found.edx)]
    {
        registers[name as usize] = value.into();
    }
    registers[REG_RIP as usize] += CPUID_BYTES;
}

/// Must come before anything asks for a feature, and before any other thread starts.
pub fn hide() -> Outcome {
    // SAFETY: zeros are a valid `sigaction`. Nothing but `cpuid` faults while the handler is in place, and
    // OpenBLAS's variable is set while there is one thread.
    let is_hidden = unsafe {
        let [mut ours, mut earlier]: [libc::sigaction; 2] = std::mem::zeroed();
        (ours.sa_sigaction, ours.sa_flags) = (answer as *const () as usize, libc::SA_SIGINFO);
        libc::sigaction(SIGSEGV, &ours, &mut earlier);
        let is_hidden = allow_cpuid(false) && !is_x86_feature_detected!("avx512f");
        allow_cpuid(true);
        libc::sigaction(SIGSEGV, &earlier, std::ptr::null_mut());
        std::env::set_var("OPENBLAS_CORETYPE", "Haswell");
        is_hidden
    };
    if is_hidden { Ok(()) } else { Err("this machine cannot trap cpuid".into()) }
}
