//! What a program requires of a GPU, and which it prefers.

use crate::{DeviceInfo, DeviceKind, Rejection, Version};
use anyaccel_core::format_bytes;
use std::sync::Arc;

type Judge<T> = Arc<dyn Fn(&DeviceInfo) -> T + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Criteria {
    pub capability: Option<Version>,
    pub free_memory: Option<u64>,
    pub unified_addressing: bool,
    pub tests: Vec<(String, Judge<bool>)>,
    pub score: Option<Judge<f64>>,
}

impl Criteria {
    pub(crate) fn may_read_free_memory(&self) -> bool {
        self.free_memory.is_some() || self.has_closures()
    }

    pub(crate) fn has_closures(&self) -> bool {
        !self.tests.is_empty() || self.score.is_some()
    }

    pub(crate) fn check(&self, device: &DeviceInfo) -> Result<(), Rejection> {
        let reject =
            |reason: String, remedy: &str| Err(Rejection::new(device.name(), reason, remedy));
        if let Some(least) =
            self.capability.filter(|&least| device.compute_capability() < Some(least))
        {
            let has = device
                .compute_capability()
                .map_or("none".into(), |capability| capability.to_string());
            return reject(
                format!("the program requires compute capability {least}, and it has {has}"),
                "use a newer GPU",
            );
        }
        if let Some(least) = self.free_memory.filter(|&least| device.free_memory() < Some(least)) {
            let [least, has] =
                [least, device.free_memory().unwrap_or(0)].map(|bytes| format_bytes(bytes.into()));
            let reason = format!("the program requires {least} of free memory, and it has {has}");
            return reject(reason, "stop other programs on it, or use a larger GPU");
        }
        if self.unified_addressing && !device.unified_addressing() {
            let remedy =
                "use a 64-bit program and a current driver; older Windows drivers need TCC mode";
            return reject(
                "the program requires unified addressing, which it lacks".into(),
                remedy,
            );
        }
        match self.tests.iter().find(|(_, test)| !test(device)) {
            Some((description, _)) => reject(
                format!("it fails the program's requirement: {description}"),
                "use a GPU that meets it",
            ),
            None => Ok(()),
        }
    }

    /// Puts the best first, and keeps the order of equals.
    pub(crate) fn rank<T>(&self, devices: &mut Vec<T>, info: impl Fn(&T) -> &DeviceInfo) {
        let score = |device: &DeviceInfo| {
            self.score.as_ref().map_or_else(|| peak_flops(device), |score| score(device))
        };
        // `max` sends NaN to the back.
        let mut scored: Vec<_> =
            devices.drain(..).map(|device| (score(info(&device)).max(f64::MIN), device)).collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        devices.extend(scored.into_iter().map(|(_, device)| device));
    }
}

/// A GPU's `f32` operations a second, by its data sheet.
pub(crate) fn peak_flops(device: &DeviceInfo) -> f64 {
    // Graphics drivers do not tell, so it is taken for a mid-range card until times have been measured.
    if device.kind() == DeviceKind::Wgpu {
        return 8e12;
    }
    let lanes = match device
        .compute_capability()
        .map(|capability| (capability.major(), capability.minor()))
    {
        Some((3, _)) => 192.0,
        Some((6 | 8, 0) | (7, _)) => 64.0,
        _ => 128.0,
    };
    2.0 * lanes * f64::from(device.processors()) * f64::from(device.clock_mhz().max(1)) * 1e6
}
