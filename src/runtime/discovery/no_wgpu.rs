//! Discovery in a build without the wgpu backend.

use super::Survey;
use crate::Rejection;
use crate::config::{Config, Request};

pub(super) fn started_before_fork() -> bool {
    false
}

pub(super) fn survey(config: &Config, has_cuda: bool) -> Survey {
    let reason =
        "the program was built without it, and so sees no GPU through Vulkan, Metal or DirectX 12";
    let rejection = Rejection::new("wgpu", reason, "turn on anyaccel's `wgpu` feature");
    let matters = !has_cuda || config.request != Request::Auto;
    Survey { rejections: matters.then_some(rejection).into_iter().collect(), ..Survey::default() }
}
