//! `anyaccel check`.

use anyaccel::{Error, RuntimeBuilder, testing};
use indicatif::ProgressBar;
use serde_json::json;

/// What to print, and the first failure, if there was one.
pub fn test(settings: RuntimeBuilder, as_json: bool) -> (String, Option<Error>) {
    let (devices, mut error) = crate::devices(settings);
    let (mut text, mut rows) = (String::new(), Vec::new());
    for device in &devices {
        let checks = testing::self_test(device);
        let progress = ProgressBar::new(checks.len() as u64);
        text += &format!("{}\n", device.info());
        for check in progress.wrap_iter(checks) {
            let outcome = match check.error() {
                Some(_) => "failed",
                None if check.is_supported() => "passed",
                None => "unsupported",
            };
            let cause = check.error().map(Error::to_string);
            text += &format!(
                "  {:<24}{outcome}{}\n",
                check.name(),
                cause.as_ref().map_or(String::new(), |cause| format!(": {cause}"))
            );
            rows.push(json!({ "device": device.name(), "check": check.name(), "outcome": outcome, "error": cause }));
            error = error.or(check.error().map(|cause| {
                Error::new(cause.kind(), format!("{} on {device}: {cause}", check.name()))
            }));
        }
        progress.finish_and_clear();
    }
    if devices.len() == 1 {
        text += "No GPU was tested. `anyaccel doctor` says why.\n";
    }
    (if as_json { crate::results_as_json(rows, error.as_ref()) } else { text }, error)
}

#[cfg(test)]
mod tests {
    use super::*;
    use anyaccel::sim::{Fault, Simulation, When};
    use anyaccel::{ErrorKind, Runtime};

    #[test]
    fn a_device_that_computes_wrongly_fails_every_check() {
        let simulation = Simulation::new(2).fault(1, Fault::WrongResult, When::Always);
        let (text, error) =
            test(Runtime::builder().ignore_environment().simulate(simulation), true);
        assert_eq!(error.unwrap().kind(), ErrorKind::VerificationFailed);
        let report: serde_json::Value = serde_json::from_str(&text).unwrap();
        for row in report["results"].as_array().unwrap() {
            assert_eq!(
                row["outcome"],
                if row["device"] == "sim:1" { "failed" } else { "passed" },
                "{row}"
            );
        }
    }
}
