//! `anyaccel doctor`.

use anyaccel::{Capabilities, DeviceInfo, Error, Library, Rejection, Report, RuntimeBuilder};
use serde_json::{Value, json};

/// What to print, and why a program with these settings could not run, if it could not.
pub fn examine(settings: RuntimeBuilder, as_json: bool) -> (String, Option<Error>) {
    let report = settings.build().map(|runtime| runtime.report());
    let error = report.as_ref().map_or_else(Some, Report::error).cloned();
    let report = report.ok();
    let text = match as_json {
        true => format!("{:#}\n", to_json(report.as_ref(), error.as_ref())),
        false => report.map_or(String::new(), |report| format!("{report}\n")),
    };
    (text, error)
}

/// Every key is present even where a mistyped setting leaves no report.
fn to_json(report: Option<&Report>, error: Option<&Error>) -> Value {
    fn list<T>(items: Option<&[T]>, describe: fn(&T) -> Value) -> Value {
        items.unwrap_or_default().iter().map(describe).collect()
    }
    json!({
        "requested": report.map(Report::requested),
        "selected": list(report.map(Report::selected), |device| device.name().into()),
        "reason": report.map(Report::reason),
        "error": error.map(Error::to_string),
        "devices": list(report.map(Report::found), device),
        "libraries": list(report.map(Report::libraries), library),
        "rejected": list(report.map(Report::rejections), rejection),
    })
}

fn device(device: &DeviceInfo) -> Value {
    json!({
        "name": device.name(),
        "model": device.model(),
        "compute_capability": device.compute_capability().map(|capability| capability.to_string()),
        "processors": device.processors(),
        "total_memory": device.total_memory(),
        "unified_addressing": device.unified_addressing(),
        "capabilities": capabilities(device.capabilities()),
    })
}

fn capabilities(has: &Capabilities) -> Value {
    let limit = |most: usize| (most < usize::MAX).then_some(most);
    json!({
        "f64": has.f64,
        "f64_is_emulated": has.f64_is_emulated,
        "i64": has.i64,
        "f16": has.f16,
        "bytes": has.bytes,
        "float_atomics": has.float_atomics,
        "textures": has.textures,
        "exact_floats": has.exact_floats,
        "subgroup_size": has.subgroup_size,
        "shared_bytes": limit(has.shared_bytes),
        "block_threads": limit(has.block_threads),
        "buffer_bytes": limit(has.buffer_bytes),
    })
}

fn library(library: &Library) -> Value {
    json!({
        "name": library.name(),
        "path": library.path().map(|path| path.to_string_lossy()),
        "version": library.version(),
        "problem": library.problem(),
    })
}

fn rejection(rejection: &Rejection) -> Value {
    json!({ "subject": rejection.subject(), "reason": rejection.reason(), "remedy": rejection.remedy() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use anyaccel::{ErrorKind, Runtime};

    fn without_cuda(selection: &str) -> (Value, Option<ErrorKind>) {
        let (text, error) = examine(
            Runtime::builder().ignore_environment().only_cuda_path().select(selection),
            true,
        );
        (serde_json::from_str(&text).unwrap(), error.map(|error| error.kind()))
    }

    #[test]
    fn auto_does_without_cuda_and_says_why() {
        let (json, error) = without_cuda("auto");
        // On a developer's machine, wgpu may find a GPU.
        assert!(
            ["cpu", "wgpu:0"].iter().any(|name| json["selected"][0] == *name) && error.is_none()
        );
        assert!(
            json["rejected"][0]["reason"].is_string() && json["rejected"][0]["remedy"].is_string()
        );
    }

    #[test]
    fn capabilities_give_null_for_no_limit() {
        let json = capabilities(&Capabilities::CUDA);
        assert_eq!((&json["f64"], &json["block_threads"]), (&json!(true), &json!(1024)));
        assert_eq!(json.get("buffer_bytes"), Some(&Value::Null));
    }

    #[test]
    fn a_selection_that_is_mistyped_or_cannot_be_met_fails_with_valid_json() {
        for (selection, kind) in [("gpu", ErrorKind::InvalidSetting), ("cuda", ErrorKind::NoDevice)]
        {
            let (json, error) = without_cuda(selection);
            assert_eq!((&json["selected"], error), (&json!([]), Some(kind)));
            assert!(json["error"].as_str().unwrap().contains(selection));
        }
    }
}
