//! What a runtime chose, and what it has done.

use super::discovery::Selection;
use crate::config::Config;
use crate::{Device, DeviceInfo, DeviceStats, Error, Library, Rejection};
use std::fmt;

/// What a runtime found, chose and rejected. `Display` gives the text of `anyaccel doctor`.
#[derive(Clone, Debug)]
pub struct Report {
    requested: String,
    selected: Vec<DeviceInfo>,
    reason: String,
    error: Option<Error>,
    found: Vec<DeviceInfo>,
    libraries: Vec<Library>,
    rejections: Vec<Rejection>,
}

impl Report {
    pub(super) fn new(config: &Config, selection: &Selection, cpu: &Device) -> Self {
        let mut report = Self {
            requested: config.request.to_string(),
            selected: Vec::new(),
            reason: selection.reason.clone(),
            error: selection.devices.as_ref().err().cloned(),
            found: selection.found.iter().chain([cpu.info()]).cloned().collect(),
            libraries: selection.libraries.as_ref().map_or(Vec::new(), |describe| describe()),
            rejections: selection.rejections.clone(),
        };
        let mut lost = None;
        for device in selection.devices.iter().flatten() {
            match device.health() {
                Ok(()) => report.selected.push(device.info().clone()),
                Err(error) => {
                    report.rejections.push(Rejection::new(
                        device.name(),
                        error.to_string(),
                        "restart the program",
                    ));
                    lost = Some(error);
                }
            }
        }
        if lost.is_some() && report.selected.is_empty() {
            report.reason = "every selected device is lost".into();
            if config.fallback {
                report.selected.push(cpu.info().clone());
            } else {
                report.error = lost;
            }
        }
        report
    }

    /// The selection in force, as a value of `ACCEL`.
    pub fn requested(&self) -> &str {
        &self.requested
    }

    /// The devices in use, best first.
    pub fn selected(&self) -> &[DeviceInfo] {
        &self.selected
    }

    /// Why those, in one line.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The error that operations give because the selection cannot be met.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// Every device that was seen, selected or not, ending with the CPU.
    pub fn found(&self) -> &[DeviceInfo] {
        &self.found
    }

    /// NVIDIA's libraries.
    pub fn libraries(&self) -> &[Library] {
        &self.libraries
    }

    /// What was turned down.
    pub fn rejections(&self) -> &[Rejection] {
        &self.rejections
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn section(
            f: &mut fmt::Formatter<'_>,
            title: &str,
            items: &[impl fmt::Display],
        ) -> fmt::Result {
            if !items.is_empty() {
                write!(f, "\n{title}:")?;
            }
            items.iter().try_for_each(|item| write!(f, "\n  {item}"))
        }
        let names: Vec<&str> = self.selected.iter().map(DeviceInfo::name).collect();
        let selected = if names.is_empty() { "nothing".into() } else { names.join(", ") };
        write!(
            f,
            "requested: {}\nselected:  {selected}\nwhy:       {}",
            self.requested, self.reason
        )?;
        let described = |info: &DeviceInfo| match *info.capabilities() {
            crate::Capabilities::FULL => info.to_string(),
            capabilities => format!("{info}: {capabilities}"),
        };
        section(f, "devices", &self.found.iter().map(described).collect::<Vec<_>>())?;
        section(f, "libraries", &self.libraries)?;
        section(f, "rejected", &self.rejections)
    }
}

/// The counts of a runtime's devices at one moment.
#[derive(Clone, Debug)]
pub struct Stats(Vec<DeviceStats>);

impl Stats {
    pub(super) fn new(devices: Vec<DeviceStats>) -> Self {
        Self(devices)
    }

    /// The devices that have been started, best first, ending with the CPU.
    pub fn devices(&self) -> &[DeviceStats] {
        &self.0
    }

    /// The counts of the device with this name, if it has been started.
    pub fn device(&self, name: &str) -> Option<&DeviceStats> {
        self.0.iter().find(|device| device.name() == name)
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(DeviceStats::to_string).collect::<Vec<_>>().join("\n"))
    }
}
