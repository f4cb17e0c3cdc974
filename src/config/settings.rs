//! The text of settings. Values ignore case and surrounding space, and empty means unset.

use super::{Fusion, Verify};
use anyaccel_core::ops::Precision;
use anyaccel_core::{Result, bail, error};
use anyaccel_sim::Simulation;
use std::fmt;
use std::path::PathBuf;

const MAX_THREADS: usize = 4096;
/// Each context takes about half a gigabyte of the GPU.
const MAX_LOGICAL: usize = 16;

/// Which devices a runtime is to use.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Request {
    Auto,
    Cpu,
    /// These ordinals, or every GPU that qualifies.
    Cuda(Option<Vec<u32>>),
    /// These ordinals, or every GPU that a graphics driver offers.
    Wgpu(Option<Vec<u32>>),
    /// So many contexts on the best GPU.
    Logical(usize),
    Simulated(Simulation),
    /// These of the devices that a registered kind has, or all of them.
    Registered(String, Option<Vec<u32>>),
    /// The program's own backends.
    Custom,
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = |ordinals: &Option<Vec<u32>>| {
            let numbers = ordinals.iter().flatten().map(u32::to_string).collect::<Vec<_>>();
            if ordinals.is_some() { format!(":{}", numbers.join(",")) } else { String::new() }
        };
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(ordinals) => write!(f, "cuda{}", suffix(ordinals)),
            Self::Wgpu(ordinals) => write!(f, "wgpu{}", suffix(ordinals)),
            Self::Registered(name, ordinals) => write!(f, "{name}{}", suffix(ordinals)),
            Self::Logical(count) => write!(f, "logical:{count}"),
            Self::Simulated(simulation) => write!(f, "sim:{}", simulation.device_count()),
            Self::Custom => f.write_str("custom"),
        }
    }
}

/// How to read one setting, and what to tell someone who got it wrong.
pub(crate) struct Setting<T> {
    pub variable: &'static str,
    valid: &'static str,
    parse: fn(&str) -> Option<T>,
}

impl<T> Setting<T> {
    /// `source` says where the text came from.
    pub(crate) fn parse(&self, source: &str, text: &str) -> Result<Option<T>> {
        let value = text.trim().to_lowercase();
        if value.is_empty() {
            return Ok(None);
        }
        let invalid = || error!(InvalidSetting, "{source} is {text:?}, but must be {}", self.valid);
        (self.parse)(&value).map(Some).ok_or_else(invalid)
    }

    pub(crate) fn read(&self) -> Result<Option<T>> {
        self.parse(self.variable, &self.text())
    }

    pub(crate) fn text(&self) -> String {
        std::env::var_os(self.variable).unwrap_or_default().to_string_lossy().into()
    }
}

fn count_up_to(text: &str, most: usize) -> Option<usize> {
    text.trim().parse().ok().filter(|count| (1..=most).contains(count))
}

fn name_and_rest(text: &str) -> (&str, Option<&str>) {
    text.split_once(':').map_or((text, None), |(name, rest)| (name.trim(), Some(rest)))
}

fn ordinals(list: &str) -> Option<Vec<u32>> {
    let ordinals: Vec<u32> =
        list.split(',').map(|n| n.trim().parse().ok()).collect::<Option<_>>()?;
    (std::collections::HashSet::<_>::from_iter(&ordinals).len() == ordinals.len())
        .then_some(ordinals)
}

/// Reads a selection, which may name one of the program's own `kinds` of device.
pub(crate) fn parse_devices(source: &str, text: &str, kinds: &[&str]) -> Result<Option<Request>> {
    let value = text.trim().to_lowercase();
    let (name, rest) = name_and_rest(&value);
    match rest.map_or(Some(None), |list| ordinals(list).map(Some)) {
        Some(ordinals) if kinds.contains(&name) => {
            Ok(Some(Request::Registered(name.into(), ordinals)))
        }
        _ if kinds.is_empty() => DEVICES.parse(source, text),
        _ => DEVICES.parse(source, text).map_err(|error| {
            error!(
                InvalidSetting,
                "{error}; this program also has {}, with or without a list",
                kinds.join(", ")
            )
        }),
    }
}

/// Checks the names under which a program has registered kinds of device.
pub(crate) fn check_kinds(kinds: &[&str]) -> Result<()> {
    const TAKEN: [&str; 7] = ["auto", "cpu", "cuda", "custom", "logical", "sim", "wgpu"];
    for (position, name) in kinds.iter().enumerate() {
        let is_plain = name
            .bytes()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || b"-_".contains(&c));
        if name.is_empty() || !is_plain || TAKEN.contains(name) || kinds[..position].contains(name)
        {
            bail!(
                InvalidSetting,
                "a kind of device needs a name of its own, in lower-case letters, digits, - and _, not {name:?}"
            );
        }
    }
    Ok(())
}

pub(crate) const DEVICES: Setting<Request> = Setting {
    variable: "ACCEL",
    valid: "one of auto, cpu, cuda, cuda:LIST with distinct GPU numbers (cuda:0,2), wgpu, wgpu:LIST, \
            logical:N with N from 1 to 16, or sim:N with N from 1 to 64",
    parse: |text| match name_and_rest(text) {
        ("auto", None) => Some(Request::Auto),
        ("cpu", None) => Some(Request::Cpu),
        ("cuda", None) => Some(Request::Cuda(None)),
        ("wgpu", None) => Some(Request::Wgpu(None)),
        ("wgpu", Some(list)) => ordinals(list).map(|ordinals| Request::Wgpu(Some(ordinals))),
        ("logical", Some(count)) => count_up_to(count, MAX_LOGICAL).map(Request::Logical),
        ("sim", Some(count)) => count_up_to(count, anyaccel_sim::MAX_DEVICES)
            .map(Simulation::new)
            .map(Request::Simulated),
        ("cuda", Some(list)) => ordinals(list).map(|ordinals| Request::Cuda(Some(ordinals))),
        _ => None,
    },
};

pub(crate) const THREADS: Setting<usize> = Setting {
    variable: "ACCEL_THREADS",
    valid: "a whole number from 1 to 4096",
    parse: |text| count_up_to(text, MAX_THREADS),
};

pub(crate) const PRECISION: Setting<Precision> = Setting {
    variable: "ACCEL_PRECISION",
    valid: "one of strict, default, fast",
    parse: |text| match text {
        "strict" => Some(Precision::Strict),
        "default" => Some(Precision::Default),
        "fast" => Some(Precision::Fast),
        _ => None,
    },
};

pub(crate) const VERIFY: Setting<Verify> = Setting {
    variable: "ACCEL_VERIFY",
    valid: "one of 0, 1, nan",
    parse: |text| match text {
        "0" => Some(Verify::Off),
        "1" => Some(Verify::Results),
        "nan" => Some(Verify::Nan),
        _ => None,
    },
};

pub(crate) const FUSION: Setting<Fusion> = Setting {
    variable: "ACCEL_FUSE",
    valid: "one of 0, 1, blocking",
    parse: |text| match text {
        "0" => Some(Fusion::Off),
        "1" => Some(Fusion::On),
        "blocking" => Some(Fusion::Blocking),
        _ => None,
    },
};

pub(crate) const LOG: Setting<bool> = Setting {
    variable: "ACCEL_LOG",
    valid: "0 or 1",
    parse: |text| ["0", "1"].iter().position(|&value| value == text).map(|value| value == 1),
};

pub(crate) const MINIMAL_CUDA: Setting<bool> = Setting { variable: "ACCEL_CUDA_MINIMAL", ..LOG };
pub(crate) const MINIMAL_WGPU: Setting<bool> = Setting { variable: "ACCEL_WGPU_MINIMAL", ..LOG };

pub(crate) const MEMORY_LIMIT: Setting<u64> = Setting {
    variable: "ACCEL_MEMORY_LIMIT",
    valid: "a number of bytes above zero, with K, M, G or T for powers of 1024 (512M, 4G)",
    parse: |text| {
        let (number, unit) = text
            .split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let power = match unit.trim() {
            "" | "b" => 0,
            "k" | "kb" | "kib" => 1,
            "m" | "mb" | "mib" => 2,
            "g" | "gb" | "gib" => 3,
            "t" | "tb" | "tib" => 4,
            _ => return None,
        };
        let bytes = number.parse::<f64>().ok()? * 1024f64.powi(power);
        (1.0..=u64::MAX as f64).contains(&bytes).then_some(bytes as u64)
    },
};

pub(crate) const CUDA_PATH: &str = "ACCEL_CUDA_PATH";

fn trimmed(folder: PathBuf) -> Option<PathBuf> {
    let folder = folder.to_str().map_or(folder.clone(), |text| text.trim().into());
    Some(folder).filter(|folder| !folder.as_os_str().is_empty())
}

pub(crate) fn read_cuda_path() -> Vec<PathBuf> {
    let folders = std::env::var_os(CUDA_PATH).unwrap_or_default();
    std::env::split_paths(&folders).filter_map(trimmed).collect()
}

pub(crate) fn read_cache_folder() -> Option<PathBuf> {
    trimmed(std::env::var_os("ACCEL_CACHE_DIR")?.into())
}

pub(crate) fn default_cache_folder() -> Option<PathBuf> {
    let absolute =
        |name| std::env::var_os(name).map(PathBuf::from).filter(|folder| folder.is_absolute());
    let all = match cfg!(windows) {
        true => absolute("LOCALAPPDATA"),
        false => absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache"))),
    };
    Some(all?.join("anyaccel"))
}

pub(crate) fn check_cuda_path(source: &str, folders: &[PathBuf]) -> Result<()> {
    if let Some(folder) = folders.iter().find(|folder| !folder.is_absolute()) {
        bail!(
            InvalidSetting,
            "{source} holds {folder:?}, but must list absolute folders: libraries are never loaded from the working directory"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_ignore_case_and_space() {
        assert_eq!(
            DEVICES.parse("", " CUDA: 2, 0\n").unwrap(),
            Some(Request::Cuda(Some(vec![2, 0])))
        );
        assert_eq!(DEVICES.parse("", "  ").unwrap(), None);
        assert_eq!(PRECISION.parse("", "Fast ").unwrap(), Some(Precision::Fast));
        for (text, bytes) in
            [("512M", 512 << 20), ("1.5 GiB", 3 << 29), ("4g", 4 << 30), ("1000", 1000)]
        {
            assert_eq!(MEMORY_LIMIT.parse("", text).unwrap(), Some(bytes), "{text}");
        }
    }

    #[test]
    fn any_text_is_a_value_whatever_its_case_and_space_or_an_error_that_quotes_it() {
        use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
        fn check<T: PartialEq + fmt::Debug>(setting: &Setting<T>, text: &str) {
            let dressed = format!(" \t{}\n", text.to_ascii_uppercase());
            match [text, &dressed].map(|text| setting.parse(setting.variable, text)) {
                [Ok(plain), Ok(dressed)] => assert_eq!(plain, dressed),
                [Err(error), Err(_)] => {
                    let parts = [setting.variable, &format!("{text:?}"), setting.valid];
                    assert!(parts.iter().all(|part| error.to_string().contains(part)), "{error}");
                }
                outcomes => panic!("{text:?} gives {outcomes:?}"),
            }
        }
        let config = Config { cases: 4000, failure_persistence: None, ..Config::default() };
        let mut runner =
            TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
        let texts = "(auto|cpu|cuda|wgpu|sim|logical|nan|fast|[-+:,. ]|[0-9]{1,3}|9{20}|[kmgt]i?b?|\\PC){0,4}";
        let outcome = runner.run(&texts, |text| {
            check(&DEVICES, &text);
            check(&THREADS, &text);
            check(&PRECISION, &text);
            check(&MEMORY_LIMIT, &text);
            check(&VERIFY, &text);
            check(&LOG, &text);
            // A selection is shown as the text that selects it.
            if let Ok(Some(request)) = DEVICES.parse("", &text) {
                assert_eq!(DEVICES.parse("", &request.to_string()).unwrap(), Some(request));
            }
            Ok(())
        });
        outcome.unwrap();
    }

    #[test]
    fn anything_else_is_refused() {
        for text in [
            "gpu",
            "cuda:",
            "cuda:-1",
            "cuda:0,0",
            "cuda:0,",
            "cpu:1",
            "cuda 0",
            "sim",
            "sim:0",
            "sim:65",
            "logical:17",
        ] {
            assert!(DEVICES.parse("", text).is_err(), "{text}");
        }
        for text in ["0", "-1G", "G", "1e9", "4X", "1.2.3M", "99999999999T"] {
            assert!(MEMORY_LIMIT.parse("", text).is_err(), "{text}");
        }
        for text in ["0", "1.5", "many", "4097"] {
            assert!(THREADS.parse("", text).is_err(), "{text}");
        }
    }
}
