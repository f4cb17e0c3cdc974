//! Threads that help the caller. The caller always works too and never waits for a helper to
//! start, so a busy pool makes a call slower but cannot stall it.

use anyaccel_core::process::PerProcess;
use anyaccel_core::{Result, lock};
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// Parking and waking cost about this long, so a shorter wait is better spent spinning.
const SPIN: Duration = Duration::from_micros(100);

/// A lazily started pool.
pub struct Workers {
    threads: usize,
    pool: PerProcess<Option<ThreadPool>>,
    /// Those whose work is large enough to share.
    callers: PerProcess<AtomicUsize>,
    /// For code that calls rayon itself. Its threads spin, so it serves one caller at a time.
    idle_pool: PerProcess<Mutex<Option<ThreadPool>>>,
}

impl Workers {
    /// The simple operations that make another thread worth waking.
    pub const GRAIN: f64 = 4e5;

    pub(crate) fn new(threads: usize) -> Self {
        Self {
            threads,
            pool: PerProcess::new(),
            callers: PerProcess::new(),
            idle_pool: PerProcess::new(),
        }
    }

    /// How many threads `work` can keep busy if each should get at least `grain` of it.
    #[inline]
    pub fn width(&self, work: f64, grain: f64) -> usize {
        ((work / grain) as usize).clamp(1, self.threads)
    }

    /// Calls `task(thread, index)` for each index below `tasks`. `thread` is below `width`, and
    /// no two calls that run at once have the same.
    pub fn for_each(&self, width: usize, tasks: usize, task: &(dyn Fn(usize, usize) + Sync)) {
        if width.min(tasks) <= 1 {
            return (0..tasks).for_each(|index| task(0, index));
        }
        // Callers share the threads. Where they fill the cores themselves, helpers only get in the way.
        let caller = Caller::new(self.callers.get_or_init(AtomicUsize::default));
        self.for_each_transfer(width.min(self.threads / caller.of), tasks, task);
    }

    /// [`for_each`](Self::for_each) whatever other callers there are, for tasks that often wait.
    pub fn for_each_transfer(
        &self,
        width: usize,
        tasks: usize,
        task: &(dyn Fn(usize, usize) + Sync),
    ) {
        let helpers = width.min(tasks).saturating_sub(1);
        let Some(pool) = (helpers > 0).then(|| self.pool()).flatten() else {
            return (0..tasks).for_each(|index| task(0, index));
        };
        // SAFETY: only the lifetime changes. `Closing` keeps this call from ending, even by a
        // panic, while a helper is inside the job, and lets none in afterwards.
        let task =
            unsafe { std::mem::transmute::<&(dyn Fn(usize, usize) + Sync + '_), Task>(task) };
        let job = Arc::new(Job {
            task,
            tasks,
            next: 0.into(),
            inside: 0.into(),
            panicked: false.into(),
            caller: thread::current(),
        });
        let closing = Closing(&job);
        for helper in 1..=helpers {
            let job = job.clone();
            pool.spawn(move || job.help(helper));
        }
        job.work(0);
        drop(closing);
        assert!(!job.panicked.load(Ordering::Relaxed), "a worker thread panicked");
    }

    /// Like [`for_each`](Self::for_each), handing out a few ranges of `0..len` to each thread.
    pub fn for_ranges(
        &self,
        width: usize,
        len: usize,
        task: &(dyn Fn(usize, Range<usize>) + Sync),
    ) {
        if width == 1 {
            return task(0, 0..len);
        }
        let step = len.div_ceil(4 * width).max(1);
        self.for_each(width, len.div_ceil(step), &|thread, index| {
            task(thread, index * step..len.min((index + 1) * step));
        });
    }

    /// Gives each item to one of up to `width` threads. Items can be parts of mutable slices.
    #[inline]
    pub fn share<I: Iterator + Send>(&self, width: usize, items: I, task: impl Fn(I::Item) + Sync) {
        let items = Mutex::new(items);
        let drain = |_, _| {
            let next = || lock(&items).next();
            while let Some(item) = next() {
                task(item);
            }
        };
        self.for_each(width, width, &drain);
    }

    /// [`share`](Self::share) for a task that can fail. Every item is tried, and one of the errors is returned.
    #[inline]
    pub fn try_share<I: Iterator + Send>(
        &self,
        width: usize,
        items: I,
        task: impl Fn(I::Item) -> Result<()> + Sync,
    ) -> Result<()> {
        let failure = OnceLock::new();
        self.share(width, items, |item| _ = task(item).map_err(|error| failure.set(error)));
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// Calls `work`, which uses rayon itself, with the number of parts to cut it into: `width`, or 1
    /// if no thread can be had. It does not depend on other callers, so results repeat.
    pub fn in_own_pool<R: Send>(&self, width: usize, work: impl FnOnce(usize) -> R + Send) -> R {
        if width == 1 {
            return work(1);
        }
        let caller = Caller::new(self.callers.get_or_init(AtomicUsize::default));
        let idle = self.idle_pool.get_or_init(Mutex::default);
        // Nobody waits for the resident pool: a later caller starts its own share of threads.
        let resident = lock(idle).take();
        let share = (self.threads / caller.of).max(1);
        let Some(pool) = resident.or_else(|| start_pool(share)) else { return work(1) };
        let outcome = install_without_stealing(&pool, width, work);
        if pool.current_num_threads() == self.threads {
            lock(idle).get_or_insert(pool);
        }
        outcome
    }

    fn pool(&self) -> Option<&ThreadPool> {
        self.pool.get_or_init(|| start_pool(self.threads - 1)).as_ref()
    }
}

/// `None` where the system refuses more threads: the caller then does all the work.
fn start_pool(threads: usize) -> Option<ThreadPool> {
    let builder = ThreadPoolBuilder::new().num_threads(threads);
    builder.thread_name(|index| format!("anyaccel-cpu-{index}")).build().ok()
}

/// A worker of another pool would run that pool's tasks while it waited in `install`, under whatever
/// locks and thread-local state our caller has. So a plain thread waits in its place.
fn install_without_stealing<R: Send>(
    pool: &ThreadPool,
    width: usize,
    work: impl FnOnce(usize) -> R + Send,
) -> R {
    if rayon::current_thread_index().is_none() {
        return pool.install(|| work(width));
    }
    let mut work = Some(work);
    let mut run = |width| work.take().expect("the work runs once")(width);
    let waited = thread::scope(|scope| {
        let waiter = thread::Builder::new().spawn_scoped(scope, || pool.install(|| run(width)));
        waiter.map(|waiter| waiter.join().unwrap_or_else(|panic| resume_unwind(panic)))
    });
    waited.unwrap_or_else(|_| run(1))
}

/// Counts as one `of` so many until it is dropped.
struct Caller<'a> {
    count: &'a AtomicUsize,
    of: usize,
}

impl<'a> Caller<'a> {
    fn new(count: &'a AtomicUsize) -> Self {
        Self { count, of: count.fetch_add(1, Ordering::Relaxed) + 1 }
    }
}

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        self.count.fetch_sub(1, Ordering::Relaxed);
    }
}

type Task = *const (dyn Fn(usize, usize) + Sync);

struct Job {
    task: Task,
    tasks: usize,
    next: AtomicUsize,
    /// The helpers at work, plus `CLOSED` once no more may join.
    inside: AtomicUsize,
    panicked: AtomicBool,
    caller: Thread,
}

const CLOSED: usize = 1 << (usize::BITS - 1);

// SAFETY: `task` points to a `Sync` closure, and the other fields are `Send` and `Sync`.
unsafe impl Send for Job {}
// SAFETY: as for `Send`.
unsafe impl Sync for Job {}

impl Job {
    fn work(&self, thread: usize) {
        // SAFETY: only the caller, and helpers that it is bound to wait for, get here.
        let task = unsafe { &*self.task };
        let claim = || Some(self.next.fetch_add(1, Ordering::Relaxed)).filter(|&i| i < self.tasks);
        while let Some(index) = claim() {
            task(thread, index);
        }
    }

    fn help(&self, thread: usize) {
        let enter = |inside: usize| (inside < CLOSED).then_some(inside + 1);
        if self.inside.fetch_update(Ordering::Acquire, Ordering::Relaxed, enter).is_ok() {
            if catch_unwind(AssertUnwindSafe(|| self.work(thread))).is_err() {
                self.panicked.store(true, Ordering::Relaxed);
            }
            if self.inside.fetch_sub(1, Ordering::Release) == CLOSED + 1 {
                self.caller.unpark();
            }
        }
    }
}

struct Closing<'a>(&'a Job);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        self.0.inside.fetch_or(CLOSED, Ordering::AcqRel);
        let start = Instant::now();
        while self.0.inside.load(Ordering::Acquire) != CLOSED {
            if start.elapsed() < SPIN {
                thread::yield_now();
            } else {
                thread::park();
            }
        }
    }
}
