//! Kernel faults that show only once the kernel has finished.
//!
//! An allocation that such a kernel wrote is in doubt, and so is all that is computed from it. The
//! doubts form a graph, which is settled when a tensor is awaited or its work is seen to be done.

use super::queue::Mark;
use crate::Result;
use anyaccel_core::kernel::LateCheck;
use anyaccel_core::lock;
use std::sync::{Arc, Mutex};

/// Finished work is looked for once there are this many doubts, and then whenever they have doubled.
const FEW_DOUBTS: usize = 64;

pub(super) struct Doubt(Mutex<State>);

struct State {
    check: Option<LateCheck>,
    causes: Vec<Arc<Doubt>>,
    verdict: Option<Result<()>>,
}

impl Doubt {
    fn verdict(&self) -> Option<Result<()>> {
        lock(&self.0).verdict.clone()
    }

    /// The first fault behind this doubt. The work that raised it has finished, and so has all
    /// before it.
    pub(super) fn settle(self: &Arc<Self>) -> Result<()> {
        // A time loop makes a chain too long to recurse through.
        let mut open = vec![self.clone()];
        while let Some(doubt) = open.pop() {
            let mut state = lock(&doubt.0);
            if let Some(cause) =
                state.causes.iter().find(|cause| cause.verdict().is_none()).cloned()
            {
                open.extend([doubt.clone(), cause]);
            } else if state.verdict.is_none() {
                let inherited =
                    state.causes.drain(..).try_for_each(|cause| cause.verdict().unwrap_or(Ok(())));
                state.verdict =
                    Some(inherited.and(state.check.take().map_or(Ok(()), |check| check())));
            }
        }
        self.verdict().unwrap_or(Ok(()))
    }
}

impl Drop for Doubt {
    fn drop(&mut self) {
        let mut causes = std::mem::take(&mut lock(&self.0).causes);
        while let Some(cause) = causes.pop() {
            if let Some(last) = Arc::into_inner(cause) {
                causes.append(&mut lock(&last.0).causes);
            }
        }
    }
}

/// The doubts about an operation's inputs.
#[derive(Default)]
pub(super) struct Causes(Vec<Arc<Doubt>>);

impl Causes {
    #[inline]
    pub(super) fn add(&mut self, doubt: &mut Option<Arc<Doubt>>) {
        doubt.take_if(|doubt| matches!(doubt.verdict(), Some(Ok(()))));
        if let Some(doubt) = doubt
            && !self.0.iter().any(|known| Arc::ptr_eq(known, doubt))
        {
            self.0.push(doubt.clone());
        }
    }
}

/// One device's unsettled doubts. They are kept until their kernels have finished with their flags.
#[derive(Default)]
pub(super) struct Doubts(Mutex<Unsettled>);

#[derive(Default)]
struct Unsettled {
    open: Vec<(Arc<Doubt>, Mark)>,
    /// How many the last sweep left.
    kept: usize,
}

impl Doubts {
    /// The doubt about what an operation wrote, which ends at `mark`.
    #[inline]
    pub(super) fn raise(
        &self,
        Causes(mut causes): Causes,
        check: Option<LateCheck>,
        mark: &Mark,
    ) -> Option<Arc<Doubt>> {
        if check.is_none() && causes.len() <= 1 {
            return causes.pop();
        }
        let doubt = Arc::new(Doubt(Mutex::new(State { check, causes, verdict: None })));
        let Unsettled { open, kept } = &mut *lock(&self.0);
        if open.len() >= FEW_DOUBTS.max(2 * *kept) {
            sweep(open);
            *kept = open.len();
        }
        open.push((doubt.clone(), mark.clone()));
        Some(doubt)
    }
}

fn sweep(open: &mut Vec<(Arc<Doubt>, Mark)>) {
    let mut busy: Vec<Mark> = Vec::new();
    open.retain(|(doubt, mark)| {
        if doubt.verdict().is_some() {
            return false;
        }
        if busy.iter().any(|earlier| earlier.is_on(&mark.queue)) {
            return true;
        }
        let is_done = mark.is_done();
        match is_done {
            Ok(true) => _ = doubt.settle(),
            Ok(false) => busy.push(mark.clone()),
            // The device is lost, and its tensors say so.
            Err(_) => {}
        }
        matches!(is_done, Ok(false))
    });
}
