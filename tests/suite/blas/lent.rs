//! The drop-in library's way in: routines that update the caller's memory through the pipeline.

use super::{Special, is_in};
use crate::support::dense::{Dense, Sum, in_form, random_dense};
use crate::support::devices::{on_every_selection, simulated};
use crate::support::numbers::Random;
use anyaccel::__private::blas::execute;
use anyaccel::blas::{Diagonal, Side};
use anyaccel::num_complex::Complex64;
use anyaccel::sim::{Fault, Simulation, When};
use anyaccel::{DType, Family, Form, Runtime};
use anyaccel_core::ops::Op;
use anyaccel_core::ops::blas::{self, Matrix, Routine, Storage, Structure, Terms};
use anyaccel_core::{Address, Layout, Operand};

const LIMIT: u64 = 2 << 20;
const ALPHA: Complex64 = Complex64::new(0.5, -1.0);
const ONE: Complex64 = Complex64::ONE;

fn lend(first: *const Complex64, shape: &[usize]) -> Operand {
    Operand::new(Address::new(first), DType::Complex64, Layout::contiguous(shape).unwrap())
}

/// What `describe` leaves in a copy of `output`.
fn run(
    runtime: &Runtime,
    output: &Dense,
    inputs: [&Dense; 2],
    describe: impl Fn([&Operand; 3]) -> anyaccel::Result<Op>,
) -> Dense {
    let [mut output, a, b] =
        [output, inputs[0], inputs[1]].map(|x| x.as_standard_layout().into_owned());
    let operands = [
        lend(output.as_mut_ptr(), output.shape()),
        lend(a.as_ptr(), a.shape()),
        lend(b.as_ptr(), b.shape()),
    ];
    // SAFETY: the three arrays outlive the call, and nothing else uses them.
    unsafe { execute(runtime, &describe(operands.each_ref()).unwrap()) }.unwrap();
    output
}

/// Each kind of level 3 routine, with what it must leave.
struct Cases {
    triangular: Special,
    hermitian: Special,
    b: Dense,
    expected: [Sum; 3],
}

impl Cases {
    fn new(n: usize, columns: usize, seed: u64) -> Self {
        let random = &mut Random(seed);
        let triangular = Special::triangular::<Complex64>(random, n, n, Diagonal::Stored);
        let mut hermitian = Special::symmetric::<Complex64>(random, n, n, true);
        let half = hermitian.triangle;
        hermitian
            .stored
            .indexed_iter_mut()
            .filter(|(at, _)| !is_in(half, *at))
            .for_each(|(_, z)| *z = 7.0.into());
        let b = random_dense::<Complex64>(random, [n, columns]);
        let mut updated =
            Sum::weighed(2.0.into(), &hermitian.whole).plus(ONE, &b, &in_form(&b, Form::Adjoint));
        updated
            .value
            .indexed_iter_mut()
            .filter(|(at, _)| !is_in(half, *at))
            .for_each(|(_, z)| *z = 7.0.into());
        let multiplied = Sum::weighed(2.0.into(), &b).plus(ALPHA, &hermitian.whole, &b);
        let expected = [Sum::product(ALPHA, &triangular.whole, &b), multiplied, updated];
        Self { triangular, hermitian, b, expected }
    }

    fn check(&self, runtime: &Runtime, what: &str) {
        let Self { triangular, hermitian, b, expected } = self;
        let triangle = Matrix::new(
            Structure::Triangular(triangular.triangle, Diagonal::Stored),
            Storage::Full,
        );
        let mirrored = Matrix::new(Structure::Hermitian(hermitian.triangle), Storage::Full);
        let with_triangle = |routine: fn(Matrix) -> Routine, alpha, b| {
            run(runtime, b, [&triangular.stored; 2], |[b, a, _]| {
                blas::triangular(routine, Side::Left, alpha, (a, triangle), b)
            })
        };
        let product = with_triangle(Routine::Apply, ALPHA, b);
        expected[0].check::<f64>(&product, &format!("trmm, {what}"));
        let solution = with_triangle(Routine::Solve, ALPHA.inv(), &product);
        assert!((solution - b).iter().all(|error| error.norm() < 1e-13), "trsm, {what}");
        let multiplied = run(runtime, b, [&hermitian.stored, b], |[c, a, b]| {
            blas::multiply(Side::Left, ALPHA, (a, mirrored), b, 2.0.into(), c)
        });
        expected[1].check::<f64>(&multiplied, &format!("hemm, {what}"));
        let updated = run(runtime, &hermitian.stored, [b; 2], |[c, a, _]| {
            blas::update(Terms::Square, ONE, [(a, Form::Plain); 2], 2.0.into(), (c, mirrored))
        });
        expected[2].check::<f64>(&updated, &format!("herk, {what}"));
    }
}

#[test]
fn level_3_larger_than_the_memory_limit() {
    // The square matrix fits; it does not.
    let cases = [Cases::new(90, 3000, 1), Cases::new(450, 70, 2), Cases::new(450, 70, 5)];
    on_every_selection(|builder| {
        let runtime = builder.memory_limit(LIMIT).build().unwrap();
        cases.iter().for_each(|cases| cases.check(&runtime, "in little memory"));
        for device in runtime.devices().iter().filter(|device| !device.is_cpu()) {
            let [working, idle] = match device.supports(Family::Blas, anyaccel::DType::F64) {
                true => [device, runtime.cpu()].map(|own| own.stats()),
                false => [runtime.cpu(), device].map(|own| own.stats()),
            };
            assert!(working.operations_of(Family::Blas) > 1, "{}", runtime.stats());
            assert!(device.memory().unwrap().peak() <= LIMIT);
            assert_eq!(idle.operations(), 0);
        }
    });
}

#[test]
fn an_update_in_place_is_right_wherever_a_fault_strikes() {
    let cases = [Cases::new(40, 4000, 3), Cases::new(380, 40, 4)];
    for (cases, fault) in cases.iter().flat_map(|cases| {
        [Fault::OutOfMemory, Fault::LostDevice, Fault::FailedCopy].map(|fault| (cases, fault))
    }) {
        for (devices, when) in
            [1, 3, 8, 21, 34].into_iter().flat_map(|n| [(1, When::From(n)), (2, When::Nth(n))])
        {
            let simulation = Simulation::new(devices).memory(LIMIT).fault(0, fault, when);
            let runtime = simulated(simulation).fallback(true).build().unwrap();
            cases.check(&runtime, &format!("{fault:?} {when:?}"));
            assert!(devices > 1 || runtime.cpu().stats().operations() > 0 || when != When::From(1));
        }
    }
}
