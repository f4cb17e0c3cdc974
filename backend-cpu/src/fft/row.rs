//! Transforms one packed row of any kind and length. A real one goes through a complex one.

use super::four_step::FourStep;
use super::jobs::{Kernels, ShortRows, Untangle};
use super::roots::Roots;
use crate::Workers;
use anyaccel_core::Address;
use anyaccel_core::ops::FftKind;
use num_complex::Complex;
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};
use std::slice;
use std::sync::Arc;

enum Method<T> {
    FourStep(Box<FourStep<T>>),
    Short(Box<dyn ShortRows<T>>),
    /// With the length of its scratch.
    Library(Arc<dyn Fft<T>>, usize),
}

pub(crate) struct Row<T> {
    kind: FftKind,
    len: usize,
    /// That of the complex transform: half of an even real length.
    inner_len: usize,
    method: Method<T>,
    /// For an even real length.
    twiddles: Vec<Complex<T>>,
    kernels: Option<Kernels<T>>,
}

/// Initialised memory of [`Row::scratch_len`], and the threads that may share the work.
#[derive(Clone, Copy)]
pub(super) struct Means<'a, T> {
    pub scratch: *mut Complex<T>,
    pub workers: &'a Workers,
    pub width: usize,
}

impl<T: FftNum> Row<T> {
    pub(super) fn new(kind: FftKind, len: usize, kernels: Option<Kernels<T>>) -> Self {
        let (inner_len, is_inverse) = (
            if kind.is_real() && len.is_multiple_of(2) { len / 2 } else { len },
            kind.is_inverse(),
        );
        // A planner keeps every plan that it makes, so each is used once and our cache does the keeping.
        let direction = if is_inverse { FftDirection::Inverse } else { FftDirection::Forward };
        let own = |kernels: Kernels<T>| match FourStep::new(inner_len, is_inverse, kernels) {
            Some(plan) => Some(Method::FourStep(Box::new(plan))),
            None => (kernels.short_rows)(inner_len, is_inverse).map(Method::Short),
        };
        let method = kernels.and_then(own).unwrap_or_else(|| {
            let plan = FftPlanner::new().plan_fft(inner_len, direction);
            let scratch = plan.get_inplace_scratch_len().max(plan.get_immutable_scratch_len());
            Method::Library(plan, scratch)
        });
        let mut twiddles = Vec::new();
        if inner_len < len {
            let (roots, turn) = (
                Roots::new(len, is_inverse),
                if is_inverse { Complex::i() } else { -Complex::<T>::i() },
            );
            twiddles.extend((0..=inner_len / 2).map(|k| roots.get::<T>(k) * turn));
        }
        Self { kind, len, inner_len, method, twiddles, kernels }
    }

    /// Whether threads can share one row.
    pub(super) fn is_divisible(&self) -> bool {
        matches!(self.method, Method::FourStep(_))
    }

    /// A row that stands in for the complex transform's input, or for its intermediate result.
    fn spare_len(&self, is_in_place: bool) -> usize {
        let needs_one = match self.kind {
            FftKind::RealInverse => true,
            FftKind::RealForward if self.inner_len == self.len => true,
            _ => is_in_place && self.is_divisible(),
        };
        if needs_one { self.inner_len.next_multiple_of(8) } else { 0 }
    }

    pub(super) fn scratch_len(&self, is_in_place: bool, width: usize) -> usize {
        let own = match &self.method {
            Method::FourStep(plan) if self.kind.is_real() && self.inner_len == self.len => {
                plan.block_len() * width + self.spare_len(true)
            }
            Method::FourStep(plan) => plan.block_len() * width,
            Method::Short(_) => 0,
            Method::Library(_, scratch) => *scratch,
        };
        own + self.spare_len(is_in_place)
    }

    /// `count` is 1, except for rows that [lie end to end](Self::takes_many).
    ///
    /// # Safety
    ///
    /// The rows have the plan's lengths and types, and start at one address or are apart.
    pub(super) unsafe fn run(
        &self,
        [from, to]: [Address; 2],
        count: usize,
        scale: T,
        means: Means<'_, T>,
    ) {
        let (from, to, len, half) =
            (from.as_ptr::<Complex<T>>(), to.as_ptr::<Complex<T>>(), self.len, self.len / 2);
        let (spare, two) = (means.scratch, T::one() + T::one());
        // SAFETY: the caller vouches for the rows, and the scratch starts with the spare one.
        unsafe {
            let means = Means { scratch: spare.add(self.spare_len(from == to)), ..means };
            let middle = if from == to { spare } else { to };
            match self.kind {
                _ if !self.kind.is_real() => self.complex([from, middle, to], count, scale, means),
                _ if self.inner_len == len => self.odd([from, spare, to], scale, means),
                FftKind::RealForward => {
                    self.complex([from, middle, to], 1, T::one(), means);
                    let Complex { re, im } = *to * scale;
                    self.untangle(to, to, scale / two);
                    to.write((re + im).into());
                    to.add(half).write((re - im).into());
                }
                _ => {
                    // A real signal's first and middle bins have no imaginary part, whatever they hold.
                    let (first, last) = ((*from).re, (*from.add(half)).re);
                    self.untangle(from, spare, scale);
                    spare.write(Complex::new(first + last, first - last) * scale);
                    self.complex([spare, to, to], 1, T::one(), means);
                }
            }
        }
    }

    /// [`run`](Self::run) for one complex row that needs no scratch, by the shortest way. Returns whether it is one.
    ///
    /// # Safety
    ///
    /// The same.
    #[inline(always)]
    pub(super) unsafe fn run_directly(&self, [from, to]: [Address; 2], scale: T) -> bool {
        let (from, to) = (from.as_ptr::<Complex<T>>(), to.as_ptr::<Complex<T>>());
        // SAFETY: the caller vouches for the rows, which have the complex transform's length.
        unsafe {
            match &self.method {
                _ if self.kind.is_real() => return false,
                Method::Short(plan) => plan.run([from, to], 1, scale),
                Method::Library(plan, 0) if from != to && scale == T::one() => {
                    let from = slice::from_raw_parts(from, self.len);
                    let to = slice::from_raw_parts_mut(to, self.len);
                    plan.process_immutable_with_scratch(from, to, &mut []);
                }
                _ => return false,
            }
        }
        true
    }

    pub(super) fn takes_many(&self) -> bool {
        !self.kind.is_real() && !self.is_divisible()
    }

    /// `middle` is apart from `from`, where the method needs it.
    unsafe fn complex(
        &self,
        [from, middle, to]: [*mut Complex<T>; 3],
        count: usize,
        scale: T,
        means: Means<'_, T>,
    ) {
        // SAFETY: the caller vouches for the rows and the scratch, of which each thread has its own block.
        unsafe {
            match &self.method {
                Method::Short(plan) => plan.run([from, to], count, scale),
                Method::Library(plan, scratch) => {
                    let rows = slice::from_raw_parts_mut(to, count * self.inner_len);
                    let scratch = slice::from_raw_parts_mut(means.scratch, *scratch);
                    if from == to {
                        plan.process_with_scratch(rows, scratch);
                    } else {
                        plan.process_immutable_with_scratch(
                            slice::from_raw_parts(from, rows.len()),
                            rows,
                            scratch,
                        );
                    }
                    if scale != T::one() {
                        rows.iter_mut().for_each(|x| *x = *x * scale);
                    }
                }
                Method::FourStep(plan) => {
                    let (rows, blocks) = (
                        [from, middle, to].map(|row| Address::new(row)),
                        Address::new(means.scratch),
                    );
                    for step in 0..2 {
                        let part = |thread: usize, part: usize| {
                            let block =
                                blocks.as_ptr::<Complex<T>>().add(thread * plan.block_len());
                            plan.run_part(
                                [step, part],
                                [rows[step].as_ptr(), rows[step + 1].as_ptr()],
                                scale,
                                block,
                            )
                        };
                        match means.width {
                            1 => (0..plan.parts(step)).for_each(|index| part(0, index)),
                            width => means.workers.for_each(width, plan.parts(step), &part),
                        }
                    }
                }
            }
        }
    }

    /// A real transform of odd length, as a whole complex one in the spare row.
    unsafe fn odd(&self, [from, spare, to]: [*mut Complex<T>; 3], scale: T, means: Means<'_, T>) {
        let (len, bins) = (self.len, self.len / 2 + 1);
        // SAFETY: the caller vouches for the rows, and the scratch has a second spare where one is needed.
        unsafe {
            let middle = means.scratch;
            let means = Means {
                scratch: middle.add(if self.is_divisible() { self.spare_len(true) } else { 0 }),
                ..means
            };
            if self.kind == FftKind::RealForward {
                (0..len).for_each(|i| spare.add(i).write((*from.cast::<T>().add(i)).into()));
                self.complex([spare, middle, spare], 1, scale, means);
                (*spare).im = T::zero();
                return to.copy_from_nonoverlapping(spare, bins);
            }
            spare.copy_from_nonoverlapping(from, bins);
            (*spare).im = T::zero();
            (1..bins).for_each(|k| spare.add(len - k).write((*spare.add(k)).conj()));
            self.complex([spare, middle, spare], 1, scale, means);
            (0..len).for_each(|i| to.cast::<T>().add(i).write((*spare.add(i)).re));
        }
    }

    /// Every bin but the first and the last.
    unsafe fn untangle(&self, from: *const Complex<T>, to: *mut Complex<T>, scale: T) {
        let (half, twiddles) = (self.inner_len, self.twiddles.as_ptr());
        let count =
            self.kernels.map_or(0, |kernels| (half - 1) / 2 / kernels.lanes * kernels.lanes);
        let job = Untangle { from, to, twiddles, half, count, scale };
        // SAFETY: the caller vouches for both rows, and each pair of bins is read before it is written.
        unsafe {
            self.kernels.inspect(|kernels| (kernels.untangle)(&job));
            for k in job.count + 1..=job.half / 2 {
                let (x, y) = (*job.from.add(k), (*job.from.add(job.half - k)).conj());
                let (even, odd) = (x + y, (x - y) * *job.twiddles.add(k));
                job.to.add(k).write((even + odd) * job.scale);
                job.to.add(job.half - k).write((even - odd).conj() * job.scale);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::plans::Planned;
    use super::*;

    fn transform<T: FftNum>(
        kind: FftKind,
        len: usize,
        kernels: Option<Kernels<T>>,
        is_in_place: bool,
    ) -> Vec<Complex<T>> {
        let number = |i: usize| T::from_usize(i * i % 101).unwrap();
        let mut from: Vec<_> =
            (0..len).map(|i| Complex::new(number(2 * i), number(2 * i + 1))).collect();
        let (row, mut to) = (Row::new(kind, len, kernels), from.clone());
        let mut scratch = vec![T::zero().into(); row.scratch_len(is_in_place, 2)];
        let means = Means { scratch: scratch.as_mut_ptr(), workers: &Workers::new(2), width: 2 };
        let target = Address::new(to.as_mut_ptr());
        // SAFETY: both rows have room for any kind.
        unsafe {
            row.run(
                [if is_in_place { target } else { Address::new(from.as_mut_ptr()) }, target],
                1,
                number(2),
                means,
            )
        };
        to
    }

    fn check<T: Planned + Into<f64>>(epsilon: f64) {
        let kinds =
            [FftKind::Forward, FftKind::Inverse, FftKind::RealForward, FftKind::RealInverse];
        for (kernels, kind) in T::kernels().flat_map(|kernels| kinds.map(|kind| (kernels, kind))) {
            for len in [20, 40, 60, 128, 135, 250, 256, 360, 1000, 2048, 6750, 1 << 17] {
                let (ours, expected) = (
                    transform(
                        kind,
                        len,
                        Some(Kernels { shortest_row: 64, ..kernels }),
                        len % 3 == 0,
                    ),
                    transform::<T>(kind, len, None, false),
                );
                let error: f64 =
                    ours.iter().zip(&expected).map(|(x, y)| (x - y).norm_sqr().into()).sum();
                let size: f64 = expected.iter().map(|x| x.norm_sqr().into()).sum();
                assert!(
                    error.sqrt() <= 4.0 * epsilon * size.sqrt(),
                    "{kind:?} of {len} in {} lanes",
                    kernels.lanes
                );
            }
        }
    }

    /// The suite reaches only the widest.
    #[test]
    fn every_vector_that_this_processor_has_agrees_with_rustfft() {
        check::<f32>(f32::EPSILON.into());
        check::<f64>(f64::EPSILON);
    }
}
