//! Our side of each operation. `operations.py` has the peers' under the same names.

use anyaccel::half::f16;
use anyaccel::ndarray::{Array1, s};
use anyaccel::{
    Device, Element, Metric, PadMode, Result, SearchSide, Tensor, TensorView, Window, einsum,
    kernel, stack,
};
use std::path::Path;

/// How many of a result's elements are checked, or a few more.
const SAMPLES: usize = 257;

/// A matrix whose columns are `step` apart, and the axis to work along.
#[derive(Clone, Copy)]
pub struct Shape {
    pub rows: usize,
    pub columns: usize,
    pub step: usize,
    pub axis: usize,
}

pub struct Inputs {
    device: Device,
    shape: [usize; 2],
    step: usize,
    axis: usize,
    whole: [Tensor<f32>; 2],
    /// Random positions along the axis: one for each element, one for each position, and below 1000.
    index: Tensor<i64>,
    positions: Tensor<i64>,
    bins: Tensor<i64>,
    /// Equal where the indices are, since the peers leave it to chance which value is written last.
    by_index: Tensor<f32>,
    mask: Tensor<bool>,
    positive: Tensor<f32>,
    near_one: Tensor<f32>,
    /// One value for each lane.
    other: Tensor<f32>,
    flat: Tensor<f32>,
    edges: Tensor<f32>,
    points: Tensor<f32>,
    window: Tensor<f32>,
}

impl Inputs {
    pub fn new(device: &Device, Shape { rows, columns, step, axis }: Shape) -> Result<Self> {
        let (shape, size) = ([rows, columns], rows * columns);
        let whole =
            [device.normal([rows, columns * step], 1)?, device.normal([rows, columns * step], 2)?];
        let (x, y) = (whole[0].slice(s![.., ..;step])?, whole[1].slice(s![.., ..;step])?);
        let (index, flat) =
            (device.integers(shape, 0..shape[axis] as i64, 3)?, x.try_clone()?.into_shape([size])?);
        let points = flat.slice(s![..size.min(4096 * 128)])?;
        Ok(Self {
            positions: index.reshape([size])?.slice(s![..shape[axis]])?.try_clone()?,
            bins: index.reshape([size])?.rem(1000)?,
            by_index: index.cast()?,
            mask: x.greater(0.0)?,
            positive: x.abs()?,
            near_one: x.mul(1e-4)?.add(1.0)?,
            other: if axis == 1 { y.slice(s![.., ..1]) } else { y.slice(s![..1, ..]) }?
                .try_clone()?,
            edges: device.normal([1000], 4)?.sort(0)?,
            points: points.reshape([points.len() / 128, 128])?.try_clone()?,
            window: device.periodic_window(Window::Hann, 512)?,
            device: device.clone(),
            shape,
            step,
            axis,
            whole,
            index,
            flat,
        })
    }

    /// Writes what the peers make their own inputs of.
    pub fn write(&self, folder: &Path) -> crate::Outcome {
        fn write<T: Element>(path: &Path, tensor: &Tensor<T>) -> crate::Outcome {
            let values = tensor.download()?;
            // SAFETY: a download is packed, and elements have no padding.
            let bytes = unsafe {
                std::slice::from_raw_parts(values.as_ptr().cast(), values.len() * size_of::<T>())
            };
            Ok(std::fs::write(path, bytes)?)
        }
        let floats = [
            ("x", &self.whole[0]),
            ("y", &self.whole[1]),
            ("edges", &self.edges),
            ("window", &self.window),
        ];
        floats.into_iter().try_for_each(|(name, tensor)| write(&folder.join(name), tensor))?;
        write(&folder.join("index"), &self.index)
    }

    fn strided(&self, which: usize) -> Result<TensorView<'_, f32>> {
        if self.step == 1 {
            Ok(self.whole[which].view())
        } else {
            self.whole[which].slice(s![.., ..;self.step])
        }
    }
}

/// A result of any type.
pub trait Computed {
    fn evaluate(&self) -> Result<()>;
    /// Its size, and evenly spaced elements.
    fn samples(&self) -> Result<(usize, Array1<f64>)>;
}

impl<T: Element> Computed for Tensor<T> {
    fn evaluate(&self) -> Result<()> {
        (**self).evaluate()
    }

    fn samples(&self) -> Result<(usize, Array1<f64>)> {
        let samples =
            self.reshape([self.len()])?.slice(s![..;(self.len() / SAMPLES) | 1])?.download()?;
        Ok((self.len(), samples.iter().map(|&x| kernel::Cast::cast(x)).collect()))
    }
}

pub struct Case {
    pub name: &'static str,
    /// The first letters of the shapes that it is timed on.
    pub shapes: &'static str,
    pub run: fn(&Inputs) -> Result<Box<dyn Computed>>,
}

#[kernel]
fn gelu(x: &f32) -> f32 {
    0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044_715 * x * x * x)).tanh())
}

macro_rules! cases {
    (|$v:ident, $x:ident, $y:ident| $($shapes:literal { $($name:ident: $work:expr,)* })*) => {
        &[$($(Case {
            name: stringify!($name),
            shapes: $shapes,
            #[allow(unused_variables)]
            run: |$v| {
                let ($x, $y) = ($v.strided(0)?, $v.strided(1)?);
                Ok(Box::new($work?))
            },
        },)*)*]
    };
}

/// Their values cannot be the peers', so only their moments are checked.
pub const RANDOM: [&str; 4] = ["uniform", "normal", "integers", "permutation"];

pub const CASES: &[Case] = cases! { |v, x, y|
    "SLG" {
        add: x.add(y),
        scale: x.mul(1.5),
        greater: x.greater(y),
        select: v.mask.select(x, y),
        to_f16: x.cast::<f16>(),
        floor_div: x.floor_div(0.375),
        exp: x.exp(),
        sin: x.sin(),
        tanh: x.tanh(),
        erf: x.erf(),
        gelu_kernel: gelu::launch(x),
        tril: x.tril(0),
    }
    "SL" {
        xor: v.index.xor(5),
        ln: v.positive.ln(),
        powf: v.positive.powf(1.7),
        log_gamma: v.positive.log_gamma(),
        extract: x.extract(&v.mask),
        nonzero: v.mask.nonzero().map(|mut axes| axes.remove(1)),
        unique: x.unique(),
        search_sorted: v.edges.search_sorted(&v.flat, SearchSide::Left),
        histogram: x.histogram(128, -4.0..=4.0).map(|own| own.0),
        bincount: v.bins.bincount(0),
        index_add_1000: v.device.zeros([1000]).and_then(|mut sums| sums.index_add(&v.bins, 0, &v.flat).map(|()| sums)),
        uniform: v.device.uniform::<f32>(v.shape, 1),
        normal: v.device.normal::<f32>(v.shape, 1),
        integers: v.device.integers::<i64>(v.shape, 0..1000, 1),
        permutation: v.device.permutation::<i64>(x.len(), 1),
        distances: v.points.slice(s![..;2, ..])?.pairwise_distances(&*v.points.slice(s![1..;2, ..])?, Metric::Euclidean),
        einsum: einsum("ij,kj,kl->il", &[&v.points, &v.points, &v.points]),
        stft: v.flat.stft(&v.window, 256)?.abs(),
    }
    "SLNG" {
        take_rows: x.take(&v.bins.slice(s![..v.shape[0]])?.rem(v.shape[0] as i64)?, 0),
        transpose: x.t().try_clone(),
        tile: x.tile([2, 2]),
        pad: x.pad([[3, 3]; 2], PadMode::Reflect),
    }
    "SLNTG" {
        broadcast: x.sub(&v.other),
        take: x.take(&v.positions, v.axis),
        take_along: x.take_along(&v.index, v.axis),
        put_value: v.device.zeros(v.shape).and_then(|mut own| own.put_along(&v.index, v.axis, 1f32).map(|()| own)),
        put_along: v.device.zeros(v.shape).and_then(|mut own| own.put_along(&v.index, v.axis, &v.by_index).map(|()| own)),
        index_add: v.device.zeros(v.shape).and_then(|mut own| own.index_add(&v.positions, v.axis, &x).map(|()| own)),
        roll: x.roll(5, v.axis),
        diff: x.diff(1, v.axis),
        repeat: x.repeat(2, v.axis),
        stack: stack(&[&x, &y], v.axis),
    }
    "SLNTGF" {
        sum: x.sum_axes([v.axis]),
        max: x.max_axes([v.axis]),
        argmax: x.argmax_axes([v.axis]),
        prod: v.near_one.prod_axes([v.axis]),
        var: x.var_axes([v.axis], 1),
        log_sum_exp: x.log_sum_exp_axes([v.axis]),
        softmax: x.softmax(v.axis),
        log_softmax: x.log_softmax(v.axis),
        cumsum: x.cumsum(v.axis),
        cumprod: v.near_one.cumprod(v.axis),
        sort: x.sort(v.axis),
        argsort: x.argsort(v.axis),
        top_k: x.top_k(10, v.axis).map(|own| own.0),
        median: x.median_axes([v.axis]),
    }
};
