//! Fourier transforms of any length, one axis at a time. A real signal is transformed as a complex one: of half the
//! length where that can be, and otherwise with only the needed parts read and written.

/// Evaluates `$work` with the types of a [`Line`]'s input, arithmetic and output.
macro_rules! with_transform_types {
    ($line:expr, |$input:ident, $complex:ident, $output:ident| $work:expr) => {
        with_type!($line.input.dtype().real(), Part, {
            type $complex = num_complex::Complex<Part>;
            match [$line.input, $line.output].map(|operand| operand.dtype().is_complex()) {
                [false, _] => with_transform_types!(@as $input = Part, $output = $complex; $work),
                [_, false] => with_transform_types!(@as $input = $complex, $output = Part; $work),
                _ => with_transform_types!(@as $input = $complex, $output = $complex; $work),
            }
        }, F32 f32, F64 f64)
    };
    (@as $($name:ident = $type:ident),*; $work:expr) => {{
        $(type $name = $type;)*
        $work
    }};
}

mod butterflies;
mod chirp;
mod direct;
mod passes;

use super::plan::{Plan, value, weight, whole};
use super::strides::{Axis, Batch, span};
use crate::lower::trusted;
use anyaccel_core::kernel::{Immediate, Program};
use anyaccel_core::ops::{Argument, Fft, FftKind, Op, is_smooth};
use anyaccel_core::{DType, Layout, Loops, Operand, Result, bail};
use butterflies::{MAX_RADIX, RADICES};
use passes::{Form, MAX_PASSES, Step, fft_passes};

/// A chirp's turn has twice as many steps, and its convolution up to four times as many points.
const MAX_LEN: usize = 1 << 28;
const LARGEST_PRIME: usize = 7;
/// Neighbouring lanes must fill the sectors in which memory moves.
const MIN_LANES: usize = 4;
/// The bytes of points that a small block holds. A large one holds twice as many.
const SMALL_BLOCK_BYTES: usize = 32 << 10;
/// About how many operations a point takes in a launch.
const POINT_WEIGHT: usize = 150;
/// So few take no longer than their launch, whatever the method.
const FEW_POINTS: usize = 1 << 15;
/// A shorter real signal gains nothing by pairing its samples.
const MIN_PAIRED_LEN: usize = 32;

/// A transform along one axis. A shorter input is padded with zeros, and a shorter output takes the first points.
#[derive(Clone, Copy)]
struct Line {
    output: Operand,
    input: Operand,
    axis: usize,
    len: usize,
    is_inverse: bool,
    scale: f64,
    /// The length of the real signal, if the input is the first half of its spectrum.
    mirrored_len: Option<usize>,
    /// The vectors by which the output's points are multiplied, and the input's.
    weights: [Option<Operand>; 2],
}

impl Line {
    fn plain([output, input]: [Operand; 2], axis: usize, len: usize) -> Self {
        Self {
            output,
            input,
            axis,
            len,
            is_inverse: false,
            scale: 1.0,
            mirrored_len: None,
            weights: [None; 2],
        }
    }

    fn complex_type(&self) -> DType {
        if self.input.dtype().real() == DType::F32 { DType::Complex32 } else { DType::Complex64 }
    }

    fn batch(&self) -> Loops<2> {
        let others = (0..self.input.shape().len()).filter(|&axis| axis != self.axis);
        Loops::over([self.output.layout(), self.input.layout()], others)
    }

    fn point_steps(&self) -> [usize; 2] {
        [self.output, self.input].map(|operand| operand.strides()[self.axis].cast_unsigned())
    }

    /// Room for `len` complex points of each signal, which lie as the output's do.
    fn workspace(&self, plan: &mut Plan<'_>, len: usize) -> Result<Operand> {
        let mut shape = self.output.layout().shape;
        shape[self.axis] = len;
        let layout = Layout::contiguous_in_order(&shape, &self.output.layout().memory_order())?;
        Ok(plan.workspace(self.complex_type(), &shape)?.with_layout(layout))
    }

    /// Whether an axis of the batch is denser than the signal, in the output and in the input.
    fn has_columns(&self) -> [bool; 2] {
        let (_, steps) = self.batch().take_innermost();
        let own = self.point_steps().map(|step| step.cast_signed().unsigned_abs());
        [0, 1].map(|side| self.batch().total() > 1 && steps[side].unsigned_abs() < own[side])
    }
}

pub(super) fn transform(plan: &mut Plan<'_>, op: &Fft) -> Result<()> {
    let (output, input, shape) = (*op.output(), *op.input(), op.signal_shape());
    let &[axis] = op.axes() else {
        let spectrum = match op.kind() {
            FftKind::RealInverse => plan.workspace(input.dtype(), input.shape())?,
            _ => output,
        };
        return op.stages(&spectrum).into_iter().try_for_each(|stage| plan.add(&Op::Fft(stage)));
    };
    let (len, is_inverse) = (shape[axis], op.kind().is_inverse());
    if len > MAX_LEN {
        bail!(Unsupported, "its portable FFT takes at most {MAX_LEN} points, not {len}");
    }
    let mirrored_len = (op.kind() == FftKind::RealInverse).then_some(len);
    let line = Line {
        is_inverse,
        scale: op.scale(),
        mirrored_len,
        ..Line::plain([output, input], axis, len)
    };
    let has_passes = len > 1 && is_smooth(len, LARGEST_PRIME);
    if len <= direct::MAX_LEN && (!has_passes || line.batch().total() * len <= FEW_POINTS) {
        return direct::transform(plan, &line);
    }
    let workspace = match has_passes {
        true if lengths(plan, &line).len() == 1 => 0,
        true => len,
        false => chirp::padded_len(len),
    };
    let is_large =
        workspace.saturating_mul(line.batch().total()) > plan.workspace_len(line.complex_type());
    match output.layout().memory_order().iter().find(|&&other| other != axis && shape[other] > 1) {
        Some(&outer) if is_large => plan.add_halves(&Op::Fft(*op), outer, shape[outer]),
        _ if has_passes => along_axis(plan, &paired(plan, &line).unwrap_or(line)),
        _ => chirp::transform(plan, &line),
    }
}

/// A real transform as one of half the length, if each pair of its samples lies as a complex number does.
fn paired(plan: &Plan<'_>, line: &Line) -> Option<Line> {
    let (dtype, is_forward) = (line.complex_type(), line.mirrored_len.is_none());
    let real = if is_forward { line.input } else { line.output };
    if real.dtype().is_complex() || line.len < MIN_PAIRED_LEN || line.len % 2 == 1 {
        return None;
    }
    let mut layout = Layout::contiguous(&[]).ok()?;
    for (axis, (&len, &step)) in real.shape().iter().zip(real.strides()).enumerate() {
        match axis == line.axis {
            true if step == 1 => layout.push(len / 2, 1),
            false if step % 2 == 0 || len == 1 => layout.push(len, step / 2),
            _ => return None,
        }
    }
    let pairs = real.reinterpreted(dtype).with_layout(layout);
    let (output, input) = if is_forward { (line.output, pairs) } else { (pairs, line.input) };
    let half = Line { output, input, len: line.len / 2, ..*line };
    // A block must hold the whole signal to pick its bins apart.
    let fits = !is_forward || lengths(plan, &half).len() == 1;
    (fits && real.address().as_ptr::<u8>().addr().is_multiple_of(dtype.size())).then_some(half)
}

/// The points that a small block holds, and the largest that the device has.
fn capacities(plan: &Plan<'_>, line: &Line) -> [usize; 2] {
    let small = SMALL_BLOCK_BYTES / line.complex_type().size();
    let has_large = plan.capabilities.shared_bytes >= room(SMALL_BLOCK_BYTES)
        && plan.capabilities.block_threads >= 2 * small / MAX_RADIX;
    [small, if has_large { 2 * small } else { small }]
}

/// The lengths of the short signals in each launch.
fn lengths(plan: &Plan<'_>, line: &Line) -> Vec<usize> {
    let [_, capacity] = capacities(plan, line);
    if line.len <= if line.has_columns()[1] { capacity / 2 } else { capacity } {
        return vec![line.len];
    }
    let (longest, mut rest, mut lengths) = (capacity / MIN_LANES, line.len, Vec::new());
    while rest > 1 {
        let launches = (rest - 1).ilog(longest) + 1;
        let mut divisors = (2..=longest).filter(|&len| rest.is_multiple_of(len));
        let even_share = divisors.clone().find(|len| len.pow(launches) >= rest);
        lengths.extend(even_share.or(divisors.next_back()));
        rest /= lengths[lengths.len() - 1];
    }
    lengths
}

/// So many radices whose product is `len`, as even in size as can be, and the largest first.
fn factors(len: usize, count: usize) -> Option<Vec<usize>> {
    if count == 0 {
        return (len == 1).then(Vec::new);
    }
    let mut divisors = RADICES.into_iter().filter(|&radix| len.is_multiple_of(radix));
    divisors.find_map(|radix| {
        let rest =
            factors(len / radix, count - 1).filter(|rest| rest.iter().all(|&own| own <= radix))?;
        Some([vec![radix], rest].concat())
    })
}

/// A short signal's radices. The even ones come first, since their strides would crowd the banks of shared memory.
fn radices(len: usize) -> Vec<usize> {
    // With one butterfly for a whole row, neighbouring threads would not touch neighbouring points.
    let mut all = (2..=MAX_PASSES).find_map(|count| factors(len, count)).unwrap_or(vec![len]);
    all.sort_by_key(|radix| radix % 2);
    all
}

/// Transforms a line whose length is smooth.
fn along_axis(plan: &mut Plan<'_>, line: &Line) -> Result<()> {
    plan.scoped(|plan| {
        let lengths = lengths(plan, line);
        let workspaces = (1..lengths.len().min(3)).map(|_| line.workspace(plan, line.len));
        let workspaces = workspaces.collect::<Result<Vec<_>>>()?;
        let (mut rest, mut done) = (*line, 1);
        for (position, &len) in lengths[..lengths.len() - 1].iter().enumerate() {
            let between = workspaces[position % 2];
            let first =
                Line { output: between, scale: 1.0, weights: [None, rest.weights[1]], ..rest };
            launch_step(plan, &first, len, done)?;
            rest = Line {
                input: between,
                mirrored_len: None,
                weights: [rest.weights[0], None],
                ..rest
            };
            done *= len;
        }
        launch_step(plan, &rest, line.len / done, done)
    })
}

/// The room for so many points, with the gaps between their pieces. Three small blocks fit the 64 KiB that NVIDIA's
/// Vulkan driver gives a multiprocessor.
const fn room(points: usize) -> usize {
    points + points / 16 * 3
}

fn launch_step(plan: &mut Plan<'_>, line: &Line, len: usize, done: usize) -> Result<()> {
    let (mut batch, strands, has_columns) = (line.batch(), line.len / len, line.has_columns());
    let is_across_strands = strands > 1 && !has_columns[1];
    let (across, go_across) = match is_across_strands {
        true => (Axis::from((strands, [0; 2])), [done > 1, true]),
        false => (batch.take_innermost().into(), has_columns),
    };
    let [small, large] = capacities(plan, line);
    let capacity =
        if len * if go_across[1] { MIN_LANES } else { 1 } <= small { small } else { large };
    let program = with_transform_types!(line, |I, C, O| {
        const POINTS: usize = SMALL_BLOCK_BYTES / size_of::<C>();
        match capacity {
            POINTS => {
                trusted(fft_passes::of::<I, C, O, { POINTS / MAX_RADIX }, { room(POINTS) }>())
            }
            _ => trusted(
                fft_passes::of::<I, C, O, { 2 * POINTS / MAX_RADIX }, { room(2 * POINTS) }>(),
            ),
        }
    });

    let radices = radices(len);
    let spans: [usize; MAX_PASSES + 1] =
        std::array::from_fn(|pass| radices.iter().skip(pass).product());
    let pitches = [(radices[0] * (spans[1] | 1)) | 1, spans[1] | 1];
    let lanes = (capacity / len).min(if radices.len() > 1 {
        room(capacity) / pitches[0]
    } else {
        usize::MAX
    });
    let [output_len, input_len] =
        [line.output, line.input].map(|operand| operand.shape()[line.axis]);
    let lens = [output_len, line.mirrored_len.unwrap_or(input_len)];
    let form = Immediate::new(Form {
        spans,
        passes: radices.len(),
        lanes,
        pitches,
        is_first: done == 1,
        is_alone: strands == 1,
        is_across_strands,
        go_across,
        is_short: lens.map(|own| own < line.len),
        is_weighted: line.weights.map(|weights| weights.is_some()),
        is_mirrored: line.mirrored_len.is_some(),
        is_paired: [lens[0] > line.len, lens[1] > line.len],
    });
    let point_steps = line.point_steps();
    let unread = plan.workspace(line.complex_type(), &[1])?;
    let [after, before] = line.weights.map(|weights| whole(&weights.unwrap_or(unread), false));
    let arguments = [
        Argument::Index(3),
        span(&line.output, true)?,
        span(&line.input, false)?,
        after,
        before,
        value(Batch::new([&line.output, &line.input], &batch)),
        Argument::Constant(form),
        value(Step { lens, point_steps, strands, done, across, is_inverse: line.is_inverse }),
        weight(line.complex_type(), line.scale.into()),
    ];
    let shape =
        [batch.total(), if is_across_strands { 1 } else { strands }, across.len.div_ceil(lanes)];
    plan.launch(Program { weight: (capacity * POINT_WEIGHT) as u32, ..program }, &arguments, &shape)
}
