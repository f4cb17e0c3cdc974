//! Builds a [`Module`] in a session, and launches it in a call.

use super::call::Call;
use super::current::Current;
use super::module::Module;
use super::session::Session;
use crate::loader::compiler::Dialect;
use crate::sys::driver::call;
use anyaccel_core::Result;
use std::ffi::{CStr, c_void};

impl Module {
    /// `image` is a cubin, or PTX that ends in a NUL.
    pub(crate) fn load(
        session: &Session,
        current: &Current,
        image: &[u8],
        entry: &CStr,
    ) -> Result<Self> {
        Ok(Self { context: session.context, loaded: session.modules.load(current, image, entry)? })
    }

    pub(crate) fn build(
        session: &Session,
        current: &Current,
        source: &str,
        dialect: Dialect,
        entry: &CStr,
    ) -> Result<Self> {
        Self::load(session, current, &session.modules.compile(source, dialect)?, entry)
    }

    /// [`launch`](Self::launch) along one dimension, with one parameter.
    #[inline]
    pub(crate) unsafe fn run<J>(
        &self,
        call: &Call<'_>,
        blocks: u32,
        threads: u32,
        shared_bytes: u32,
        job: &mut J,
    ) -> Result<()> {
        let parameters = [std::ptr::from_mut(job).cast()];
        // SAFETY: the caller gives the job that the function takes, whose memory is live on the stream.
        unsafe { self.launch(call, [blocks, 1, 1], [threads, 1, 1], shared_bytes, &parameters) }
    }

    /// # Safety
    ///
    /// The parameters are what the function takes, and its memory is live on the call's stream.
    pub(crate) unsafe fn launch(
        &self,
        call: &Call<'_>,
        [x, y, z]: [u32; 3],
        [width, height, depth]: [u32; 3],
        shared_bytes: u32,
        parameters: &[*mut c_void],
    ) -> Result<()> {
        let (function, stream) = (self.loaded.function, call.stream.handle);
        let (parameters, extra) = (parameters.as_ptr().cast_mut(), std::ptr::null_mut());
        // SAFETY: the caller gives the parameters that the function takes, with live memory, and the driver only reads the list.
        unsafe {
            call!(
                call.current.api,
                cuLaunchKernel(
                    function,
                    x,
                    y,
                    z,
                    width,
                    height,
                    depth,
                    shared_bytes,
                    stream,
                    parameters,
                    extra
                )
            )
        }
    }
}
