//! Absurd sizes, under a cap on memory and time. Each call is refused, or has next to nothing to do.

use crate::support::child::in_child;
use crate::support::devices::builder;
use anyaccel::blas::{self, Diagonal::Stored, Side::Left, Triangle::Lower};
use anyaccel::iterative::Solver;
use anyaccel::kernel::{Edge, Filter, Texture};
use anyaccel::ndarray::{Array2, arr0, s};
use anyaccel::num_complex::Complex32;
use anyaccel::sim::Simulation;
use anyaccel::sparse::CsrMatrix;
use anyaccel::{
    ConvolveOptions, Device, FftOptions, FftPlan, Form, Metric, PadMode, Panels, Result, Runtime,
    Window, collective, linalg,
};
use std::sync::mpsc;
use std::time::Duration;

/// Only work that grows with the absurd size takes this long.
const PATIENCE: Duration = Duration::from_secs(10);
const SIZES: [usize; 4] = [(1 << 35) + 1, 1 << 44, isize::MAX as usize, usize::MAX];

type Call = fn(&Runtime, &Device, usize) -> Result<()>;

macro_rules! calls {
    (|$runtime:ident, $device:ident, $n:ident| $setup:tt $($call:expr;)*) => {
        &[$((stringify!($call), calls!(@one $runtime $device $n $setup $call))),*]
    };
    (@one $runtime:ident $device:ident $n:ident { $($setup:tt)* } $call:expr) => {
        #[allow(unused)]
        |$runtime, $device, $n| { $($setup)* $call.map(drop) }
    };
}

const BY_ARGUMENT: &[(&str, Call)] = calls! {
    |runtime, device, n| {
        let (mut x, options) = (device.ones::<f32>([2, 2])?, FftOptions::new());
        let (mut z, b) = (device.ones::<Complex32>([2, 2])?, device.ones::<f32>([2])?);
    }
    device.zeros::<f32>([n]);
    device.full([n, n, n], 1u8);
    device.zeros::<f32>([0, n, n]);
    device.eye::<f32>(n);
    device.arange::<f32>(n);
    device.linspace(0f32, 1.0, n);
    device.normal::<f32>([n], 0);
    device.pinned::<f32, _>((n, n));
    device.pinned::<f32, _>((0, n));
    device.pinned::<f32, _>(n);
    x.reshape([n, n, 4]);
    x.permute([n, 0]);
    x.cumsum(n);
    x.sum_axes([n]);
    x.tile([n, n]);
    x.repeat(n, 0);
    x.repeat_each(&*device.full([2], n as i64)?, 0);
    x.roll(n as isize, 1);
    x.pad([[n, n], [0, n]], PadMode::Reflect);
    x.tril(n as isize).and(x.triu((n as isize).wrapping_neg()));
    x.diagonal(n as isize).and(x.diagonal((n as isize).wrapping_neg()));
    x.diff(n, 0);
    x.sliding_windows(n, 1, 0);
    x.sliding_windows(1, n, 0);
    x.top_k(n, 0);
    x.var(n);
    x.histogram(n, None);
    device.ones::<i32>([2])?.bincount(n);
    device.full([2], n as i64)?.bincount(0);
    device.permutation::<i64>(n, 0);
    device.window::<f32>(Window::Hann, n);
    b.stft(&b, n);
    z.istft(&b, n);
    x.powi(n as i32 | i32::MIN);
    x.wait_timeout(Duration::MAX);
    x.slice(s![..;(n >> 1) as isize, ..;-((n >> 1) as isize)])?.try_clone();
    z.irfft(n);
    z.rfft_in_place(n, &options);
    z.irfft_in_place(n, &options);
    z.samples_mut(n);
    runtime.irfft(&z.download()?, n);
    anyaccel::fftfreq(n, 1f32);
    anyaccel::rfftfreq(n, 1f32);
    FftPlan::<Complex32, Complex32>::fft(device, [n], &options);
    FftPlan::<f32, Complex32>::rfft(device, [n, 8], &options);
    FftPlan::<Complex32, f32>::irfft(device, [0, n], &options);
    blas::gbmv(1.0, &x, [n, n], Form::Plain, &b, 0.0, &mut b.try_clone()?);
    CsrMatrix::from_triplets(device, [n, n], &[0], &[0], &[1f32]);
    Solver::new().restart(n).max_iterations(n).gmres(&x, &b);
    Panels::new(device).len(n).for_each(&x.download()?, |_, _| Ok(()));
    collective::scatter(&x, n, runtime.devices());
    builder("cpu").threads(n).build();
    builder("auto").simulate(Simulation::new(n)).build();
    builder("auto").simulate(Simulation::new(1).memory(n as u64)).build()?.device()?.zeros::<u8>([n]);
};

/// No elements, so nothing to do along the other axis.
const ON_EMPTY: &[(&str, Call)] = calls! {
    |runtime, device, n| {
        let (mut tall, mut wide) = (device.zeros::<f32>([n, 0])?, device.zeros::<f32>([0, n])?);
        let (mut none, indices) = (device.zeros::<f32>([0, 0])?, device.zeros::<i32>([0])?);
        let (host, all) = (tall.download()?, FftOptions::new().axes([0]));
    }
    tall.add(1.0)?.t().try_clone()?.to(runtime.cpu());
    device.upload(&host);
    tall.fill_eye().and(wide.fill_normal(0)).and(tall.fill_linspace(0.0, 1.0));
    tall.sum()?.item();
    tall.sum_axes([1]);
    tall.argmax_axes([0]);
    wide.norm_axes([1]);
    tall.cumsum(0).and(tall.cumsum(1)).and(wide.cumsum(0)).and(wide.cumsum(1));
    tall.sort(1).and(wide.sort(0)).and(tall.sort(0));
    tall.argsort(1).and(wide.argsort(0));
    tall.top_k(0, 1);
    tall.unique_all();
    tall.nonzero();
    tall.softmax(0).and(tall.softmax(1)).and(wide.log_softmax(0));
    tall.var_axes([0], 0).and(tall.median_axes([0]));
    wide.median_axes([0]);
    tall.tile([1, n]).and(tall.repeat(n, 1)).and(wide.roll(1, 1)).and(tall.tril(0));
    tall.pad([[0, 0], [0, 0]], PadMode::Edge);
    tall.diff(n / 2, 0);
    tall.histogram(2, None);
    anyaccel::stack(&[&tall, &tall], 1);
    anyaccel::einsum("ij,jk", &[&wide, &tall]);
    anyaccel::einsum("ij,jk", &[&tall, &wide]);
    wide.pairwise_distances(&wide, Metric::Euclidean);
    tall.pairwise_distances(&tall, Metric::Cosine);
    tall.take(&indices, 1).and(wide.take(&indices, 0));
    tall.index_add(&indices, 1, &wide.t());
    wide.index_add(&indices, 0, &tall.t());
    tall.index_add(&indices, 0, &none);
    anyaccel::concatenate(&[&tall, &tall, &tall], 0);
    tall.matmul(&none).and(wide.matmul(&tall));
    tall.matmul(&wide);
    tall.reshape([n, 0, 1])?.matmul(&*device.ones([1, 1])?);
    runtime.matmul(&host, &Array2::zeros((0, 0)));
    wide.rfft().and(tall.rfft_with(&all));
    runtime.rfft_with(&host, &all);
    runtime.fftshift(&host);
    wide.convolve(&*device.ones([3])?);
    runtime.convolve_with(&host, &arr0(1.0).into_dyn(), &ConvolveOptions::new().axes([0]));
    blas::trsm(Left, 1.0, &none, Lower, Stored, Form::Plain, &mut wide);
    blas::syrk(1.0, &wide, Form::Plain, 0.0, &mut none, Lower);
    linalg::solve(&none, &wide);
    runtime.solve(&Array2::zeros((0, 0)), &host.t());
    linalg::cholesky(&none)?.solve(&wide);
    linalg::qr(&tall);
    linalg::qr(&wide);
    linalg::qr_full(&tall);
    linalg::svd(&tall).and(linalg::svd(&wide));
    linalg::svd_full(&wide);
    linalg::svdvals(&tall);
    linalg::lstsq(&tall, &tall);
    linalg::lstsq(&none, &wide);
    linalg::pinv(&tall);
    linalg::inverse(&*wide.insert_axis(2)?.broadcast([0, wide.shape()[1], wide.shape()[1]])?);
    CsrMatrix::from_dense(&tall).and(CsrMatrix::from_dense(&wide));
    CsrMatrix::from_dense(&none)?.matmul(&wide);
    CsrMatrix::from_dense(&none)?.solve_triangular(Lower, Stored, Form::Plain, &wide);
    Texture::<2>::from_tensor(&tall, Filter::Linear, Edge::Clamp);
    Panels::new(device).for_each(&host, |_, _| Ok(()));
    collective::gather(&collective::scatter(&tall, 0, runtime.devices())?, 0, device);
};

/// One element that stands for more than memory can hold.
const ON_BROADCAST: &[(&str, Call)] = calls! {
    |runtime, device, n| {
        let (one, host_one, side) = (device.ones::<f32>([])?, arr0(1f32), n.isqrt().min(1 << 30));
        let (line, square) = (one.broadcast([n])?, one.broadcast([side, side])?);
        let (column, host) = (one.broadcast([side])?, host_one.broadcast((side, side)).unwrap());
    }
    line.exp();
    line.try_clone();
    line.to(runtime.cpu());
    line.cumsum(0);
    line.sort(0);
    square.argsort(0);
    line.softmax(0);
    line.unique();
    line.median();
    line.roll(1, 0);
    line.outer(&line);
    square.pairwise_distances(&square, Metric::Manhattan);
    square.take(&*device.zeros::<i32>([])?.broadcast([side])?, 0);
    anyaccel::concatenate(&[&line, &line], 0);
    device.upload(&host);
    square.matmul(&square);
    runtime.matmul(&host, &host);
    line.rfft();
    runtime.rfft(&host);
    runtime.fftshift(&host);
    line.convolve(&line);
    runtime.convolve(&host, &host);
    linalg::solve(&square, &column);
    runtime.solve(&host, &host.row(0));
    linalg::cholesky(&square);
    linalg::qr(&square);
    linalg::eigh(&square);
    linalg::svdvals(&square);
    linalg::eig(&square);
    linalg::expm(&square);
    linalg::inverse(&*one.broadcast([side, side, 2, 2])?);
    linalg::eigh(&*one.broadcast([side, side, 2, 2])?);
    linalg::qr_full(&*one.broadcast([side, 1])?);
    linalg::svd_full(&*one.broadcast([side, 1])?);
    CsrMatrix::from_dense(&square);
    Texture::<2>::new(&host, Filter::Linear, Edge::Clamp);
    Texture::<2>::from_tensor(&square, Filter::Linear, Edge::Clamp);
    collective::broadcast(&line, runtime.devices());
};

#[cfg(unix)]
fn cap_memory() {
    let limit = libc::rlimit { rlim_cur: 8 << 30, rlim_max: 8 << 30 };
    // SAFETY: the pointer is to a local.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
}

#[test]
fn every_public_function_refuses_absurd_sizes_or_finishes() {
    let sweep = || {
        #[cfg(unix)]
        cap_memory();
        let (mut endless, mut outcomes) = (Vec::new(), [0; 2]);
        for &(name, call) in [BY_ARGUMENT, ON_EMPTY, ON_BROADCAST].iter().copied().flatten() {
            // A panic or a failed allocation aborts the child, and this is then its last line.
            println!("{name}");
            let (sender, receiver) = mpsc::channel();
            std::thread::spawn(move || {
                let on = |selection| {
                    let runtime = builder(selection).build().unwrap();
                    SIZES.map(|size| call(&runtime, &runtime.device().unwrap(), size).is_ok())
                };
                sender.send(["cpu", "sim:2"].map(on))
            });
            match receiver.recv_timeout(PATIENCE) {
                Ok(results) => {
                    results.concat().into_iter().for_each(|is_ok| outcomes[usize::from(is_ok)] += 1)
                }
                Err(_) => endless.push(name),
            }
        }
        assert!(
            endless.is_empty() && outcomes.iter().all(|&count| count > 100),
            "{endless:#?} {outcomes:?}"
        );
    };
    in_child(|child| child.run(), sweep);
}
