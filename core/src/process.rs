//! State that must not cross a `fork`: the child has none of the parent's other threads, and any
//! lock that one of them held stays locked.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// A number that changes in a forked child.
#[inline]
pub fn generation() -> u32 {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    extern "C" fn count_fork() {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }
    around_forks(&IS_WATCHING, None, None, Some(count_fork));
    FORKS.load(Ordering::Relaxed)
}

type Handler = Option<extern "C" fn()>;

/// Registers what is called before each fork, and after it in the parent and in the child. The flag is no `Once`, which
/// is a lock, so in a race the handlers can be registered twice.
#[inline]
#[cfg_attr(not(unix), allow(unused_variables))]
pub fn around_forks(is_done: &AtomicBool, before: Handler, parent: Handler, child: Handler) {
    #[cfg(unix)]
    if !is_done.load(Ordering::Acquire) {
        let [before, parent, child] = [before, parent, child].map(|own| own.map(|own| own as _));
        // SAFETY: the handlers are safe functions, which live as long as the process.
        unsafe { libc::pthread_atfork(before, parent, child) };
        is_done.store(true, Ordering::Release);
    }
}

/// A value that a forked child can neither reach nor drop.
pub struct Uninherited<T> {
    generation: u32,
    value: ManuallyDrop<T>,
}

impl<T> Uninherited<T> {
    /// Ties a value to this process.
    pub fn new(value: T) -> Self {
        Self { generation: generation(), value: ManuallyDrop::new(value) }
    }

    /// The value, in the process that made it.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        (self.generation == generation()).then_some(&self.value)
    }
}

impl<T> Drop for Uninherited<T> {
    fn drop(&mut self) {
        if self.get().is_some() {
            // SAFETY: this is the value's last use.
            unsafe { ManuallyDrop::drop(&mut self.value) }
        }
    }
}

/// A lazily made value that a forked child makes anew.
pub struct PerProcess<T> {
    current: AtomicPtr<Uninherited<OnceLock<T>>>,
    owns: PhantomData<OnceLock<T>>,
}

impl<T> PerProcess<T> {
    /// A cell with no value yet.
    pub const fn new() -> Self {
        Self { current: AtomicPtr::new(std::ptr::null_mut()), owns: PhantomData }
    }

    /// This process's value, if it has been made.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        self.cell(self.current.load(Ordering::Acquire))?.get()
    }

    /// This process's value.
    #[inline]
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        loop {
            let seen = self.current.load(Ordering::Acquire);
            match self.cell(seen) {
                Some(cell) => return cell.get_or_init(make),
                None => self.replace(seen),
            }
        }
    }

    #[inline]
    fn cell(&self, pointer: *const Uninherited<OnceLock<T>>) -> Option<&OnceLock<T>> {
        // SAFETY: a published cell is freed only when `self` drops; a replaced one is leaked.
        unsafe { pointer.as_ref() }?.get()
    }

    #[cold]
    fn replace(&self, stale: *mut Uninherited<OnceLock<T>>) {
        let fresh = Box::into_raw(Box::new(Uninherited::new(OnceLock::new())));
        if self.current.compare_exchange(stale, fresh, Ordering::AcqRel, Ordering::Acquire).is_err()
        {
            // SAFETY: another thread won, so `fresh` was never published.
            drop(unsafe { Box::from_raw(fresh) });
        }
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let current = *self.current.get_mut();
        if !current.is_null() {
            // SAFETY: it came from `Box::into_raw`, and no borrow of `self` is left.
            drop(unsafe { Box::from_raw(current) });
        }
    }
}
