//! `cusparse.h`.

use super::{Handle, Status, table, typed_table};
use anyaccel_core::{ErrorKind, Result};
use std::ffi::{c_int, c_void};

pub(crate) const CUSPARSE_OPERATION_NON_TRANSPOSE: c_int = 0;
pub(crate) const CUSPARSE_INDEX_32I: c_int = 2;
pub(crate) const CUSPARSE_INDEX_BASE_ZERO: c_int = 0;
pub(crate) const CUSPARSE_ORDER_ROW: c_int = 2;
pub(crate) const CUSPARSE_SPMAT_FILL_MODE: c_int = 0;
pub(crate) const CUSPARSE_SPMAT_DIAG_TYPE: c_int = 1;
pub(crate) const CUSPARSE_FILL_MODE_LOWER: c_int = 0;
pub(crate) const CUSPARSE_FILL_MODE_UPPER: c_int = 1;
pub(crate) const CUSPARSE_DIAG_TYPE_NON_UNIT: c_int = 0;
pub(crate) const CUSPARSE_DIAG_TYPE_UNIT: c_int = 1;
pub(crate) const CUSPARSE_SPMV_CSR_ALG2: c_int = 3;
pub(crate) const CUSPARSE_SPMM_CSR_ALG3: c_int = 12;
pub(crate) const CUSPARSE_SPSV_ALG_DEFAULT: c_int = 0;
pub(crate) const CUSPARSE_SPGEMM_DEFAULT: c_int = 0;

type In = *const c_void;
type Data = *mut c_void;
type Int = c_int;

table!(Api {
    fn cusparseGetProperty(Int, *mut Int);
    fn cusparseCreate(*mut Handle);
    fn cusparseDestroy(Handle);
    fn cusparseSetStream(Handle, Handle);
    fn cusparseCreateCsr(*mut Handle, i64, i64, i64, Data, Data, Data, Int, Int, Int, Int);
    fn cusparseCsrSetPointers(Handle, Data, Data, Data);
    fn cusparseSpMatGetSize(Handle, *mut i64, *mut i64, *mut i64);
    fn cusparseSpMatSetAttribute(Handle, Int, Data, usize);
    fn cusparseDestroySpMat(Handle);
    fn cusparseCreateDnVec(*mut Handle, i64, Data, Int);
    fn cusparseDestroyDnVec(Handle);
    fn cusparseCreateDnMat(*mut Handle, i64, i64, i64, Data, Int, Int);
    fn cusparseDestroyDnMat(Handle);
    fn cusparseSpMV_bufferSize(Handle, Int, In, Handle, Handle, In, Handle, Int, Int, *mut usize);
    fn cusparseSpMV(Handle, Int, In, Handle, Handle, In, Handle, Int, Int, Data);
    fn cusparseSpMM_bufferSize(Handle, Int, Int, In, Handle, Handle, In, Handle, Int, Int, *mut usize);
    fn cusparseSpMM_preprocess(Handle, Int, Int, In, Handle, Handle, In, Handle, Int, Int, Data);
    fn cusparseSpMM(Handle, Int, Int, In, Handle, Handle, In, Handle, Int, Int, Data);
    fn cusparseSpSV_createDescr(*mut Handle);
    fn cusparseSpSV_destroyDescr(Handle);
    fn cusparseSpSV_bufferSize(Handle, Int, In, Handle, Handle, Handle, Int, Int, Handle, *mut usize);
    fn cusparseSpSV_analysis(Handle, Int, In, Handle, Handle, Handle, Int, Int, Handle, Data);
    fn cusparseSpSV_solve(Handle, Int, In, Handle, Handle, Handle, Int, Int, Handle);
    fn cusparseSpGEMM_createDescr(*mut Handle);
    fn cusparseSpGEMM_destroyDescr(Handle);
    fn cusparseSpGEMM_workEstimation(Handle, Int, Int, In, Handle, Handle, In, Handle, Int, Int, Handle, *mut usize, Data);
    fn cusparseSpGEMM_compute(Handle, Int, Int, In, Handle, Handle, In, Handle, Int, Int, Handle, *mut usize, Data);
    fn cusparseSpGEMM_copy(Handle, Int, Int, In, Handle, Handle, In, Handle, Int, Int, Handle);
    fn cusparseCreateMatDescr(*mut Handle);
    fn cusparseDestroyMatDescr(Handle);
    optional fn cusparseSpMV_preprocess(Handle, Int, In, Handle, Handle, In, Handle, Int, Int, Data);
    optional fn cusparseXcsrgeam2Nnz(
        Handle, Int, Int, Handle, Int, Data, Data, Handle, Int, Data, Data, Handle, Data, *mut Int, Data
    );
});

typed_table!(Routines, "cusparse", "" {
    geam_size [Scsrgeam2 Dcsrgeam2 Ccsrgeam2 Zcsrgeam2] + "_bufferSizeExt"
        (Int, Int, In, Handle, Int, Data, Data, Data, In, Handle, Int, Data, Data, Data, Handle, Data, Data, Data, *mut usize);
    geam [Scsrgeam2 Dcsrgeam2 Ccsrgeam2 Zcsrgeam2]
        (Int, Int, In, Handle, Int, Data, Data, Data, In, Handle, Int, Data, Data, Data, Handle, Data, Data, Data, Data);
});

/// The table, with the driver that explains its failures.
pub(crate) type Cusparse = super::WithDriver<Api>;

impl Cusparse {
    #[inline]
    pub(crate) fn check(&self, function: &str, status: Status) -> Result<()> {
        let (kind, name) = match status {
            0 => return Ok(()),
            1 => (ErrorKind::DeviceFailure, "not initialised"),
            2 => (ErrorKind::OutOfMemory, "allocation failed"),
            3 => (ErrorKind::DeviceFailure, "invalid value"),
            4 | 8 | 10 => (ErrorKind::Unsupported, "not supported"),
            6 => (ErrorKind::DeviceFailure, "execution failed"),
            7 => (ErrorKind::DeviceFailure, "internal error"),
            11 => (ErrorKind::Unsupported, "too large for cuSPARSE"),
            _ => (ErrorKind::DeviceFailure, "an unknown code"),
        };
        Err(self.driver.library_error(kind, function, status, name))
    }
}
