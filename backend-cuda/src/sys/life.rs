//! Whether CUDA may be called at all: not after a sticky error, in a forked child, or during exit.

use anyaccel_core::process::generation;
use anyaccel_core::{Error, ErrorKind, Result, bail};
use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// How long exit waits for calls in other threads, and they for the process to end.
pub(crate) const EXIT_GRACE: Duration = Duration::from_secs(10);
const NEVER: u32 = u32::MAX;

static STARTED_IN: AtomicU32 = AtomicU32::new(NEVER);
static LOST: OnceLock<Error> = OnceLock::new();
static EXITING: AtomicBool = AtomicBool::new(false);
static THREADS_INSIDE: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static RUNS_EXIT: Cell<bool> = const { Cell::new(false) };
}

/// Whether an ancestor process started CUDA, which then cannot be used here.
pub fn started_before_fork() -> bool {
    let started = STARTED_IN.load(SeqCst);
    started != NEVER && started != generation()
}

#[cold]
pub(crate) fn lose_all_devices(cause: &str, status: i32) -> Error {
    let message = format!("every CUDA device is lost for the rest of the process: {cause}");
    LOST.get_or_init(|| Error::with_code(ErrorKind::DeviceLost, message, status)).clone()
}

#[inline]
pub(crate) fn health() -> Result<()> {
    if started_before_fork() {
        bail!(DeviceLost, "CUDA was started before this process was forked");
    }
    LOST.get().map_or(Ok(()), |lost| Err(lost.clone()))
}

pub(crate) fn is_usable() -> bool {
    health().is_ok() && !EXITING.load(SeqCst)
}

/// Leave to call CUDA. Exit waits until no other thread has one.
pub(crate) struct Permit(PhantomData<*const ()>);

impl Permit {
    /// For loading libraries, after which a forked child must stay away from CUDA.
    pub(crate) fn to_start() -> Result<Self> {
        let _ = STARTED_IN.compare_exchange(NEVER, generation(), SeqCst, SeqCst);
        Self::new()
    }

    #[inline]
    pub(crate) fn new() -> Result<Self> {
        health()?;
        if let Some(permit) = Self::for_cleanup() {
            return Ok(permit);
        }
        // An error would only make this thread panic while the process is ending cleanly.
        if EXITING.load(SeqCst) && !RUNS_EXIT.get() {
            std::thread::sleep(EXIT_GRACE);
        }
        health()?;
        bail!(DeviceLost, "the process is exiting")
    }

    /// For destructors, which have nothing to do if CUDA is gone.
    #[inline]
    pub(crate) fn for_cleanup() -> Option<Self> {
        health().ok()?;
        let outermost = DEPTH.replace(DEPTH.get() + 1) == 0;
        if outermost {
            THREADS_INSIDE.fetch_add(1, SeqCst);
        }
        let permit = Self(PhantomData);
        (!outermost || !EXITING.load(SeqCst)).then_some(permit)
    }
}

impl Drop for Permit {
    #[inline]
    fn drop(&mut self) {
        if DEPTH.replace(DEPTH.get() - 1) == 1 {
            THREADS_INSIDE.fetch_sub(1, SeqCst);
        }
    }
}

/// Puts our exit handler ahead of any that a library has just registered. They register theirs on
/// first use of a feature, and the last one registered runs first.
pub(crate) fn guard_exit() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let calls = CALLS.fetch_add(1, SeqCst);
    // First uses come early, and each registration keeps a little memory. On Windows, a DLL's handlers
    // always run after ours, and registering would block on a lock that exit holds while it waits for us.
    if calls == 0 || cfg!(unix) && (calls < 1024 || calls.is_power_of_two()) {
        // SAFETY: the handler only uses statics and never unwinds.
        unsafe { libc::atexit(drain) };
    }
}

extern "C" fn drain() {
    RUNS_EXIT.set(true);
    if started_before_fork() || EXITING.swap(true, SeqCst) {
        return;
    }
    let (start, own) = (Instant::now(), DEPTH.get().min(1));
    while THREADS_INSIDE.load(SeqCst) > own && start.elapsed() < EXIT_GRACE {
        std::thread::sleep(Duration::from_millis(1));
    }
}
