//! What lives inside a CUDA context: memory, streams, loaded modules and library handles.

pub(crate) mod background;
pub(crate) mod blocks;
pub(crate) mod call;
pub(crate) mod current;
pub(crate) mod flags;
pub(crate) mod functions;
pub(crate) mod gpu;
pub(crate) mod handles;
mod launch;
pub(crate) mod logical;
pub(crate) mod memory;
pub(crate) mod module;
pub(crate) mod modules;
pub(crate) mod session;
pub(crate) mod stream;
