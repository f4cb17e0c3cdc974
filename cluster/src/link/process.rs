//! The process's links, the one thread that may use them, and their end.

use super::{Link, wait};
use crate::mpi::{Launcher, Mpi};
use anyaccel::Result;
use anyaccel_core::process::generation;
use anyaccel_core::{bail, lock};
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, OnceLock, TryLockError};
use std::thread::{self, ThreadId};

/// Every MPI call is made under this lock.
static LINKS: Mutex<Links> = Mutex::new(Links { open: BTreeMap::new(), made: 0 });
static OWNER: OnceLock<Owner> = OnceLock::new();

struct Links {
    open: BTreeMap<u64, Link>,
    made: u64,
}

struct Owner {
    mpi: Mpi,
    /// Two threads' calls could come in another order on each rank.
    thread: ThreadId,
    generation: u32,
}

impl Owner {
    fn check(&self) -> Result<()> {
        if self.generation != generation() {
            bail!(Cluster, "the cluster belongs to the process that forked this one");
        }
        if self.thread != thread::current().id() {
            bail!(Cluster, "only the thread that first joined a cluster may communicate");
        }
        Ok(())
    }
}

/// This rank's place in one link. Dropping it tells the others.
pub(crate) struct Membership(u64);

impl Membership {
    /// Joins the whole job. There is none if neither a launcher nor the program has started MPI.
    pub(crate) fn of_job() -> Result<Option<Self>> {
        let launcher = Launcher::find();
        let start =
            || Mpi::of_program().or_else(|error| launcher.as_ref().map_or(Err(error), Mpi::start));
        if launcher.is_none() && OWNER.get().is_none() && Mpi::of_program().is_err() {
            return Ok(None);
        }
        // SAFETY: no communicator is given.
        let this = unsafe { Self::new(start, None)? };
        let (name, size) =
            this.with(|link| Ok((link.communicator.mpi.name(), link.communicator.size)))?;
        launcher.map_or(Ok(()), |launcher| launcher.check_size(name, size)).map(|()| Some(this))
    }

    /// # Safety
    ///
    /// As for [`Cluster::adopt`](crate::Cluster::adopt).
    pub(crate) unsafe fn adopt(communicator: usize) -> Result<Self> {
        // SAFETY: the caller vouches for the communicator.
        unsafe { Self::new(Mpi::of_program, Some(communicator)) }
    }

    unsafe fn new(
        start: impl FnOnce() -> Result<Mpi>,
        communicator: Option<usize>,
    ) -> Result<Self> {
        OWNER.get().map_or(Ok(()), Owner::check)?;
        let mut links = lock(&LINKS);
        let is_first = OWNER.get().is_none();
        let owner = match OWNER.get() {
            Some(owner) => owner,
            None => start().map(|mpi| {
                OWNER.get_or_init(|| Owner {
                    mpi,
                    thread: thread::current().id(),
                    generation: generation(),
                })
            })?,
        };
        owner.check()?;
        if owner.mpi.is_finalized() {
            bail!(Cluster, "this program has called MPI_Finalize");
        }
        if is_first {
            owner.mpi.on_finalize(leave_all);
            leave_at_exit();
        }
        links.forget_those_left();
        // SAFETY: the caller vouches for the communicator.
        let link = Link::new(unsafe { owner.mpi.duplicate(communicator)? });
        links.made += 1;
        let key = links.made;
        links.open.insert(key, link);
        Ok(Self(key))
    }

    /// `work` calls no code of the user's, which might come here again.
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut Link) -> Result<R>) -> Result<R> {
        OWNER.get().expect("a link has an owner").check()?;
        match lock(&LINKS).open.get_mut(&self.0) {
            Some(link) => work(link),
            None => bail!(Cluster, "this rank has left the cluster"),
        }
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        // It must not wait: the others may be waiting for this rank in the program's own MPI calls.
        let _ = self.with(|link| {
            link.start_leaving();
            Ok(())
        });
    }
}

impl Links {
    /// Frees communicators. Returns whether none remains.
    fn forget_those_left(&mut self) -> bool {
        let left = Vec::from_iter(
            self.open.iter_mut().filter_map(|(&key, link)| link.has_left().then_some(key)),
        );
        left.iter()
            .filter_map(|key| self.open.remove(key))
            .for_each(|link| link.communicator.free());
        self.open.is_empty()
    }
}

/// The lock, at a time when no call should be under way.
fn lock_to_end() -> MutexGuard<'static, Links> {
    match (LINKS.try_lock(), OWNER.get()) {
        (Err(TryLockError::WouldBlock), Some(owner)) => {
            owner.mpi.abort("a rank is ending while one of its threads communicates")
        }
        (attempt, _) => {
            drop(attempt);
            lock(&LINKS)
        }
    }
}

/// Leaves all the links together, since other ranks may be waiting in any of them.
fn leave_all() {
    let mut links = lock_to_end();
    links.open.values_mut().for_each(Link::start_leaving);
    wait(|_| links.forget_those_left());
}

/// Ends an MPI that this crate started as the process exits, ahead of the handlers of the libraries loaded so far. By then
/// `main` has printed its error, which a launcher could otherwise cut off.
pub(crate) fn leave_at_exit() {
    extern "C" fn at_exit() {
        let is_running = |owner: &&Owner| owner.generation == generation() && owner.mpi.is_ours;
        if let Some(owner) =
            OWNER.get().filter(is_running).filter(|owner| !owner.mpi.is_finalized())
        {
            leave_all();
            owner.mpi.finalize();
        }
    }
    // SAFETY: the handler is a plain function, which does nothing the second time.
    unsafe { libc::atexit(at_exit) };
}
