//! A small call on the CPU allocates nothing but its result.

use anyaccel::ndarray::{Array1, Array2};
use anyaccel::num_complex::Complex32;
use anyaccel::{Runtime, half::f16};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    static LARGEST: Cell<usize> = const { Cell::new(0) };
}

fn note(layout: Layout) {
    ALLOCATIONS.set(ALLOCATIONS.get() + 1);
    LARGEST.set(LARGEST.get().max(layout.size()));
}

struct Counting;

// SAFETY: every request goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note(layout);
        // SAFETY: `System` needs what `GlobalAlloc`'s caller already guarantees of the layout and the memory.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        note(layout);
        // SAFETY: `System` needs what `GlobalAlloc`'s caller already guarantees of the layout and the memory.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: `System` needs what `GlobalAlloc`'s caller already guarantees of the layout and the memory.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The largest allocation that this thread makes during `work`.
pub fn largest_allocation(work: impl FnOnce()) -> usize {
    LARGEST.set(0);
    work();
    LARGEST.get()
}

/// The allocations of a call that has been made once before.
fn allocations<R>(mut call: impl FnMut() -> anyaccel::Result<R>) -> usize {
    call().unwrap();
    let before = ALLOCATIONS.get();
    call().unwrap();
    ALLOCATIONS.get() - before
}

#[test]
fn only_the_result_is_allocated() {
    let runtime = Runtime::builder().ignore_environment().build().unwrap();
    let (a, mut c) = (Array2::<f32>::ones((4, 4)), Array2::zeros((4, 4)));
    let (halves, signal) = (a.mapv(f16::from_f32), Array1::<Complex32>::ones(64));
    assert_eq!(allocations(|| runtime.matmul(&a, &a)), 1);
    assert_eq!(allocations(|| runtime.matmul(&halves, &halves)), 1);
    assert_eq!(allocations(|| runtime.matmul_into(&a, &a.t(), &mut c)), 0);
    assert_eq!(allocations(|| runtime.fft(&signal)), 1);
    let [x, mut y] = [0; 2].map(|_| runtime.cpu().upload(&a).unwrap());
    assert_eq!(allocations(|| x.matmul_into(&x, &mut y)), 0);
    assert_eq!(allocations(|| y.add_assign(x.t())), 0);
    assert_eq!(allocations(|| x.mul_into(2.0, &mut y)), 0);
    let mut sums = runtime.cpu().zeros([4]).unwrap();
    assert_eq!(allocations(|| x.sum_into([0], &mut sums)), 0);
}
