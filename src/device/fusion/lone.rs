//! Deferring adds a tenth to a small launch on a GPU. So a thread whose small results go into no other kernel stops
//! deferring them, until one does.

use crate::device::Storage;
use std::cell::Cell;

/// After so many results in a row, the next is taken to be alone too.
const PATIENCE: usize = 16;

thread_local! {
    static RESULTS_SINCE_A_CHAIN: Cell<usize> = const { Cell::new(0) };
    /// It is only compared.
    static LAST_RESULT: Cell<*const Storage> = const { Cell::new(std::ptr::null()) };
}

#[inline]
pub(super) fn note_inputs(inputs: &[&Storage]) {
    let last = LAST_RESULT.get();
    if inputs.iter().any(|&input| input.deferral.is_pending() || std::ptr::eq(input, last)) {
        RESULTS_SINCE_A_CHAIN.set(0);
    }
}

/// Counts a small result of these inputs, and says whether to compute it at once.
#[inline]
pub(super) fn is_likely_alone(inputs: &[&Storage]) -> bool {
    note_inputs(inputs);
    RESULTS_SINCE_A_CHAIN.replace(PATIENCE.min(RESULTS_SINCE_A_CHAIN.get() + 1)) == PATIENCE
}

#[inline]
pub(super) fn note_computed(result: &Storage) {
    LAST_RESULT.set(result);
}
