//! Random programs give the same bits fused and unfused.

use super::{bits, on_both};
use crate::support::devices::is_emulated;
use crate::support::numbers::Random;
use crate::support::seed;
use anyaccel::half::f16;
use anyaccel::ndarray::s;
use anyaccel::{Device, Keep, Priority, Result, Tensor, TensorRef, TensorView, formula, kernel};

const TENSORS: usize = 5;
const STEPS: usize = 60;
/// Enough for the CPU to defer.
const ELEMENTS: usize = 33_000;

#[kernel]
fn blend(x: &f32, y: &f32, weights: [f32; 2]) -> f32 {
    if x > y { weights[0] * x + y } else { (weights[1] - y).abs().sqrt() }
}

#[kernel]
fn swap_in(kept: &mut f32, x: &f32) -> f32 {
    let old = *kept;
    *kept = x - old / 4.0;
    old
}

#[kernel]
fn striped(#[index] [row, column]: [usize; 2], x: &f32) -> f32 {
    x + ((row + 2 * column) % 3) as f32
}

/// A view of the same shape. Some have elements twice.
fn view<'a>(x: &'a TensorRef<f32>, random: &mut Random) -> Result<TensorView<'a, f32>> {
    let (rows, columns) = (x.shape()[0], x.shape()[1]);
    match random.below(12) {
        0 => x.flip(0),
        1 => x.flip(1),
        2 => x.slice(s![random.below(rows), ..])?.broadcast(x.shape()),
        3 => x.slice(s![.., random.below(columns)])?.insert_axis(1)?.broadcast(x.shape()),
        4 => Ok(x.reshape([columns, rows])?.t()),
        5 => x.reshape([x.len()])?.sliding_windows(columns, 1, 0)?.slice(s![1..=rows, ..]),
        _ => Ok(x.view()),
    }
}

/// Sums are of whole numbers, so that their order does not show.
fn computed(pool: &[Tensor<f32>], random: &mut Random) -> Result<Tensor<f32>> {
    let x = view(&pool[random.below(TENSORS)], random)?;
    let y = view(&pool[random.below(TENSORS)], random)?;
    let (number, axis) = (random.number::<f32>(), Keep([[1, 1, 1, 0][random.below(4)]]));
    match random.below(12) {
        0 => formula!(x * number + y),
        1 => formula!((x - y).tanh() * 3),
        2 => formula!((x * y).sin() - x / 2),
        3 => x.greater(y)?.select(x, number),
        4 => blend::launch(x, y, [number, 0.5]),
        5 => formula!(x.cast::<f16>().cast::<f64>().exp2().min_axes(axis).cast::<f32>().tanh() + y),
        6 => formula!((x - (x.max_axes(axis) + 0)).exp()),
        7 => formula!(y - (x * 16).floor().mean_axes(axis) / 32),
        8 => formula!(
            (x - (y * 8).floor().sum_axes(axis).abs().sqrt() / 64).tanh()
                * x.argmax_axes(axis).cast::<f32>().cos()
        ),
        9 => formula!(x / ((y * 4).floor().abs().mean() + 1)),
        10 => striped::launch(x.neg()?),
        _ => x.clamp(-2.0, 2.0)?.try_clone(),
    }
}

fn update(pool: &mut [Tensor<f32>], random: &mut Random) -> Result<()> {
    let mut new = computed(pool, random)?;
    let (target, number) = (&mut pool[random.below(TENSORS)], random.number::<f32>());
    match random.below(7) {
        0 => target.slice_mut(s![1.., ..])?.sub_assign(new.slice(s![..-1, ..])?.tanh()?),
        1 => target.slice_mut(s![.., ..;-1])?.assign(&new),
        2 => target
            .slice_mut(s![..;2, ..])?
            .fill(number)
            .and_then(|()| target.add_assign(new.sin()?)),
        3 => new.mul_into(0.5, target),
        4 => swap_in::launch(&mut new, &*target)?.sub_into(&new, target),
        5 => new.mul_assign(number).and_then(|()| new.copy_to(target)),
        _ => new.clamp(-4.0, 4.0).map(|clamped| *target = clamped),
    }
}

/// Returns all that the program reads.
fn run(device: &Device, seed: u64) -> Result<Vec<Vec<u32>>> {
    let random = &mut Random(seed);
    let columns = [3, 16, 100, 257, 1024, 4100][seed as usize % 6];
    let shape = [ELEMENTS.div_ceil(columns), columns];
    let mut pool = (0..TENSORS)
        .map(|_| device.upload(&random.array::<f32>(&shape)))
        .collect::<Result<Vec<_>>>()?;
    let (stream, mut seen) = (device.stream(Priority::Normal)?, Vec::new());
    for _ in 0..if is_emulated() { STEPS / 5 } else { STEPS } {
        let target = random.below(TENSORS);
        match random.below(20) {
            0..9 => pool[target] = computed(&pool, random)?.clamp(-4.0, 4.0)?,
            9..13 => update(&mut pool, random)?,
            13 => seen.push(bits(&view(&pool[target], random)?)?),
            14 if target == 0 => device.synchronize()?,
            14 => pool[target].upload_from(&random.array::<f32>(&shape))?,
            15 => stream.run(|| update(&mut pool, random))?,
            16 => std::thread::scope(|scope| {
                scope.spawn(|| update(&mut pool, random)).join().unwrap()
            })?,
            17 => {
                // Two threads read the same pending tensors while this one changes what those came from.
                let (mut source, shared) =
                    (pool.remove(target), computed_from(&pool[0], &pool[1])?);
                let derived = formula!(source * 0.5 + shared)?;
                std::thread::scope(|scope| {
                    let readers = [(); 2].map(|()| scope.spawn(|| bits(&derived.mul(&shared)?)));
                    source.mul_assign(-0.75)?;
                    readers
                        .into_iter()
                        .try_for_each(|reader| reader.join().unwrap().map(|own| seen.push(own)))
                })?;
                pool.push(source);
            }
            _ => {
                let (recording, result) = device.record(|| {
                    let new = computed(&pool, random)?;
                    pool[target].assign(&*formula!(new.tanh() + 0.125)?)?;
                    computed(&pool, random)
                })?;
                let before = pool[target].add(&result)?;
                pool[random.below(TENSORS)].mul_assign(0.5)?;
                recording.replay().and_then(|()| recording.replay())?;
                seen.extend([bits(&result)?, bits(&before)?]);
            }
        }
    }
    pool.iter().try_for_each(|tensor| bits(tensor).map(|own| seen.push(own)))?;
    Ok(seen)
}

fn computed_from(x: &TensorRef<f32>, y: &TensorRef<f32>) -> Result<Tensor<f32>> {
    formula!((x - y.min_axes(Keep([1]))).tanh())
}

#[test]
fn programs_give_the_same_bits_fused_and_unfused() {
    let programs = std::env::var("ANYACCEL_TEST_PROGRAMS")
        .map_or(if is_emulated() { 1 } else { 12 }, |count| count.parse().unwrap());
    on_both(|fused, unfused| {
        std::thread::scope(|scope| {
            for seed in (0..programs).map(|program| seed() * 1000 + program) {
                // Under a recording, other threads defer nothing, so programs take turns unless they must compile.
                let compare = move || {
                    assert!(run(fused, seed).unwrap() == run(unfused, seed).unwrap(), "seed {seed}")
                };
                if fused.info().name().starts_with("cuda") {
                    drop(scope.spawn(compare))
                } else {
                    compare()
                }
            }
        });
        assert!(fused.stats().fused() > 0 && unfused.stats().fused() == 0);
    });
}

/// One tensor more than the unfused program needs is enough.
#[test]
fn programs_fit_a_tight_memory_limit() {
    use crate::support::devices::builder;
    for seed in (0..8).map(|program| seed() * 1000 + 100 + program) {
        let unfused =
            builder("sim:1").fusion(anyaccel::Fusion::Off).build().unwrap().device().unwrap();
        let expected = run(&unfused, seed).unwrap();
        let limit = unfused.memory().unwrap().peak() + 12 * ELEMENTS as u64;
        let fused = builder("sim:1").memory_limit(limit).build().unwrap().device().unwrap();
        assert!(run(&fused, seed).unwrap() == expected, "seed {seed}");
    }
}
