//! Stream-ordered device memory, counted against the limit.

use crate::context::current::Current;
use crate::context::gpu::Gpu;
use crate::sys::Handle;
use crate::sys::driver::*;
use anyaccel_core::{Address, Budget, MemoryUsage, Result, Version, bail, format_bytes};
use std::ffi::c_int;
use std::sync::Arc;

/// A pool takes memory from the GPU in pieces of up to this size.
const POOL_GRANULARITY: u64 = 32 << 20;

pub(crate) fn pointer(address: Address) -> DevicePointer {
    address.as_ptr::<u8>().addr() as DevicePointer
}

pub(crate) struct Memory {
    /// Our own pool, so that its settings touch no other library. Older GPUs have none.
    pool: Option<Handle>,
    pub budget: Arc<Budget>,
    capacity: u64,
}

impl Memory {
    pub(crate) fn new(current: &Current, gpu: &Gpu, limit: Option<u64>) -> Self {
        let capacity = gpu.info.total_memory();
        let pool = gpu
            .has_pools
            .then(|| create_pool(current, gpu, limit.map(|limit| limit.min(capacity))).ok());
        Self { pool: pool.flatten(), budget: Arc::new(Budget::new(limit)), capacity }
    }

    /// Whether giving other memory back could make room for this much.
    pub(crate) fn could_hold(&self, bytes: usize) -> bool {
        bytes as u64 <= self.capacity.min(self.budget.limit().unwrap_or(u64::MAX))
    }

    pub(crate) fn allocate(
        &self,
        current: &Current,
        stream: Handle,
        bytes: usize,
    ) -> Result<Address> {
        self.budget.spend(bytes, || {
            if bytes as u64 > self.capacity {
                bail!(OutOfMemory, "the GPU has {} in all", format_bytes(self.capacity.into()));
            }
            let mut memory = 0;
            // SAFETY: the pool and the stream are live, and the pointer is to a local.
            unsafe {
                match self.pool {
                    Some(pool) => call!(current.api, optional cuMemAllocFromPoolAsync(&mut memory, bytes, pool, stream)),
                    None => call!(current.api, cuMemAlloc_v2(&mut memory, bytes)),
                }?;
            }
            Ok(Address::new(std::ptr::without_provenance::<u8>(memory as usize)))
        })
    }

    /// # Safety
    ///
    /// The memory came from `allocate`, and all its uses come before this point of the stream.
    pub(crate) unsafe fn free(
        &self,
        current: &Current,
        stream: Handle,
        address: Address,
        bytes: usize,
    ) {
        // SAFETY: the caller has queued every use of this allocation before this point of the stream.
        unsafe { self.give_back(current, stream, address) };
        self.budget.release(bytes);
    }

    /// [`free`](Self::free) for memory that the budget no longer counts.
    pub(crate) unsafe fn give_back(&self, current: &Current, stream: Handle, address: Address) {
        let api = current.api;
        // A failure that matters is sticky, and the next call reports it.
        // SAFETY: the caller vouches for the order, which waiting keeps where there is no pool.
        let _ = unsafe {
            match self.pool {
                Some(_) => call!(api, optional cuMemFreeAsync(pointer(address), stream)),
                None => call!(api, cuStreamSynchronize(stream))
                    .and_then(|()| call!(api, cuMemFree_v2(pointer(address)))),
            }
        };
    }

    /// Whether work that could do without `bytes` may take them. Under a limit it leaves most of
    /// what is left to other threads, which may have planned on it.
    pub(crate) fn can_spare(&self, bytes: usize) -> bool {
        self.budget
            .limit()
            .is_none_or(|limit| bytes as u64 <= limit.saturating_sub(self.budget.used()) / 8)
    }

    /// Waits for queued frees, and returns the pool's spare memory to the GPU.
    pub(crate) fn trim(&self, current: &Current) -> Result<()> {
        current.synchronize()?;
        // SAFETY: the pool is live.
        self.pool
            .map_or(Ok(()), |pool| unsafe { call!(current.api, optional cuMemPoolTrimTo(pool, 0)) })
    }

    pub(crate) fn usage(&self, current: &Current) -> Result<MemoryUsage> {
        let mut reserved = 0u64;
        if let Some(pool) = self.pool {
            let attribute = CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT;
            // SAFETY: the pool is live, and this attribute is a 64-bit integer.
            unsafe {
                call!(current.api, optional cuMemPoolGetAttribute(pool, attribute, (&raw mut reserved).cast()))
            }?;
        }
        Ok(self.budget.usage(current.free_memory()? + reserved.saturating_sub(self.budget.used())))
    }

    /// Lets another GPU reach the pool, which enabling peer access alone does not.
    pub(crate) fn share_with(&self, current: &Current, device: c_int) -> Result<()> {
        let access = Access {
            location_type: CU_MEM_LOCATION_TYPE_DEVICE,
            location_id: device,
            flags: CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        };
        // SAFETY: the pool is live, and the list has one entry.
        self.pool.map_or(Ok(()), |pool| unsafe {
            call!(current.api, optional cuMemPoolSetAccess(pool, &access, 1))
        })
    }

    pub(crate) fn destroy(&mut self, current: &Current) {
        if let Some(pool) = self.pool.take() {
            // SAFETY: this is the pool's last use; the driver waits for its allocations itself.
            let _ = unsafe { call!(current.api, optional cuMemPoolDestroy(pool)) };
        }
    }
}

fn create_pool(current: &Current, gpu: &Gpu, limit: Option<u64>) -> Result<Handle> {
    let enforceable = limit.filter(|_| gpu.driver.version >= Version::new(12, 2));
    let properties = PoolProperties {
        allocation_type: CU_MEM_ALLOCATION_TYPE_PINNED,
        handle_types: 0,
        location_type: CU_MEM_LOCATION_TYPE_DEVICE,
        location_id: gpu.device,
        security_attributes: std::ptr::null_mut(),
        max_size: enforceable.map_or(0, |limit| limit.next_multiple_of(POOL_GRANULARITY) as usize),
        reserved: [0; 56],
    };
    let (api, mut pool) = (current.api, Handle::NULL);
    // By default a pool gives its memory up at every synchronise. Only a limit that the driver cannot
    // enforce is a reason for that.
    let mut keep: u64 = limit.filter(|_| enforceable.is_none()).unwrap_or(u64::MAX);
    // To reuse a block, it may also make one thread's stream wait for another's.
    let mut chain_streams: c_int = 0;
    // Older drivers can hand out a block that another stream is still using.
    let mut reuse_across_streams = c_int::from(gpu.driver.version >= Version::new(11, 5));
    let settings = [
        (CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, (&raw mut keep).cast()),
        (CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, (&raw mut chain_streams).cast()),
        (CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC, (&raw mut reuse_across_streams).cast()),
    ];
    // SAFETY: the pointers are to locals of the types that the header gives.
    unsafe {
        call!(api, optional cuMemPoolCreate(&mut pool, &properties))?;
        for (attribute, value) in settings {
            call!(api, optional cuMemPoolSetAttribute(pool, attribute, value))?;
        }
    }
    Ok(pool)
}
