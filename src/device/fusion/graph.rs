//! The launches that have been deferred, and which of them are running.
//!
//! One lock covers all devices, since the CPU's tensors can cross runtimes. It is held only to look or to plan.

use crate::device::Storage;
use crate::device::recorder::OpenRecording;
use anyaccel_core::lock;
use anyaccel_core::ops::Kernel;
use anyaccel_core::process::{around_forks, generation};
use smallvec::SmallVec;
use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::*};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};

static GRAPH: Mutex<Graph> =
    Mutex::new(Graph { pending: Vec::new(), running: Vec::new(), waiters: 0 });
static HAS_ENDED: Condvar = Condvar::new();
static NODES: AtomicUsize = AtomicUsize::new(0);

/// A deferred launch, whose results are all of one allocation.
pub(super) struct Node {
    /// Its operands have no addresses.
    pub op: Kernel,
    /// One for each argument that is a tensor.
    pub inputs: SmallVec<[Input; 3]>,
    pub recording: Option<Arc<OpenRecording>>,
    /// These three cover the pending nodes that it reads: the longest path through them, the simple operations for
    /// each element, and the bytes that they read from memory.
    pub depth: usize,
    pub weight: f64,
    pub traffic: f64,
    /// How often it has been computed inside another launch, and not stored.
    pub times_inlined: AtomicU32,
    _counted: Counted,
}

struct Counted;

impl Drop for Counted {
    fn drop(&mut self) {
        NODES.fetch_sub(1, Relaxed);
    }
}

/// A node's share of an allocation that it reads.
pub(super) struct Input(pub Arc<Storage>);

impl Input {
    pub(super) fn new(storage: Arc<Storage>) -> Self {
        storage.deferral.readers.fetch_add(1, SeqCst);
        Self(storage)
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        self.0.deferral.readers.fetch_sub(1, SeqCst);
    }
}

/// What fusion needs to know of an allocation.
#[derive(Default)]
pub(in crate::device) struct Deferral {
    /// Once this is false it stays so.
    is_pending: AtomicBool,
    /// How many of the references to it belong to nodes.
    pub readers: AtomicUsize,
    /// Only the holder of the graph's lock takes this one.
    node: Mutex<Option<Arc<Node>>>,
}

impl Deferral {
    #[inline]
    pub(in crate::device) fn is_pending(&self) -> bool {
        self.is_pending.load(Acquire)
    }
}

pub(super) struct Graph {
    /// The oldest comes first, each with the thread that deferred it. Some have been dropped.
    pending: Vec<(Weak<Storage>, usize)>,
    running: Vec<Running>,
    waiters: usize,
}

/// A launch that has been planned and is not yet queued. The addresses are those of allocations.
struct Running {
    thread: usize,
    /// A forked child has none of its parent's other threads.
    generation: u32,
    result: usize,
    reads: SmallVec<[usize; 8]>,
}

/// Whether any launch is deferred, on any device.
#[inline]
pub(super) fn has_nodes() -> bool {
    NODES.load(Relaxed) > 0
}

fn this_thread() -> usize {
    thread_local!(static MARK: Cell<u8> = const { Cell::new(0) });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

fn address(storage: *const Storage) -> usize {
    storage.addr()
}

pub(super) struct Locked(MutexGuard<'static, Graph>);

impl Locked {
    pub(super) fn new() -> Self {
        // A child needs its parent's graph, so no thread may be changing that at the moment of a fork.
        thread_local!(static ACROSS_FORK: RefCell<Option<MutexGuard<'static, Graph>>> = const { RefCell::new(None) });
        extern "C" fn before() {
            let _ = ACROSS_FORK
                .try_with(|held| _ = held.borrow_mut().get_or_insert_with(|| lock(&GRAPH)));
        }
        extern "C" fn after() {
            let _ = ACROSS_FORK.try_with(|held| held.take());
        }
        static IS_WATCHING: AtomicBool = AtomicBool::new(false);
        around_forks(&IS_WATCHING, Some(before), Some(after), Some(after));
        Self(lock(&GRAPH))
    }

    pub(super) fn node(&self, storage: &Storage) -> Option<Arc<Node>> {
        storage.deferral.is_pending().then(|| lock(&storage.deferral.node).clone())?
    }

    /// Makes a new allocation the pending result of a launch. Returns how many are listed.
    pub(super) fn defer(
        &mut self,
        result: &Arc<Storage>,
        op: Kernel,
        inputs: SmallVec<[Input; 3]>,
        recording: Option<Arc<OpenRecording>>,
        mut weight: f64,
    ) -> usize {
        let (mut depth, mut traffic) = (1, 0.0);
        for (position, (Input(input), (operand, _))) in inputs.iter().zip(op.operands()).enumerate()
        {
            if inputs[..position].iter().any(|earlier| Arc::ptr_eq(&earlier.0, input)) {
                continue;
            }
            match self.node(input) {
                Some(node) => {
                    depth = depth.max(node.depth + 1);
                    (weight, traffic) = (weight + node.weight, traffic + node.traffic);
                }
                None => traffic += operand.bytes().min(input.bytes) as f64,
            }
        }
        NODES.fetch_add(1, Relaxed);
        let times_inlined = 0.into();
        let node = Node {
            op,
            inputs,
            recording,
            depth,
            weight,
            traffic,
            times_inlined,
            _counted: Counted,
        };
        *lock(&result.deferral.node) = Some(Arc::new(node));
        result.deferral.is_pending.store(true, Release);
        if self.0.pending.len() == self.0.pending.capacity() {
            self.forget_dropped();
        }
        self.0.pending.push((Arc::downgrade(result), this_thread()));
        self.0.pending.len()
    }

    fn forget_dropped(&mut self) {
        self.0.pending.retain(|(storage, _)| storage.strong_count() > 0);
    }

    /// Marks an allocation as computed. The caller drops the node after the lock, since that frees memory.
    pub(super) fn finish(&mut self, storage: &Storage) -> Option<Arc<Node>> {
        let pending = &mut self.0.pending;
        if let Some(position) = pending.iter().rposition(|(own, _)| own.as_ptr() == storage) {
            pending.remove(position);
        }
        storage.deferral.is_pending.store(false, Release);
        lock(&storage.deferral.node).take()
    }

    /// The pending allocations that `is_wanted`, oldest first. It is also told whether this thread deferred them.
    pub(super) fn select(
        &mut self,
        mut is_wanted: impl FnMut(&Self, &Arc<Storage>, &Node, bool) -> bool,
    ) -> Vec<Weak<Storage>> {
        self.forget_dropped();
        let mut is_wanted = |(storage, thread): &(Weak<Storage>, usize)| {
            let storage = storage.upgrade()?;
            Some(is_wanted(self, &storage, &*self.node(&storage)?, *thread == this_thread()))
        };
        let wanted = self.0.pending.iter().filter(|entry| is_wanted(entry) == Some(true));
        wanted.map(|(storage, _)| storage.clone()).collect()
    }

    fn wait_for_other_threads(mut self, is_in_the_way: impl Fn(&Running) -> bool) -> Self {
        let is_other =
            |own: &&Running| own.thread != this_thread() && own.generation == generation();
        while self.0.running.iter().filter(is_other).any(&is_in_the_way) {
            self.0.waiters += 1;
            self.0 = HAS_ENDED.wait(self.0).unwrap_or_else(PoisonError::into_inner);
            self.0.waiters -= 1;
        }
        self
    }

    /// Waits until no other thread is computing the allocation.
    pub(super) fn wait_for_result(self, storage: &Storage) -> Self {
        self.wait_for_other_threads(|running| running.result == address(storage))
    }

    /// Waits until no other thread's plan reads the allocation.
    pub(super) fn wait_for_reads(self, storage: &Storage) -> Self {
        self.wait_for_other_threads(|running| running.reads.contains(&address(storage)))
    }

    pub(super) fn is_computed_by_this_thread(&self, storage: &Storage) -> bool {
        let is_own = |own: &Running| own.thread == this_thread() && own.generation == generation();
        self.0.running.iter().any(|own| own.result == address(storage) && is_own(own))
    }

    /// Unlocks, and keeps other threads from computing `result` and from writing `reads` until the guard is dropped.
    pub(super) fn start(mut self, result: Option<&Storage>, reads: &[*const Storage]) -> RunGuard {
        self.0.running.push(Running {
            thread: this_thread(),
            generation: generation(),
            result: result.map_or(0, |result| address(result)),
            reads: reads.iter().copied().map(address).collect(),
        });
        RunGuard(())
    }
}

pub(super) struct RunGuard(());

impl Drop for RunGuard {
    fn drop(&mut self) {
        let Locked(mut graph) = Locked::new();
        if let Some(position) = graph.running.iter().rposition(|own| own.thread == this_thread()) {
            graph.running.remove(position);
        }
        if graph.waiters > 0 {
            HAS_ENDED.notify_all();
        }
    }
}
