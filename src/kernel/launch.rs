//! A kernel with its arguments. The typed layer is thin: the work is in [`Pending`].

use super::{Atomic, AtomicNumber, Input, KernelCode, Output};
use crate::device::{Buffer, Storage, View};
use crate::{
    DType, Device, Element, Result, Tensor, TensorCow, TensorRef, TensorView, TensorViewMut,
};
use anyaccel_core::kernel::{Immediate, Program, Reducer, Value};
use anyaccel_core::ops::{self, Argument, Arguments, Results};
use anyaccel_core::{Dims, Layout, Region, bail, error};
use anyaccel_kernels::__private::Index;
use anyaccel_kernels::routines;
use smallvec::SmallVec;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

/// What an element-wise input can be given: a tensor or a view, which is broadcast, or one value.
#[diagnostic::on_unimplemented(message = "this takes a `{T}` or a tensor of them, not `{Self}`")]
pub trait TensorOrScalar<T> {
    #[doc(hidden)]
    fn give<'a>(self, launch: &mut Pending<'a>)
    where
        Self: 'a;

    #[doc(hidden)]
    fn as_scalar(&self) -> Option<T> {
        None
    }

    /// The tensor, or the value as one on this device.
    #[doc(hidden)]
    fn to_tensor(&self, device: &Device) -> Result<TensorCow<'_, T>>;
}

impl<T: Element> TensorOrScalar<T> for T {
    fn give<'a>(self, launch: &mut Pending<'a>)
    where
        Self: 'a,
    {
        launch.push(Argument::Uniform(Immediate::new(self)), None);
    }

    fn as_scalar(&self) -> Option<T> {
        Some(*self)
    }

    fn to_tensor(&self, device: &Device) -> Result<TensorCow<'_, T>> {
        let mut tensor = Tensor::new(device.allocate(T::DTYPE, &[])?);
        tensor.fill(*self).map(|()| tensor.into())
    }
}

macro_rules! tensors {
    ($($type:ty => $view:expr,)*) => {$(
        impl<T: Element> TensorOrScalar<T> for $type {
            fn give<'a>(self, launch: &mut Pending<'a>)
            where
                Self: 'a,
            {
                let view: View<'a> = $view(self);
                launch.push(Argument::Input(view.outline()), Some(view.storage));
            }

            fn to_tensor(&self, _: &Device) -> Result<TensorCow<'_, T>> {
                Ok(self.view().into())
            }
        }
    )*};
}

tensors! {
    &TensorRef<T> => TensorRef::untyped,
    &Tensor<T> => TensorRef::untyped,
    &TensorView<'_, T> => TensorRef::untyped,
    &TensorViewMut<'_, T> => TensorRef::untyped,
    &TensorCow<'_, T> => TensorRef::untyped,
    TensorView<'_, T> => TensorView::into_untyped,
}

impl<T: Element> TensorOrScalar<T> for Tensor<T> {
    fn give<'a>(self, launch: &mut Pending<'a>)
    where
        Self: 'a,
    {
        let Buffer { storage, region } = self.into_buffer();
        // SAFETY: the launch owns the allocation for as long as it has the reference.
        launch.push(
            Argument::Input(region.without_buffer()),
            Some(unsafe { &*Arc::as_ptr(&storage) }),
        );
        launch.owned.push(storage);
    }

    fn to_tensor(&self, _: &Device) -> Result<TensorCow<'_, T>> {
        Ok(self.view().into())
    }
}

/// What a launch takes for a tensor or a texture that all invocations share.
#[doc(hidden)]
pub trait Given {
    type As<'a>;
    fn give<'a>(launch: &mut Pending<'a>, given: Self::As<'a>);
}

macro_rules! whole_tensors {
    ($($name:ident<$bound:path>, writes: $writes:literal $($mutable:ident)?;)*) => {$(
        impl<T: $bound, const N: usize> Given for $name<T, N> {
            type As<'a> = &'a $($mutable)? TensorRef<T>;

            fn give<'a>(launch: &mut Pending<'a>, given: Self::As<'a>) {
                let view = TensorRef::untyped(given);
                launch.push(Argument::Whole { operand: view.outline(), rank: N, writes: $writes }, Some(view.storage));
            }
        }
    )*};
}

whole_tensors! {
    Input<Element>, writes: false;
    Output<Element>, writes: true mut;
    Atomic<AtomicNumber>, writes: true mut;
}

/// A kernel and its arguments, from the kernel's `with` function. `R` is what it returns.
///
/// There is one invocation for each index of the launch's shape: that given to [`over`](Self::over),
/// or else the outputs', or else the element-wise inputs' broadcast together. An invocation of a
/// block kernel is a whole block.
///
/// # Errors
///
/// Each way of starting it fails with [`InvalidShape`](crate::ErrorKind::InvalidShape) if an argument
/// does not fit that shape, and names the argument. A [`KernelFault`](crate::ErrorKind::KernelFault)
/// is the call's own error on the CPU. On other devices it appears when an output, or anything that
/// is computed from one, is awaited.
#[must_use = "nothing runs until the launch is started"]
pub struct Launch<'a, R> {
    pub(crate) pending: Pending<'a>,
    returns: PhantomData<R>,
}

impl<'a, R> Launch<'a, R> {
    /// Sets the shape, for a launch whose tensors do not imply it.
    pub fn over(mut self, shape: impl AsRef<[usize]>) -> Self {
        self.pending.shape = Some(Dims::checked(shape.as_ref()));
        self
    }

    /// Sets the device, for a launch with no tensors.
    pub fn on(mut self, device: &'a Device) -> Self {
        self.pending.device = Some(device);
        self
    }

    /// Compiles what [`run`](Launch::run) or [`collect`](Launch::collect) would run, and runs nothing.
    pub fn code(self) -> Result<KernelCode> {
        self.pending.code()
    }
}

impl Launch<'_, ()> {
    /// Runs the kernel.
    pub fn run(self) -> Result<()> {
        let shape = self.pending.device(None).and(self.pending.shape(None))?;
        // SAFETY: there is no output.
        unsafe { self.pending.submit(&shape, None) }
    }
}

impl<R: Element> Launch<'_, R> {
    /// Runs the kernel, and puts what it returns in a new row-major tensor.
    pub fn collect(self) -> Result<Tensor<R>> {
        self.pending.collect(R::DTYPE).map(Tensor::new)
    }

    /// [`collect`](Self::collect) into an output, which has the launch's shape.
    pub fn collect_into(self, output: &mut TensorRef<R>) -> Result<()> {
        let output = output.untyped();
        let shape = self.pending.shape(Some(&output))?;
        // SAFETY: the borrow gives the right to write the output, whose type is `R`.
        unsafe { self.pending.submit(&shape, Some((output, None))) }
    }
}

impl<R> fmt::Debug for Launch<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Launch({})", self.pending.program.name)
    }
}

/// It borrows each tensor for `'a`, mutably if it is written.
#[doc(hidden)]
pub struct Pending<'a> {
    pub(crate) program: Program,
    arguments: Arguments,
    /// One for each argument that is a tensor.
    storages: SmallVec<[&'a Storage; 8]>,
    /// Those of the tensors that it was given by value.
    owned: Vec<Arc<Storage>>,
    shape: Option<Result<Dims<usize>>>,
    device: Option<&'a Device>,
}

type Reduction = (&'static dyn Reducer, Dims<usize>);

impl<'a> Pending<'a> {
    #[inline]
    pub fn new(program: Program) -> Self {
        Self {
            program,
            arguments: Arguments::new(),
            storages: SmallVec::new(),
            owned: Vec::new(),
            shape: None,
            device: None,
        }
    }

    /// A launch that returns a tensor's elements.
    pub(crate) fn elements(view: View<'a>) -> Self {
        let mut launch = Self::new(routines::identity_program(view.region.dtype()));
        launch.push(Argument::Input(view.outline()), Some(view.storage));
        launch
    }

    #[inline]
    pub fn into_launch<R>(self) -> Launch<'a, R> {
        Launch { pending: self, returns: PhantomData }
    }

    pub(super) fn push(&mut self, argument: Argument, storage: Option<&'a Storage>) {
        self.arguments.push(argument);
        if let Some(storage) = storage {
            self.storages.push(storage);
        }
    }

    pub(crate) fn device<'b>(&'b self, output: Option<&View<'b>>) -> Result<&'b Device> {
        self.device_while_it_lasts(output)
    }

    /// It may belong to an owned tensor, so it must not be used once the launch has been dropped.
    #[inline]
    fn device_while_it_lasts<'b>(&self, output: Option<&View<'b>>) -> Result<&'b Device>
    where
        'a: 'b,
    {
        let device = self.device.or(self.storages.first().map(|storage| &storage.device));
        device.or(output.map(View::device)).ok_or_else(|| {
            error!(
                InvalidArgument,
                "no argument of `{}` is a tensor: choose a device with `.with(…).on(&device)`",
                self.program.name
            )
        })
    }

    /// `output` is where each return value will be stored.
    pub(crate) fn shape(&self, output: Option<&View<'_>>) -> Result<Dims<usize>> {
        match (&self.shape, output) {
            (Some(shape), _) => shape.clone(),
            (None, Some(output)) => Ok(output.region.layout().shape),
            (None, None) => ops::kernel_shape(&self.program, &self.arguments)?.ok_or_else(|| {
                error!(InvalidShape, "no argument of `{}` is an element-wise tensor: choose a shape with `.with(…).over(shape)`", self.program.name)
            }),
        }
    }

    pub(crate) fn collect(self, dtype: DType) -> Result<Buffer> {
        let shape = self.device(None).and(self.shape(None))?;
        self.collect_as(&shape, Region::new(dtype, Layout::contiguous(&shape)?), None)
    }

    /// `region` has the results' type, and the launch's axes with length 1 for the reduced ones.
    #[inline]
    pub(crate) fn collect_as(
        self,
        shape: &[usize],
        region: Region,
        reduction: Option<Reduction>,
    ) -> Result<Buffer> {
        let (device, results) = (
            self.device_while_it_lasts(None)?,
            Results { output: region.without_buffer(), reduction },
        );
        let mut op = ops::kernel(self.program, self.arguments, shape, Some(results));
        let op = op.as_mut().map_err(|error| error.clone())?;
        // SAFETY: the borrows give the right to write the arguments that are written, and keep writers from the rest.
        unsafe { device.collect(op, &self.storages, region) }
    }

    /// # Safety
    ///
    /// The caller has the right to write the output, whose type is that of the results.
    pub(crate) unsafe fn submit(
        self,
        shape: &[usize],
        output: Option<(View<'_>, Option<Reduction>)>,
    ) -> Result<()> {
        let device = self.device_while_it_lasts(output.as_ref().map(|(view, _)| view))?;
        let mut storages = SmallVec::<[_; 8]>::from_slice(&self.storages);
        let results = output.map(|(view, reduction)| {
            storages.push(view.storage);
            Results { output: view.outline(), reduction }
        });
        // The launch is used where it lies, since moving its kilobyte shows in a small call.
        let mut op = ops::kernel(self.program, self.arguments, shape, results);
        let op = op.as_mut().map_err(|error| error.clone())?;
        // SAFETY: the borrows give the right to write the arguments that are written, and keep writers from the
        // rest. The caller answers for the output.
        unsafe { device.launch(op, &storages) }
    }

    fn code(self) -> Result<KernelCode> {
        let (device, shape) = (self.device(None)?.clone(), self.shape(None)?);
        if shape.contains(&0) {
            bail!(InvalidShape, "a launch of shape {shape:?} runs no code");
        }
        let layout = Layout::contiguous(&shape)?;
        let unallocated = |dtype| Region::new(dtype, layout).without_buffer();
        let results = self
            .program
            .returns
            .map(|dtype| Results { output: unallocated(dtype), reduction: None });
        let op = ops::kernel(self.program, self.arguments, &shape, results)?;
        if let Some(compiler) = device.backend()?.compiler() {
            return compiler.code(&op);
        }
        #[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
        let print = anyaccel_cuda::cuda_c;
        #[cfg(not(all(feature = "cuda", any(target_os = "linux", windows))))]
        let print = ToString::to_string;
        Ok(KernelCode::new(print(&op.ir()?.module), None))
    }
}

#[doc(hidden)]
pub fn output<'a, T: Element>(launch: &mut Pending<'a>, tensor: &'a mut TensorRef<T>) {
    let view = TensorRef::untyped(tensor);
    launch.push(Argument::Output(view.outline()), Some(view.storage));
}

#[doc(hidden)]
pub fn input<'a, T: Element>(launch: &mut Pending<'a>, given: impl TensorOrScalar<T> + 'a) {
    given.give(launch);
}

#[doc(hidden)]
pub fn resource<'a, R: Given>(launch: &mut Pending<'a>, given: R::As<'a>) {
    R::give(launch, given);
}

#[doc(hidden)]
pub fn value<T: Value>(launch: &mut Pending<'_>, value: T) {
    launch.push(Argument::Value(Immediate::new(value)), None);
}

#[doc(hidden)]
pub fn constant<T: Value>(launch: &mut Pending<'_>, value: T) {
    launch.push(Argument::Constant(Immediate::new(value)), None);
}

#[doc(hidden)]
pub fn index<I: Index>(launch: &mut Pending<'_>) {
    launch.push(I::ARGUMENT, None);
}
