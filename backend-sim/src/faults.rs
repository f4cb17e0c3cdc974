//! Decides each fault and delay from the seed and a count, so that a run can be repeated.

use crate::simulation::{Fault, Simulation, When};
use anyaccel_core::lock;
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Mutex;
use std::time::Duration;

pub(super) struct Faults {
    seed: u64,
    delay: RangeInclusive<Duration>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    planned: Vec<(Fault, When)>,
    /// `None` counts the delays.
    chances: HashMap<Option<Fault>, u64>,
}

impl Faults {
    pub(super) fn new(simulation: &Simulation, device: usize) -> Self {
        let planned = simulation
            .faults
            .iter()
            .filter(|fault| fault.0 == device)
            .map(|fault| (fault.1, fault.2))
            .collect();
        let state = Mutex::new(State { planned, ..State::default() });
        Self {
            seed: mix(mix(simulation.seed) ^ device as u64),
            delay: simulation.delay.clone(),
            state,
        }
    }

    /// Counts a chance, and returns its number and a random fraction that belongs to it.
    fn draw(&self, state: &mut State, kind: Option<Fault>) -> (u64, f64) {
        let count = state.chances.entry(kind).or_default();
        *count += 1;
        let bits = mix(mix(self.seed ^ kind.map_or(0, |fault| fault as u64 + 1)) ^ *count);
        (*count, (bits >> 11) as f64 / (1u64 << 53) as f64)
    }

    pub(super) fn strikes(&self, fault: Fault) -> bool {
        let mut state = lock(&self.state);
        let (count, fraction) = self.draw(&mut state, Some(fault));
        state.planned.iter().filter(|planned| planned.0 == fault).any(|planned| match planned.1 {
            When::Always => true,
            When::Nth(nth) => count == nth,
            When::From(first) => count >= first,
            When::Chance(chance) => fraction < chance,
        })
    }

    pub(super) fn inject(&self, fault: Fault) {
        let mut state = lock(&self.state);
        let next = state.chances.get(&Some(fault)).map_or(1, |count| count + 1);
        state.planned.push((fault, When::Nth(next)));
    }

    pub(super) fn delay(&self) -> Duration {
        let (shortest, longest) = (*self.delay.start(), *self.delay.end());
        shortest + (longest - shortest).mul_f64(self.draw(&mut lock(&self.state), None).1)
    }
}

/// The finaliser of SplitMix64.
fn mix(value: u64) -> u64 {
    let stir = |x: u64, shift: u32, factor: u64| (x ^ (x >> shift)).wrapping_mul(factor);
    let x = stir(
        stir(value.wrapping_add(0x9e37_79b9_7f4a_7c15), 30, 0xbf58_476d_1ce4_e5b9),
        27,
        0x94d0_49bb_1331_11eb,
    );
    stir(x, 31, 1)
}
