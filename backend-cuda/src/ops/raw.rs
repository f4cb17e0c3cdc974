//! Launches hand-written CUDA C and PTX.

use crate::context::call::Call;
use crate::context::module::Module;
use crate::loader::compiler::Dialect;
use crate::sys::driver::*;
use anyaccel_core::kernel::{Language, RawCode, RawLaunch};
use anyaccel_core::{Error, ErrorKind, PlanCache, Result};
use std::sync::Arc;

const MAX_MODULES: usize = 128;
/// A function must ask for more shared memory than this.
const DEFAULT_SHARED_BYTES: u32 = 48 << 10;
const NVRTC_ERROR_COMPILATION: i32 = 6;

/// The key has the shared memory that the function is allowed, so that threads cannot undo it.
pub(crate) type Modules = PlanCache<(Arc<RawCode>, u32), Module>;

pub(crate) fn new_cache() -> Modules {
    Modules::new(MAX_MODULES, usize::MAX)
}

/// # Safety
///
/// The parameters are what the code takes, and its memory is live on the call's stream.
pub(crate) unsafe fn run(call: &Call<'_>, modules: &Modules, launch: &RawLaunch<'_>) -> Result<()> {
    let (session, code) = (call.session, launch.code);
    let shared_bytes = launch.shared_bytes.max(DEFAULT_SHARED_BYTES);
    let module = modules.get(&(code.clone(), shared_bytes), 0, || {
        let image = match code.language {
            Language::CudaC => {
                session.modules.compile(&code.text.to_string_lossy(), Dialect::Plain)?
            }
            Language::Ptx => code.text.as_bytes_with_nul().to_vec().into(),
        };
        let module = Module::load(session, &call.current, &image, &code.entry)?;
        if shared_bytes > DEFAULT_SHARED_BYTES {
            module.allow_shared_bytes(&call.current, shared_bytes)?;
        }
        Ok(module)
    });
    let RawLaunch { grid, block, shared_bytes, parameters, .. } = *launch;
    // SAFETY: the caller gives the parameters that the code takes, whose memory is live on the stream.
    let outcome = module
        .and_then(|module| unsafe { module.launch(call, grid, block, shared_bytes, parameters) });
    outcome.map_err(blame_the_code)
}

/// Tells the code's own mistakes from a GPU's limits, which another device may lack.
fn blame_the_code(error: Error) -> Error {
    let (status, message) = match error.code() {
        Some(
            status @ (NVRTC_ERROR_COMPILATION
            | CUDA_ERROR_INVALID_VALUE
            | CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES),
        ) => (status, error.to_string()),
        Some(status @ (CUDA_ERROR_INVALID_IMAGE | CUDA_ERROR_INVALID_PTX)) => {
            (status, format!("the driver cannot compile the PTX (status {status})"))
        }
        Some(status @ CUDA_ERROR_NOT_FOUND) => {
            (status, "the code has no such function; CUDA C must declare it extern \"C\"".into())
        }
        _ => return error,
    };
    Error::with_code(ErrorKind::InvalidArgument, message, status)
}
