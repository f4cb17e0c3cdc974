//! `cuda_runtime_api.h`. Only the report uses it.

use super::table;
use std::ffi::c_int;

table!(Api {
    fn cudaRuntimeGetVersion(*mut c_int);
    fn cudaGetDeviceCount(*mut c_int);
});
