//! Host allocations that fail with an error where Rust's own would abort.

use crate::{Address, Element, Error, Result, error, format_bytes};
use std::alloc::{self, Layout};

/// From this size on, an allocation is worth a few system calls.
const LARGE: usize = 4 << 20;
/// Memory is pinned in pieces of this size, so pinned buffers are multiples of it.
pub const PAGE: usize = 4096;

/// The bytes of memory installed, where the system says.
pub fn physical_memory() -> Option<u64> {
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    {
        // SAFETY: `sysconf` only reads system settings.
        let figures =
            unsafe { [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|n| libc::sysconf(n)) };
        if let [Ok(pages), Ok(size)] = figures.map(u64::try_from) {
            return Some(pages * size);
        }
    }
    #[cfg(windows)]
    {
        use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};
        let mut status =
            MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
        // SAFETY: the pointer is to a local that states its own size.
        if unsafe { GlobalMemoryStatusEx(&mut status) } != 0 {
            return Some(status.ullTotalPhys);
        }
    }
    None
}

fn out_of_memory(bytes: u128) -> Error {
    error!(OutOfMemory, "cannot allocate {} of host memory", format_bytes(bytes))
}

#[inline]
fn allocate(layout: Layout, allocator: unsafe fn(Layout) -> *mut u8) -> Result<*mut u8> {
    let bytes = layout.size();
    debug_assert_ne!(bytes, 0);
    // A system that overcommits would grant this, then kill the process when it is filled.
    if bytes >= LARGE && physical_memory().is_some_and(|installed| bytes as u64 > installed) {
        return Err(out_of_memory(bytes as u128));
    }
    // SAFETY: both callers pass a size above zero.
    let memory = unsafe { allocator(layout) };
    if memory.is_null() {
        return Err(out_of_memory(bytes as u128));
    }
    #[cfg(target_os = "linux")]
    if bytes >= LARGE {
        // Faulting in small pages costs more than most operations that fill them.
        let skip = memory.align_offset(PAGE);
        // SAFETY: the range lies within the allocation, and the advice changes no contents.
        unsafe { libc::madvise(memory.add(skip).cast(), bytes - skip, libc::MADV_HUGEPAGE) };
    }
    Ok(memory)
}

/// A vector of zeros. Large ones cost nothing until they are written.
#[inline]
pub fn zeroed_vec<T: Element>(len: usize) -> Result<Vec<T>> {
    if len == 0 {
        return Ok(Vec::new());
    }
    let too_large = |_| out_of_memory(len as u128 * size_of::<T>() as u128);
    let memory = allocate(Layout::array::<T>(len).map_err(too_large)?, alloc::alloc_zeroed)?;
    // SAFETY: the global allocator gave `len` elements, and zero bytes are a value of any `Element`.
    Ok(unsafe { Vec::from_raw_parts(memory.cast(), len, len) })
}

/// Uninitialised bytes, aligned for any element, and to pages if they fill one.
#[derive(Debug)]
pub struct HostBuffer {
    address: Address,
    bytes: usize,
}

impl HostBuffer {
    /// Allocates at least one byte.
    pub fn new(bytes: usize) -> Result<Self> {
        let memory = allocate(
            Self::layout(bytes).ok_or_else(|| out_of_memory(bytes as u128))?,
            alloc::alloc,
        )?;
        Ok(Self { address: Address::new(memory), bytes })
    }

    fn layout(bytes: usize) -> Option<Layout> {
        Layout::from_size_align(bytes.max(1), if bytes < PAGE { 16 } else { PAGE }).ok()
    }

    /// Where the bytes start.
    pub fn address(&self) -> Address {
        self.address
    }

    /// The size that was asked for.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Gives up ownership.
    pub fn into_address(self) -> Address {
        std::mem::ManuallyDrop::new(self).address
    }

    /// Takes ownership back.
    ///
    /// # Safety
    ///
    /// `address` came from [`into_address`](Self::into_address) on a buffer of `bytes` bytes.
    pub unsafe fn from_address(address: Address, bytes: usize) -> Self {
        Self { address, bytes }
    }
}

impl Drop for HostBuffer {
    fn drop(&mut self) {
        if let Some(layout) = Self::layout(self.bytes) {
            // SAFETY: `new` allocated this address with this layout.
            unsafe { alloc::dealloc(self.address.as_ptr(), layout) }
        }
    }
}
