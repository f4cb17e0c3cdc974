//! Runs `#[kernel]` functions.

mod arguments;
mod entry;
mod schedule;
mod texture;

use crate::context::call::Call;
use crate::context::current::Current;
use crate::context::functions::{Function, Variant};
use crate::context::memory::pointer;
use crate::context::module::Module;
use crate::context::session::Session;
use crate::loader::compiler::Dialect;
use anyaccel_core::kernel::{KernelCode, LateCheck, MAX_STATE_BYTES};
use anyaccel_core::ops::Kernel;
use anyaccel_core::{PlanCache, Result, lock};
use arguments::Frame;
use schedule::{Schedule, THREADS};
use std::sync::Arc;
use texture::Textures;

/// Each value of a constant argument makes another.
const MAX_FUNCTIONS: usize = 512;

pub(crate) struct Cache {
    functions: PlanCache<Variant, Function>,
    pub textures: Textures,
}

impl Cache {
    pub(crate) fn new() -> Self {
        Self { functions: PlanCache::new(MAX_FUNCTIONS, usize::MAX), textures: Textures::default() }
    }
}

fn function(
    session: &Session,
    cache: &Cache,
    current: &Current,
    op: &Kernel,
    variant: &Variant,
) -> Result<Arc<Function>> {
    cache.functions.get(variant, 0, || {
        let (source, can_fault) = entry::source(op, variant);
        Ok(Function {
            module: Module::build(session, current, &source, Dialect::Portable, c"entry")?,
            can_fault,
        })
    })
}

pub(crate) fn code(
    session: &Session,
    cache: &Cache,
    current: &Current,
    op: &Kernel,
) -> Result<KernelCode> {
    let variant = Schedule::new(op).variant;
    let registers = function(session, cache, current, op, &variant)?.module.registers(current)?;
    Ok(KernelCode::new(entry::source(op, &variant).0, Some(registers)))
}

/// # Safety
///
/// The operands are live on the call's stream.
pub(crate) unsafe fn run(
    call: &mut Call<'_>,
    cache: &Cache,
    op: &Kernel,
) -> Result<Option<LateCheck>> {
    let (session, schedule) = (call.session, Schedule::new(op));
    let recent = lock(&call.stream.recent_functions).find(&schedule.variant);
    let function =
        match recent {
            Some(function) => function,
            None => function(session, cache, &call.current, op, &schedule.variant).inspect(
                |function| lock(&call.stream.recent_functions).add(&schedule.variant, function),
            )?,
        };
    let (flag, fault_word) = match &call.stream.capture {
        Some(resources) => {
            let mut resources = lock(resources);
            resources.modules.push(function.clone());
            let word = function.can_fault.then(|| resources.fault_word(call, op.program().name));
            (None, word.transpose()?)
        }
        None if function.can_fault => {
            let flag = session.flags.take(&call.current)?;
            let word = flag.on_device;
            (Some(flag), Some(word))
        }
        None => (None, None),
    };
    let (first, second) = schedule.passes(session.processors);
    let parts = u64::from(first.grid[1]);
    let partial_bytes = schedule.kept.total() * parts as usize * MAX_STATE_BYTES;
    let frame = Frame {
        flag: fault_word.unwrap_or(0),
        results: op.results().map_or(0, |results| pointer(results.output.address())),
        partial: if second.is_some() { pointer(call.temporary_bytes(partial_bytes)?) } else { 0 },
        count: schedule.reduced.total() as u64,
        parts,
        ..Frame::default()
    };
    let mut words = arguments::pack(call, &cache.textures, op, &schedule)?;
    for (is_second_pass, pass) in (0..).zip([first].into_iter().chain(second)) {
        let (lanes, lanes_are_adjacent) = (pass.lanes, pass.lanes_are_adjacent.into());
        Frame { lanes, lanes_are_adjacent, is_second_pass, ..frame }.write(&mut words);
        let parameters = [words.as_mut_ptr().cast()];
        // SAFETY: the caller vouches for the operands, and the words are the entry's `Job`.
        unsafe { function.module.launch(call, pass.grid, [THREADS as u32, 1, 1], 0, &parameters)? };
        call.note_written();
    }
    Ok(flag.map(|flag| flag.into_check(op.program().name)))
}
