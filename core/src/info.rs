//! Facts about a device.

use crate::{Capabilities, format_bytes};
use std::fmt;

/// A `major.minor` number: a compute capability, or the version of a driver or library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    major: u32,
    minor: u32,
}

impl Version {
    /// Makes a version to compare with.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// The number before the point.
    pub const fn major(self) -> u32 {
        self.major
    }

    /// The number after the point.
    pub const fn minor(self) -> u32 {
        self.minor
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// What stands behind a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// The host's processors.
    Cpu,
    /// An NVIDIA GPU.
    Cuda,
    /// A GPU of any vendor, through Vulkan, Metal or DirectX 12.
    Wgpu,
    /// One of several contexts on an NVIDIA GPU.
    Logical,
    /// A pretend GPU that the CPU computes for.
    Simulated,
    /// A backend from another crate.
    Custom,
}

/// A device's name and properties.
#[derive(Clone, Debug)]
pub struct DeviceInfo {
    name: String,
    model: String,
    kind: DeviceKind,
    compute_capability: Option<Version>,
    processors: u32,
    clock_mhz: u32,
    total_memory: u64,
    free_memory: Option<u64>,
    unified_addressing: bool,
    capabilities: Capabilities,
    leaf_order: Option<usize>,
}

impl DeviceInfo {
    /// Describes a backend's device. The `with_` methods add what else is known.
    pub fn new(kind: DeviceKind, name: impl Into<String>, model: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            model: model.into(),
            kind,
            compute_capability: None,
            processors: 1,
            clock_mhz: 0,
            total_memory: 0,
            free_memory: None,
            unified_addressing: false,
            capabilities: Capabilities::FULL,
            leaf_order: None,
        }
    }

    /// The name in reports, counts and errors, such as `cpu` or `cuda:0`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The maker's name for the hardware.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// What stands behind the device.
    pub fn kind(&self) -> DeviceKind {
        self.kind
    }

    /// An NVIDIA GPU's compute capability.
    pub fn compute_capability(&self) -> Option<Version> {
        self.compute_capability
    }

    /// A GPU's multiprocessors, or the threads that the CPU uses.
    pub fn processors(&self) -> u32 {
        self.processors
    }

    /// The peak clock rate, or 0 where it is unknown.
    pub fn clock_mhz(&self) -> u32 {
        self.clock_mhz
    }

    /// The bytes of memory installed, or 0 where that is unknown.
    pub fn total_memory(&self) -> u64 {
        self.total_memory
    }

    /// The bytes that were free at discovery. Asking costs a context on each GPU, so it is known
    /// only to a runtime with a requirement on free memory, a predicate or a ranking.
    pub fn free_memory(&self) -> Option<u64> {
        self.free_memory
    }

    /// Whether the device says that it shares one address space with the host.
    pub fn unified_addressing(&self) -> bool {
        self.unified_addressing
    }

    /// The types, features and limits that kernels have there.
    #[inline]
    pub fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    /// Sets the [`capabilities`](Self::capabilities), which are otherwise [`Capabilities::FULL`].
    #[must_use]
    pub fn with_capabilities(self, capabilities: Capabilities) -> Self {
        Self { capabilities, ..self }
    }

    /// Where products in single precision far outrun the device's other routines: the order of the triangles that are
    /// left to those. Such a device takes the LU of a tall matrix too.
    #[doc(hidden)]
    pub fn leaf_order(&self) -> Option<usize> {
        self.leaf_order
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with_leaf_order(self, leaf_order: Option<usize>) -> Self {
        Self { leaf_order, ..self }
    }

    /// The same hardware under another name.
    #[doc(hidden)]
    #[must_use]
    pub fn renamed(self, kind: DeviceKind, name: String) -> Self {
        Self { kind, name, ..self }
    }

    /// Sets the [`compute_capability`](Self::compute_capability).
    #[must_use]
    pub fn with_compute_capability(self, capability: Version) -> Self {
        Self { compute_capability: Some(capability), ..self }
    }

    /// Sets the [`processors`](Self::processors) and their [`clock_mhz`](Self::clock_mhz).
    #[must_use]
    pub fn with_processors(self, processors: u32, clock_mhz: u32) -> Self {
        Self { processors, clock_mhz, ..self }
    }

    /// Sets the [`total_memory`](Self::total_memory).
    #[must_use]
    pub fn with_total_memory(self, total_memory: u64) -> Self {
        Self { total_memory, ..self }
    }

    /// Sets the [`free_memory`](Self::free_memory).
    #[must_use]
    pub fn with_free_memory(self, bytes: u64) -> Self {
        Self { free_memory: Some(bytes), ..self }
    }

    /// Sets [`unified_addressing`](Self::unified_addressing).
    #[must_use]
    pub fn with_unified_addressing(self, unified_addressing: bool) -> Self {
        Self { unified_addressing, ..self }
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}", self.name, self.model)?;
        if let Some(capability) = self.compute_capability {
            write!(f, ", capability {capability}")?;
        }
        if self.total_memory > 0 {
            write!(f, ", {}", format_bytes(self.total_memory.into()))?;
        }
        f.write_str(")")
    }
}

/// A device's memory at one moment, in bytes: tensors, caches and workspaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryUsage {
    used: u64,
    peak: u64,
    available: u64,
}

impl MemoryUsage {
    /// Reports a backend's figures.
    pub fn new(used: u64, peak: u64, available: u64) -> Self {
        Self { used, peak, available }
    }

    /// What is allocated now.
    pub fn used(&self) -> u64 {
        self.used
    }

    /// The most that has been allocated at once.
    pub fn peak(&self) -> u64 {
        self.peak
    }

    /// What more could be allocated within the device's free memory and the memory limit.
    pub fn available(&self) -> u64 {
        self.available
    }
}
