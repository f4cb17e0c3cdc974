//! Python's side of DLPack: `__dlpack__` gives a capsule, which its consumer renames.

use anyaccel::dlpack::{self, Export, Imported, Managed};
use anyaccel::{Element, Runtime};
use pyo3::exceptions::{PyBufferError, PyRuntimeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use std::ffi::CStr;
use std::ptr::NonNull;

const UNUSED: &CStr = c"dltensor_versioned";
const USED: &CStr = c"used_dltensor_versioned";
const CPU: i32 = 1;
/// The streams that the protocol names by numbers.
const LEGACY_STREAM: isize = 1;
const NO_ORDERING: isize = -1;

pub fn raised(error: anyaccel::Error) -> PyErr {
    match error.is_device_failure() {
        true => PyRuntimeError::new_err(error.to_string()),
        false => PyValueError::new_err(error.to_string()),
    }
}

pub fn import<T: Element>(array: &Bound<'_, PyAny>) -> PyResult<Imported<T>> {
    let (py, location) = (array.py(), array.call_method0("__dlpack_device__")?.extract()?);
    let device =
        Runtime::global().and_then(|own| dlpack::device_at(own, location)).map_err(raised)?;
    let options = PyDict::new(py);
    options.set_item("stream", dlpack::stream(&device).map_err(raised)?.map(|own| own.addr()))?;
    options.set_item("max_version", (1, 1))?;
    let capsule = array.call_method("__dlpack__", (), Some(&options))?.cast_into::<PyCapsule>()?;
    let pointer = capsule
        .pointer_checked(Some(UNUSED))
        .map_err(|_| PyBufferError::new_err("the array's library is older than DLPack 1.0"))?;
    // SAFETY: the new name passes the deleter to us. The producer has made the array ready on our stream, and the
    // interpreter's lock keeps Python from the array for as long as we use it.
    unsafe {
        ffi::PyCapsule_SetName(capsule.as_ptr(), USED.as_ptr());
        Managed::from_raw(pointer.as_ptr())
            .and_then(|own| dlpack::import(&device, own))
            .map_err(raised)
    }
}

/// A result, for `from_dlpack`.
#[pyclass(frozen)]
pub struct Array(pub Export);

#[pymethods]
impl Array {
    fn __dlpack_device__(&self) -> (i32, i32) {
        self.0.location()
    }

    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        if max_version.is_none_or(|(major, _)| major < 1) {
            return Err(PyBufferError::new_err("the consumer is older than DLPack 1.0"));
        }
        if copy == Some(true) || dl_device.is_some_and(|wanted| wanted != self.0.location()) {
            return Err(PyBufferError::new_err("this array is only shared: copy it afterwards"));
        }
        let managed = match stream.unwrap_or(LEGACY_STREAM) {
            _ if self.0.location().0 == CPU => self.0.managed(),
            NO_ORDERING => self.0.managed(),
            // SAFETY: the protocol has the consumer name a live stream of this GPU's.
            stream => unsafe {
                self.0.managed_on(std::ptr::with_exposed_provenance_mut(stream as usize))
            },
        };
        let pointer = NonNull::new(managed.map_err(raised)?.into_raw()).expect("it is never null");
        // SAFETY: the pointer is valid until its deleter is called, by a consumer or else by `delete_unused`.
        unsafe {
            PyCapsule::new_with_pointer_and_destructor(py, pointer, UNUSED, Some(delete_unused))
        }
    }
}

unsafe extern "C" fn delete_unused(capsule: *mut ffi::PyObject) {
    // SAFETY: a capsule that still has its first name still owns its tensor.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, UNUSED.as_ptr()) == 1 {
            drop(Managed::from_raw(ffi::PyCapsule_GetPointer(capsule, UNUSED.as_ptr())));
        }
    }
}
