//! `cublas_api.h` and `library_types.h`.

use super::{Handle, Status, table, typed_table};
use anyaccel_core::{DType, ErrorKind, Result, bail};
use num_complex::Complex64;
use std::ffi::{c_int, c_longlong, c_void};

pub(crate) const CUBLAS_OP_N: c_int = 0;
pub(crate) const CUBLAS_OP_T: c_int = 1;
pub(crate) const CUBLAS_OP_C: c_int = 2;
pub(crate) const CUBLAS_FILL_MODE_LOWER: c_int = 0;
pub(crate) const CUBLAS_FILL_MODE_UPPER: c_int = 1;
pub(crate) const CUBLAS_DIAG_NON_UNIT: c_int = 0;
pub(crate) const CUBLAS_DIAG_UNIT: c_int = 1;
pub(crate) const CUBLAS_SIDE_LEFT: c_int = 0;
pub(crate) const CUBLAS_SIDE_RIGHT: c_int = 1;
pub(crate) const CUBLAS_POINTER_MODE_HOST: c_int = 0;
pub(crate) const CUBLAS_POINTER_MODE_DEVICE: c_int = 1;
pub(crate) const CUBLAS_GEMM_DEFAULT: c_int = -1;
pub(crate) const CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION: c_int = 16;

pub(crate) const CUBLAS_COMPUTE_32F: c_int = 68;
pub(crate) const CUBLAS_COMPUTE_32F_PEDANTIC: c_int = 69;
pub(crate) const CUBLAS_COMPUTE_64F: c_int = 70;
pub(crate) const CUBLAS_COMPUTE_32F_FAST_TF32: c_int = 77;

pub(crate) const CUDA_R_32F: c_int = 0;
pub(crate) const CUDA_R_64F: c_int = 1;
pub(crate) const CUDA_R_16F: c_int = 2;
pub(crate) const CUDA_C_32F: c_int = 4;
pub(crate) const CUDA_C_64F: c_int = 5;
pub(crate) const CUDA_R_16BF: c_int = 14;

table!(Api {
    fn cublasGetProperty(c_int, *mut c_int);
    fn cublasCreate_v2(*mut Handle);
    fn cublasDestroy_v2(Handle);
    fn cublasSetStream_v2(Handle, Handle);
    fn cublasSetWorkspace_v2(Handle, *mut c_void, usize);
    fn cublasSetMathMode(Handle, c_int);
    fn cublasGemmEx(
        Handle, c_int, c_int, c_int, c_int, c_int, *const c_void,
        *const c_void, c_int, c_int,
        *const c_void, c_int, c_int,
        *const c_void, *mut c_void, c_int, c_int,
        c_int, c_int
    );
    fn cublasGemmStridedBatchedEx(
        Handle, c_int, c_int, c_int, c_int, c_int, *const c_void,
        *const c_void, c_int, c_int, c_longlong,
        *const c_void, c_int, c_int, c_longlong,
        *const c_void, *mut c_void, c_int, c_int, c_longlong,
        c_int, c_int, c_int
    );
    optional fn cublasSetPointerMode_v2(Handle, c_int);
});

type In = *const c_void;
type Out = *mut c_void;
type Int = c_int;

typed_table!(Routines, "cublas", "_v2" {
    swap [Sswap Dswap Cswap Zswap] (Int, Out, Int, Out, Int);
    rot [Srot Drot Crot Zrot] (Int, Out, Int, Out, Int, In, In);
    rotm [Srotm Drotm _ _] (Int, Out, Int, Out, Int, In);
    axpy [Saxpy Daxpy Caxpy Zaxpy] (Int, In, In, Int, Out, Int);
    dot [Sdot Ddot Cdotu Zdotu] (Int, In, Int, In, Int, Out);
    dotc [Sdot Ddot Cdotc Zdotc] (Int, In, Int, In, Int, Out);
    asum [Sasum Dasum Scasum Dzasum] (Int, In, Int, Out);
    nrm2 [Snrm2 Dnrm2 Scnrm2 Dznrm2] (Int, In, Int, Out);
    gbmv [Sgbmv Dgbmv Cgbmv Zgbmv] (Int, Int, Int, Int, Int, In, In, Int, In, Int, In, Out, Int);
    hemv [Ssymv Dsymv Chemv Zhemv] (Int, Int, In, In, Int, In, Int, In, Out, Int);
    hbmv [Ssbmv Dsbmv Chbmv Zhbmv] (Int, Int, Int, In, In, Int, In, Int, In, Out, Int);
    hpmv [Sspmv Dspmv Chpmv Zhpmv] (Int, Int, In, In, In, Int, In, Out, Int);
    trmv [Strmv Dtrmv Ctrmv Ztrmv] (Int, Int, Int, Int, In, Int, Out, Int);
    trsv [Strsv Dtrsv Ctrsv Ztrsv] (Int, Int, Int, Int, In, Int, Out, Int);
    tbmv [Stbmv Dtbmv Ctbmv Ztbmv] (Int, Int, Int, Int, Int, In, Int, Out, Int);
    tbsv [Stbsv Dtbsv Ctbsv Ztbsv] (Int, Int, Int, Int, Int, In, Int, Out, Int);
    tpmv [Stpmv Dtpmv Ctpmv Ztpmv] (Int, Int, Int, Int, In, Out, Int);
    tpsv [Stpsv Dtpsv Ctpsv Ztpsv] (Int, Int, Int, Int, In, Out, Int);
    her [Ssyr Dsyr Cher Zher] (Int, Int, In, In, Int, Out, Int);
    hpr [Sspr Dspr Chpr Zhpr] (Int, Int, In, In, Int, Out);
    her2 [Ssyr2 Dsyr2 Cher2 Zher2] (Int, Int, In, In, Int, In, Int, Out, Int);
    hpr2 [Sspr2 Dspr2 Chpr2 Zhpr2] (Int, Int, In, In, Int, In, Int, Out);
    symm [Ssymm Dsymm Csymm Zsymm] (Int, Int, Int, Int, In, In, Int, In, Int, In, Out, Int);
    hemm [_ _ Chemm Zhemm] (Int, Int, Int, Int, In, In, Int, In, Int, In, Out, Int);
    syrk [Ssyrk Dsyrk Csyrk Zsyrk] (Int, Int, Int, Int, In, In, Int, In, Out, Int);
    herk [_ _ Cherk Zherk] (Int, Int, Int, Int, In, In, Int, In, Out, Int);
    syr2k [Ssyr2k Dsyr2k Csyr2k Zsyr2k] (Int, Int, Int, Int, In, In, Int, In, Int, In, Out, Int);
    her2k [_ _ Cher2k Zher2k] (Int, Int, Int, Int, In, In, Int, In, Int, In, Out, Int);
    trsm [Strsm Dtrsm Ctrsm Ztrsm] (Int, Int, Int, Int, Int, Int, In, In, Int, Out, Int);
    trmm [Strmm Dtrmm Ctrmm Ztrmm] (Int, Int, Int, Int, Int, Int, In, In, Int, In, Int, Out, Int);
    syrkx [Ssyrkx Dsyrkx Csyrkx Zsyrkx] + "" (Int, Int, Int, Int, In, In, Int, In, Int, In, Out, Int);
});

/// The table, with the driver that explains its failures.
pub(crate) type Cublas = super::WithDriver<Api>;

impl Cublas {
    #[inline]
    pub(crate) fn check(&self, function: &str, status: Status) -> Result<()> {
        let (kind, name) = match status {
            0 => return Ok(()),
            1 => (ErrorKind::DeviceFailure, "not initialised"),
            3 => (ErrorKind::OutOfMemory, "allocation failed"),
            7 => (ErrorKind::DeviceFailure, "invalid value"),
            8 => (ErrorKind::Unsupported, "the GPU lacks a feature"),
            13 => (ErrorKind::DeviceFailure, "execution failed"),
            14 => (ErrorKind::DeviceFailure, "internal error"),
            15 => (ErrorKind::Unsupported, "not supported"),
            _ => (ErrorKind::DeviceFailure, "an unknown code"),
        };
        Err(self.driver.library_error(kind, function, status, name))
    }
}

pub(crate) fn data_type(dtype: DType) -> Result<c_int> {
    Ok(match dtype {
        DType::F32 => CUDA_R_32F,
        DType::F64 => CUDA_R_64F,
        DType::Complex32 => CUDA_C_32F,
        DType::Complex64 => CUDA_C_64F,
        DType::F16 => CUDA_R_16F,
        DType::BF16 => CUDA_R_16BF,
        other => bail!(Unsupported, "NVIDIA's libraries cannot multiply {other}"),
    })
}

/// Alpha or beta in the compute type. cuBLAS loads a complex one with aligned instructions.
#[repr(C, align(16))]
pub(crate) union Weight {
    single: [f32; 2],
    double: [f64; 2],
}

impl Weight {
    pub(crate) fn new(value: Complex64, dtype: DType) -> Self {
        match dtype.real() {
            DType::F64 => Self { double: [value.re, value.im] },
            _ => Self { single: [value.re as f32, value.im as f32] },
        }
    }

    /// A routine that takes a real weight reads only the first part.
    pub(crate) fn pointer(&self) -> *const c_void {
        std::ptr::from_ref(self).cast()
    }
}
