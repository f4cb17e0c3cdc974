//! Threads that compile while the program goes on.

use crate::sys::life::{self, Permit};
use anyaccel_core::lock;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

const MAX_THREADS: usize = 4;

/// Whether a compilation has succeeded, once it has ended.
pub(crate) type Outcome = Arc<OnceLock<bool>>;
type Job = (Box<dyn FnOnce() -> bool + Send>, Outcome);

/// The jobs that wait, and how many threads there are.
static QUEUE: Mutex<(VecDeque<Job>, usize)> = Mutex::new((VecDeque::new(), 0));

/// A thread waits for its compilations when it ends. NVRTC adds exit handlers while it compiles, which would run before
/// ours, and tear it down under a thread that is using it. The main thread's destructors run before any of them.
struct Awaited(Vec<Outcome>);

impl Drop for Awaited {
    fn drop(&mut self) {
        let start = Instant::now();
        let is_busy = || self.0.iter().any(|outcome| outcome.get().is_none());
        while is_busy() && life::is_usable() && start.elapsed() < life::EXIT_GRACE {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

pub(crate) fn start(compile: impl FnOnce() -> bool + Send + 'static) -> Outcome {
    thread_local!(static AWAITED: RefCell<Awaited> = const { RefCell::new(Awaited(Vec::new())) });
    let outcome = Outcome::default();
    let _ = AWAITED.try_with(|awaited| {
        let outcomes = &mut awaited.borrow_mut().0;
        outcomes.retain(|outcome| outcome.get().is_none());
        outcomes.push(outcome.clone());
    });
    // One core is left to the program.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let (jobs, threads) = &mut *lock(&QUEUE);
    jobs.push_back((Box::new(compile), outcome.clone()));
    let spawn = || {
        std::thread::Builder::new().name("anyaccel-compile".into()).stack_size(16 << 20).spawn(work)
    };
    if *threads < (cores - 1).clamp(1, MAX_THREADS) && spawn().is_ok() {
        *threads += 1;
    } else if *threads == 0 {
        jobs.drain(..).for_each(|(_, outcome)| _ = outcome.set(false));
    }
    outcome
}

fn work() {
    let next = || {
        let (jobs, threads) = &mut *lock(&QUEUE);
        *threads -= usize::from(jobs.is_empty());
        jobs.pop_front()
    };
    while let Some((compile, outcome)) = next() {
        let _ = outcome.set(Permit::for_cleanup().is_some_and(|_permit| compile()));
    }
}
