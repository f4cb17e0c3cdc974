//! Deferred errors: failures, such as kernel faults, that show only once the work has finished.
//!
//! An allocation that such work wrote carries a deferred error, and passes it on to everything that is
//! computed from it. The resulting graph is resolved when a tensor is awaited, or when its work is seen to be done.

use super::queue::LazyEvent;
use crate::Result;
use anyaccel_core::kernel::LateCheck;
use anyaccel_core::lock;
use std::sync::{Arc, Mutex};

/// Finished work is looked for once this many errors are unresolved, and then whenever their number has doubled.
const MIN_SWEEP: usize = 64;

/// An error that may or may not turn out to have happened.
pub(super) struct DeferredError(Mutex<State>);

struct State {
    check: Option<LateCheck>,
    causes: Vec<Arc<DeferredError>>,
    outcome: Option<Result<()>>,
}

impl DeferredError {
    fn outcome(&self) -> Option<Result<()>> {
        lock(&self.0).outcome.clone()
    }

    /// Returns the earliest fault among its causes and itself. The caller knows that its work has finished.
    pub(super) fn resolve(self: &Arc<Self>) -> Result<()> {
        // A time loop makes a chain too long to recurse through.
        let mut stack = vec![self.clone()];
        while let Some(deferred) = stack.pop() {
            let mut state = lock(&deferred.0);
            if let Some(cause) =
                state.causes.iter().find(|cause| cause.outcome().is_none()).cloned()
            {
                stack.extend([deferred.clone(), cause]);
            } else if state.outcome.is_none() {
                let inherited =
                    state.causes.drain(..).try_for_each(|cause| cause.outcome().unwrap_or(Ok(())));
                state.outcome =
                    Some(inherited.and(state.check.take().map_or(Ok(()), |check| check())));
            }
        }
        self.outcome().unwrap_or(Ok(()))
    }
}

impl Drop for DeferredError {
    fn drop(&mut self) {
        let mut causes = std::mem::take(&mut lock(&self.0).causes);
        while let Some(cause) = causes.pop() {
            if let Some(last) = Arc::into_inner(cause) {
                causes.append(&mut lock(&last.0).causes);
            }
        }
    }
}

/// The deferred errors of an operation's inputs.
#[derive(Default)]
pub(super) struct Causes(Vec<Arc<DeferredError>>);

impl Causes {
    /// Adds an input's deferred error, or clears it if it has turned out not to have happened.
    #[inline]
    pub(super) fn add(&mut self, deferred: &mut Option<Arc<DeferredError>>) {
        deferred.take_if(|deferred| matches!(deferred.outcome(), Some(Ok(()))));
        if let Some(deferred) = deferred
            && !self.0.iter().any(|known| Arc::ptr_eq(known, deferred))
        {
            self.0.push(deferred.clone());
        }
    }
}

/// The checks of a transfer's chunks, which several threads queue.
#[derive(Default)]
pub(super) struct Checks(Mutex<Vec<LateCheck>>);

impl Checks {
    pub(super) fn add(&self, check: Option<LateCheck>) {
        check.into_iter().for_each(|check| lock(&self.0).push(check));
    }

    pub(super) fn joined(self) -> Option<LateCheck> {
        let checks = std::mem::take(&mut *lock(&self.0));
        (!checks.is_empty())
            .then(|| Box::new(|| checks.into_iter().try_for_each(|check| check())) as _)
    }
}

/// One device's unresolved errors. Each is kept until its kernel can no longer write its fault flag.
#[derive(Default)]
pub(super) struct DeferredErrors(Mutex<Unresolved>);

#[derive(Default)]
struct Unresolved {
    errors: Vec<(Arc<DeferredError>, LazyEvent)>,
    /// How many the last sweep left.
    kept: usize,
}

impl DeferredErrors {
    /// The deferred error for the outputs of an operation that ends at `event`.
    #[inline]
    pub(super) fn defer(
        &self,
        Causes(mut causes): Causes,
        check: Option<LateCheck>,
        event: &LazyEvent,
    ) -> Option<Arc<DeferredError>> {
        if check.is_none() && causes.len() <= 1 {
            return causes.pop();
        }
        let deferred = Arc::new(DeferredError(Mutex::new(State { check, causes, outcome: None })));
        let Unresolved { errors, kept } = &mut *lock(&self.0);
        if errors.len() >= MIN_SWEEP.max(2 * *kept) {
            sweep(errors);
            *kept = errors.len();
        }
        errors.push((deferred.clone(), event.clone()));
        Some(deferred)
    }
}

/// Resolves and forgets the errors whose work has finished.
fn sweep(errors: &mut Vec<(Arc<DeferredError>, LazyEvent)>) {
    let mut busy: Vec<LazyEvent> = Vec::new();
    errors.retain(|(deferred, event)| {
        if deferred.outcome().is_some() {
            return false;
        }
        if busy.iter().any(|earlier| earlier.is_on(&event.queue)) {
            return true;
        }
        let is_done = event.is_done();
        match is_done {
            Ok(true) => _ = deferred.resolve(),
            Ok(false) => busy.push(event.clone()),
            // The device is lost, and its tensors say so.
            Err(_) => {}
        }
        matches!(is_done, Ok(false))
    });
}
