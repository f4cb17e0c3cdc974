//! A physical GPU, as the driver describes it.

use crate::context::current::Context;
use crate::loader::driver::{Driver, UPDATE, rejection};
use crate::sys::Handle;
use crate::sys::driver::*;
use crate::sys::life::Permit;
use anyaccel_core::{DeviceInfo, DeviceKind, Rejection, Result, Version};
use std::ffi::{CStr, c_int};

/// One of the GPUs that the driver counts.
#[derive(Clone)]
pub struct Gpu {
    pub(crate) driver: &'static Driver,
    pub(crate) device: c_int,
    pub(crate) has_pools: bool,
    /// Its properties.
    pub info: DeviceInfo,
    /// Its compute capability.
    pub capability: Version,
}

impl Gpu {
    pub(crate) fn read(driver: &'static Driver, ordinal: c_int) -> Result<Self> {
        let api = &driver.api;
        let (mut device, mut total_memory, mut model) = (0, 0, [0u8; 256]);
        // SAFETY: the pointers are to locals, and the name's last byte stays zero.
        unsafe {
            call!(api, cuDeviceGet(&mut device, ordinal))?;
            call!(api, cuDeviceGetName(model.as_mut_ptr().cast(), 255, device))?;
            call!(api, cuDeviceTotalMem_v2(&mut total_memory, device))?;
        }
        let attribute = |attribute| {
            let mut value = 0;
            // SAFETY: the pointer is to a local.
            unsafe { call!(api, cuDeviceGetAttribute(&mut value, attribute, device)) }
                .map(|()| value.unsigned_abs())
        };
        let capability = Version::new(
            attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        );
        let model = CStr::from_bytes_until_nul(&model).unwrap_or_default().to_string_lossy();
        let clock_mhz = attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE).unwrap_or(0) / 1000;
        let info = DeviceInfo::new(DeviceKind::Cuda, format!("cuda:{ordinal}"), model)
            .with_compute_capability(capability)
            .with_processors(attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?, clock_mhz)
            .with_capabilities(anyaccel_core::Capabilities::CUDA)
            .with_total_memory(total_memory as u64)
            .with_unified_addressing(attribute(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING)? != 0);
        // A driver from before pools does not know the attribute.
        let has_pools =
            attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED).is_ok_and(|value| value != 0);
        Ok(Self { driver, device, has_pools, info, capability })
    }

    /// Adds the free memory to [`info`](Self::info). That takes a context for a moment.
    pub fn measure_free_memory(&mut self) -> Result<()> {
        let _permit = Permit::new()?;
        let api = &self.driver.api;
        let free = self.retain_primary_context()?.enter().and_then(|current| current.free_memory());
        // SAFETY: this undoes the retain above, and nothing was made in the context meanwhile.
        unsafe { call!(api, cuDevicePrimaryCtxRelease_v2(self.device)) }?;
        self.info = self.info.clone().with_free_memory(free?);
        Ok(())
    }

    /// The context that the CUDA runtime, and so other libraries in the process, use too.
    pub(crate) fn retain_primary_context(&self) -> Result<Context> {
        let (api, mut handle) = (&self.driver.api, Handle::NULL);
        // SAFETY: the device came from the driver, and the pointer is to a local.
        unsafe { call!(api, cuDevicePrimaryCtxRetain(&mut handle, self.device)) }?;
        crate::sys::life::guard_exit();
        Ok(Context { api, handle })
    }
}

impl Driver {
    /// Each GPU that the driver counts, or why its properties cannot be read.
    pub fn gpus(&'static self) -> Result<Vec<Result<Gpu, Rejection>>, Rejection> {
        let no_gpus = || match std::env::var_os("CUDA_VISIBLE_DEVICES") {
            Some(list) => rejection(
                format!("it counts no GPU with CUDA_VISIBLE_DEVICES={list:?}"),
                "unset CUDA_VISIBLE_DEVICES, or name a GPU that `nvidia-smi -L` lists",
            ),
            None => rejection("it counts no GPU", "check that `nvidia-smi` lists one"),
        };
        let mut count = 0;
        let counted = self.started.clone().and_then(|()| Permit::new()).and_then(|permit| {
            // SAFETY: the driver is initialised, and the pointer is to a local.
            unsafe { call!(self.api, cuDeviceGetCount(&mut count)) }.map(|()| permit)
        });
        let _permit = counted.map_err(|error| match error.code() {
            Some(CUDA_ERROR_NO_DEVICE) => no_gpus(),
            Some(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH) => {
                rejection(error.to_string(), "restart the machine to finish a driver update")
            }
            _ => rejection(error.to_string(), UPDATE),
        })?;
        if count <= 0 {
            return Err(no_gpus());
        }
        let read = |ordinal| {
            Gpu::read(self, ordinal).map_err(|error| {
                Rejection::new(format!("cuda:{ordinal}"), error.to_string(), UPDATE)
            })
        };
        Ok((0..count).map(read).collect())
    }
}
