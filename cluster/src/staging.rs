//! Puts tensors where the transport can reach them. MPI takes the CPU's memory and NCCL a GPU's. For MPI, a GPU's
//! elements pass through pinned memory.

use crate::Cluster;
use anyaccel::ndarray::{ArrayViewMut, s};
use anyaccel::raw::{self, NativeStream};
use anyaccel::{DType, Element, Result, TensorRef};
use anyaccel_core::{Layout, lock};

/// Pinning takes longer than a transfer, so a buffer up to this size is kept for the next.
const MAX_KEPT_STAGING: usize = 256 << 20;

/// The stream, if NCCL is to move the memory, and the address of each input and then each output.
pub(crate) type Work<'a> = &'a mut dyn FnMut(Option<NativeStream>, &[*mut u8]) -> Result<()>;

fn is_packed<T: Element>(tensor: &TensorRef<T>) -> bool {
    let (shape, strides) = (tensor.shape().iter().copied(), tensor.strides().iter().copied());
    Layout { shape: shape.collect(), strides: strides.collect() }.is_contiguous()
}

impl Cluster {
    /// Calls `work` with row-major memory that the transport can reach. The outputs keep their elements there if
    /// `updates`, and otherwise `work` writes them all.
    pub(crate) fn lend<T: Element>(
        &self,
        inputs: &[&TensorRef<T>],
        outputs: &mut [&mut TensorRef<T>],
        updates: bool,
        work: Work<'_>,
    ) -> Result<()> {
        inputs
            .iter()
            .copied()
            .chain(outputs.iter().map(|own| &**own))
            .try_for_each(|own| self.check_device(own))?;
        match &self.0.nccl {
            Ok(nccl) => nccl.health()?,
            Err(_) if self.device().is_cpu() => {}
            Err(_) => return self.stage(inputs, outputs, updates, work),
        }
        if inputs.iter().all(|own| is_packed(own)) && outputs.iter().all(|own| is_packed(own)) {
            return raw::lend_all(self.device(), inputs, outputs, work)?;
        }
        let pack = |own: &TensorRef<T>| (!is_packed(own)).then(|| own.try_clone()).transpose();
        let input_copies = inputs.iter().map(|own| pack(own)).collect::<Result<Vec<_>>>()?;
        let mut output_copies = outputs.iter().map(|own| pack(own)).collect::<Result<Vec<_>>>()?;
        let packed_inputs =
            input_copies.iter().zip(inputs).map(|(copy, own)| copy.as_deref().unwrap_or(own));
        let packed_outputs = output_copies
            .iter_mut()
            .zip(&mut *outputs)
            .map(|(copy, own)| copy.as_deref_mut().unwrap_or(own));
        raw::lend_all(
            self.device(),
            &Vec::from_iter(packed_inputs),
            &mut Vec::from_iter(packed_outputs),
            work,
        )??;
        output_copies
            .iter()
            .zip(outputs)
            .try_for_each(|(copy, own)| copy.as_ref().map_or(Ok(()), |copy| own.assign(copy)))
    }

    fn stage<T: Element>(
        &self,
        inputs: &[&TensorRef<T>],
        outputs: &mut [&mut TensorRef<T>],
        updates: bool,
        work: Work<'_>,
    ) -> Result<()> {
        let (mut starts, mut bytes) = (Vec::new(), 0usize);
        for tensor in inputs.iter().copied().chain(outputs.iter().map(|own| &**own)) {
            starts.push(bytes);
            bytes = bytes.saturating_add(tensor.len().saturating_mul(size_of::<T>()));
        }
        let kept = lock(&self.0.staging).take().filter(|kept| kept.len() >= bytes);
        let mut buffer = kept.map_or_else(|| self.device().pinned(bytes), Ok)?;
        // Bytes of an earlier type might not be values of this one.
        if T::DTYPE == DType::Bool {
            buffer.slice_mut(s![..bytes]).fill(0);
        }
        let base = buffer.as_mut_ptr();
        let addresses = Vec::from_iter(starts.iter().map(|&start| base.wrapping_add(start)));
        // SAFETY: each tensor has its own aligned part of the buffer, which holds values of `T`, and one view is used at a time.
        let host = |index: usize, shape: &[usize]| unsafe {
            ArrayViewMut::from_shape_ptr(shape, addresses[index].cast::<T>())
        };
        let read =
            inputs.iter().copied().chain(outputs.iter().filter(|_| updates).map(|own| &**own));
        read.enumerate()
            .try_for_each(|(index, own)| own.download_into(&mut host(index, own.shape())))?;
        work(None, &addresses)?;
        for (index, own) in outputs.iter_mut().enumerate() {
            let staged = host(inputs.len() + index, own.shape());
            own.upload_from(&staged)?;
        }
        *lock(&self.0.staging) = (buffer.len() <= MAX_KEPT_STAGING).then_some(buffer);
        Ok(())
    }
}
