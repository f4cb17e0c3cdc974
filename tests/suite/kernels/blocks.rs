//! Block kernels: shared memory, phases, and what a block does together.

use super::{assert_same, everywhere, values, vector};
use crate::support::assert_fails;
use crate::support::devices::{on_every_selection, simulated};
use crate::support::numbers::Random;
use anyaccel::ErrorKind::{KernelFault, Unsupported, VerificationFailed};
use anyaccel::half::f16;
use anyaccel::kernel::{Atomic, Block, Input, Output};
use anyaccel::ndarray::{Array2, s};
use anyaccel::sim::Simulation;
use anyaccel::{Device, Result, Verify, kernel};

#[kernel]
fn reverse_each<const N: usize>(
    block: &Block<N>,
    #[index] row: usize,
    x: &Input<i32, 2>,
    y: &Output<i32, 2>,
) {
    let mut shared = block.shared::<[i32; N]>();
    block.each(|thread| {
        if thread >= x.shape()[1] {
            return;
        }
        shared[thread] += x[[row, thread]];
    });
    block.each(|thread| y.set([row, thread], shared[N - 1 - thread]));
}

#[test]
fn shared_memory_starts_as_zero_in_every_block_and_lasts_across_phases() {
    fn check<const N: usize>(device: &Device) {
        let x = Array2::from_shape_fn((70, N - N / 3), |(i, j)| (1000 * i + j + 1) as i32);
        let mut y = device.zeros([N, 70]).unwrap();
        let mut rows = y.view_mut().into_t();
        reverse_each::with::<N>(&device.upload(&x).unwrap(), &mut rows).over([70]).run().unwrap();
        let expected =
            Array2::from_shape_fn((70, N), |(i, j)| x.get((i, N - 1 - j)).copied().unwrap_or(0));
        assert_eq!(rows.download().unwrap(), expected.into_dyn());
    }
    everywhere(|device| {
        check::<1>(device);
        check::<37>(device);
        check::<1024>(device);
    });
}

/// `x ↦ a·x + b`, one after the other. The order matters.
#[kernel(helper)]
fn compose((a, b): (i64, i64), (c, d): (i64, i64)) -> (i64, i64) {
    (a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d))
}

#[kernel]
fn compose_all<const N: usize>(
    block: &Block<N>,
    seed: &i64,
    last: &mut i64,
    prefixes: &Output<i64, 2>,
    #[index] row: usize,
) -> i64 {
    let mut maps = block.per_thread((1, 0));
    block.each(|thread| maps[thread] = (2 * thread as i64 + 3, seed + thread as i64));
    let total = block.reduce(&maps, |f, g| compose(f, g));
    *last += block.scan(&mut maps, |f, g| compose(f, g)).1;
    block.each(|thread| prefixes.set([row, thread], maps[thread].1));
    total.1
}

#[test]
fn reductions_and_scans_keep_the_threads_order() {
    fn check<const N: usize>(device: &Device) {
        let (seeds, mut last) = ([5, -7, 11], vector(device, &[1; 3]));
        let prefixes_of = |seed: i64| {
            (0..N as i64).scan((1, 0), move |all, thread| {
                *all = compose(*all, (2 * thread + 3, seed + thread));
                Some(all.1)
            })
        };
        let (totals, mut prefixes) =
            (seeds.map(|seed| prefixes_of(seed).last().unwrap()), device.zeros([3, N]).unwrap());
        assert_eq!(
            values(compose_all::launch::<N>(&vector(device, &seeds), &mut last, &mut prefixes)),
            totals
        );
        assert_eq!(values(last.try_clone()), totals.map(|total| total.wrapping_add(1)));
        assert_eq!(
            values(prefixes.try_clone()),
            Vec::from_iter(seeds.into_iter().flat_map(prefixes_of))
        );
        let greatest =
            compose_all::with::<N>(&vector(device, &seeds), &mut last, &mut prefixes).max();
        assert_eq!(values(greatest), [*totals.iter().max().unwrap()]);
    }
    everywhere(|device| {
        check::<1>(device);
        check::<77>(device);
        check::<256>(device);
    });
}

#[kernel]
fn compose_groups<const N: usize>(block: &Block<N>, totals: &Output<i64, 1>, width: usize) {
    let mut maps = block.per_thread((1, 0));
    block.each(|thread| maps[thread] = (2 * thread as i64 + 3, thread as i64));
    block.reduce_groups(&mut maps, width, |f, g| compose(f, g));
    block.each(|thread| totals.set(thread, maps[thread].1));
}

#[test]
fn each_thread_gets_the_total_of_its_group() {
    everywhere(|device| {
        for width in [0, 1, 3, 32, 33, 128, usize::MAX] {
            let (mut totals, rounded) =
                (device.zeros([200]).unwrap(), width.min(256).next_power_of_two() as i64);
            compose_groups::with::<200>(&mut totals, width).over([1]).run().unwrap();
            let group =
                |thread: i64| (0..200).filter(move |other| other / rounded == thread / rounded);
            let total = |thread| {
                group(thread).fold((1, 0), |all, other| compose(all, (2 * other + 3, other))).1
            };
            assert_eq!(values(Ok(totals)), Vec::from_iter((0..200).map(total)), "{width}");
        }
    });
}

#[kernel]
fn count_and_bound(block: &Block<100>, results: &Output<i32, 1>) {
    let mut counters = block.shared::<[i32; 5]>();
    block.each(|thread| {
        block.fetch_add(&mut counters[thread % 3], 2);
        block.fetch_min(&mut counters[3], 40 - thread as i32);
        block.fetch_max(&mut counters[4], thread as i32);
    });
    block.each(|thread| {
        if thread < 5 {
            results.set(thread, counters[thread]);
        }
    });
}

#[test]
fn threads_update_shared_counters_atomically() {
    everywhere(|device| {
        let mut results = device.zeros([5]).unwrap();
        count_and_bound::with(&mut results).over([1]).run().unwrap();
        assert_eq!(values(Ok(results)), [68, 66, 66, -59, 99]);
    });
}

#[kernel(helper)]
fn sum_of_row(block: &Block<64>, x: &Input<f32, 2>, row: usize) -> f32 {
    let mut sums = block.per_thread(0.0);
    block.each(|thread| {
        for column in (thread..x.shape()[1]).step_by(64) {
            sums[thread] += x[[row, column]];
        }
    });
    block.reduce(&sums, |a, b| a + b)
}

#[kernel]
fn sums_of_pairs(block: &Block<64>, #[index] pair: usize, x: &Input<f32, 2>) -> f32 {
    sum_of_row(block, x, 2 * pair) - sum_of_row(block, x, 2 * pair + 1)
}

#[test]
fn a_helper_can_take_the_block_and_float_sums_have_the_same_bits_everywhere() {
    let x = Random(1).array::<f32>(&[10, 1000]);
    let on = |device: &Device| {
        values(sums_of_pairs::with(&device.upload(&x).unwrap()).over([5]).collect())
    };
    let native = on(&Device::cpu());
    for (pair, sum) in native.iter().enumerate() {
        let [first, second] = [0, 1]
            .map(|row| x.slice(s![2 * pair + row, ..]).fold(0.0, |sum, &x| sum + f64::from(x)));
        assert!((f64::from(*sum) - (first - second)).abs() < 1e-4);
    }
    everywhere(|device| assert_same(&on(device), &native, device));
}

#[kernel]
fn tiled_product(
    block: &Block<32>,
    #[index] [down, across]: [usize; 2],
    a: &Input<f16, 2>,
    b: &Input<f16, 2>,
    c: &Output<f32, 2>,
) {
    let mut sums = block.shared::<[[f32; 8]; 5]>();
    for first in (0..a.shape()[1]).step_by(4) {
        let mut left = block.shared::<[[f16; 4]; 5]>();
        let mut right = block.shared::<[[f16; 8]; 4]>();
        block.each(|thread| {
            let (row, column) = (thread / 4, thread % 4);
            if row < 5 && first + column < a.shape()[1] {
                left[row][column] = a[[5 * down + row, first + column]];
            }
            if first + thread / 8 < b.shape()[0] {
                right[thread / 8][thread % 8] = b[[first + thread / 8, 8 * across + thread % 8]];
            }
        });
        block.multiply_add(&left, &right, &mut sums);
    }
    block.each(|thread| {
        for position in (thread..40).step_by(32) {
            c.set(
                [5 * down + position / 8, 8 * across + position % 8],
                sums[position / 8][position % 8],
            );
        }
    });
}

#[test]
fn a_product_of_tiles_adds_its_terms_in_order() {
    let (a, b) = (Random(2).array::<f16>(&[10, 13]), Random(3).array::<f16>(&[13, 24]));
    let element =
        |(i, j)| (0..13).fold(0.0, |sum, k| a[[i, k]].to_f32().mul_add(b[[k, j]].to_f32(), sum));
    everywhere(|device| {
        let ([a, b], mut c) =
            ([&a, &b].map(|x| device.upload(x).unwrap()), device.zeros([10, 24]).unwrap());
        tiled_product::with(&a, &b, &mut c).over([2, 3]).run().unwrap();
        assert_eq!(c.download().unwrap(), Array2::from_shape_fn((10, 24), element).into_dyn());
    });
}

/// Each thread follows Collatz's rule until all have reached 1. The block's own code reads shared memory.
#[kernel]
fn rounds_until_all_are_one(block: &Block<16>, start: &u32, calls: &Atomic<u32, 1>) -> u32 {
    let mut numbers = block.per_thread(*start);
    let mut is_busy = block.shared::<[bool; 16]>();
    block.each(|thread| numbers[thread] += thread as u32);
    let mut rounds = 0;
    'all: loop {
        block.each(|thread| {
            let n = numbers[thread];
            is_busy[thread] = n != 1;
            if n != 1 {
                numbers[thread] = if n.is_multiple_of(2) { n / 2 } else { 3 * n + 1 };
                calls.fetch_add(0, 1);
            }
        });
        for thread in 0..16 {
            if is_busy[thread] {
                rounds += 1;
                continue 'all;
            }
        }
        return rounds;
    }
}

#[test]
fn the_code_round_the_phases_can_loop_on_what_they_computed() {
    let steps = |n: u32| {
        std::iter::successors(Some(n), |n| {
            Some(if n.is_multiple_of(2) { n / 2 } else { 3 * n + 1 })
        })
        .position(|n| n == 1)
    };
    let steps_from = |start: u32| (start..start + 16).map(move |n| steps(n).unwrap() as u32);
    everywhere(|device| {
        let (starts, mut calls) = ([1, 20], vector(device, &[0]));
        let rounds = rounds_until_all_are_one::launch(vector(device, &starts), &mut calls);
        assert_eq!(values(rounds), starts.map(|start| steps_from(start).max().unwrap()));
        assert_eq!(calls.item().unwrap(), starts.into_iter().flat_map(steps_from).sum::<u32>());
    });
}

const STRAY_LINE: u32 = line!() + 6;
#[kernel]
fn search(block: &Block<8>, stray: &u32, table: &Input<u32, 1>) -> u32 {
    let mut found = block.per_thread(0);
    // A read that faults gives zero on a GPU, so this would never end unless every thread heard of it.
    while block.reduce(&found, |a, b| a.min(b)) == 0 {
        block.each(|thread| found[thread] = table[if thread as u32 == *stray { 99 } else { 0 }]);
    }
    1
}

#[test]
fn one_threads_fault_ends_its_whole_block() {
    everywhere(|device| {
        let run = |strays: &[u32]| {
            search::launch(vector(device, strays), &vector(device, &[7]))?.download()
        };
        assert_fails(run(&[8, 5, 8]), KernelFault, &["`search`", &format!("on line {STRAY_LINE}")]);
        assert_eq!(run(&[8, 8]).unwrap().sum(), 2);
    });
}

const RACE_LINE: u32 = line!() + 6;
#[kernel]
fn racy(block: &Block<4>, #[index] own: usize, kind: u32, y: &Output<u32, 1>) {
    let mut shared = block.shared::<[u32; 4]>();
    block.each(|thread| {
        let next = (thread + 1) % 4;
        shared[thread] = 1;
        let seen = if kind == 1 { shared[next] } else { shared[thread] };
        y.set(
            if kind == 2 {
                4 * own
            } else if kind == 3 {
                thread
            } else {
                4 * own + thread
            },
            seen,
        );
    });
    block.each(|thread| y.set(4 * own + (thread + 1) % 4, shared[3 - thread]));
}

#[test]
fn verification_names_the_lines_of_a_race() {
    on_every_selection(|builder| {
        let device = builder.verify(Verify::Results).build().unwrap().device().unwrap();
        let run = |kind| -> Result<()> {
            let mut y = device.zeros([8])?;
            racy::with(kind, &mut y).over([2]).run().and_then(|()| y.wait())
        };
        let [write, read, set] = [0, 1, 2].map(|offset| format!("on line {}", RACE_LINE + offset));
        run(0).unwrap();
        assert_fails(
            run(1),
            VerificationFailed,
            &["`racy`", "thread 1 writes", "`shared`", &write, "thread 0", &read],
        );
        assert_fails(run(2), VerificationFailed, &["`y`", "in the same phase", &set]);
        assert_fails(run(3), VerificationFailed, &["`y`", "another", &set]);
    });
}

#[kernel]
fn greedy(block: &Block<2>, x: &u8) -> u8 {
    let mut shared = block.shared::<[u8; 50_000]>();
    block.each(|thread| shared[49_998 + thread] = *x);
    shared[49_999]
}

#[test]
fn a_kernel_that_needs_more_than_a_device_has_goes_to_the_cpu_or_says_why_not() {
    let device = |falls_back| {
        simulated(Simulation::new(1)).fallback(falls_back).build().unwrap().device().unwrap()
    };
    assert_fails(
        greedy::launch(vector(&device(false), &[3])),
        Unsupported,
        &["`greedy`", "50000 bytes of shared memory"],
    );
    let device = device(true);
    assert_eq!(values(greedy::launch(vector(&device, &[3]))), [3]);
    assert_eq!(device.stats().fallbacks(), 1);
}

/// The loops and branches that only read have no barriers of their own, and each is left for a phase that writes.
#[kernel]
fn take_turns(block: &Block<64>, rounds: &u32) -> u32 {
    let mut values = block.shared::<[u32; 64]>();
    let mut total = 0;
    for round in 0..*rounds + 2 {
        block.each(|thread| values[thread] += thread as u32);
        for other in (0..64).rev() {
            if values[other] % 5 == 1 {
                break;
            }
            total += values[other];
        }
        if values[1] == 2 {
            continue;
        } else if values[1] == *rounds {
            break;
        }
        total += values[63] * round;
    }
    block.each(|thread| values[thread] = 0);
    total + values[9]
}

#[test]
fn a_write_waits_for_the_loops_and_branches_that_read() {
    let wanted = values(take_turns::launch(vector(&Device::cpu(), &[1, 3, 7])));
    assert_eq!(wanted[0], 63 + 62);
    everywhere(|device| assert_eq!(values(take_turns::launch(vector(device, &[1, 3, 7]))), wanted));
}

/// Each block has a path of its own, with shared memory, a scan, a result and a loop that asks about faults.
#[kernel]
fn wander<const N: usize>(block: &Block<N>, steps: &u32, table: &Input<u32, 1>) -> u32 {
    let mut ring = block.shared::<[u32; N]>();
    let mut own = block.per_thread(*steps);
    let mut left = *steps % 7;
    while left > 0 {
        block.each(|thread| ring[thread] += own[thread] + table[[*steps as usize + thread]]);
        block.each(|thread| own[thread] ^= ring[(thread + 1) % N]);
        left -= 1 + block.scan(&mut own, |a, b| a.wrapping_add(b) % 1000) % left;
    }
    block.reduce(&own, |a, b| a.wrapping_add(b)) + ring[N - 1]
}

#[test]
fn very_many_small_blocks_keep_to_themselves() {
    fn check<const N: usize>(device: &Device) {
        const BLOCKS: usize = 4099;
        let mut random = Random(1);
        let mut numbers = |len| Vec::from_iter((0..len).map(|_| random.below(90) as u32));
        let (mut steps, table) = (numbers(BLOCKS), numbers(91 + N));
        let run = |device: &Device, steps: &[u32]| {
            wander::launch::<N>(vector(device, steps), &vector(device, &table))
        };
        assert_eq!(values(run(device, &steps)), values(run(&Device::cpu(), &steps)));
        // Only the block's last thread reads past the end.
        steps[2001] = 92;
        assert_fails(run(device, &steps).and_then(|x| x.download()), KernelFault, &["wander"]);
    }
    everywhere(|device| {
        check::<1>(device);
        check::<4>(device);
        check::<16>(device);
    });
}
