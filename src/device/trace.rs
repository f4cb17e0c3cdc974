//! `ACCEL_LOG`: one line on standard error for each operation.

use anyaccel_core::Region;
use std::fmt::Display;
use std::io::Write;

pub(crate) fn log(place: impl Display, work: impl Display, reason: impl Display) {
    // One write keeps threads' lines apart, and a closed stream must not fail the work.
    let _ =
        std::io::stderr().write_all(format!("anyaccel: {place}: {work}: {reason}\n").as_bytes());
}

/// Such as `product of f32 [2, 3] and f32 [3, 4] into f32 [2, 4]`. Each operand comes with whether it
/// is written.
pub(crate) fn describe(
    name: impl Display,
    operands: impl Iterator<Item = (Region, bool)>,
) -> String {
    let mut lists = [Vec::new(), Vec::new()];
    for (operand, is_written) in operands {
        lists[usize::from(is_written)].push(format!("{} {:?}", operand.dtype(), operand.shape()));
    }
    let parts = [" of ", " into "].into_iter().zip(lists).filter(|(_, list)| !list.is_empty());
    parts.fold(name.to_string(), |text, (word, list)| text + word + &list.join(" and "))
}
