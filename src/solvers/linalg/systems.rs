//! A batch of square matrices, factorised for solving.

use super::batch::Batch;
use super::elimination::Elimination;
use super::factors::{Factorised, determinant_log, determinant_sign, determinant_value};
use super::small;
use super::status::{Wait, first_failure, spoil};
use crate::{Device, Field, Result, Tensor, TensorRef};
use num_complex::Complex64;
use std::ops::Range;
use std::sync::OnceLock;

/// Determinants, each as `sign · exp(log)`.
#[derive(Debug)]
pub struct LogDeterminant<T: Field> {
    sign: Tensor<T>,
    log: Tensor<f64>,
}

impl<T: Field> LogDeterminant<T> {
    /// 1 or −1, or a complex number of size 1. It is 0 for a singular matrix.
    ///
    /// See the [example](crate::linalg#systems-and-lu).
    pub fn sign(&self) -> &TensorRef<T> {
        &self.sign
    }

    /// The natural logarithm of the absolute value. It is −∞ for a singular matrix.
    ///
    /// See the [example](crate::linalg#systems-and-lu).
    pub fn log(&self) -> &TensorRef<f64> {
        &self.log
    }

    /// `(sign, log)`.
    ///
    /// See the [example](crate::linalg#systems-and-lu).
    pub fn into_parts(self) -> (Tensor<T>, Tensor<f64>) {
        (self.sign, self.log)
    }
}

pub(super) struct Systems<T> {
    pub batch: Batch,
    pub device: Device,
    /// Whether a bad matrix makes a solve fail. If not, its solutions are NaN.
    pub fails: bool,
    parts: Vec<Box<dyn Factorised<T>>>,
    /// Finding these takes a few solves and a wait, so it is left until they are needed.
    status: OnceLock<Tensor<i32>>,
    failure: OnceLock<Option<(usize, i32)>>,
}

impl<T: Field> Systems<T> {
    pub(super) fn new(a: &TensorRef<T>, wait: Wait) -> Result<Self> {
        let batch = Batch::square(a.shape())?;
        let (a, failure) = (batch.stack(a)?, OnceLock::new());
        let mut parts = Vec::<Box<dyn Factorised<T>>>::new();
        if small::suits(&a, 1) {
            let part = small::Elimination::new(&a, &batch, wait)?;
            if part.is_all_regular() {
                failure.get_or_init(|| None);
            }
            parts.push(Box::new(part));
        } else if !a.is_empty() {
            for position in 0..batch.count {
                let own = a.view().narrow(0, position..position + 1);
                parts.push(Box::new(Elimination::new(&own, (&batch, position), wait)?));
            }
        }
        let (device, fails) = (a.device().clone(), wait == Wait::Yes);
        Ok(Self { batch, device, fails, parts, status: OnceLock::new(), failure })
    }

    /// Each part, with its positions in the stack.
    pub(super) fn parts(&self) -> impl Iterator<Item = (Range<usize>, &dyn Factorised<T>)> {
        let len = self.batch.count / self.parts.len().max(1);
        self.parts.iter().enumerate().map(move |(at, part)| (at * len..(at + 1) * len, &**part))
    }

    pub(super) fn status(&self) -> Result<&TensorRef<i32>> {
        if let Some(status) = self.status.get() {
            return Ok(status);
        }
        let mut status = self.device.zeros([self.batch.count])?;
        for (range, part) in self.parts() {
            status.view_mut().into_narrowed(0, range).assign(&*part.status()?)?;
        }
        Ok(self.status.get_or_init(|| status))
    }

    /// [`status`](Self::status) in the batch's shape.
    pub(super) fn statuses(&self) -> Result<Tensor<i32>> {
        self.batch.unstack(self.status()?.try_clone()?)
    }

    pub(super) fn solve(&self, b: &TensorRef<T>) -> Result<Tensor<T>> {
        self.batch.solved(b, &|b, x| self.solve_into(b, x))
    }

    pub(super) fn solve_into(&self, b: &TensorRef<T>, x: &mut TensorRef<T>) -> Result<()> {
        self.batch.check_solve(b, x)?;
        self.device.check_same(x.device())?;
        if self.fails && self.failure.get().is_none() {
            _ = self.failure.set(first_failure(self.status()?)?);
        }
        if let (true, Some(&Some((position, status)))) = (self.fails, self.failure.get()) {
            return Err(self.batch.failure(position, status, T::DTYPE));
        }
        self.batch.solve_stacked(b, x, &|b, x| {
            for (range, part) in self.parts() {
                let b = b.view().narrow(0, range.clone());
                part.solve_into(&b, &mut x.view_mut().into_narrowed(0, range))?;
            }
            if self.fails { Ok(()) } else { spoil(x, self.status()?) }
        })
    }

    pub(super) fn inverse(&self) -> Result<Tensor<T>> {
        self.solve(&*super::identity(&self.device, &self.batch)?)
    }

    /// As `fraction · 2^power`.
    fn determinants(&self) -> Result<(Tensor<Complex64>, Tensor<i64>)> {
        let count = [self.batch.count];
        let (mut fractions, mut powers) = (self.device.ones(count)?, self.device.zeros(count)?);
        for (range, part) in self.parts() {
            let mut powers = powers.view_mut().into_narrowed(0, range.clone());
            if let Some(scaling) = part.scaling() {
                scaling.rows.add(&scaling.columns)?.sum_into([1, 2], &mut powers)?;
            }
            let status = self.status()?.view().narrow(0, range.clone());
            let mut fractions = fractions.view_mut().into_narrowed(0, range);
            part.factors().determinants_into(&status, &mut fractions, &mut powers)?;
        }
        Ok((self.batch.unstack(fractions)?, self.batch.unstack(powers)?))
    }

    pub(super) fn log_determinant(&self) -> Result<LogDeterminant<T>> {
        let (fractions, powers) = self.determinants()?;
        let log = determinant_log::launch(&fractions, &powers)?;
        Ok(LogDeterminant { sign: determinant_sign::launch(&fractions)?, log })
    }

    pub(super) fn determinant(&self) -> Result<Tensor<T>> {
        let (fractions, powers) = self.determinants()?;
        determinant_value::launch(&fractions, &powers)
    }
}
