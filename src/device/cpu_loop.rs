//! Plain loops over slices, for operations that the CPU does better in another way than a GPU's kernels do. They pass
//! through dispatch like any other, so they are recorded, logged and counted.

use super::verification::{Checkable, Evidence};
use super::{Device, Storage, Usage, View};
use crate::{Family, Result};
use anyaccel_core::ops::{Operation, Usages};
use anyaccel_core::{Backend, Operand, Queued, StreamId};
use anyaccel_cpu::Workers;
use smallvec::SmallVec;

/// A loop's operands, most of which it gets as slices.
///
/// # Safety
///
/// `list` gives views, with the right to write those that are written, and `slices` reads them in that order
/// and as their types.
pub(crate) unsafe trait LoopOperands {
    type Slices<'s>;

    fn list<'a>(&'a self, views: &mut Views<'a>);

    /// # Safety
    ///
    /// The operands are the listed ones or copies, in host memory, and nothing else uses those that are written.
    unsafe fn slices<'s>(operands: &mut &[(Operand, Usage)]) -> Self::Slices<'s>;
}

pub(crate) type Views<'a> = SmallVec<[(View<'a>, Usage); 4]>;

macro_rules! tuples {
    ($(($($type:ident $member:tt),*))*) => {$(
        // SAFETY: both methods go through the members in order.
        unsafe impl<$($type: LoopOperands),*> LoopOperands for ($($type,)*) {
            type Slices<'s> = ($($type::Slices<'s>,)*);

            fn list<'a>(&'a self, views: &mut Views<'a>) {
                $(self.$member.list(views);)*
            }

            unsafe fn slices<'s>(operands: &mut &[(Operand, Usage)]) -> Self::Slices<'s> {
                // SAFETY: the caller vouches for all the operands.
                unsafe { ($($type::slices(operands),)*) }
            }
        }
    )*};
}
tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

/// The closure is held by value, so that a call allocates nothing, but the code round it is not generic.
#[derive(Clone)]
struct CpuLoop {
    name: &'static str,
    device: Device,
    operands: SmallVec<[(Operand, Usage); 4]>,
    closure: Closure,
    call: Call,
}

type Closure = std::mem::MaybeUninit<[u64; 32]>;
type Call = unsafe fn(&Closure, &Workers, &[(Operand, Usage)]) -> Result<()>;

impl Device {
    /// Runs `work` on this device, which is the CPU.
    #[inline]
    pub(crate) fn run_loop<O: LoopOperands, F>(
        &self,
        name: &'static str,
        operands: O,
        work: F,
    ) -> Result<()>
    where
        F: for<'s> Fn(&Workers, O::Slices<'s>) -> Result<()> + Copy + Send + Sync + 'static,
    {
        const {
            assert!(
                size_of::<F>() <= size_of::<Closure>() && align_of::<F>() <= align_of::<Closure>()
            )
        };
        let (mut views, mut closure) = (Views::new(), Closure::uninit());
        operands.list(&mut views);
        // SAFETY: the closure fits, and `call` reads it back as an `F`. `operands` holds the rights for the whole call.
        unsafe {
            closure.as_mut_ptr().cast::<F>().write(work);
            self.submit_loop(name, &views, closure, |closure, workers, mut operands| {
                (*closure.as_ptr().cast::<F>())(workers, O::slices(&mut operands))
            })
        }
    }

    /// # Safety
    ///
    /// The caller has the rights that the usages need, and `call` is sound on these views and this closure.
    unsafe fn submit_loop(
        &self,
        name: &'static str,
        views: &Views<'_>,
        closure: Closure,
        call: Call,
    ) -> Result<()> {
        assert!(self.is_cpu());
        let operands = views
            .iter()
            .map(|(view, usage)| Ok((view.operand()?, *usage)))
            .collect::<Result<_>>()?;
        let storages: SmallVec<[&Storage; 4]> =
            views.iter().map(|(view, _)| view.storage).collect();
        // SAFETY: the storages are the operands', for whose rights the caller answers.
        unsafe {
            self.submit(&CpuLoop { name, device: self.clone(), operands, closure, call }, &storages)
        }
    }
}

impl Operation for CpuLoop {
    fn family(&self) -> Option<Family> {
        Some(Family::Kernel)
    }

    fn usages(&self) -> Usages<'_> {
        self.operands.iter().map(|(operand, usage)| (operand, *usage)).collect()
    }

    fn relocated(&self, copies: &[Operand]) -> Box<dyn Operation> {
        let operands = copies.iter().zip(&self.operands).map(|(copy, (_, usage))| (*copy, *usage));
        Box::new(Self { operands: operands.collect(), ..self.clone() })
    }

    unsafe fn run(&self, _: &dyn Backend, _: StreamId) -> Result<Queued> {
        // SAFETY: the operands are on the CPU, and the caller has ordered conflicting accesses.
        unsafe { (self.call)(&self.closure, self.device.host().workers(), &self.operands) }
            .map(|()| None)
    }
}

impl Checkable for CpuLoop {
    fn name(&self) -> String {
        format!("loop `{}`", self.name)
    }

    fn boxed(&self) -> Box<dyn Checkable> {
        Box::new(self.clone())
    }

    /// The CPU is what other devices are checked against.
    unsafe fn check(&self, _: &Evidence<'_>) -> Result<()> {
        Ok(())
    }
}
