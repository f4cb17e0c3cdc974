//! Reports bad arguments as the reference library does, to handlers that the program can replace.

use crate::call::{Call, Interface};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt::Display;
use std::io::Write;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// Set while `cblas_xerbla` is given a position of the transposed, column-major call.
#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
pub(crate) static RowMajorStrg: AtomicI32 = AtomicI32::new(0);

/// Nothing here reads it, but programs that were linked with the reference library may.
#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
static CBLAS_CallFromC: AtomicI32 = AtomicI32::new(0);

/// The program's definition of a symbol, which the compiler would otherwise take to be ours.
fn overriding(name: &CStr, own: *const c_void) -> *const c_void {
    #[cfg(unix)]
    if let Some(found) =
        // SAFETY: the name ends in a NUL.
        std::ptr::NonNull::new(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) })
    {
        return found.as_ptr();
    }
    let _ = name;
    own
}

/// Maps a position in a row-major call to that in the transposed call, or back.
fn transposed_position(routine: &str, position: c_int) -> c_int {
    let exchanged: &[[c_int; 2]] = match routine.get(1..).unwrap_or_default() {
        "gemm" => &[[4, 5], [9, 11]],
        "gemmtr" => &[[9, 11]],
        "symm" | "hemm" => &[[4, 5]],
        "trmm" | "trsm" => &[[6, 7]],
        "gemv" => &[[3, 4]],
        "gbmv" => &[[3, 4], [5, 6]],
        "ger" | "geru" | "gerc" => &[[2, 3], [6, 8]],
        "her2" | "hpr2" => &[[6, 8]],
        _ => &[],
    };
    exchanged
        .iter()
        .find(|pair| pair.contains(&position))
        .map_or(position, |[a, b]| a + b - position)
}

/// Tells the handler about the first argument that is not valid. The handler need not return, so nothing
/// here has a destructor.
#[cold]
pub(crate) fn report(call: Call, arguments: &[(u8, bool)]) {
    let position = |&(fortran, _): &(u8, bool)| match call.interface {
        Interface::Fortran => fortran.into(),
        Interface::ColumnMajor => c_int::from(fortran) + 1,
        Interface::RowMajor => transposed_position(call.name, c_int::from(fortran) + 1),
    };
    let Some(position) = arguments.iter().filter(|argument| !argument.1).map(position).min() else {
        return;
    };
    let mut name = [0; 16];
    // SAFETY: the symbols have these types in every BLAS, and the name ends in a NUL.
    unsafe {
        if call.interface == Interface::Fortran {
            let _ = write!(&mut name[..], "{:6}", call.name);
            name.make_ascii_uppercase();
            let handler: unsafe extern "C" fn(*const u8, *const c_int, usize) =
                std::mem::transmute(overriding(c"xerbla_", xerbla_ as _));
            return handler(name.as_ptr(), &position, call.name.len().max(6));
        }
        let _ = write!(&mut name[..], "cblas_{}", call.name);
        let handler: unsafe extern "C" fn(c_int, *const c_char, *const c_char, ...) =
            std::mem::transmute(overriding(c"cblas_xerbla", cblas_xerbla as _));
        row_major_flag().store((call.interface == Interface::RowMajor).into(), Relaxed);
        handler(position, name.as_ptr().cast(), c"".as_ptr());
        row_major_flag().store(0, Relaxed);
    }
}

fn row_major_flag() -> &'static AtomicI32 {
    // SAFETY: every definition of it is a static `int`.
    unsafe { &*overriding(c"RowMajorStrg", RowMajorStrg.as_ptr().cast()).cast() }
}

fn complain(routine: &str, position: c_int) {
    let _ = writeln!(
        std::io::stderr(),
        "anyaccel: argument {position} of {routine} has an illegal value"
    );
}

/// The default handler. Unlike the reference library's, it lets the program go on.
#[unsafe(no_mangle)]
unsafe extern "C" fn xerbla_(name: *const u8, position: *const c_int, len: usize) {
    // C programs often leave the length out and end the name with a NUL.
    const LONGEST: usize = 32;
    // SAFETY: the name has `len` characters or ends earlier, and the position is an integer.
    let (name, position) = unsafe {
        let letters = (0..len.min(LONGEST)).map(|index| *name.add(index));
        (letters.take_while(u8::is_ascii_graphic).map(char::from).collect::<String>(), *position)
    };
    complain(&name, position);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn xerbla_array_(name: *const u8, len: *const c_int, position: *const c_int) {
    // SAFETY: the symbol has this type in every BLAS, and the program passes `len` characters.
    unsafe {
        let handler: unsafe extern "C" fn(*const u8, *const c_int, usize) =
            std::mem::transmute(overriding(c"xerbla_", xerbla_ as _));
        handler(name, position, (*len).max(0) as usize);
    }
}

/// The default handler for C. It ignores the format and what follows it.
#[unsafe(no_mangle)]
unsafe extern "C" fn cblas_xerbla(position: c_int, name: *const c_char) {
    // SAFETY: the name ends in a NUL.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    match row_major_flag().load(Relaxed) {
        0 => complain(&name, position),
        _ => complain(&name, transposed_position(name.trim_start_matches("cblas_"), position)),
    }
}

/// BLAS has no way to say that a valid call failed, and returning would pass a wrong answer off as right.
#[cold]
pub(crate) fn stop(call: Call, cause: &dyn Display) -> ! {
    let _ = writeln!(std::io::stderr(), "anyaccel: {} failed: {cause}", call.name);
    std::process::exit(1)
}
