//! The steps of our own transforms that run in vectors, described apart from any instruction set.
//! Lengths and strides count complex numbers.

use num_complex::Complex;

/// One radix's butterflies, each over `width` neighbouring columns.
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(super) struct Butterflies<T> {
    pub from: Rows<T>,
    pub to: Rows<T>,
    pub radix: usize,
    /// There are `count` butterflies in each of `blocks`, which lie `block_stride` apart on both sides.
    pub count: usize,
    pub blocks: usize,
    pub block_stride: isize,
    /// Null, or the place among the outputs of each butterfly.
    pub order: *const u32,
    /// Null, or `radix − 1` factors for the inputs of each butterfly.
    pub twiddles: *const Complex<T>,
    pub width: usize,
    pub scale: T,
    pub is_inverse: bool,
}

#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(super) struct Rows<T> {
    pub first: *mut Complex<T>,
    /// From one butterfly to the next, and between the rows of one.
    pub advance: isize,
    pub stride: isize,
    /// Whether they are worth fetching ahead.
    pub are_distant: bool,
}

/// `to[column][row] = from[row][column] · twiddle`.
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(super) struct Turn<T> {
    /// Its rows are a whole number of vectors, and so is their number.
    pub from: *const Complex<T>,
    pub from_stride: usize,
    /// Packed rows.
    pub to: *mut Complex<T>,
    pub rows: usize,
    pub columns: usize,
    /// Vector by vector down each vector's width of columns, with the rows filled up like `from`'s.
    pub twiddles: *const Complex<T>,
}

/// Links the spectrum of a real signal to that of its samples taken in pairs, from both ends inwards.
/// With `y = conj(from[half − k])`, `to[k] = scale · (from[k] + y + (from[k] − y) · twiddles[k])`, and
/// `to[half − k]` is the conjugate of the same with the last term subtracted.
pub(super) struct Untangle<T> {
    pub from: *const Complex<T>,
    pub to: *mut Complex<T>,
    pub twiddles: *const Complex<T>,
    pub half: usize,
    /// It does this many, from `k = 1`.
    pub count: usize,
    pub scale: T,
}

/// A plan for whole rows of one short length.
pub(super) trait ShortRows<T>: Send + Sync {
    /// # Safety
    ///
    /// The input and the output have `count` rows end to end, and start at one address or are apart.
    unsafe fn run(&self, sides: [*mut Complex<T>; 2], count: usize, scale: T);
}

/// Takes a length, and whether the transform is an inverse.
type PlanShortRows<T> = fn(usize, bool) -> Option<Box<dyn ShortRows<T>>>;

/// Each needs the memory that its job describes.
#[derive(Clone, Copy)]
pub(crate) struct Kernels<T> {
    /// The complex numbers in a vector.
    pub(super) lanes: usize,
    pub(super) greatest_radix: usize,
    /// RustFFT is as fast or faster on a packed row that is shorter.
    pub(super) shortest_row: usize,
    pub(super) short_rows: PlanShortRows<T>,
    pub(super) butterflies: unsafe fn(&Butterflies<T>),
    pub(super) turn: unsafe fn(&Turn<T>),
    /// Its count is a whole number of vectors, which do not reach the middle.
    pub(super) untangle: unsafe fn(&Untangle<T>),
}
