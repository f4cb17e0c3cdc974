//! What a rank tells the others before anything moves: which call it is in, or why it cannot go on.

use crate::mpi::Plain;
use anyaccel::{Error, ErrorKind, Result};
use anyaccel_core::error;
use std::fmt::{self, Write};

/// A few numbers that travel with a statement, such as a shape.
pub(crate) type Payload = [u64; 14];

const READY: u64 = 0;
const LEFT: u64 = 1;
/// The state of a failure is this plus its kind's place in `KINDS`.
const FAILED: u64 = 2;

const KINDS: [ErrorKind; 12] = [
    ErrorKind::Cluster,
    ErrorKind::InvalidSetting,
    ErrorKind::InvalidShape,
    ErrorKind::InvalidArgument,
    ErrorKind::DeviceMismatch,
    ErrorKind::NoDevice,
    ErrorKind::Unsupported,
    ErrorKind::OutOfMemory,
    ErrorKind::DeviceFailure,
    ErrorKind::DeviceLost,
    ErrorKind::KernelFault,
    ErrorKind::InvalidFile,
];

/// Ranks agree if their texts are the same.
#[derive(Clone, Copy)]
pub(crate) struct Statement<'a> {
    pub text: fmt::Arguments<'a>,
    pub outcome: Result<&'a Payload, &'a Error>,
}

/// A statement without its text, which only a disagreement needs.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Header {
    signature: u64,
    state: u64,
    pub payload: Payload,
}

// SAFETY: it has only `u64`s.
unsafe impl Plain for Header {}

/// The FNV-1a hash of what is written.
struct Hasher(u64);

impl Write for Hasher {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 = text
            .bytes()
            .fold(self.0, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        Ok(())
    }
}

impl Header {
    pub(super) const LEAVING: Self = Self { signature: 0, state: LEFT, payload: [0; _] };

    pub(super) fn new(statement: Statement<'_>) -> Self {
        let mut hasher = Hasher(0xcbf2_9ce4_8422_2325);
        let _ = hasher.write_fmt(statement.text);
        let place = |error: &Error| KINDS.iter().position(|&kind| kind == error.kind());
        let (state, payload) = match statement.outcome {
            Ok(payload) => (READY, *payload),
            Err(error) => (FAILED + place(error).unwrap_or(0) as u64, [0; _]),
        };
        Self { signature: hasher.0, state, payload }
    }

    pub(super) fn has_left(&self) -> bool {
        self.state == LEFT
    }

    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        self.state == READY && other.state == READY && self.signature == other.signature
    }
}

/// A statement's text and its error's message, cut to a fixed size.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Text {
    len: u64,
    bytes: [u8; 760],
}

// SAFETY: it has only integers, and its size is a multiple of 8.
unsafe impl Plain for Text {}

impl Text {
    pub(super) fn new(statement: Statement<'_>) -> Self {
        match statement.outcome {
            Ok(_) => Self::of(statement.text),
            Err(error) => Self::of(format_args!("{}: {error}", statement.text)),
        }
    }

    pub(super) fn of(text: fmt::Arguments<'_>) -> Self {
        let mut this = Self::zeroed();
        let mut rest = &mut this.bytes[..];
        let room = rest.len();
        let _ = std::io::Write::write_fmt(&mut rest, text);
        this.len = (room - rest.len()) as u64;
        this
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        String::from_utf8_lossy(&self.bytes[..self.len as usize]).fmt(f)
    }
}

/// Why ranks that do not all agree cannot go on. It names the first that failed, or else the first two that differ.
pub(super) fn objection(ranks: &[(usize, &Header, &Text)]) -> Error {
    if let Some((rank, header, text)) = ranks.iter().find(|(_, header, _)| header.state >= FAILED) {
        let kind = KINDS[(header.state - FAILED) as usize];
        return Error::new(kind, format!("rank {rank} failed in {text}"));
    }
    let (first, header, text) = ranks[0];
    let (odd, _, odd_text) =
        ranks.iter().find(|own| !own.1.agrees_with(header)).unwrap_or(&ranks[0]);
    error!(
        Cluster,
        "the ranks disagree: rank {first} is in {text}, but rank {odd} is in {odd_text}"
    )
}
