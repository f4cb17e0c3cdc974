//! Fourier transforms, on every device, against the reference.

use crate::support::arrangement::{Placed, Strides};
use crate::support::check_property;
use crate::support::devices::{builder, has_gpu, on_every_device};
use crate::support::numbers::{Number, Random};
use crate::support::reference::{Exact, dft};
use anyaccel::ndarray::{Array1, Array2, ArrayD, Axis, Slice, arr1, array, s};
use anyaccel::num_complex::{Complex, Complex32, Complex64};
use anyaccel::{Device, Family, FftOptions, FftPlan, Norm, Real, Runtime};
use proptest::prelude::*;

const FFTS: Option<Family> = Some(Family::Fft);

/// A transform of a signal's shape.
#[derive(Debug)]
pub struct Case {
    pub shape: Vec<usize>,
    pub axes: Vec<usize>,
    pub norm: Norm,
}

impl Case {
    pub fn new(shape: &[usize], axes: &[usize]) -> Self {
        Self { shape: shape.to_vec(), axes: axes.to_vec(), norm: Norm::Backward }
    }

    pub fn options(&self) -> FftOptions {
        let from_end =
            |axis: usize| axis as isize - if axis % 2 == 1 { self.shape.len() as isize } else { 0 };
        FftOptions::new().axes(self.axes.iter().map(|&axis| from_end(axis))).norm(self.norm)
    }

    fn real_axis(&self) -> usize {
        self.axes[self.axes.len() - 1]
    }

    fn real_len(&self) -> usize {
        self.shape[self.real_axis()]
    }

    fn half_shape(&self) -> Vec<usize> {
        let mut shape = self.shape.clone();
        shape[self.real_axis()] = self.real_len() / 2 + 1;
        shape
    }

    /// Compares results with the definition. A long axis is checked at a few dozen of its bins.
    pub fn check<I: Number, O: Number>(
        &self,
        input: &ArrayD<I>,
        inverse: bool,
        results: &[ArrayD<O>],
    ) {
        let results: Vec<_> = results.iter().map(|result| result.mapv(O::exact)).collect();
        let halved = [I::DTYPE, O::DTYPE].map(|dtype| !dtype.is_complex());
        self.check_values(input.mapv(|x| x.exact().into()), inverse, halved, &results, O::EPSILON);
    }

    fn check_values(
        &self,
        mut data: ArrayD<Exact>,
        inverse: bool,
        [real_in, real_out]: [bool; 2],
        results: &[ArrayD<Complex64>],
        epsilon: f64,
    ) {
        let shape = if real_in { self.half_shape() } else { self.shape.clone() };
        let input_power =
            data.iter().map(|x| x.rounded().norm_sqr()).sum::<f64>() / data.len() as f64;
        let mut results = results.to_vec();
        for result in &results {
            assert_eq!(result.shape(), shape);
            assert!(result.iter().all(|value| value.is_finite()), "an element was not written");
        }
        for &axis in &self.axes {
            let (n, len) = (self.shape[axis], shape[axis]);
            if real_out && axis == self.real_axis() {
                let half = data;
                let mut whole = half.raw_dim();
                whole[axis] = n;
                data = ArrayD::from_shape_fn(whole, |mut index| {
                    let bin = index[axis];
                    index[axis] = bin.min(n - bin);
                    if bin <= n - bin { half[index] } else { half[index].conj() }
                });
            }
            let bins: Vec<usize> =
                (0..len).step_by((len / 24) | 1).chain([len / 2, len - 1]).collect();
            let bins =
                if data.len() * len > 400_000 && len > 48 { bins } else { (0..len).collect() };
            data = dft(&data, axis, inverse, &bins);
            results.iter_mut().for_each(|result| *result = result.select(Axis(axis), &bins));
        }
        let points = self.axes.iter().map(|&axis| self.shape[axis]).product::<usize>() as f64;
        let divisor = match (self.norm, inverse) {
            (Norm::Ortho, _) => points.sqrt(),
            (Norm::Backward, true) | (Norm::Forward, false) => points,
            _ => 1.0,
        };
        data.mapv_inplace(|x| if real_out { x.real_part() } else { x }.ratio(divisor));
        // By Parseval's theorem, this is the size of the result even where only some bins are kept.
        let power = data.iter().map(|x| x.rounded().norm_sqr()).sum::<f64>() / data.len() as f64;
        let size = power.max(input_power * points / (divisor * divisor)).sqrt();
        let bound = 2.0 * epsilon * points.log2().max(1.0);
        for result in results.iter().filter(|result| !result.is_empty()) {
            let squared: f64 =
                data.iter().zip(result).map(|(exact, &value)| exact.distance(value).powi(2)).sum();
            let error = (squared / data.len() as f64).sqrt() / size;
            assert!(
                error <= bound,
                "{self:?}, inverse {inverse}, real {real_in} {real_out}: {error:e} is over {bound:e}"
            );
        }
    }
}

/// All four transforms, in and out of place, through tensors and through the host functions.
pub fn check_all<T: Real + Number>(
    runtime: &Runtime,
    device: &Device,
    case: &Case,
    strides: Strides,
    seed: u64,
) where
    Complex<T>: Number,
{
    let (random, options) = (&mut Random(seed), &case.options());
    let input_strides = if strides == Strides::Any { Strides::AnyOrRepeated } else { strides };
    let nan = Complex::<T>::of(f64::NAN);
    println!("{} {case:?}, seed {seed}", T::DTYPE);
    for inverse in [false, true] {
        let input = Placed::<Complex<T>>::new(device, &case.shape, input_strides, random);
        let [mut output, mut in_place] =
            [0; 2].map(|_| Placed::<Complex<T>>::new(device, &case.shape, strides, random));
        let before = in_place.values();
        output.set(nan);
        if inverse {
            input.tensor().ifft_into(&mut output.tensor_mut(), options).unwrap();
            input
                .with_host(|input| runtime.ifft_into(&input, &mut output.host_mut(), options))
                .unwrap();
            in_place.tensor_mut().ifft_in_place(options).unwrap();
            runtime.ifft_in_place(&mut in_place.host_mut(), options).unwrap();
        } else {
            input.tensor().fft_into(&mut output.tensor_mut(), options).unwrap();
            input
                .with_host(|input| runtime.fft_into(&input, &mut output.host_mut(), options))
                .unwrap();
            in_place.tensor_mut().fft_in_place(options).unwrap();
            runtime.fft_in_place(&mut in_place.host_mut(), options).unwrap();
        }
        case.check(&input.values(), inverse, &output.outputs());
        case.check(&before, inverse, &in_place.outputs());
        input.assert_unchanged();
    }

    let signal = Placed::<T>::new(device, &case.shape, input_strides, random);
    let mut bins = Placed::<Complex<T>>::new(device, &case.half_shape(), strides, random);
    bins.set(nan);
    signal.tensor().rfft_into(&mut bins.tensor_mut(), options).unwrap();
    signal.with_host(|signal| runtime.rfft_into(&signal, &mut bins.host_mut(), options)).unwrap();
    case.check(&signal.values(), false, &bins.outputs());
    signal.assert_unchanged();

    // Random bins belong to no real signal, so this also checks which parts are ignored.
    let bins = Placed::<Complex<T>>::new(device, &case.half_shape(), input_strides, random);
    let mut signal = Placed::<T>::new(device, &case.shape, strides, random);
    signal.set(T::of(f64::NAN));
    bins.tensor().irfft_into(&mut signal.tensor_mut(), options).unwrap();
    bins.with_host(|bins| runtime.irfft_into(&bins, &mut signal.host_mut(), options)).unwrap();
    case.check(&bins.values(), true, &signal.outputs());
    bins.assert_unchanged();

    if case.real_axis() + 1 == case.shape.len() {
        let (len, mut data) = (case.real_len(), bins.tensor().try_clone().unwrap());
        data.irfft_in_place(len, options).unwrap();
        let samples = data.samples_mut(len).unwrap().download().unwrap();
        case.check(&bins.values(), true, std::slice::from_ref(&samples));
        data.rfft_in_place(len, options).unwrap();
        case.check(&samples, false, &[data.download().unwrap()]);
    }
}

#[test]
fn any_axes_strides_and_norms() {
    let len = prop_oneof![2 => Just(1usize), 12 => 2..7usize, 2 => 7..18usize];
    let shape = prop::collection::vec(len, 1..6)
        .prop_filter("small", |shape| shape.iter().product::<usize>() < 1500);
    on_every_device(FFTS, |runtime, device| {
        check_property(60, &(&shape, any::<u64>()), |(shape, seed)| {
            let random = &mut Random(seed);
            let axes = random.shuffled(shape.len())[random.below(shape.len())..].to_vec();
            let case = Case {
                shape,
                axes,
                norm: random.pick(&[Norm::Backward, Norm::Ortho, Norm::Forward]),
            };
            let check = if seed % 2 == 0 { check_all::<f32> } else { check_all::<f64> };
            check(runtime, device, &case, Strides::Any, seed);
        });
    });
}

#[test]
fn lengths_of_every_kind_and_sizes_past_every_threshold() {
    let lengths = [1, 2, 3, 127, 256, 309, 1009, 2 * 1009, 4096, 10_007, 70_000]
        .map(|len| Case::new(&[len], &[0]));
    let shapes = [
        Case::new(&[130, 300], &[1]),
        Case::new(&[300, 130], &[0]),
        Case::new(&[96, 131], &[0, 1]),
        Case::new(&[12, 20, 34], &[1]),
        Case::new(&[9, 10, 11], &[2, 0, 1]),
        Case::new(&[3, 2, 3, 2, 2, 3, 2, 4], &[0, 1, 2, 3, 4, 5, 6, 7]),
        Case::new(&[0, 8], &[1]),
    ];
    on_every_device(FFTS, |runtime, device| {
        for case in lengths.iter().chain(&shapes) {
            check_all::<f32>(runtime, device, case, Strides::RowMajor, 1);
            check_all::<f64>(runtime, device, case, Strides::RowMajor, 2);
        }
    });
}

#[test]
fn large_batches_agree_with_the_cpu() {
    let shapes = [
        ([9000, 16], 1),
        ([5000, 7], 1),
        ([900, 47], 1),
        ([1100, 30], 1),
        ([11, 3780], 1),
        ([160, 225], 1),
        ([150, 1000], 1),
        ([96, 1500], 0),
        ([700, 101], 1),
        ([11, 12_288], 1),
    ];
    on_every_device(FFTS, |_, device| {
        for (shape, axis) in shapes {
            let (input, options) = (Random(1).array::<f32>(&shape), FftOptions::new().axes([axis]));
            let [ours, theirs] =
                [device, &builder("cpu").build().unwrap().device().unwrap()].map(|device| {
                    let bins = device.upload(&input).unwrap().rfft_with(&options).unwrap();
                    let points = bins.irfft_with(shape[axis], &options).unwrap().cast().unwrap();
                    [bins.ifft_with(&options).unwrap(), bins, points]
                        .map(|own| own.download().unwrap())
                });
            for (ours, theirs) in ours.iter().zip(&theirs) {
                let squares = |z: &ArrayD<Complex<f32>>| {
                    z.iter().map(|z| f64::from(z.norm_sqr())).sum::<f64>()
                };
                let error = (squares(&(ours - theirs)) / squares(theirs)).sqrt();
                assert!(error <= 8.0 * f64::from(f32::EPSILON), "{shape:?}: {error}");
            }
        }
    });
}

#[test]
fn large_scaled_transforms_of_every_row_length_on_a_real_gpu() {
    if !has_gpu("transforms that scale as they write") {
        return;
    }
    let (device, cpu) = (builder("cuda").build().unwrap().device().unwrap(), Device::cpu());
    fn check<T: Real>([device, cpu]: [&Device; 2], case: &Case)
    where
        Complex<T>: Number,
    {
        let (input, options) = (Random(1).array::<Complex<T>>(&case.shape), case.options());
        let results = [device, cpu].map(|device| {
            // The rows have gaps between them, and the second transform is in place.
            let whole = device.upload(&input).unwrap();
            let mut bins = match case.shape.len() {
                2 => whole.slice(s![..;2, ..]),
                _ => whole.slice(s![..;2, .., ..]),
            }
            .unwrap()
            .ifft_with(&options)
            .unwrap();
            let inverse = bins.download().unwrap();
            bins.fft_in_place(&options).unwrap();
            [inverse, bins.download().unwrap()].map(|result| result.mapv(Number::exact))
        });
        let points: usize = case.axes.iter().map(|&axis| case.shape[axis]).product();
        for (ours, expected) in results[0].iter().zip(&results[1]) {
            let [error, size] =
                [ours - expected, expected.clone()].map(|x| x.mapv(|z| z.norm_sqr()).sum().sqrt());
            assert!(
                error <= 2.0 * <Complex<T> as Number>::EPSILON * (points as f64).log2() * size,
                "{case:?}"
            );
        }
    }
    let rows = (6..=14).map(|power| Case::new(&[(1 << 20 >> power) + 5, 1 << power], &[1]));
    let planes = [
        Case::new(&[2200, 512], &[0, 1]),
        Case::new(&[90, 100, 128], &[1, 2, 0]),
        Case::new(&[90, 100, 128], &[1, 2]),
    ];
    for (index, case) in rows.chain(planes).enumerate() {
        let case = Case { norm: if index % 3 == 0 { Norm::Ortho } else { Norm::Backward }, ..case };
        check::<f32>([&device, &cpu], &case);
        check::<f64>([&device, &cpu], &case);
    }
}

#[test]
fn defaults_are_numpys() {
    on_every_device(FFTS, |runtime, device| {
        let signal = array![[0.0, 1.0, 0.0, 0.0], [1.0, 1.0, 1.0, 1.0]];
        let (one, i, zero) = (Complex64::ONE, Complex64::I, Complex64::ZERO);
        let spectrum = array![[one, -i, -one, i], [one * 4.0, zero, zero, zero]];
        let (complex, half) = (signal.mapv(Complex64::from), spectrum.slice(s![.., ..3]));
        assert_eq!(runtime.fft(&complex).unwrap(), spectrum);
        assert_eq!(runtime.ifft(&spectrum).unwrap(), complex);
        assert_eq!(runtime.rfft(&signal).unwrap(), half);
        assert_eq!(runtime.irfft(&half, 4).unwrap(), signal);
        let there_and_back = device.upload(&signal).unwrap().rfft().unwrap().irfft(4).unwrap();
        assert_eq!(there_and_back.download().unwrap(), signal.into_dyn());
        let there_and_back = device.upload(&complex).unwrap().fft().unwrap().ifft().unwrap();
        assert_eq!(there_and_back.download().unwrap(), complex.clone().into_dyn());
        assert_eq!(runtime.fft_with(&complex, &FftOptions::new().axes([])).unwrap(), complex);
    });
}

#[test]
fn irfft_crops_and_pads_its_bins() {
    on_every_device(FFTS, |runtime, device| {
        let bins = Random(4).array::<Complex64>(&[3, 5]);
        for len in [1, 4, 8, 9, 16] {
            let (case, kept) = (Case::new(&[3, len], &[1]), Slice::from(..(len / 2 + 1).min(5)));
            let mut fitted = ArrayD::zeros(case.half_shape());
            fitted.slice_axis_mut(Axis(1), kept).assign(&bins.slice_axis(Axis(1), kept));
            let on_device = device.upload(&bins).unwrap().irfft(len).unwrap().download().unwrap();
            case.check(&fitted, true, &[on_device, runtime.irfft(&bins, len).unwrap()]);
        }
    });
}

#[test]
fn reported_cases() {
    on_every_device(FFTS, |_, device| {
        let ones = Array2::from_elem((2, 2), Complex32::ONE).into_dyn();
        let bins = device.upload(&ones).unwrap();
        let signal = bins.irfft_with(2, &FftOptions::new().all_axes()).unwrap();
        assert_eq!(signal.download().unwrap(), array![[1.0, 0.0], [0.0, 0.0]].into_dyn());
        assert_eq!(bins.download().unwrap(), ones);

        for len in [4096, 8192] {
            let mut bins = Array1::zeros(len / 2 + 1);
            bins[0] = Complex32::new(len as f32, 100.0);
            let signal = device.upload(&bins).unwrap().irfft(len).unwrap().download().unwrap();
            assert!(
                signal.iter().all(|sample| (sample - 1.0).abs() <= 2.0 * f32::EPSILON),
                "{signal}"
            );
        }
    });
}

#[test]
fn a_plan_outlasts_the_cache_and_takes_any_strides() {
    on_every_device(FFTS, |_, device| {
        let case = Case { norm: Norm::Ortho, ..Case::new(&[6, 10], &[0, 1]) };
        let (options, random) = (&case.options(), &mut Random(9));
        let (forward, back) = (
            FftPlan::rfft(device, [6, 10], options).unwrap(),
            FftPlan::irfft(device, [6, 10], options).unwrap(),
        );
        for len in 2..80 {
            device.zeros::<Complex32>([len]).unwrap().fft().unwrap();
        }
        let signal = Placed::<f32>::new(device, &case.shape, Strides::Any, random);
        let (bins, mut again) =
            (forward.run(&signal.tensor()).unwrap(), device.zeros(back.output_shape()).unwrap());
        back.run_into(&bins, &mut again).unwrap();
        case.check(&signal.values(), false, &[bins.download().unwrap()]);
        case.check(&bins.download().unwrap(), true, &[again.download().unwrap()]);

        for (plan, inverse) in [
            (FftPlan::fft(device, [6, 10], options), false),
            (FftPlan::ifft(device, [6, 10], options), true),
        ] {
            let values = random.array::<Complex64>(&case.shape);
            let mut data = device.upload(&values).unwrap();
            plan.unwrap().run_in_place(&mut data).unwrap();
            case.check(&values, inverse, &[data.download().unwrap()]);
        }
    });
}

#[test]
fn shifts_and_frequencies_are_numpys() {
    assert_eq!(anyaccel::fftfreq(5, 0.1).unwrap(), arr1(&[0.0, 2.0, 4.0, -4.0, -2.0]));
    assert_eq!(anyaccel::fftfreq(4, 1.0f32).unwrap(), arr1(&[0.0, 0.25, -0.5, -0.25]));
    assert_eq!(anyaccel::rfftfreq(4, 0.5).unwrap(), arr1(&[0.0, 0.5, 1.0]));
    on_every_device(Some(Family::Assign), |runtime, device| {
        let (plain, rows) = (array![[0, 1, 2], [3, 4, 5]].into_dyn(), FftOptions::new().axes([1]));
        let (all_shifted, rows_shifted) =
            (array![[5, 3, 4], [2, 0, 1]].into_dyn(), array![[2, 0, 1], [5, 3, 4]].into_dyn());
        assert_eq!(runtime.fftshift(&plain).unwrap(), all_shifted);
        assert_eq!(runtime.ifftshift(&all_shifted).unwrap(), plain);
        assert_eq!(runtime.fftshift_with(&plain, &rows).unwrap(), rows_shifted);
        assert_eq!(runtime.ifftshift_with(&rows_shifted, &rows).unwrap(), plain);
        let tensor = device.upload(&plain).unwrap();
        let mut shifted = tensor.fftshift().unwrap();
        assert_eq!(shifted.download().unwrap(), all_shifted);
        assert_eq!(shifted.ifftshift().unwrap().download().unwrap(), plain);
        tensor.fftshift_into(&mut shifted, &rows).unwrap();
        assert_eq!(shifted.download().unwrap(), rows_shifted);
        assert_eq!(shifted.ifftshift_with(&rows).unwrap().download().unwrap(), plain);
        let mut restored = device.zeros([2, 3]).unwrap();
        shifted.ifftshift_into(&mut restored, &rows).unwrap();
        assert_eq!(restored.download().unwrap(), plain);
    });
}

#[test]
fn real_rows_with_just_the_room_for_their_bins_keep_that_room() {
    on_every_device(FFTS, |_, device| {
        for case in
            [Case::new(&[4, 6], &[0, 1]), Case::new(&[4, 6], &[1]), Case::new(&[5, 63], &[0, 1])]
        {
            let (rows, len) = (case.shape[0], case.shape[1]);
            let gap = 2 * (len / 2 + 1) - len;
            let bins = Random(2).array::<Complex64>(&case.half_shape());
            let mut padded = device.upload(&Array2::from_elem((rows, gap + len), 7.0)).unwrap();
            let mut signal = padded.slice_mut(s![.., gap..]).unwrap();
            device.upload(&bins).unwrap().irfft_into(&mut signal, &case.options()).unwrap();
            let samples = signal.download().unwrap();
            case.check(
                &samples,
                false,
                &[signal.rfft_with(&case.options()).unwrap().download().unwrap()],
            );
            case.check(&bins, true, &[samples]);
            assert!(
                padded.slice(s![.., ..gap]).unwrap().download().unwrap().iter().all(|&x| x == 7.0)
            );
        }
    });
}
