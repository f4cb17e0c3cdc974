//! Tells a program where its host functions ran, and why.

use crate::{Device, Runtime};
use std::cell::RefCell;
use std::fmt;

thread_local! {
    /// Present while this thread is inside [`Runtime::explain`].
    static NOTES: RefCell<Option<Vec<Placement>>> = const { RefCell::new(None) };
}

/// Where one operation of a host function was sent, and why.
#[derive(Clone, Debug)]
pub struct Placement {
    devices: Vec<Device>,
    reason: String,
}

impl Placement {
    /// The CPU, one GPU, or the several that shared the work.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// Why, in one line, with the times that were expected.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: {}",
            self.devices.iter().map(Device::name).collect::<Vec<_>>().join(", "),
            self.reason
        )
    }
}

impl Runtime {
    /// Calls `work`, and also returns where each host function that it called on this thread was
    /// placed, by any runtime.
    ///
    /// ```
    /// use anyaccel::{Runtime, ndarray::Array2};
    ///
    /// let a = Array2::<f32>::eye(8);
    /// let (product, placements) = Runtime::explain(|| anyaccel::matmul(&a, &a));
    /// println!("{}", placements[0]); // cpu: it is too small for a GPU to finish first
    /// # product?;
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    pub fn explain<R>(work: impl FnOnce() -> R) -> (R, Vec<Placement>) {
        struct Restore(Option<Vec<Placement>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                swap_notes(self.0.take());
            }
        }
        let _outer = Restore(swap_notes(Some(Vec::new())));
        (work(), swap_notes(None).unwrap_or_default())
    }
}

fn swap_notes(notes: Option<Vec<Placement>>) -> Option<Vec<Placement>> {
    NOTES.try_with(|current| current.replace(notes)).ok().flatten()
}

/// `reason` is called only if somebody is listening.
#[inline]
pub(super) fn note(devices: &[&Device], reason: impl FnOnce() -> String) {
    let _ = NOTES.try_with(|notes| {
        if let Some(notes) = &mut *notes.borrow_mut() {
            notes.push(Placement {
                devices: devices.iter().map(|&device| device.clone()).collect(),
                reason: reason(),
            });
        }
    });
}
