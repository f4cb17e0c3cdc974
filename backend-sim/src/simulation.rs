//! The machine to simulate: its devices, links, delays and faults.

use anyaccel_core::{Result, bail};
use std::ops::RangeInclusive;
use std::time::Duration;

/// The most devices that a simulation can have.
pub const MAX_DEVICES: usize = 64;

/// The devices to simulate, for `RuntimeBuilder::simulate`.
/// They are numbered from 0, as their names `sim:0`, `sim:1`, … are.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Simulation {
    pub(crate) devices: usize,
    pub(crate) memory: u64,
    /// `None` links every pair.
    pub(crate) links: Option<Vec<(usize, usize)>>,
    pub(crate) delay: RangeInclusive<Duration>,
    pub(crate) seed: u64,
    pub(crate) faults: Vec<(usize, Fault, When)>,
}

/// Something that goes wrong on a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// An allocation fails.
    OutOfMemory,
    /// At an operation or a copy, the device is lost for good. Its neighbours carry on.
    LostDevice,
    /// A copy to or from the device fails. One to it fails after its call has returned, so the error
    /// appears when the tensor, or one computed from it, is awaited.
    FailedCopy,
    /// A copy to or from the device flips the lowest bit of every byte, and reports success.
    CorruptCopy,
    /// A peer copy to the device moves nothing, and reports success.
    DroppedPeerCopy,
    /// An operation gets the first element of its outputs wrong, and reports success.
    WrongResult,
    /// An operation is refused when it is launched, with its outputs ruined. The device stays usable.
    FailedLaunch,
}

/// At which of its chances a [`Fault`] strikes. Each kind counts its own chances on each device,
/// from 1, in the order in which the calls are made. A large transfer is several copies.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum When {
    /// At every one.
    Always,
    /// At this one only.
    Nth(u64),
    /// At this one and all later ones.
    From(u64),
    /// At each with this probability, decided by the [seed](Simulation::seed).
    Chance(f64),
}

impl Simulation {
    /// From 1 to 64 devices with 8 GiB each, all linked, with no delays and no faults.
    pub fn new(devices: usize) -> Self {
        let delay = Duration::ZERO..=Duration::ZERO;
        Self { devices, memory: 8 << 30, links: None, delay, seed: 0, faults: Vec::new() }
    }

    /// Each device's memory. The host's is used only as it is allocated, and the runtime's memory
    /// limit applies too.
    pub fn memory(self, bytes: u64) -> Self {
        Self { memory: bytes, ..self }
    }

    /// Links only these pairs, each in both directions. Other copies go through the host.
    pub fn links(self, pairs: impl IntoIterator<Item = (usize, usize)>) -> Self {
        Self { links: Some(pairs.into_iter().collect()), ..self }
    }

    /// Holds each operation and copy up by a time in this range, which shakes out assumptions
    /// about order.
    pub fn delay(self, range: RangeInclusive<Duration>) -> Self {
        Self { delay: range, ..self }
    }

    /// Chooses the delays and the faults that strike by chance.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Adds a fault to one device.
    pub fn fault(mut self, device: usize, fault: Fault, when: When) -> Self {
        self.faults.push((device, fault, when));
        self
    }

    /// How many devices there are.
    #[doc(hidden)]
    pub fn device_count(&self) -> usize {
        self.devices
    }

    /// A copy, if the settings are valid.
    #[doc(hidden)]
    pub fn checked(&self) -> Result<Self> {
        let Self { devices, delay, .. } = self;
        if !(1..=MAX_DEVICES).contains(devices) {
            bail!(
                InvalidSetting,
                "a simulation has from 1 to {MAX_DEVICES} devices, not {devices}"
            );
        }
        let linked = self.links.iter().flatten().flat_map(|&(a, b)| [a, b]);
        if let Some(device) =
            linked.chain(self.faults.iter().map(|fault| fault.0)).find(|device| device >= devices)
        {
            bail!(InvalidSetting, "a simulation of {devices} devices has no device {device}");
        }
        if delay.is_empty() {
            bail!(InvalidSetting, "the range of delays {delay:?} is empty");
        }
        for (_, fault, when) in &self.faults {
            match when {
                When::Nth(0) | When::From(0) => {
                    bail!(InvalidSetting, "{fault:?} has {when:?}, but chances count from 1")
                }
                When::Chance(chance) if !(0.0..=1.0).contains(chance) => {
                    bail!(
                        InvalidSetting,
                        "{fault:?} has {when:?}, but a probability lies from 0 to 1"
                    );
                }
                _ => {}
            }
        }
        Ok(self.clone())
    }
}
