//! Finds two accesses to one location, at least one of them a write, that no barrier orders.

use super::Stop;
use std::collections::HashMap;

/// Two accesses that nothing orders.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Race {
    /// The shared variable or the tensor.
    pub name: &'static str,
    /// The source line of the write.
    pub write_line: u32,
    /// The source line of the other access.
    pub other_line: u32,
    /// Whether that is a write too.
    pub other_writes: bool,
    /// The threads of the write and of the other access, if they are in the same block.
    pub threads: Option<[usize; 2]>,
}

/// Who is running. Invocations and phases are counted from the interpreter's start.
#[derive(Clone, Copy, Default)]
pub(super) struct Actor {
    pub invocation: u64,
    pub phase: u64,
    pub thread: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Location {
    /// An address in the interpreter's memory.
    Shared(usize),
    /// A tensor's handle, and a row-major position.
    Element(usize, usize),
}

#[derive(Clone, Copy)]
struct Access {
    actor: Actor,
    line: u32,
}

/// Invocations and threads run in order, so a later access races with some read only if it races with the first
/// of all, or with the first of its own phase.
#[derive(Default)]
struct History {
    write: Option<Access>,
    first_read: Option<Access>,
    phase_read: Option<Access>,
}

pub(super) struct Detector {
    histories: HashMap<Location, History>,
    accesses_left: usize,
}

impl Detector {
    pub(super) fn new(accesses: usize) -> Self {
        Self { histories: HashMap::new(), accesses_left: accesses }
    }

    pub(super) fn access(
        &mut self,
        name: &'static str,
        location: Location,
        actor: Actor,
        line: u32,
        writes: bool,
    ) -> Result<(), Stop> {
        self.accesses_left = self.accesses_left.checked_sub(1).ok_or(Stop::CheckedEnough)?;
        // Each block has shared memory of its own.
        let spans_blocks = matches!(location, Location::Element(..));
        let is_unordered = |earlier: &Access| match earlier.actor.invocation == actor.invocation {
            true => earlier.actor.phase == actor.phase && earlier.actor.thread != actor.thread,
            false => spans_blocks,
        };
        let race = |write: Access, other: Access, other_writes| {
            let is_one_block = write.actor.invocation == other.actor.invocation;
            let threads = is_one_block.then_some([write.actor.thread, other.actor.thread]);
            Err(Stop::Race(Race {
                name,
                write_line: write.line,
                other_line: other.line,
                other_writes,
                threads,
            }))
        };
        let (history, own) = (self.histories.entry(location).or_default(), Access { actor, line });
        if let Some(write) = history.write.filter(is_unordered) {
            return race(write, own, writes);
        }
        if writes {
            history.write = Some(own);
            let read =
                [history.first_read, history.phase_read].into_iter().flatten().find(is_unordered);
            return read.map_or(Ok(()), |read| race(own, read, false));
        }
        history.first_read.get_or_insert(own);
        if history.phase_read.is_none_or(|read| read.actor.phase != actor.phase) {
            history.phase_read = Some(own);
        }
        Ok(())
    }
}
