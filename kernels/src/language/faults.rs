//! A fault ends its invocation and its row. Such early exits, unlike flags, are what the optimiser
//! knows how to move out of a vector loop.

use anyaccel_core::kernel::Fault;

pub type Checked<T> = Result<T, Fault>;

inlined! {
    pub(crate) fn in_bounds<T>(found: Option<T>, line: u32) -> Checked<T> {
        match found {
            Some(found) => Ok(found),
            None => Err(Fault::index(line)),
        }
    }

    pub(super) fn unless_zero<T>(is_zero: bool, line: u32, divide: impl FnOnce() -> T) -> Checked<T> {
        if is_zero { Err(Fault::division(line)) } else { Ok(divide()) }
    }
}
