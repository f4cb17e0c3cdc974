//! Operations on each rank's own part, which need no communication.

use super::{DistributedTensor, Division};
use anyaccel::kernel::Number;
use anyaccel::{Element, Result, Tensor, TensorRef};
use anyaccel_core::bail;

/// The other operand of a [`DistributedTensor`]'s arithmetic: a reference to one that is divided alike, or one value.
pub trait DistributedOrScalar<T> {
    #[doc(hidden)]
    fn operand(&self) -> Operand<'_, T>;
}

#[doc(hidden)]
pub enum Operand<'a, T> {
    Distributed(&'a DistributedTensor<T>),
    Scalar(T),
}

impl<T: Element> DistributedOrScalar<T> for T {
    fn operand(&self) -> Operand<'_, T> {
        Operand::Scalar(*self)
    }
}

impl<T: Element> DistributedOrScalar<T> for &DistributedTensor<T> {
    fn operand(&self) -> Operand<'_, T> {
        Operand::Distributed(self)
    }
}

impl Division {
    pub(super) fn check_cluster(&self, other: &Self) -> Result<()> {
        if self.cluster != other.cluster {
            bail!(DeviceMismatch, "the tensors belong to different clusters");
        }
        Ok(())
    }

    /// Other axes may broadcast, but each rank must hold the same range of both.
    fn check_alike(&self, other: &Self) -> Result<()> {
        let outline = |own: &Self| (own.shape.len(), own.axis, own.shape[own.axis]);
        if outline(self) != outline(other) {
            bail!(
                InvalidShape,
                "one tensor is {self} and the other {other}: they must have as many axes and the same divided one, which `redistribute` changes"
            );
        }
        self.check_cluster(other)
    }
}

impl<T: Element> DistributedTensor<T> {
    /// Applies any operation or kernel to this rank's part. The result keeps the divided axis and its length, and is
    /// right if each position along that axis is computed from that position alone.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](anyaccel::ErrorKind::InvalidShape) if that length changes.
    pub fn map<U: Element>(
        &self,
        operation: impl FnOnce(&TensorRef<T>) -> Result<Tensor<U>>,
    ) -> Result<DistributedTensor<U>> {
        self.division.around(operation(&self.local)?)
    }

    /// [`map`](Self::map) for the parts of two tensors.
    ///
    /// # Errors
    ///
    /// Also [`InvalidShape`](anyaccel::ErrorKind::InvalidShape) unless they are divided alike.
    pub fn zip_map<S: Element, U: Element>(
        &self,
        other: &DistributedTensor<S>,
        operation: impl FnOnce(&TensorRef<T>, &TensorRef<S>) -> Result<Tensor<U>>,
    ) -> Result<DistributedTensor<U>> {
        self.division.check_alike(&other.division)?;
        self.map(|own| operation(own, &other.local))
    }
}

macro_rules! arithmetic {
    ($($name:ident, $in_place:ident;)*) => {
        #[allow(clippy::should_implement_trait)]
        impl<T: Number> DistributedTensor<T> {$(
            #[doc = concat!("[`TensorRef::", stringify!($name), "`], with a tensor that is divided alike or with one value.")]
            pub fn $name(&self, other: impl DistributedOrScalar<T>) -> Result<Self> {
                match other.operand() {
                    Operand::Distributed(other) => self.zip_map(other, |own, other| own.$name(other)),
                    Operand::Scalar(value) => self.map(|own| own.$name(value)),
                }
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") in place.")]
            pub fn $in_place(&mut self, other: impl DistributedOrScalar<T>) -> Result<()> {
                match other.operand() {
                    Operand::Distributed(other) => {
                        self.division.check_alike(&other.division)?;
                        self.local.$in_place(&other.local)
                    }
                    Operand::Scalar(value) => self.local.$in_place(value),
                }
            }
        )*}
    };
}

arithmetic! {
    add, add_assign;
    sub, sub_assign;
    mul, mul_assign;
    div, div_assign;
}
