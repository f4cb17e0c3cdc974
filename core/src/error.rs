//! The one error type.

use std::fmt;
use std::sync::Arc;

/// The result of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of an [`Error`]. The same bad call gives the same kind on every device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An environment variable or a builder option has a value that is not allowed.
    InvalidSetting,
    /// Shapes, axes or indices do not fit the operation.
    InvalidShape,
    /// Some other argument does not fit the operation.
    InvalidArgument,
    /// The operands are on different devices.
    DeviceMismatch,
    /// The devices that were asked for are missing or do not qualify.
    NoDevice,
    /// The device cannot do this: a library is missing, or one of its limits is exceeded.
    Unsupported,
    /// Memory ran out, or the memory limit was reached.
    OutOfMemory,
    /// An operation failed on a device that is still usable.
    DeviceFailure,
    /// The device and the tensors on it are gone for the rest of the process.
    DeviceLost,
    /// A kernel used an index that is out of bounds, or divided an integer by zero. The device
    /// stays usable.
    KernelFault,
    /// A system has no single solution, to the precision of its type.
    Singular,
    /// Cholesky's factorisation does not exist, to the precision of its type.
    NotPositiveDefinite,
    /// An iterative method stopped short of an answer.
    NotConverged,
    /// A file cannot be read, or is malformed.
    InvalidFile,
    /// A replay could not do this again, as with reading a result while recording.
    NotRecordable,
    /// A device's result disagrees with the CPU's, or an operation made a NaN, and a check that was asked
    /// for found it.
    VerificationFailed,
    /// The ranks of a cluster disagree on a call, or one has ended, or they cannot reach each other.
    Cluster,
}

/// Why a call failed: a [`kind`](Error::kind) for programs, and a message for people.
#[derive(Clone)]
pub struct Error(Arc<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    code: Option<i32>,
}

impl Error {
    /// Makes an error, as a backend does.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details { kind, message: message.into(), code: None }))
    }

    /// Makes an error that carries the status code of a driver or library.
    #[cold]
    pub fn with_code(kind: ErrorKind, message: impl Into<String>, code: i32) -> Self {
        Self(Arc::new(Details { kind, message: message.into(), code: Some(code) }))
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The status code that a driver or library returned, if one did.
    pub fn code(&self) -> Option<i32> {
        self.0.code
    }

    /// Whether the device is at fault and not the call, so that another device may succeed.
    pub fn is_device_failure(&self) -> bool {
        use ErrorKind::{DeviceFailure, DeviceLost, OutOfMemory, Unsupported};
        matches!(self.kind(), Unsupported | OutOfMemory | DeviceFailure | DeviceLost)
    }

    /// Puts what was being done in front of the message.
    #[doc(hidden)]
    #[cold]
    pub fn context(&self, context: impl fmt::Display) -> Self {
        let message = format!("{context}: {}", self.0.message);
        Self(Arc::new(Details { message, ..*self.0 }))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

// `main` and `unwrap` print this form, so it stays readable.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}

impl std::error::Error for Error {}

/// Makes an [`Error`] from the name of its kind and a format string.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns early with an [`error!`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error!($($error)+))
    };
}
