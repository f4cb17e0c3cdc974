//! Copies to and from the host. wgpu copies only whole words.

use crate::gpu::Gpu;
use crate::queue::Dispatch;
use crate::wgsl::{framed, job_word};
use anyaccel_core::Result;
use wgpu::Buffer;

const WORD_BYTES: u64 = 4;

pub(crate) fn upload(gpu: &Gpu, buffer: &Buffer, offset: u64, bytes: &[u8]) -> Result<()> {
    let (head, rest) =
        bytes.split_at(bytes.len().min((offset.wrapping_neg() % WORD_BYTES) as usize));
    let (words, tail) = rest.as_chunks::<{ WORD_BYTES as usize }>();
    if !words.is_empty() {
        gpu.queue.write(buffer, offset + head.len() as u64, words.as_flattened())?;
    }
    let ends = [(offset, head), (offset + (bytes.len() - tail.len()) as u64, tail)];
    ends.into_iter()
        .filter(|(_, part)| !part.is_empty())
        .try_for_each(|(offset, part)| patch(gpu, buffer, offset, part))
}

/// Writes some of one word's bytes.
fn patch(gpu: &Gpu, buffer: &Buffer, offset: u64, bytes: &[u8]) -> Result<()> {
    let [index, kept, value] = [0, 1, 2].map(job_word);
    let definitions = format!(
        "@group(0) @binding(1) var<storage, read_write> words: array<u32>;
fn run(block: u32) {{ words[{index}] = (words[{index}] & {kept}) | {value}; }}"
    );
    let pipeline =
        gpu.pipeline(&framed(&gpu.target, "", &definitions, [1, 3], [""; 3]), &[true])?;
    let (mut kept, mut value, first) = ([0xff; 4], [0; 4], (offset % WORD_BYTES) as usize);
    kept[first..][..bytes.len()].fill(0);
    value[first..][..bytes.len()].copy_from_slice(bytes);
    let words =
        &[(offset / WORD_BYTES) as u32, u32::from_ne_bytes(kept), u32::from_ne_bytes(value)];
    let buffers = std::slice::from_ref(buffer);
    gpu.queue
        .dispatch(&Dispatch {
            pipeline: &pipeline,
            buffers,
            words,
            blocks: 0..1,
            work: 1,
            reports_faults: false,
        })
        .map(drop)
}

/// Waits, and shows `look` so many bytes.
pub(crate) fn download(
    gpu: &Gpu,
    buffer: &Buffer,
    offset: u64,
    len: usize,
    look: impl FnOnce(&[u8]),
) -> Result<()> {
    let (skipped, end) = (offset % WORD_BYTES, (offset + len as u64).next_multiple_of(WORD_BYTES));
    gpu.queue.read(buffer, offset - skipped..end, |words| look(&words[skipped as usize..][..len]))
}
