//! Discovery in a build without the CUDA backend.

use super::Survey;
use crate::Rejection;
use crate::config::Config;

pub(super) fn started_before_fork() -> bool {
    false
}

pub(super) fn survey(_: &Config) -> Survey {
    let rejection = if cfg!(feature = "cuda") {
        Rejection::new(
            "CUDA",
            format!("it does not exist on {}", std::env::consts::OS),
            "use Linux or Windows",
        )
    } else {
        Rejection::new(
            "CUDA",
            "the program was built without it",
            "turn on anyaccel's `cuda` feature",
        )
    };
    Survey { rejections: vec![rejection], ..Survey::default() }
}
