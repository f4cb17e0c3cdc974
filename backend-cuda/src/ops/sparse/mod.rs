//! Sparse matrices through cuSPARSE.

pub(crate) mod apply;
pub(crate) mod binary;

use crate::context::call::Call;
use crate::sys::cublas::data_type;
use crate::sys::cusparse::*;
use crate::sys::driver::call;
use crate::sys::{Handle, Status};
use anyaccel_core::ops::Csr;
use anyaccel_core::{DType, Result};
use std::ffi::{c_int, c_void};

const PLAIN: c_int = CUSPARSE_OPERATION_NON_TRANSPOSE;

/// Calls `work` with a handle that is set to the call's stream.
fn with_handle<T>(
    call: &mut Call<'_>,
    work: impl FnOnce(&mut Call<'_>, &Cusparse, Handle) -> Result<T>,
) -> Result<T> {
    let session = call.session;
    let (cusparse, _) = session.installation.cusparse()?;
    let create = || {
        let (current, mut handle) = (session.context.enter()?, Handle::NULL);
        // SAFETY: the context is current, and the pointer is to a local.
        current.set_up(|| unsafe { call!(cusparse, cusparseCreate(&mut handle)) })?;
        Ok(handle)
    };
    session.sparse_handles.lend(create, |handle| {
        // SAFETY: the handle is ours for now, and the stream is live.
        unsafe { call!(cusparse, cusparseSetStream(handle, call.stream.handle)) }?;
        work(call, cusparse, handle)
    })
}

/// One of cuSPARSE's descriptions, which lie in host memory.
struct Description {
    handle: Handle,
    destroy: unsafe extern "system" fn(Handle) -> Status,
}

/// Makes a [`Description`]. The caller supplies the `unsafe`.
macro_rules! describe {
    ($cusparse:expr, $create:ident($($argument:expr),*), $destroy:ident) => {{
        let mut handle = Handle::NULL;
        call!($cusparse, $create(&mut handle $(, $argument)*))
            .map(|()| Description { handle, destroy: $cusparse.$destroy })
    }};
}
use describe;

impl Drop for Description {
    fn drop(&mut self) {
        // SAFETY: this is the description's last use, and queued work holds no reference to it.
        unsafe { (self.destroy)(self.handle) };
    }
}

/// The offsets, columns and values.
fn arrays(matrix: &Csr) -> [*mut c_void; 3] {
    [matrix.offsets(), matrix.columns(), matrix.values()].map(|array| array.address().as_ptr())
}

impl Description {
    fn matrix(cusparse: &Cusparse, matrix: &Csr) -> Result<Self> {
        let values = matrix.values();
        Self::rows(cusparse, matrix.shape(), values.shape()[0], arrays(matrix), values.dtype())
    }

    fn rows(
        cusparse: &Cusparse,
        shape: [usize; 2],
        entries: usize,
        arrays: [*mut c_void; 3],
        dtype: DType,
    ) -> Result<Self> {
        let ([m, n], [offsets, columns, values]) = (shape.map(|len| len as i64), arrays);
        let (index, base, dtype) =
            (CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, data_type(dtype)?);
        // SAFETY: the call only notes its arguments.
        unsafe {
            describe!(
                cusparse,
                cusparseCreateCsr(
                    m,
                    n,
                    entries as i64,
                    offsets,
                    columns,
                    values,
                    index,
                    index,
                    base,
                    dtype
                ),
                cusparseDestroySpMat
            )
        }
    }
}
