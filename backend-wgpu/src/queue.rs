//! The GPU's one queue. Submitting costs far more than a small launch does, so commands are gathered into batches.

use crate::gpu::{Pipeline, catching};
use crate::wgsl::HEADER_WORDS;
use anyaccel_core::{Result, bail, lock};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;
use wgpu::{Buffer, BufferUsages};

const MAX_DISPATCHES: usize = 64;
/// No job is larger, and every GPU can bind one at a multiple of the alignment.
const MAX_JOB_BYTES: usize = 8 << 10;
const JOB_ALIGNMENT: usize = 256;
/// A batch with so many operations takes longer than submitting it does.
const ENOUGH_WORK: u64 = 1 << 29;
/// A GPU idles between batches, so while it has enough to do they grow, up to so many operations.
const MAX_WORK: u64 = 1 << 34;
/// The host runs no further ahead, so that the memory which waits for the GPU is bounded.
const MAX_BATCHES_AHEAD: u64 = 32;
const MAX_GRID_SIDE: u32 = 65_535;
/// wgpu can only wait for all that has been submitted, so a wait for less looks up this often.
const WAIT_STEP: Duration = Duration::from_millis(1);
/// Buffers for reading back are kept, up to this many of this size.
const MAX_SPARE_READBACKS: usize = 16;
const MAX_SPARE_READBACK_BYTES: u64 = 2 << 20;

/// Some of a shader's blocks.
pub(crate) struct Dispatch<'a> {
    pub pipeline: &'a Pipeline,
    pub buffers: &'a [Buffer],
    /// The job, without its header.
    pub words: &'a [u32],
    pub blocks: Range<u32>,
    /// About how many simple operations they take.
    pub work: u64,
    /// Whether the shader's last binding is for faults.
    pub reports_faults: bool,
}

/// Where a dispatch's fault will be, once its batch has run.
pub(crate) struct FaultReport {
    words: Arc<OnceLock<Option<Vec<u32>>>>,
    slot: usize,
}

#[derive(Default)]
struct Batch {
    /// How many were submitted before it.
    number: u64,
    dispatches: Vec<(wgpu::ComputePipeline, wgpu::BindGroup, [u32; 2])>,
    jobs: Vec<u8>,
    work: u64,
    faults: Option<Arc<OnceLock<Option<Vec<u32>>>>>,
    /// wgpu puts writes in front of the next submission's commands.
    written_bytes: u64,
}

pub(crate) struct Queue {
    device: wgpu::Device,
    raw: wgpu::Queue,
    /// Why the GPU is lost, once it is.
    loss: Arc<OnceLock<String>>,
    batch: Mutex<Batch>,
    /// How many batches have run.
    finished: Arc<AtomicU64>,
    /// The operations in those that have been submitted, and have not been seen to end.
    unfinished_work: Arc<AtomicU64>,
    jobs: Buffer,
    faults: Buffer,
    spare_readbacks: Arc<Mutex<Vec<Buffer>>>,
}

pub(crate) fn new_buffer(device: &wgpu::Device, size: u64, usage: BufferUsages) -> Result<Buffer> {
    let descriptor = wgpu::BufferDescriptor {
        label: None,
        size,
        usage: usage | BufferUsages::COPY_DST,
        mapped_at_creation: false,
    };
    catching(device, || device.create_buffer(&descriptor))
}

pub(crate) fn storage_buffer(device: &wgpu::Device, size: u64) -> Result<Buffer> {
    new_buffer(device, size, BufferUsages::STORAGE | BufferUsages::COPY_SRC)
}

impl Queue {
    pub(crate) fn new(
        device: &wgpu::Device,
        raw: wgpu::Queue,
        loss: Arc<OnceLock<String>>,
    ) -> Result<Self> {
        Ok(Self {
            device: device.clone(),
            raw,
            loss,
            batch: Mutex::default(),
            finished: Arc::default(),
            unfinished_work: Arc::default(),
            jobs: new_buffer(
                device,
                (MAX_DISPATCHES * MAX_JOB_BYTES) as u64,
                BufferUsages::UNIFORM | BufferUsages::STORAGE,
            )?,
            faults: storage_buffer(device, size_of::<[u32; MAX_DISPATCHES]>() as u64)?,
            spare_readbacks: Arc::default(),
        })
    }

    pub(crate) fn health(&self) -> Result<()> {
        match self.loss.get() {
            Some(cause) => bail!(DeviceLost, "{}", cause.trim()),
            None => Ok(()),
        }
    }

    pub(crate) fn dispatch(&self, dispatch: &Dispatch<'_>) -> Result<Option<FaultReport>> {
        let Dispatch { pipeline, buffers, words, ref blocks, work, reports_faults } = *dispatch;
        let mut batch = lock(&self.batch);
        let (slot, offset, size) = (
            batch.dispatches.len(),
            batch.jobs.len(),
            (4 * (HEADER_WORDS + words.len())).next_multiple_of(16),
        );
        let job = wgpu::BufferBinding {
            buffer: &self.jobs,
            offset: offset as u64,
            size: wgpu::BufferSize::new(size as u64),
        };
        let others = buffers
            .iter()
            .chain(reports_faults.then_some(&self.faults))
            .map(Buffer::as_entire_binding);
        let resources = (0..).zip([wgpu::BindingResource::Buffer(job)].into_iter().chain(others));
        let entries: Vec<_> = resources
            .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
            .collect();
        let descriptor =
            wgpu::BindGroupDescriptor { label: None, layout: &pipeline.layout, entries: &entries };
        let bindings = catching(&self.device, || self.device.create_bind_group(&descriptor))?;

        let header: [u32; HEADER_WORDS] = [0, blocks.start, blocks.end, slot as u32];
        batch.jobs.extend(header.iter().chain(words).flat_map(|word| word.to_ne_bytes()));
        batch.jobs.resize(offset + size.next_multiple_of(JOB_ALIGNMENT), 0);
        let (count, rows) =
            (blocks.end - blocks.start, (blocks.end - blocks.start).div_ceil(MAX_GRID_SIDE));
        batch.dispatches.push((pipeline.raw.clone(), bindings, [count.div_ceil(rows), rows]));
        batch.work = batch.work.saturating_add(work);
        let report = reports_faults
            .then(|| FaultReport { words: batch.faults.get_or_insert_default().clone(), slot });
        let enough = (self.unfinished_work.load(SeqCst) / 2).clamp(ENOUGH_WORK, MAX_WORK);
        if batch.dispatches.len() == MAX_DISPATCHES || batch.work >= enough {
            self.submit(batch, None)?;
        }
        Ok(report)
    }

    /// Writes whole words, after the work so far.
    pub(crate) fn write(&self, buffer: &Buffer, offset: u64, bytes: &[u8]) -> Result<()> {
        let mut batch = lock(&self.batch);
        while !batch.dispatches.is_empty() || batch.written_bytes >= MAX_SPARE_READBACK_BYTES {
            self.submit(batch, None)?;
            batch = lock(&self.batch);
        }
        batch.written_bytes += bytes.len() as u64;
        catching(&self.device, || self.raw.write_buffer(buffer, offset, bytes))
    }

    /// Waits for the work so far, and shows `look` some whole words.
    pub(crate) fn read(
        &self,
        buffer: &Buffer,
        range: Range<u64>,
        look: impl FnOnce(&[u8]),
    ) -> Result<()> {
        let (len, is_mapped) = (range.end - range.start, Arc::new(OnceLock::new()));
        let (readback, outcome) = (self.readback(len)?, is_mapped.clone());
        self.submit(lock(&self.batch), Some((buffer, range, &readback)))?;
        readback
            .map_async(wgpu::MapMode::Read, ..len, move |result| _ = outcome.set(result.is_ok()));
        self.wait_until(&|| is_mapped.get().is_some())?;
        let Ok(view) = readback.get_mapped_range(..len) else {
            return self.lose("a result cannot be read");
        };
        look(&view);
        drop(view);
        give_back(&self.spare_readbacks, readback);
        Ok(())
    }

    fn readback(&self, len: u64) -> Result<Buffer> {
        let (mut spare, size) = (lock(&self.spare_readbacks), len.next_power_of_two().max(4096));
        match spare.iter().position(|buffer| buffer.size() == size) {
            Some(position) => Ok(spare.remove(position)),
            None => new_buffer(
                &self.device,
                if size > MAX_SPARE_READBACK_BYTES { len } else { size },
                BufferUsages::MAP_READ,
            ),
        }
    }

    fn lose<T>(&self, cause: impl ToString) -> Result<T> {
        bail!(DeviceLost, "{}", self.loss.get_or_init(|| cause.to_string()).trim())
    }

    /// Submits the batch, and after it a copy.
    fn submit(
        &self,
        mut guard: MutexGuard<'_, Batch>,
        copy: Option<(&Buffer, Range<u64>, &Buffer)>,
    ) -> Result<()> {
        let number = guard.number;
        let batch =
            std::mem::replace(&mut *guard, Batch { number: number + 1, ..Batch::default() });
        self.health()?;
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let faults = batch
            .faults
            .map(|words| self.readback(self.faults.size()).map(|readback| (words, readback)));
        let faults = faults.transpose().or_else(|cause| self.lose(cause))?;
        if faults.is_some() {
            encoder.clear_buffer(&self.faults, 0, None);
        }
        if !batch.dispatches.is_empty() {
            self.raw.write_buffer(&self.jobs, 0, &batch.jobs);
            let mut pass = encoder.begin_compute_pass(&Default::default());
            for (pipeline, bindings, [x, y]) in &batch.dispatches {
                pass.set_pipeline(pipeline);
                pass.set_bind_group(0, bindings, &[]);
                pass.dispatch_workgroups(*x, *y, 1);
            }
        }
        let report =
            faults.as_ref().map(|(_, readback)| (&self.faults, 0..self.faults.size(), readback));
        for (from, range, to) in copy.into_iter().chain(report) {
            encoder.copy_buffer_to_buffer(from, range.start, to, 0, range.end - range.start);
        }
        self.raw.submit([encoder.finish()]);
        let (finished, unfinished_work) = (self.finished.clone(), self.unfinished_work.clone());
        let work = batch.work.min(2 * MAX_WORK);
        unfinished_work.fetch_add(work, SeqCst);
        self.raw.on_submitted_work_done(move || {
            unfinished_work.fetch_sub(work, SeqCst);
            finished.fetch_max(number + 1, SeqCst);
        });
        if let Some((words, readback)) = faults {
            let (spare, len) = (self.spare_readbacks.clone(), self.faults.size());
            readback.clone().map_async(wgpu::MapMode::Read, ..len, move |_| {
                let read = |view: wgpu::BufferView| {
                    view.as_chunks().0.iter().copied().map(u32::from_ne_bytes).collect()
                };
                if words.get_or_init(|| readback.get_mapped_range(..len).ok().map(read)).is_some() {
                    give_back(&spare, readback);
                }
            });
        }
        drop(guard);
        self.wait_until(&|| self.finished.load(SeqCst) + MAX_BATCHES_AHEAD > number)
    }

    /// How many batches must have run for the work so far to be done.
    pub(crate) fn end(&self) -> u64 {
        let batch = lock(&self.batch);
        batch.number + u64::from(!batch.dispatches.is_empty() || batch.written_bytes > 0)
    }

    /// Makes sure that so many batches have been submitted.
    pub(crate) fn start(&self, batches: u64) -> Result<()> {
        let batch = lock(&self.batch);
        if batch.number < batches { self.submit(batch, None) } else { self.health() }
    }

    pub(crate) fn has_finished(&self, batches: u64) -> Result<bool> {
        if self.finished.load(SeqCst) < batches {
            self.start(batches).and_then(|()| self.poll(wgpu::wgt::PollType::Poll))?;
        }
        self.health().map(|()| self.finished.load(SeqCst) >= batches)
    }

    pub(crate) fn wait(&self, batches: u64) -> Result<()> {
        self.start(batches)
            .and_then(|()| self.wait_until(&|| self.finished.load(SeqCst) >= batches))
    }

    pub(crate) fn finish(&self) -> Result<()> {
        self.wait(self.end())
    }

    /// Waits for what has been submitted, and lets no thread submit more.
    pub(crate) fn finish_for_good(&self) {
        let batch = lock(&self.batch);
        let _ = self.wait_until(&|| self.finished.load(SeqCst) >= batch.number);
        let _ = self.lose::<()>("the process is ending");
    }

    /// The code of a dispatch's fault, or zero. Its batch has been submitted.
    pub(crate) fn fault(&self, FaultReport { words, slot }: &FaultReport) -> Result<u32> {
        self.wait_until(&|| words.get().is_some())?;
        words
            .wait()
            .as_ref()
            .map_or_else(|| self.lose("a result cannot be read"), |words| Ok(words[*slot]))
    }

    fn wait_until(&self, is_done: &dyn Fn() -> bool) -> Result<()> {
        while !is_done() {
            self.poll(wgpu::wgt::PollType::Wait {
                submission_index: None,
                timeout: Some(WAIT_STEP),
            })?;
        }
        self.health()
    }

    /// `Device::poll` panics where the GPU is lost, and what lies beneath it does not.
    fn poll(&self, how: wgpu::wgt::PollType<u64>) -> Result<()> {
        match self.device.as_core().map(|device| device.poll(how)) {
            Some(Err(cause)) if cause.to_poll_error().is_none() => self.lose(cause),
            _ => self.health(),
        }
    }
}

fn give_back(spare: &Mutex<Vec<Buffer>>, readback: Buffer) {
    readback.unmap();
    let mut spare = lock(spare);
    if readback.size() <= MAX_SPARE_READBACK_BYTES {
        spare.push(readback);
    }
    let excess = spare.len().saturating_sub(MAX_SPARE_READBACKS);
    spare.drain(..excess);
}
