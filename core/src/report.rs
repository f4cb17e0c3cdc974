//! What discovery found and turned down.

use std::fmt;
use std::path::{Path, PathBuf};

/// One of NVIDIA's libraries: where it was found, or why it is not in use.
#[derive(Clone, Debug)]
pub struct Library {
    name: &'static str,
    path: Option<PathBuf>,
    outcome: Result<String, String>,
}

impl Library {
    /// `outcome` is the version, or the problem.
    #[doc(hidden)]
    pub fn new(name: &'static str, path: Option<PathBuf>, outcome: Result<String, String>) -> Self {
        Self { name, path, outcome }
    }

    /// `driver`, `cudart`, `cublas`, `cufft` and so on.
    pub fn name(&self) -> &str {
        self.name
    }

    /// The file, if one was found.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The version that the library gives, if it is loaded.
    pub fn version(&self) -> Option<&str> {
        self.outcome.as_deref().ok()
    }

    /// Why it is not loaded, and what follows from that.
    pub fn problem(&self) -> Option<&str> {
        self.outcome.as_ref().err().map(String::as_str)
    }
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Ok(outcome) | Err(outcome)) = &self.outcome;
        write!(f, "{:<7} {outcome}", self.name)?;
        self.path.iter().try_for_each(|path| write!(f, " ({})", path.display()))
    }
}

/// A device, driver or CUDA installation that is not used: why, and what would change that.
#[derive(Clone, Debug)]
pub struct Rejection {
    subject: String,
    reason: String,
    remedy: String,
}

impl Rejection {
    /// Makes one for the report, as the discovery of a registered kind of device does.
    pub fn new(
        subject: impl Into<String>,
        reason: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self { subject: subject.into(), reason: reason.into(), remedy: remedy.into() }
    }

    /// What was turned down, such as `cuda:1`.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// Why.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// What to do about it.
    pub fn remedy(&self) -> &str {
        &self.remedy
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} (remedy: {})", self.subject, self.reason, self.remedy)
    }
}
