//! A stand-in for NCCL, for GPUs whose memory is the host's. Messages are files in the job's folder.
//!
//! With `DOUBLE_NCCL=refuses` it does not start, and with `errs` its sums are wrong.
#![allow(non_snake_case)]

use std::cell::Cell;
use std::collections::HashMap;
use std::env::var;
use std::path::PathBuf;
use std::slice::{from_raw_parts, from_raw_parts_mut};

const INVALID_USAGE: i32 = 5;

thread_local!(static IS_IN_GROUP: Cell<bool> = const { Cell::new(false) });

#[repr(C)]
struct Id([u8; 128]);

struct Communicator {
    rank: i32,
    size: i32,
    messages: HashMap<(i32, bool), u32>,
}

impl Communicator {
    fn next_file(&mut self, peer: i32, is_sent: bool) -> PathBuf {
        let count = self.messages.entry((peer, is_sent)).and_modify(|own| *own += 1).or_default();
        let (from, to) = if is_sent { (self.rank, peer) } else { (peer, self.rank) };
        PathBuf::from(var("ANYACCEL_TEST_FOLDER").unwrap()).join(format!("{from}-{to}-{count}"))
    }

    fn send(&mut self, bytes: &[u8], to: i32) {
        let file = self.next_file(to, true);
        std::fs::write(file.with_extension("draft"), bytes).unwrap();
        std::fs::rename(file.with_extension("draft"), file).unwrap();
    }

    fn receive(&mut self, from: i32) -> Vec<u8> {
        let file = self.next_file(from, false);
        while !file.exists() {
            std::thread::yield_now();
        }
        std::fs::read(file).unwrap()
    }
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetErrorString(_: i32) -> *const std::ffi::c_char {
    c"invalid usage".as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetUniqueId(id: &mut Id) -> i32 {
    id.0 = std::array::from_fn(|at| at as u8);
    0
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommInitRank(made: *mut Box<Communicator>, size: i32, id: Id, rank: i32) -> i32 {
    if id.0[127] != 127 || var("DOUBLE_NCCL").is_ok_and(|mode| mode == "refuses") {
        return INVALID_USAGE;
    }
    // SAFETY: the caller gives a place for a pointer.
    unsafe { made.write(Box::new(Communicator { rank, size, messages: HashMap::new() })) };
    0
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommGetAsyncError(_: &Communicator, error: &mut i32) -> i32 {
    *error = 0;
    0
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommAbort(_: Box<Communicator>) -> i32 {
    0
}

#[unsafe(no_mangle)]
extern "C" fn ncclGroupStart() -> i32 {
    i32::from(IS_IN_GROUP.replace(true))
}

#[unsafe(no_mangle)]
extern "C" fn ncclGroupEnd() -> i32 {
    i32::from(!IS_IN_GROUP.replace(false))
}

#[unsafe(no_mangle)]
extern "C" fn ncclSend(
    first: *const u8,
    len: usize,
    kind: i32,
    to: i32,
    own: &mut Communicator,
    _: usize,
) -> i32 {
    // SAFETY: the caller gives so many bytes.
    own.send(unsafe { from_raw_parts(first, len) }, to);
    i32::from(kind != 1 || !IS_IN_GROUP.get())
}

#[unsafe(no_mangle)]
extern "C" fn ncclRecv(
    first: *mut u8,
    len: usize,
    kind: i32,
    from: i32,
    own: &mut Communicator,
    _: usize,
) -> i32 {
    // SAFETY: the caller gives so many bytes.
    unsafe { from_raw_parts_mut(first, len) }.copy_from_slice(&own.receive(from));
    i32::from(kind != 1 || !IS_IN_GROUP.get())
}

#[unsafe(no_mangle)]
extern "C" fn ncclBroadcast(
    input: *const u8,
    output: *mut u8,
    len: usize,
    kind: i32,
    root: i32,
    own: &mut Communicator,
    _: usize,
) -> i32 {
    // SAFETY: the caller gives so many bytes, and the two slices are not alive at once.
    unsafe {
        if own.rank == root {
            (0..own.size).for_each(|to| own.send(from_raw_parts(input, len), to));
        }
        from_raw_parts_mut(output, len).copy_from_slice(&own.receive(root));
    }
    i32::from(kind != 1)
}

#[unsafe(no_mangle)]
extern "C" fn ncclAllReduce(
    input: *const u8,
    output: *mut u8,
    len: usize,
    kind: i32,
    operation: i32,
    own: &mut Communicator,
    _: usize,
) -> i32 {
    let (size, errs) =
        (if kind == 7 { 4 } else { 8 }, var("DOUBLE_NCCL").is_ok_and(|mode| mode == "errs"));
    let mut sums = vec![f64::from(errs); len];
    // SAFETY: the caller gives so many numbers of this type.
    unsafe {
        (0..own.size).for_each(|to| own.send(from_raw_parts(input, len * size), to));
        for from in 0..own.size {
            for (sum, bytes) in sums.iter_mut().zip(own.receive(from).chunks(size)) {
                *sum += bytes.try_into().map_or_else(
                    |_| f64::from_ne_bytes(bytes.try_into().unwrap()),
                    |bytes| f32::from_ne_bytes(bytes).into(),
                );
            }
        }
        for (at, sum) in sums.into_iter().enumerate() {
            if size == 4 {
                *output.cast::<f32>().add(at) = sum as f32
            } else {
                *output.cast::<f64>().add(at) = sum
            }
        }
    }
    i32::from(operation != 0 || !matches!(kind, 7 | 8))
}
