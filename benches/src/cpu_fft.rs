//! CPU transforms against FFTW's measured plans and RustFFT with realfft, on one thread, from one existing
//! array into another.

use crate::Outcome;
use crate::chart::Headlines;
use crate::data::{check_transform, random};
use crate::rust_libraries::Transform;
use crate::timing::{geometric_mean, heading, race, seconds};
use anyaccel::ndarray::{ArrayD, ArrayViewMutD, s};
use anyaccel::num_complex::Complex;
use anyaccel::{FftOptions, Float, Real, Runtime};
use libloading::Library;
use rustfft::FftNum;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

pub const FFTW_FORWARD: c_int = -1;
pub const FFTW_MEASURE: c_uint = 0;

const COMPLEX: [&[usize]; 18] = [
    &[256],
    &[512],
    &[1000],
    &[1024],
    &[2048],
    &[4096],
    &[10_000],
    &[16384],
    &[65536],
    &[1 << 20],
    &[1009],
    &[65537],
    &[100_003],
    &[256, 256],
    &[1000, 1000],
    &[2048, 2048],
    &[64, 64, 64],
    &[128, 128, 128],
];
const REAL: [&[usize]; 6] = [&[1024], &[4096], &[65536], &[1 << 20], &[1024, 1024], &[96, 96, 96]];

pub type Plan = *mut c_void;

pub struct Fftw {
    library: Library,
    prefix: &'static str,
}

impl Fftw {
    /// The libraries for single and double precision. It prints their version.
    pub fn open_both() -> Outcome<[Self; 2]> {
        let (single, double) =
            (Self::open("libfftw3f.so.3", "fftwf")?, Self::open("libfftw3.so.3", "fftw")?);
        // SAFETY: that symbol is a C string.
        let version = unsafe { CStr::from_ptr(double.symbol::<*const c_char>("version")?) };
        println!("{}", version.to_string_lossy());
        Ok([single, double])
    }

    fn open(file: &str, prefix: &'static str) -> Outcome<Self> {
        // SAFETY: FFTW's initialisers are harmless.
        let library =
            unsafe { Library::new(file) }.map_err(|error| format!("{file}, of FFTW: {error}"))?;
        Ok(Self { library, prefix })
    }

    /// # Safety
    ///
    /// `F` is the symbol's type.
    pub unsafe fn symbol<F: Copy>(&self, name: &str) -> Outcome<F> {
        // SAFETY: the caller vouches for the type.
        Ok(*unsafe { self.library.get(format!("{}_{name}", self.prefix).as_str())? })
    }
}

pub fn run(headlines: &mut Headlines) -> Outcome {
    let [single, double] = Fftw::open_both()?;
    let runtime = Runtime::builder().select("cpu").threads(1).build()?;
    let options = FftOptions::new().all_axes();
    heading(&["Transform", "Single precision", "Double precision"]);
    let mut ratios = Vec::new();
    for (shape, is_real) in
        COMPLEX.map(|shape| (shape, false)).into_iter().chain(REAL.map(|shape| (shape, true)))
    {
        let times = [
            compare_kind::<f32>(&runtime, &options, &single, shape, is_real)?,
            compare_kind::<f64>(&runtime, &options, &double, shape, is_real)?,
        ];
        ratios.extend(times.map(|[ours, fftw, _]| fftw / ours));
        let cells = times.map(|[ours, fftw, rust]| {
            format!("{:.1}, {:.2}, {:.2}", ours * 1e6, fftw / ours, rust / ours)
        });
        let lens: Vec<_> = shape.iter().map(usize::to_string).collect();
        println!(
            "| {}{} | {} |",
            if is_real { "Real, " } else { "" },
            lens.join(" × "),
            cells.join(" | ")
        );
    }
    println!(
        "\nEach cell is anyaccel's microseconds, and how many times as fast it is as FFTW and RustFFT."
    );
    println!("The geometric mean against FFTW is {:.2}.", geometric_mean(&ratios));
    headlines.set("CPU FFTs, mean of all shapes", "FFTW", geometric_mean(&ratios));
    Ok(())
}

fn compare_kind<T: Real + FftNum>(
    runtime: &Runtime,
    options: &FftOptions,
    fftw: &Fftw,
    shape: &[usize],
    is_real: bool,
) -> Outcome<[f64; 3]>
where
    Complex<T>: Float,
{
    let mut plan = Transform::<T>::new(shape);
    match is_real {
        true => {
            compare(fftw, shape, |x, y| runtime.rfft_into(x, y, options), |x, y| plan.real(x, y))
        }
        false => {
            compare(fftw, shape, |x, y| runtime.fft_into(x, y, options), |x, y| plan.complex(x, y))
        }
    }
}

/// An array that starts on a cache line, which FFTW's fastest plans need.
fn aligned<'a, T: Float>(
    storage: &'a mut Option<ArrayD<T>>,
    shape: &[usize],
) -> Outcome<ArrayViewMutD<'a, T>> {
    let len: usize = shape.iter().product();
    let storage = storage.insert(random(&[len + 16]));
    let start = storage.as_ptr().align_offset(64).min(16);
    Ok(storage.slice_mut(s![start..start + len]).into_shape_with_order(shape)?)
}

fn compare<I: Float, O: Float>(
    fftw: &Fftw,
    shape: &[usize],
    transform: impl Fn(&ArrayViewMutD<'_, I>, &mut ArrayViewMutD<'_, O>) -> anyaccel::Result<()>,
    mut by_rustfft: impl FnMut(&[I], &mut [O]) -> Outcome,
) -> Outcome<[f64; 3]> {
    let (mut bins, mut rooms) = (shape.to_vec(), (None, None, None, None));
    if !I::DTYPE.is_complex() {
        bins[shape.len() - 1] = shape[shape.len() - 1] / 2 + 1;
    }
    let (mut input, mut ours, mut theirs) = (
        aligned::<I>(&mut rooms.0, shape)?,
        aligned::<O>(&mut rooms.1, &bins)?,
        aligned::<O>(&mut rooms.2, &bins)?,
    );
    let (rank, lens): (_, Vec<_>) =
        (shape.len() as c_int, shape.iter().map(|&len| len as c_int).collect());
    // SAFETY: these are the functions' types, and the arrays have the shapes that are planned for.
    let (plan, execute, destroy) = unsafe {
        type Complex<I, O> =
            unsafe extern "C" fn(c_int, *const c_int, *mut I, *mut O, c_int, c_uint) -> Plan;
        type FromReal<I, O> =
            unsafe extern "C" fn(c_int, *const c_int, *mut I, *mut O, c_uint) -> Plan;
        let (from, to) = (input.as_mut_ptr(), theirs.as_mut_ptr());
        let plan = match I::DTYPE.is_complex() {
            true => fftw.symbol::<Complex<I, O>>("plan_dft")?(
                rank,
                lens.as_ptr(),
                from,
                to,
                FFTW_FORWARD,
                FFTW_MEASURE,
            ),
            false => fftw.symbol::<FromReal<I, O>>("plan_dft_r2c")?(
                rank,
                lens.as_ptr(),
                from,
                to,
                FFTW_MEASURE,
            ),
        };
        (
            plan,
            fftw.symbol::<unsafe extern "C" fn(Plan)>("execute")?,
            fftw.symbol::<unsafe extern "C" fn(Plan)>("destroy_plan")?,
        )
    };
    // Measuring has overwritten it.
    input.assign(&random(shape));
    let mut run_ours =
        |repeats| seconds(|| Ok((0..repeats).try_for_each(|_| transform(&input, &mut ours))?));
    let mut run_theirs = |repeats| {
        seconds(|| {
            // SAFETY: the plan and its arrays are live.
            (0..repeats).for_each(|_| unsafe { execute(plan) });
            Ok(())
        })
    };
    let mut third = aligned::<O>(&mut rooms.3, &bins)?;
    let (from, to) = input.as_slice().zip(third.as_slice_mut()).ok_or("the arrays have gaps")?;
    let mut run_rustfft = |repeats| seconds(|| (0..repeats).try_for_each(|_| by_rustfft(from, to)));
    let times = race(7, 0.02, [&mut run_ours, &mut run_theirs, &mut run_rustfft])?;
    // SAFETY: this is the plan's last use.
    unsafe { destroy(plan) };
    check_transform(&ours, &theirs).and(check_transform(&third, &theirs)).map(|()| times)
}
