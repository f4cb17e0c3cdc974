//! Runs a launch in the IR's interpreter.

use super::{Fault, KernelIr, ReducerIr};
use crate::ir::{FunctionId, Interpreter, Race, Resources, Stop};
use crate::ops::{Argument, Kernel};
use crate::{Dims, Error, Operand, Result, error};

impl Kernel {
    /// Runs the launch by interpreting its IR on the calling thread. It is many times slower than compiled code.
    ///
    /// # Safety
    ///
    /// The operands are in the host's memory, and nothing else uses those that are written.
    pub unsafe fn interpret(&self) -> Result<()> {
        let code = self.ir()?;
        // SAFETY: the caller gives host memory that is this call's alone.
        unsafe { Run::new(self, &code, Interpreter::new(&code.module)) }
            .all()
            .or_else(|stop| self.stopped(stop))
    }

    /// [`interpret`](Self::interpret) until so many `accesses` to shared memory and outputs have been checked,
    /// failing only at a race.
    ///
    /// # Safety
    ///
    /// As for `interpret`.
    #[doc(hidden)]
    pub unsafe fn find_races(&self, accesses: usize) -> Result<()> {
        let code = self.ir()?;
        let interpreter = Interpreter::new(&code.module).checking_races(accesses);
        // SAFETY: the caller gives host memory that is this call's alone.
        match unsafe { Run::new(self, &code, interpreter) }.all() {
            Err(stop @ Stop::Race(_)) => self.stopped(stop),
            _ => Ok(()),
        }
    }

    fn stopped(&self, stop: Stop) -> Result<()> {
        match stop {
            Stop::Fault(kind, line) => Fault::new(kind, line).check(self.name()),
            Stop::Race(race) => Err(race_error(self.name(), &race)),
            Stop::CheckedEnough => Ok(()),
        }
    }
}

/// A launch's tensors. It exists only while they are host memory that nothing else writes, or reads if it is written.
struct HostTensors<'a>(&'a [Argument]);

/// # Safety
///
/// The index is in bounds, and the operand is host memory that nothing else writes.
unsafe fn load(operand: &Operand, index: &[usize], element: &mut [u8]) {
    // SAFETY: the caller gives an element that can be read.
    element.copy_from_slice(unsafe {
        std::slice::from_raw_parts(pointer(operand, index), operand.dtype().size())
    });
}

/// # Safety
///
/// The index is in bounds, and the operand is host memory that nothing else uses.
unsafe fn store(operand: &Operand, index: &[usize], element: &[u8]) {
    let size = operand.dtype().size();
    // SAFETY: the caller gives an element that can be written.
    unsafe { pointer(operand, index).copy_from(element[..size].as_ptr(), size) };
}

fn pointer(operand: &Operand, index: &[usize]) -> *mut u8 {
    let offsets =
        index.iter().zip(operand.strides()).map(|(&position, stride)| position as isize * stride);
    operand.address_at(offsets.sum()).as_ptr()
}

impl Resources for HostTensors<'_> {
    fn len(&self, parameter: usize, axis: usize) -> usize {
        match &self.0[parameter] {
            Argument::Texture(texels) => texels.shape[axis],
            other => other.operand().map_or(0, |operand| operand.shape()[axis]),
        }
    }

    fn is_writable(&self, parameter: usize) -> bool {
        self.0[parameter].is_written()
    }

    fn read(&self, parameter: usize, index: &[usize], element: &mut [u8]) {
        if let Some(operand) = self.0[parameter].operand() {
            // SAFETY: the interpreter has checked the index, and this type stands for host memory.
            unsafe { load(operand, index, element) };
        }
    }

    fn write(&mut self, parameter: usize, index: &[usize], element: &[u8]) {
        if let Argument::Whole { operand, writes: true, .. } = &self.0[parameter] {
            // SAFETY: the interpreter has checked the index, and this type stands for host memory.
            unsafe { store(operand, index, element) };
        }
    }

    fn sample(&self, parameter: usize, point: &[f32], channel: usize) -> f32 {
        match (&self.0[parameter], point) {
            (Argument::Texture(texels), &[x]) => texels.sample::<_, 1>([x], channel)[0],
            (Argument::Texture(texels), &[y, x]) => texels.sample::<_, 1>([y, x], channel)[0],
            (Argument::Texture(texels), &[z, y, x]) => texels.sample::<_, 1>([z, y, x], channel)[0],
            _ => 0.0,
        }
    }
}

struct Run<'a> {
    op: &'a Kernel,
    code: &'a KernelIr,
    interpreter: Interpreter<'a>,
    tensors: HostTensors<'a>,
    /// The index of the invocation in hand.
    index: Dims<usize>,
    /// What the latest call returned.
    returned: Vec<u8>,
}

impl<'a> Run<'a> {
    /// # Safety
    ///
    /// As for [`Kernel::interpret`], for as long as the result lives.
    unsafe fn new(op: &'a Kernel, code: &'a KernelIr, mut interpreter: Interpreter<'a>) -> Self {
        for (position, argument) in op.arguments().iter().enumerate() {
            if let Argument::Uniform(value) | Argument::Value(value) | Argument::Constant(value) =
                argument
            {
                interpreter.argument(code.entry, position).copy_from_slice(value.bytes());
            }
        }
        let index = op.shape().iter().map(|_| 0).collect();
        Self {
            op,
            code,
            interpreter,
            tensors: HostTensors(op.arguments()),
            index,
            returned: Vec::new(),
        }
    }

    fn all(mut self) -> Result<(), Stop> {
        let (results, shape) = (self.op.results(), self.op.shape());
        let is_reduced = |axis: &usize| self.op.reduced_axes().contains(axis);
        let (reduced, kept): (Vec<_>, Vec<_>) = (0..shape.len()).partition(is_reduced);
        for position in 0..kept.iter().map(|&axis| shape[axis]).product() {
            self.seek(&kept, position);
            match self.code.reducer {
                Some(reducer) => self.reduce(reducer, &reduced)?,
                None => self.invoke()?,
            }
            if let Some(results) = results {
                self.seek(&reduced, 0);
                // SAFETY: the output has the launch's kept axes, and `new` was promised host memory.
                unsafe { store(&results.output, &self.index, &self.returned) };
            }
        }
        Ok(())
    }

    /// Moves the index to a row-major position within some axes.
    fn seek(&mut self, axes: &[usize], mut position: usize) {
        for &axis in axes.iter().rev() {
            let len = self.op.shape()[axis];
            (self.index[axis], position) = (position % len, position / len);
        }
    }

    fn reduce(&mut self, reducer: ReducerIr, axes: &[usize]) -> Result<(), Stop> {
        let count: usize = axes.iter().map(|&axis| self.op.shape()[axis]).product();
        self.call(reducer.start)?;
        let mut state = Vec::new();
        for position in 0..count {
            // It cannot wait in `merge`'s parameter, since `lift` may call that too.
            std::mem::swap(&mut state, &mut self.returned);
            self.seek(axes, position);
            self.invoke()?;
            self.pass_on(reducer.lift, 0);
            self.interpreter.argument(reducer.lift, 1).copy_from_slice(&position.to_ne_bytes());
            self.call(reducer.lift)?;
            self.interpreter.argument(reducer.merge, 0).copy_from_slice(&state);
            self.pass_on(reducer.merge, 1);
            self.call(reducer.merge)?;
        }
        self.pass_on(reducer.finish, 0);
        self.interpreter.argument(reducer.finish, 1).copy_from_slice(&count.to_ne_bytes());
        self.call(reducer.finish)
    }

    /// Makes the latest return value an argument of a later call.
    fn pass_on(&mut self, function: FunctionId, parameter: usize) {
        self.interpreter.argument(function, parameter).copy_from_slice(&self.returned);
    }

    fn invoke(&mut self) -> Result<(), Stop> {
        let (entry, arguments) = (self.code.entry, self.op.arguments().iter().enumerate());
        for (position, argument) in arguments.clone() {
            let bytes = self.interpreter.argument(entry, position);
            match argument {
                // SAFETY: they have the launch's shape, and `new` was promised host memory.
                Argument::Output(operand) | Argument::Input(operand) => unsafe {
                    load(operand, &self.index, bytes)
                },
                Argument::Position => {
                    let axes = self.index.iter().zip(self.op.shape());
                    bytes.copy_from_slice(
                        &axes.fold(0, |outer, (own, len)| outer * len + own).to_ne_bytes(),
                    );
                }
                Argument::Index(_) => {
                    let coordinates = bytes.as_chunks_mut().0.iter_mut().zip(self.index.iter());
                    coordinates.for_each(|(bytes, own)| *bytes = own.to_ne_bytes());
                }
                _ => {}
            }
        }
        self.call(entry)?;
        for (position, argument) in arguments {
            if let Argument::Output(operand) = argument {
                // SAFETY: it has the launch's shape, and `new` was promised host memory.
                unsafe { store(operand, &self.index, self.interpreter.argument(entry, position)) };
            }
        }
        Ok(())
    }

    fn call(&mut self, function: FunctionId) -> Result<(), Stop> {
        self.interpreter.call(function, &mut self.tensors)?.clone_into(&mut self.returned);
        Ok(())
    }
}

fn race_error(
    kernel: &str,
    Race { name, write_line, other_line, other_writes, threads }: &Race,
) -> Error {
    let (writer, other) = match threads {
        Some([writer, other]) => {
            (format!("thread {writer}"), format!("thread {other}, in the same phase,"))
        }
        None => ("one invocation".into(), "another".into()),
    };
    let verb = if *other_writes { "writes" } else { "reads" };
    error!(
        VerificationFailed,
        "the kernel `{kernel}` has a race: {writer} writes an element of `{name}` on line {write_line}, and {other} {verb} it on line {other_line}"
    )
}
