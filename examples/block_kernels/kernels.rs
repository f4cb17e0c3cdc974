//! Three classic uses of shared memory.

use anyaccel::kernel;
use anyaccel::kernel::{Block, Input, Output, Value};

pub const THREADS: usize = 256;
/// The side of the square that one block of `transpose` or `diffuse` covers.
pub const TILE: usize = 32;
const ROWS_AT_ONCE: usize = THREADS / TILE;
const STEPS: usize = TILE / ROWS_AT_ONCE;

/// Turns each tile in shared memory, so that neighbouring threads touch neighbouring elements on both sides.
#[kernel]
pub fn transpose(
    block: &Block<THREADS>,
    #[index] [down, across]: [usize; 2],
    x: &Input<f32, 2>,
    y: &Output<f32, 2>,
) {
    let ([rows, columns], top, left) = (x.shape(), down * TILE, across * TILE);
    // The extra column puts the elements of a column in different banks of a GPU's shared memory.
    let mut tile = block.shared::<[[f32; TILE + 1]; TILE]>();
    block.each(|thread| {
        // A GPU hides the memory's latency only if each thread starts all its loads before it uses one.
        let (first, j, mut loaded) = (thread / TILE, thread % TILE, [0.0; STEPS]);
        for step in 0..STEPS {
            let i = first + step * ROWS_AT_ONCE;
            if top + i < rows && left + j < columns {
                loaded[step] = x[[top + i, left + j]];
            }
        }
        for step in 0..STEPS {
            tile[first + step * ROWS_AT_ONCE][j] = loaded[step];
        }
    });
    block.each(|thread| {
        for step in 0..STEPS {
            let (j, i) = (thread / TILE + step * ROWS_AT_ONCE, thread % TILE);
            if top + i < rows && left + j < columns {
                y.set([left + j, top + i], tile[i][j]);
            }
        }
    });
}

/// One step of the heat equation, with zeros beyond the edges. A block loads its tile and a halo round it once.
#[kernel]
pub fn diffuse(
    block: &Block<THREADS>,
    #[index] [down, across]: [usize; 2],
    x: &Input<f32, 2>,
    y: &Output<f32, 2>,
    rate: f32,
) {
    let ([rows, columns], top, left) = (x.shape(), down * TILE, across * TILE);
    // What is not loaded stays zero.
    let mut tile = block.shared::<[[f32; TILE + 2]; TILE + 2]>();
    block.each(|thread| {
        let (first, j, mut loaded) = (thread / TILE, thread % TILE, [0.0; STEPS]);
        for step in 0..STEPS {
            let i = first + step * ROWS_AT_ONCE;
            if top + i < rows && left + j < columns {
                loaded[step] = x[[top + i, left + j]];
            }
        }
        // Four rows of threads each take one side of the halo.
        if first < 4 {
            let edge = first % 2 * (TILE + 1);
            let i = if first < 2 { edge } else { j + 1 };
            let j = if first < 2 { j + 1 } else { edge };
            let (row, column) = ((top + i).wrapping_sub(1), (left + j).wrapping_sub(1));
            if row < rows && column < columns {
                tile[i][j] = x[[row, column]];
            }
        }
        for step in 0..STEPS {
            tile[first + step * ROWS_AT_ONCE + 1][j + 1] = loaded[step];
        }
    });
    block.each(|thread| {
        for step in 0..STEPS {
            let (i, j) = (thread / TILE + step * ROWS_AT_ONCE, thread % TILE);
            // A test against `y`'s own shape saves the check of the write.
            if top + i < y.shape()[0] && left + j < y.shape()[1] {
                let own = tile[i + 1][j + 1];
                let around =
                    tile[i][j + 1] + tile[i + 2][j + 1] + tile[i + 1][j] + tile[i + 1][j + 2];
                y.set([top + i, left + j], rate.mul_add(around - 4.0 * own, own));
            }
        }
    });
}

#[derive(Clone, Copy, Value)]
pub struct Gravity {
    pub time_step: f32,
    /// It is added to each squared distance, which keeps close encounters finite.
    pub softening: f32,
}

#[derive(Clone, Copy, Value)]
struct Body {
    at: [f32; 3],
    mass: f32,
}

/// Past the last body, one with no mass.
#[kernel(helper)]
fn body(bodies: &Input<f32, 2>, i: usize) -> Body {
    if i >= bodies.shape()[0] {
        return Body { at: [0.0; 3], mass: 0.0 };
    }
    Body { at: [bodies[[i, 0]], bodies[[i, 1]], bodies[[i, 2]]], mass: bodies[[i, 3]] }
}

/// Adds every body's pull to each velocity. A row of `bodies` is a position and a mass. Each thread has one body, and
/// its block loads the others a tile at a time.
#[kernel]
pub fn accelerate(
    block: &Block<THREADS>,
    #[index] group: usize,
    bodies: &Input<f32, 2>,
    velocities: &Output<f32, 2>,
    gravity: Gravity,
) {
    let count = bodies.shape()[0];
    let mut others = block.shared::<[Body; THREADS]>();
    let mut own = block.per_thread([0.0f32; 3]);
    let mut pull = block.per_thread([0.0f32; 3]);
    block.each(|thread| own[thread] = body(bodies, group * THREADS + thread).at);
    for tile in 0..count.div_ceil(THREADS) {
        block.each(|thread| others[thread] = body(bodies, tile * THREADS + thread));
        block.each(|thread| {
            let ([x, y, z], [mut ax, mut ay, mut az]) = (own[thread], pull[thread]);
            for other in 0..THREADS {
                let Body { at, mass } = others[other];
                let (dx, dy, dz) = (at[0] - x, at[1] - y, at[2] - z);
                let square = dx.mul_add(dx, dy.mul_add(dy, dz.mul_add(dz, gravity.softening)));
                let weight = mass / (square * square.sqrt());
                (ax, ay, az) =
                    (weight.mul_add(dx, ax), weight.mul_add(dy, ay), weight.mul_add(dz, az));
            }
            pull[thread] = [ax, ay, az];
        });
    }
    block.each(|thread| {
        let i = group * THREADS + thread;
        if i < count {
            for axis in 0..3 {
                velocities.set(
                    [i, axis],
                    gravity.time_step.mul_add(pull[thread][axis], velocities.get([i, axis])),
                );
            }
        }
    });
}
