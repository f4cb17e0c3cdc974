//! An operand in host memory, read as numbers of the widest type.

use crate::{DType, Float, Result};
use anyaccel_core::host_memory::HostBuffer;
use anyaccel_core::{Address, Layout, Location, Operand};
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

pub(crate) struct Values {
    operand: Operand,
    _memory: Option<HostBuffer>,
}

/// The spacing of a type's numbers at 1, which is 0 for integers.
pub(super) fn epsilon(dtype: DType) -> f64 {
    match dtype.real() {
        DType::F64 => f64::EPSILON,
        DType::F32 => f32::EPSILON.into(),
        DType::F16 => f16::EPSILON.into(),
        DType::BF16 => bf16::EPSILON.into(),
        _ => 0.0,
    }
}

/// The smallest normal number and the greatest finite one.
pub(super) fn range(dtype: DType) -> [f64; 2] {
    match dtype.real() {
        DType::F64 => [f64::MIN_POSITIVE, f64::MAX],
        DType::F16 => [f16::MIN_POSITIVE.into(), f16::MAX.into()],
        _ => [f32::MIN_POSITIVE.into(), bf16::MAX.into()],
    }
}

impl Values {
    /// # Safety
    ///
    /// The elements are initialised host memory, which nothing else writes while this lives.
    pub(crate) unsafe fn lent(operand: Operand) -> Self {
        Self { operand, _memory: None }
    }

    /// A copy of all the bytes that an operand spans, which `fetch` moves from one address to another.
    pub(crate) fn copied(
        operand: &Operand,
        fetch: impl FnOnce(Location, Address, usize) -> Result<()>,
    ) -> Result<Self> {
        let Some(span) = Some(operand.span()).filter(|_| !operand.layout().is_empty()) else {
            return Ok(Self { operand: *operand, _memory: None });
        };
        let distance = |to: Address| to.as_ptr::<u8>().addr() - span.start.as_ptr::<u8>().addr();
        let memory = HostBuffer::new(distance(span.end))?;
        // SAFETY: the buffer has that many bytes.
        unsafe { memory.address().as_ptr::<u8>().write_bytes(0, memory.bytes()) };
        fetch(
            operand.shifted(operand.layout().span().0).location(),
            memory.address(),
            distance(span.end),
        )?;
        let first = memory.address().offset(distance(operand.address()) as isize);
        Ok(Self { operand: operand.with_address(first), _memory: Some(memory) })
    }

    /// Stands for an operand that is not looked at.
    pub(crate) fn nothing() -> Result<Self> {
        let nowhere = Address::new(std::ptr::null::<u8>());
        Ok(Self {
            operand: Operand::new(nowhere, DType::U8, Layout::contiguous(&[0])?),
            _memory: None,
        })
    }

    pub(super) fn duplicate(&self) -> Result<Self> {
        Self::copied(&self.operand, |from, to, bytes| {
            // SAFETY: both have this many bytes.
            unsafe { to.as_ptr::<u8>().copy_from_nonoverlapping(from.address().as_ptr(), bytes) };
            Ok(())
        })
    }

    /// A copy with each element replaced by its size, for the types of linear algebra.
    pub(super) fn sizes(&self) -> Result<Self> {
        let copy = self.duplicate()?;
        for offset in copy.offsets() {
            let (at, size) =
                (copy.operand.address_at(offset), Complex64::from(copy.get(offset).norm()));
            // SAFETY: that is one of the copy's own elements.
            unsafe {
                match copy.dtype() {
                    DType::F32 => at.as_ptr::<f32>().write(size.re as f32),
                    DType::F64 => at.as_ptr::<f64>().write(size.re),
                    DType::Complex32 => at.as_ptr::<Complex32>().write(Float::narrow(size)),
                    DType::Complex64 => at.as_ptr::<Complex64>().write(size),
                    _ => {}
                }
            }
        }
        Ok(copy)
    }

    pub(crate) fn operand(&self) -> &Operand {
        &self.operand
    }

    pub(super) fn dtype(&self) -> DType {
        self.operand.dtype()
    }

    pub(super) fn shape(&self) -> &[usize] {
        self.operand.shape()
    }

    pub(super) fn len(&self) -> usize {
        self.operand.layout().len()
    }

    /// The element at one of the [`offsets`](Self::offsets).
    pub(super) fn get(&self, offset: isize) -> Complex64 {
        let at = self.operand.address_at(offset);
        // SAFETY: callers stay within the shape, and the memory is valid while this lives.
        unsafe {
            match self.dtype() {
                DType::F32 => at.as_ptr::<f32>().read().widen(),
                DType::F64 => at.as_ptr::<f64>().read().widen(),
                DType::Complex32 => at.as_ptr::<Complex32>().read().widen(),
                DType::Complex64 => at.as_ptr::<Complex64>().read(),
                DType::F16 => at.as_ptr::<f16>().read().widen(),
                DType::BF16 => at.as_ptr::<bf16>().read().widen(),
                _ => (self.integer(offset) as f64).into(),
            }
        }
    }

    /// [`get`](Self::get) without rounding, for integers and `bool`.
    pub(super) fn integer(&self, offset: isize) -> i64 {
        let at = self.operand.address_at(offset);
        // SAFETY: as for `get`.
        unsafe {
            match self.dtype() {
                DType::I64 => at.as_ptr::<i64>().read(),
                DType::I32 => at.as_ptr::<i32>().read().into(),
                DType::U32 => at.as_ptr::<u32>().read().into(),
                _ => at.as_ptr::<u8>().read().into(),
            }
        }
    }

    /// The element at an index, or NaN outside the shape, where only a wrong result can point.
    pub(super) fn at(&self, index: &[usize]) -> Complex64 {
        let steps = index.iter().zip(self.operand.layout().axes());
        let offset = steps
            .map(|(&i, (len, stride))| (i < len).then_some(i as isize * stride))
            .sum::<Option<_>>();
        offset.map_or(f64::NAN.into(), |offset| self.get(offset))
    }

    /// In row-major order.
    pub(super) fn offsets(&self) -> impl Iterator<Item = isize> + use<> {
        let (layout, mut offset) = (*self.operand.layout(), 0);
        let mut index = vec![0; layout.rank()];
        (0..layout.len()).map(move |_| {
            let current = offset;
            for (i, (len, stride)) in index.iter_mut().rev().zip(layout.axes().rev()) {
                (*i, offset) = (*i + 1, offset + stride);
                if *i < len {
                    break;
                }
                (*i, offset) = (0, offset - stride * len as isize);
            }
            current
        })
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Complex64> {
        self.offsets().map(|offset| self.get(offset))
    }

    /// The index of a place in row-major order.
    pub(super) fn index(&self, mut position: usize) -> Vec<usize> {
        let mut index = self.shape().to_vec();
        for i in index.iter_mut().rev() {
            (*i, position) = (position % *i, position / *i);
        }
        index
    }

    /// The size of the greatest finite element.
    pub(super) fn greatest(&self) -> f64 {
        self.iter().map(|x| x.norm()).filter(|size| size.is_finite()).fold(0.0, f64::max)
    }

    pub(crate) fn first_nan(&self) -> Option<Vec<usize>> {
        self.iter().position(|x| x.is_nan()).map(|position| self.index(position))
    }
}
