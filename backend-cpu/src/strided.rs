//! Copies a rectangle of elements between any two pairs of strides.

/// A rectangle's first element, and its steps down and across, in elements.
#[derive(Clone, Copy)]
pub(crate) struct Strided {
    pub first: *mut u8,
    pub steps: [isize; 2],
}

impl Strided {
    pub(crate) fn packed(first: *mut u8, columns: usize) -> Self {
        Self { first, steps: [columns as isize, 1] }
    }

    fn turned(self) -> Self {
        Self { steps: [self.steps[1], self.steps[0]], ..self }
    }
}

/// # Safety
///
/// Both rectangles have this shape and elements of `size` bytes, and they do not overlap. They need not be aligned.
pub(crate) unsafe fn copy_tile(size: usize, from: Strided, to: Strided, shape: [usize; 2]) {
    // SAFETY: each arm's type has that size.
    unsafe {
        match size {
            1 => copy_as::<u8, 16>(from, to, shape),
            2 => copy_as::<u16, 8>(from, to, shape),
            4 => copy_as::<u32, 4>(from, to, shape),
            8 => copy_as::<u64, 2>(from, to, shape),
            _ => copy_as::<[u64; 2], 1>(from, to, shape),
        }
    }
}

/// `LANES` elements fill a vector that every processor has.
unsafe fn copy_as<T: Copy, const LANES: usize>(
    from: Strided,
    to: Strided,
    [rows, columns]: [usize; 2],
) {
    /// A call of the C library pays from so many bytes on.
    const LONG_ROW: usize = 256;
    const SHORT_ROW: usize = 4;
    /// Short rows are copied down their columns, so many at a time that they stay in the cache.
    const BAND: usize = 256;
    let at = |side: Strided, row: usize| {
        side.first.cast::<T>().wrapping_offset(row as isize * side.steps[0])
    };
    if columns < SHORT_ROW.max(LANES) && rows > columns {
        for row in (0..rows).step_by(BAND) {
            let [from, to] =
                [from, to].map(|side| Strided { first: at(side, row).cast(), ..side }.turned());
            // SAFETY: the band is a part of the caller's rectangles.
            unsafe { copy_as::<T, LANES>(from, to, [columns, BAND.min(rows - row)]) };
        }
        return;
    }
    if (2..=4).contains(&LANES)
        && (from.steps[0], to.steps[1]) == (1, 1)
        && from.steps[1] != 1
        && rows >= LANES
        && columns >= LANES
    {
        // SAFETY: these are the caller's rectangles.
        return unsafe { transpose::<T, LANES>(from, to, [rows, columns]) };
    }
    // The last vector of a row overlaps the one before it.
    let vectors =
        || (0..columns.div_ceil(LANES)).map(|vector| (vector * LANES).min(columns - LANES));
    for row in 0..rows {
        let (source, target) = (at(from, row), at(to, row));
        // SAFETY: every access lies within this row of the caller's rectangles.
        unsafe {
            let write = |column: usize, values: [T; LANES]| {
                target.add(column).cast::<[T; LANES]>().write_unaligned(values)
            };
            let gather = |step: isize| {
                for column in 0..columns as isize {
                    target
                        .offset(column)
                        .write_unaligned(source.offset(column * step).read_unaligned());
                }
            };
            match (from.steps[1], to.steps[1]) {
                // AMD's string instructions crawl where the target lies just past the source within a page.
                (1, 1)
                    if columns * size_of::<T>() >= LONG_ROW
                        && !(1..64)
                            .contains(&(target.addr().wrapping_sub(source.addr()) % 4096)) =>
                {
                    target
                        .cast::<u8>()
                        .copy_from_nonoverlapping(source.cast(), columns * size_of::<T>())
                }
                (1, 1) if columns >= LANES => vectors().for_each(|column| {
                    write(column, source.add(column).cast::<[T; LANES]>().read_unaligned())
                }),
                (0, 1) if columns >= LANES => {
                    let values = [source.read_unaligned(); LANES];
                    (0..columns / LANES).for_each(|vector| write(vector * LANES, values));
                    write(columns - LANES, values);
                }
                // With a known step, these become vector loads and shuffles.
                (2, 1) => gather(2),
                (-1, 1) => gather(-1),
                (step, 1) => gather(step),
                (from_step, to_step) => (0..columns as isize).for_each(|column| {
                    target
                        .offset(column * to_step)
                        .write_unaligned(source.offset(column * from_step).read_unaligned())
                }),
            }
        }
    }
}

/// Turns squares of vectors in registers. The last square of a side overlaps the one before it.
///
/// # Safety
///
/// As for [`copy_tile`]. `from` is dense down and `to` across, and each side has at least `LANES` elements.
unsafe fn transpose<T: Copy, const LANES: usize>(
    from: Strided,
    to: Strided,
    [rows, columns]: [usize; 2],
) {
    let starts =
        |len: usize| (0..len.div_ceil(LANES)).map(move |square| (square * LANES).min(len - LANES));
    let vector = |side: Strided, row: usize, column: usize| {
        let offset = row as isize * side.steps[0] + column as isize * side.steps[1];
        side.first.cast::<T>().wrapping_offset(offset).cast::<[T; LANES]>()
    };
    for row in starts(rows) {
        for column in starts(columns) {
            // SAFETY: the square lies within both rectangles.
            unsafe {
                let square: [[T; LANES]; LANES] =
                    std::array::from_fn(|own| vector(from, row, column + own).read_unaligned());
                for (own, turned) in turn(square).into_iter().enumerate() {
                    vector(to, row + own, column).write_unaligned(turned);
                }
            }
        }
    }
}

#[inline(always)]
fn turn<T: Copy, const LANES: usize>(square: [[T; LANES]; LANES]) -> [[T; LANES]; LANES] {
    // The compiler would move these one by one.
    #[cfg(target_arch = "x86_64")]
    if LANES == 4 && size_of::<T>() == 4 {
        use std::arch::x86_64::{__m128, _MM_TRANSPOSE4_PS};
        // SAFETY: both types are 64 bytes of plain numbers, and every x86-64 processor has SSE.
        unsafe {
            let [mut a, mut b, mut c, mut d]: [__m128; 4] = std::mem::transmute_copy(&square);
            _MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d);
            return std::mem::transmute_copy(&[a, b, c, d]);
        }
    }
    std::array::from_fn(|row| square.map(|column| column[row]))
}
