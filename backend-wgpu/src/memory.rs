//! One backend's buffers. All work runs in one order, so a freed buffer can be used again at once.

use crate::gpu::Gpu;
use crate::queue::storage_buffer;
use anyaccel_core::kernel::Texels;
use anyaccel_core::{
    Address, Budget, DeviceInfo, Location, MemoryUsage, Result, bail, format_bytes, lock,
};
use anyaccel_kernels::Substitute;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use wgpu::Buffer;

/// With this, a shader's offsets fit 32 bits, signed ones too.
pub(crate) const MAX_BUFFER_BYTES: u64 = 1 << 31;
/// An address is a buffer's number, from one, above so many bits of offset.
const OFFSET_BITS: u32 = 32;
const SMALLEST_BUFFER: u64 = 256;
/// Idle buffers are kept up to the most that has been in use, or to this.
const ALWAYS_KEPT_BYTES: u64 = 64 << 20;
/// What is taken to be free on a GPU whose driver does not say.
const ASSUMED_BYTES: u64 = 4 << 30;

pub(crate) struct Memory {
    gpu: Arc<Gpu>,
    budget: Budget,
    total: u64,
    largest: u64,
    buffers: Mutex<Buffers>,
    /// The copies of textures, each made on first use.
    textures: Mutex<Vec<(Weak<Texels>, Address, usize)>>,
}

#[derive(Default)]
struct Buffers {
    live: Vec<Option<Buffer>>,
    unused_numbers: Vec<usize>,
    /// By size.
    idle: BTreeMap<u64, Vec<Buffer>>,
    idle_bytes: u64,
}

impl Buffers {
    fn take_idle(&mut self, size: u64) -> Option<Buffer> {
        let of_size = self.idle.get_mut(&size)?;
        let buffer = of_size.pop();
        if of_size.is_empty() {
            self.idle.remove(&size);
        }
        self.idle_bytes -= size;
        buffer
    }

    fn keep_idle_within(&mut self, bytes: u64) {
        while let Some((&largest, _)) =
            self.idle.last_key_value().filter(|_| self.idle_bytes > bytes)
        {
            self.take_idle(largest);
        }
    }
}

fn number(address: Address) -> usize {
    (address.as_ptr::<u8>().addr() >> OFFSET_BITS) - 1
}

/// A byte's distance from the start of its buffer.
pub(crate) fn offset(location: Location) -> u64 {
    location.address().as_ptr::<u8>().addr() as u64 % (1 << OFFSET_BITS)
}

impl Memory {
    pub(crate) fn new(gpu: Arc<Gpu>, info: &DeviceInfo, limit: Option<u64>) -> Self {
        let (total, largest) = (info.total_memory(), info.capabilities().buffer_bytes as u64);
        Self {
            gpu,
            budget: Budget::new(limit),
            total,
            largest,
            buffers: Mutex::default(),
            textures: Mutex::default(),
        }
    }

    pub(crate) fn usage(&self) -> MemoryUsage {
        self.free_dropped_textures();
        let room = if self.total > 0 {
            self.total.saturating_sub(self.budget.used())
        } else {
            ASSUMED_BYTES
        };
        self.budget.usage(room)
    }

    pub(crate) fn allocate(&self, bytes: usize) -> Result<Address> {
        if bytes as u64 > self.largest {
            bail!(OutOfMemory, "its buffers hold at most {}", format_bytes(self.largest.into()));
        }
        // Sizes go in steps of a sixteenth or less, so that an idle buffer often fits.
        let step = ((bytes as u64).next_power_of_two() / 32).max(SMALLEST_BUFFER);
        let size = (bytes as u64).next_multiple_of(step).min(self.largest);
        let attempt = || self.budget.spend(bytes, || self.find_or_make(size));
        let buffer = attempt().or_else(|_| {
            self.free_dropped_textures();
            lock(&self.buffers).keep_idle_within(0);
            // A dropped buffer gives its memory back only once the work that uses it has run.
            self.gpu.queue.finish().and_then(|()| attempt())
        })?;
        let mut buffers = lock(&self.buffers);
        let number = buffers.unused_numbers.pop().unwrap_or(buffers.live.len());
        let len = buffers.live.len().max(number + 1);
        buffers.live.resize(len, None);
        buffers.live[number] = Some(buffer);
        Ok(Address::new(std::ptr::without_provenance::<u8>((number + 1) << OFFSET_BITS)))
    }

    fn find_or_make(&self, size: u64) -> Result<Buffer> {
        let mut buffers = lock(&self.buffers);
        if let Some(buffer) = buffers.take_idle(size) {
            return Ok(buffer);
        }
        let usage = self.budget.usage(u64::MAX);
        buffers.keep_idle_within(usage.peak().max(ALWAYS_KEPT_BYTES).min(usage.available()));
        drop(buffers);
        storage_buffer(&self.gpu.device, size)
    }

    pub(crate) fn free(&self, address: Address, bytes: usize) {
        let (mut buffers, number) = (lock(&self.buffers), number(address));
        if let Some(buffer) = buffers.live[number].take() {
            buffers.unused_numbers.push(number);
            buffers.idle_bytes += buffer.size();
            buffers.idle.entry(buffer.size()).or_default().push(buffer);
        }
        self.budget.release(bytes);
    }

    /// The live buffer that an address is in.
    pub(crate) fn buffer(&self, address: Address) -> Buffer {
        lock(&self.buffers).live[number(address)]
            .clone()
            .expect("the runtime uses only live buffers")
    }

    pub(crate) fn texture(&self, texels: &Arc<Texels>) -> Result<Buffer> {
        let known = lock(&self.textures)
            .iter()
            .find(|(own, ..)| own.as_ptr() == Arc::as_ptr(texels))
            .map(|entry| entry.1);
        if let Some(address) = known {
            return Ok(self.buffer(address));
        }
        self.free_dropped_textures();
        let words = Substitute::texture_words(texels);
        let address = self.allocate(words.len())?;
        let buffer = self.buffer(address);
        self.gpu
            .queue
            .write(&buffer, 0, &words)
            .inspect_err(|_| self.free(address, words.len()))?;
        lock(&self.textures).push((Arc::downgrade(texels), address, words.len()));
        Ok(buffer)
    }

    fn free_dropped_textures(&self) {
        let mut textures = lock(&self.textures);
        textures
            .extract_if(.., |(own, ..)| own.strong_count() == 0)
            .for_each(|(_, address, bytes)| self.free(address, bytes));
    }
}
