//! Runs `#[kernel]` functions.

mod arguments;
mod entry;
mod print;
mod schedule;
mod texture;

pub use print::cuda_c;
pub(crate) use schedule::MAX_FUSED_ROW;
pub(crate) use texture::Textures;

use crate::context::background;
use crate::context::call::Call;
use crate::context::current::Current;
use crate::context::functions::{Function, Variant};
use crate::context::memory::pointer;
use crate::context::module::Module;
use crate::context::session::{MAX_FUNCTIONS, Session};
use crate::loader::compiler::Dialect;
use anyaccel_core::kernel::{KernelCode, LateCheck, MAX_STATE_BYTES};
use anyaccel_core::ops::Kernel;
use anyaccel_core::{Result, lock};
use arguments::Frame;
use schedule::{Pass, Schedule};
use std::sync::Arc;

fn function(
    session: &Session,
    current: &Current,
    op: &Kernel,
    variant: &Variant,
) -> Result<Arc<Function>> {
    session.functions.get(variant, 0, || {
        let (source, can_fault) = (entry::source(op, variant)?, op.ir()?.can_fault);
        Ok(Function {
            module: Module::build(session, current, &source, Dialect::Portable, c"entry")?,
            can_fault,
        })
    })
}

/// Compiles and loads what a launch would run.
pub(crate) fn load(session: &Session, current: &Current, op: &Kernel) -> Result<Arc<Function>> {
    function(session, current, op, &Schedule::new(op).variant)
}

/// Whether a launch needs no compilation. If it does, that starts in the background.
pub(crate) fn prepare(session: &Session, op: &Kernel) -> bool {
    let variant = Schedule::new(op).variant;
    if session.functions.find(&variant).is_some() {
        return true;
    }
    let mut compiling = lock(&session.compiling);
    if let Some(position) = compiling.iter().position(|(own, _)| *own == variant) {
        // One that has failed stays listed, so that it is not tried again.
        let is_ready = compiling[position].1.get() == Some(&true);
        return is_ready.then(|| compiling.remove(position)).is_some();
    }
    drop(compiling);
    let log = |error: &_| tracing::warn!("a chain stays unfused: {error}");
    let Ok(source) = entry::source(op, &variant).inspect_err(log) else { return false };
    if session.modules.is_cached(&source, Dialect::Portable) {
        return true;
    }
    let (modules, mut compiling) = (session.modules.clone(), lock(&session.compiling));
    if compiling.len() == MAX_FUNCTIONS {
        compiling.retain(|(_, outcome)| outcome.get().is_none());
    }
    if compiling.len() < MAX_FUNCTIONS {
        let compile = move || modules.compile(&source, Dialect::Portable).inspect_err(log).is_ok();
        compiling.push((variant, background::start(compile)));
    }
    false
}

/// The whole translation unit of a launch.
pub(crate) fn source(op: &Kernel) -> Result<String> {
    entry::source(op, &Schedule::new(op).variant)
}

pub(crate) fn code(session: &Session, current: &Current, op: &Kernel) -> Result<KernelCode> {
    Ok(KernelCode::new(source(op)?, Some(load(session, current, op)?.module.registers(current)?)))
}

/// A launch with its code, its arguments and its workspace.
pub(crate) struct Prepared {
    function: Arc<Function>,
    threads: u32,
    passes: (Pass, Option<Pass>),
    frame: Frame,
    words: Vec<u64>,
}

impl Prepared {
    fn new(call: &mut Call<'_>, textures: &Textures, op: &Kernel) -> Result<Self> {
        let (session, schedule) = (call.session, Schedule::new(op));
        let recent = lock(&call.stream.recent_functions).find(&schedule.variant);
        let function = match recent {
            Some(function) => function,
            None => {
                function(session, &call.current, op, &schedule.variant).inspect(|function| {
                    lock(&call.stream.recent_functions).add(&schedule.variant, function)
                })?
            }
        };
        if let Some(resources) = &call.stream.capture {
            lock(resources).modules.push(function.clone());
        }
        let passes = schedule.passes(session.processors);
        let parts = if passes.1.is_some() { passes.0.grid[1].into() } else { 1 };
        let partial_bytes = schedule.kept.total() * parts as usize * MAX_STATE_BYTES;
        let frame = Frame {
            results: op.results().map_or(0, |results| pointer(results.output.address())),
            partial: if passes.1.is_some() {
                pointer(call.temporary_bytes(partial_bytes)?)
            } else {
                0
            },
            count: schedule.reduced.total() as u64,
            parts,
            ..Frame::default()
        };
        let words = arguments::pack(call, textures, op, &schedule)?;
        Ok(Self {
            function,
            threads: schedule::threads(op, &schedule.variant) as u32,
            passes,
            frame,
            words,
        })
    }

    /// A launch that has no textures, and whose faults nothing asks for.
    pub(crate) fn routine(call: &mut Call<'_>, op: &Kernel) -> Result<Self> {
        Self::new(call, &Textures::default(), op)
    }

    /// # Safety
    ///
    /// The operands are live on the call's stream.
    pub(crate) unsafe fn launch(mut self, call: &Call<'_>) -> Result<()> {
        let (first, second) = self.passes;
        for (is_second_pass, pass) in (0..).zip([first].into_iter().chain(second)) {
            let (lanes, lanes_are_adjacent) = (pass.lanes, pass.lanes_are_adjacent.into());
            Frame { lanes, lanes_are_adjacent, is_second_pass, ..self.frame }
                .write(&mut self.words);
            let parameters = [self.words.as_mut_ptr().cast()];
            // SAFETY: the caller keeps the operands live, and the words are the entry's `Job`.
            unsafe {
                self.function.module.launch(
                    call,
                    pass.grid,
                    [self.threads, 1, 1],
                    0,
                    &parameters,
                )?
            };
        }
        Ok(())
    }
}

/// # Safety
///
/// The operands are live on the call's stream.
pub(crate) unsafe fn run(
    call: &mut Call<'_>,
    textures: &Textures,
    op: &Kernel,
) -> Result<Option<LateCheck>> {
    let (mut prepared, mut flag) = (Prepared::new(call, textures, op)?, None);
    if prepared.function.can_fault {
        prepared.frame.flag = match &call.stream.capture {
            Some(resources) => lock(resources).fault_word(call, op.program().name)?,
            None => flag.insert(call.session.flags.take(&call.current)?).on_device,
        };
    }
    // The first of two passes may change the kernel's own outputs.
    if prepared.passes.1.is_some() && op.arguments().iter().any(|argument| argument.is_written()) {
        call.note_written();
    }
    // SAFETY: the caller keeps the operands live.
    unsafe { prepared.launch(call)? };
    Ok(flag.map(|flag| flag.into_check(op.program().name)))
}
