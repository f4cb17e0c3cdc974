//! Arithmetic beside communication.

use crate::Cluster;
use anyaccel::Result;
use anyaccel_core::error;

impl Cluster {
    /// Runs both at once, where `is_long` says that the arithmetic is worth a thread. Neither writes what the other uses.
    pub(crate) fn overlap<R>(
        &self,
        is_long: bool,
        arithmetic: impl FnOnce() -> Result<()> + Send,
        communication: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        if !self.device().is_cpu() {
            return arithmetic().and_then(|()| self.0.side_stream.run(communication));
        }
        if !is_long {
            return arithmetic().and_then(|()| communication());
        }
        // MPI moves data only while it is being called, and only this thread may call it.
        std::thread::scope(|scope| {
            let worker = std::thread::Builder::new().spawn_scoped(scope, arithmetic);
            let worker =
                worker.map_err(|cause| error!(OutOfMemory, "cannot start a thread: {cause}"))?;
            let moved = communication();
            let computed = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            moved.and_then(|moved| computed.map(|()| moved))
        })
    }
}
