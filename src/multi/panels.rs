//! A program's own work on a host array that is too large for its device.

use crate::device::{Buffer, refuse_to_record};
use crate::device::{lend, lend_mut};
use crate::{AxisIndex, Device, Element, Event, Result, Tensor, TensorRef};
use anyaccel_core::{Operand, bail, error};
use ndarray::{ArrayRef, Dimension};
use std::ops::Range;
use std::sync::mpsc::sync_channel;
use std::thread;

/// Large enough to reach the bus's speed, and small enough that the first and last cost little.
const USUAL_BYTES: u64 = 32 << 20;
/// Up to four inputs and three outputs are on their way at once, and the closure needs room too.
const SHARE_OF_MEMORY: u64 = 8;

/// Streams a host array through a device, a panel at a time. While your closure's work runs on one
/// panel, the next is being uploaded and the last downloaded.
///
/// The array may have any strides, or be a memory map: it is never copied whole.
///
/// ```
/// use anyaccel::ndarray::Array2;
/// use anyaccel::{Device, Form, Panels};
///
/// let (device, tall) = (Device::auto()?, Array2::<f64>::ones((10_000, 8)));
/// let mut gram = device.zeros([8, 8])?;
/// Panels::new(&device).len(1000).for_each(&tall, |_rows, panel| {
///     gram.gemm(1.0, panel, Form::Transposed, panel, Form::Plain, 1.0)
/// })?;
/// assert_eq!(gram.download()?[[0, 0]], 10_000.0);
/// # Ok::<(), anyaccel::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Panels {
    device: Device,
    axis: isize,
    len: Option<usize>,
}

/// Gets a panel's range, its elements, and its output if there is one, which it hands back.
type Visit<'a> = &'a mut dyn FnMut(Range<usize>, Buffer, Option<Buffer>) -> Result<Option<Buffer>>;

impl Panels {
    /// Cuts along the first axis, into panels of a size that suits the device's free memory.
    pub fn new(device: &Device) -> Self {
        Self { device: device.clone(), axis: 0, len: None }
    }

    /// Cuts along another axis. A negative one counts from the end of the input's shape.
    pub fn axis(self, axis: impl AxisIndex) -> Self {
        Self { axis: axis.signed(), ..self }
    }

    /// Gives each panel but the last this length along the axis.
    pub fn len(self, len: usize) -> Self {
        Self { len: Some(len), ..self }
    }

    /// Calls `visit` on this thread with each panel's range and elements, in order.
    ///
    /// # Errors
    ///
    /// The closure's first error, which ends the run. [`InvalidShape`](crate::ErrorKind::InvalidShape)
    /// for a missing axis, and [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for length zero.
    pub fn for_each<T: Element, D: Dimension>(
        &self,
        input: &ArrayRef<T, D>,
        mut visit: impl FnMut(Range<usize>, &TensorRef<T>) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: the array is borrowed for the call.
        unsafe {
            self.stream(&lend(input)?, None, &mut |range, panel, _| {
                visit(range, &Tensor::new(panel)).map(|()| None)
            })
        }
    }

    /// [`for_each`](Self::for_each), where the closure also fills in the same range of `output`,
    /// starting from zeros. After an error, some of the output's panels have been written.
    ///
    /// # Errors
    ///
    /// Also [`InvalidShape`](crate::ErrorKind::InvalidShape) if the arrays' lengths along the axis differ.
    pub fn map<T: Element, D: Dimension, U: Element, E: Dimension>(
        &self,
        input: &ArrayRef<T, D>,
        output: &mut ArrayRef<U, E>,
        mut visit: impl FnMut(Range<usize>, &TensorRef<T>, &mut TensorRef<U>) -> Result<()>,
    ) -> Result<()> {
        let mut typed = |range, panel, result: Option<Buffer>| {
            let fill_in = |mut result: Tensor<U>| {
                visit(range, &Tensor::new(panel), &mut result).map(|()| result.into_buffer())
            };
            result.map(Tensor::new).map(fill_in).transpose()
        };
        // SAFETY: both arrays are borrowed for the call, the output mutably.
        unsafe { self.stream(&lend(input)?, Some(&lend_mut(output)?), &mut typed) }
    }

    fn panel_len(&self, axis: usize, input: &Operand, output: Option<&Operand>) -> Result<usize> {
        let (shape, total) = (input.shape(), input.shape()[axis]);
        if let Some(output) = output.filter(|output| output.shape().get(axis) != Some(&total)) {
            bail!(
                InvalidShape,
                "shapes {shape:?} and {:?} differ along axis {axis}",
                output.shape()
            );
        }
        if self.len == Some(0) {
            bail!(InvalidArgument, "a panel cannot have length 0");
        }
        let slice_bytes =
            input.bytes().saturating_add(output.map_or(0, Operand::bytes)) / total.max(1);
        let bytes = USUAL_BYTES.min(self.device.memory()?.available() / SHARE_OF_MEMORY);
        let fitting = (bytes as usize).checked_div(slice_bytes).unwrap_or(total);
        Ok(self.len.unwrap_or(fitting).clamp(1, total.max(1)))
    }

    unsafe fn stream(
        &self,
        input: &Operand,
        output: Option<&Operand>,
        visit: Visit<'_>,
    ) -> Result<()> {
        refuse_to_record("streaming a host array in panels")?;
        let axis = anyaccel_core::resolve_axis(input.shape(), self.axis)?;
        let (device, len) = (&self.device, self.panel_len(axis, input, output)?);
        let total = input.shape()[axis];
        let upload = |range: Range<usize>| -> Result<(Range<usize>, Buffer)> {
            let host = input.narrow(axis, range.clone());
            let panel = device.allocate(host.dtype(), host.shape())?;
            // SAFETY: the caller vouches for the input, and the panel is new.
            unsafe { panel.view().upload(&host) }.map(|()| (range, panel))
        };
        let no_thread = |cause| error!(OutOfMemory, "cannot start a thread for transfers: {cause}");
        thread::scope(|scope| {
            // Each thread has its own stream, and the channels bound how far one can run ahead.
            let (to_caller, uploaded) = sync_channel(1);
            let (to_downloader, computed) = sync_channel::<(Operand, Buffer)>(1);
            let ranges = (0..total).step_by(len).map(move |start| start..total.min(start + len));
            let uploader =
                move || ranges.map(upload).try_for_each(|panel| to_caller.send(panel).ok());
            // SAFETY: the caller vouches for the output, and each panel is its own part of it.
            let download =
                |(host, result): (Operand, Buffer)| unsafe { result.view().download(&host) };
            let downloader = move || computed.iter().try_for_each(download);
            thread::Builder::new().spawn_scoped(scope, uploader).map_err(no_thread)?;
            let downloader =
                thread::Builder::new().spawn_scoped(scope, downloader).map_err(no_thread)?;

            let mut previous: Option<Event> = None;
            for panel in uploaded {
                let (range, panel) = panel?;
                let host = output.map(|output| output.narrow(axis, range.clone()));
                let blank = host
                    .map(|host| device.allocate_zeros(host.dtype(), host.shape()))
                    .transpose()?;
                if host
                    .zip(visit(range, panel, blank)?)
                    .is_some_and(|job| to_downloader.send(job).is_err())
                {
                    break;
                }
                // Queueing alone would run ahead until the whole array was on the device.
                previous.replace(device.record_event()?).map_or(Ok(()), |event| event.wait())?;
            }
            drop(to_downloader);
            downloader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}
