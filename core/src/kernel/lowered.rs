//! A launch's code as IR.

use super::{Code, Program, Reducer};
use crate::ir::{FunctionId, Module};
use crate::ops::{Argument, Kernel};
use crate::{Capabilities, Result, error};
use std::any::TypeId;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The code of a launch. It does not depend on the arguments' layouts, nor on any values but trusted code's constants.
#[derive(Debug)]
#[non_exhaustive]
pub struct KernelIr {
    /// All the functions. It is valid.
    pub module: Module,
    /// The function that each invocation runs. It has one parameter for each of the launch's arguments.
    pub entry: FunctionId,
    /// What combines the return values, if the launch reduces them.
    pub reducer: Option<ReducerIr>,
    /// What a fused launch reduces along its last axis first. The entry takes the results for its row, after the
    /// arguments. Only a backend with a [`max_fused_row`](crate::Backend::max_fused_row) gets any.
    pub row_reductions: Vec<RowReductionIr>,
    /// The least that a device needs to run it.
    pub needs: Capabilities,
    /// Whether it is one of the library's inner loops, which never faults. A backend may then leave out its checks,
    /// compute `usize` in 32 bits if every tensor's span fits those, and fuse and reorder its float arithmetic.
    pub is_trusted: bool,
    /// [`Module::can_fault`], worked out once.
    pub can_fault: bool,
    /// [`Module::has_loops`], worked out once.
    pub has_loops: bool,
}

/// The functions of a reduction. They never fault, and values may be merged in any order and grouping.
#[derive(Clone, Copy, Debug)]
pub struct ReducerIr {
    /// `() -> State` gives the state of no values.
    pub start: FunctionId,
    /// `(value, position: usize) -> State` gives that of one. Positions count row-major through the reduced axes.
    pub lift: FunctionId,
    /// `(State, State) -> State` joins two.
    pub merge: FunctionId,
    /// `(State, count: usize) -> Output` gives the result of `count` values.
    pub finish: FunctionId,
}

/// One reduction along the last axis of a fused launch.
#[derive(Clone, Copy, Debug)]
pub struct RowReductionIr {
    /// Gives an invocation's value, from its arguments and the results of the earlier reductions. It never faults.
    pub value: FunctionId,
    /// What combines the values of a row.
    pub reducer: ReducerIr,
}

impl KernelIr {
    pub(super) fn new(
        program: &Program,
        mut module: Module,
        entry: FunctionId,
        reducer: Option<&dyn Reducer>,
        row_reductions: Vec<RowReductionIr>,
    ) -> Result<Self> {
        let (name, is_trusted) = (program.name, program.code == Code::TrustedIr);
        let reducer = reducer.map(|reducer| reducer.lower(&mut module)).transpose()?;
        module.validate().map_err(|cause| {
            error!(Unsupported, "a bug in anyaccel left the kernel `{name}` without IR: {cause}")
        })?;
        let (needs, can_fault, has_loops) = (
            Capabilities::needed_by(&module),
            !is_trusted && module.can_fault(),
            module.has_loops(),
        );
        Ok(Self { module, entry, reducer, row_reductions, needs, is_trusted, can_fault, has_loops })
    }
}

/// Equal only for launches that have the same [`KernelIr`], throughout a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KernelId {
    program: TypeId,
    reducer: Option<TypeId>,
    /// The number of a chain, or of the constants that trusted code is specialised for.
    version: Option<u64>,
}

thread_local! {
    /// It needs no limit, since the program has only so many kernels, and our own have only so many constants.
    static KNOWN: RefCell<HashMap<KernelId, Arc<KernelIr>>> = RefCell::default();
}

impl Kernel {
    /// The key under which to keep what is compiled from [`ir`](Self::ir).
    #[inline]
    pub fn id(&self) -> KernelId {
        KernelId {
            program: self.program().id,
            reducer: self.reducer().map(Reducer::id),
            version: match self.chain() {
                Some(chain) => Some(chain.id()),
                None => (self.program().code == Code::TrustedIr).then(|| self.constants_id()),
            },
        }
    }

    fn constants_id(&self) -> u64 {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        thread_local!(static IDS: RefCell<HashMap<Vec<u8>, u64>> = RefCell::default());
        let mut key = Vec::new();
        for (position, argument) in (0..).zip(self.arguments()) {
            if let Argument::Constant(value) = argument {
                key.extend([position].iter().chain(value.bytes()));
            }
        }
        if key.is_empty() {
            return 0;
        }
        let new = || NEXT_ID.fetch_add(1, Relaxed);
        IDS.try_with(|ids| *ids.borrow_mut().entry(key).or_insert_with(new))
            .unwrap_or_else(|_| new())
    }

    /// The code to run. Each thread builds it once.
    pub fn ir(&self) -> Result<Arc<KernelIr>> {
        if let Some(chain) = self.chain() {
            return chain.ir(self.program(), self.arguments().len());
        }
        let key = self.id();
        if let Ok(Some(known)) = KNOWN.try_with(|known| known.borrow().get(&key).cloned()) {
            return Ok(known);
        }
        let own = self.lower(self.program().code == Code::TrustedIr)?;
        // A thread that is ending does without the cache.
        let _ = KNOWN.try_with(|known| known.borrow_mut().insert(key, own.clone()));
        Ok(own)
    }

    /// [`ir`](Self::ir) for a compiler that unrolls too little: the constant arguments are folded in, and short loops
    /// that index arrays are written out, so that those can stay in registers. It is built anew each time.
    pub fn unrolled_ir(&self) -> Result<Arc<KernelIr>> {
        if self.chain().is_some() || self.program().code == Code::TrustedIr {
            self.ir()
        } else {
            self.lower(true)
        }
    }

    fn lower(&self, unrolls: bool) -> Result<Arc<KernelIr>> {
        let mut module = Module::default();
        let entry = (self.program().lower)(&mut module, unrolls.then(|| self.arguments()))?;
        KernelIr::new(self.program(), module, entry, self.reducer(), Vec::new()).map(Arc::new)
    }
}
