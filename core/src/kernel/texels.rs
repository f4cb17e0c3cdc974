//! A texture's contents and sampling rules.

/// The hardware's weights have eight fractional bits.
const WEIGHT_STEPS: f32 = 256.0;

/// How a texture is read between its elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Filter {
    /// The nearest element. Half-way, the one with the higher index.
    Nearest,
    /// A blend of the two neighbours along each axis, with weights in steps of 1/256.
    #[default]
    Linear,
}

/// What lies beyond a texture's ends. The examples continue `a b c`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Edge {
    /// `c c c`
    #[default]
    Clamp,
    /// `a b c`
    Wrap,
    /// `c b a`
    Mirror,
    /// This value.
    Border(f32),
}

/// A texture's elements in row-major order, each with its channels side by side.
#[derive(Debug)]
pub enum TexelValues {
    /// They are sampled as they are.
    Floats(Vec<f32>),
    /// They are sampled as fractions of 255.
    Bytes(Vec<u8>),
}

impl TexelValues {
    /// The memory that holds them.
    pub fn bytes(&self) -> &[u8] {
        match self {
            // SAFETY: floats have no padding, and bytes need no alignment.
            Self::Floats(values) => unsafe { values.align_to().1 },
            Self::Bytes(values) => values,
        }
    }

    #[inline(always)]
    fn get<const C: usize>(&self, first: usize) -> [f32; C] {
        match self {
            Self::Floats(values) => std::array::from_fn(|channel| values[first + channel]),
            Self::Bytes(values) => {
                std::array::from_fn(|channel| f32::from(values[first + channel]) / 255.0)
            }
        }
    }
}

/// A texture on the host, from which each device makes its own copy.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Texels {
    /// One to three axes, none empty.
    pub shape: crate::Dims<usize>,
    /// 1, 2 or 4.
    pub channels: usize,
    pub values: TexelValues,
    pub filter: Filter,
    pub edge: Edge,
}

impl Texels {
    /// `C` channels, from the `first` on, at a point that has one coordinate for each axis.
    #[inline]
    pub fn sample<const N: usize, const C: usize>(
        &self,
        point: [f32; N],
        first: usize,
    ) -> [f32; C] {
        let shape: [usize; N] = std::array::from_fn(|axis| self.shape[axis]);
        let neighbours: [_; N] =
            std::array::from_fn(|axis| neighbours(self, point[axis], shape[axis]));
        let mut sums = [-0.0; C];
        for corner in 0..if self.filter == Filter::Linear { 1 << N } else { 1 } {
            let (mut offset, mut weight) = (Some(0), 1.0);
            for axis in 0..N {
                let (index, share) = neighbours[axis][corner >> axis & 1];
                offset = offset.zip(index).map(|(offset, index)| offset * shape[axis] + index);
                weight *= share;
            }
            if weight > 0.0 {
                let texel = |offset| self.values.get(offset * self.channels + first);
                let values = offset.map_or([self.border(); C], texel);
                (0..C).for_each(|channel| sums[channel] += weight * values[channel]);
            }
        }
        sums
    }

    /// The value of an [`Edge::Border`], and otherwise zero.
    #[inline]
    pub fn border(&self) -> f32 {
        if let Edge::Border(value) = self.edge { value } else { 0.0 }
    }

    /// The size of the greatest value that a sample can blend.
    pub fn greatest(&self) -> f64 {
        let TexelValues::Floats(values) = &self.values else { return 1.0 };
        values.iter().fold(self.border().abs(), |greatest, value| greatest.max(value.abs())).into()
    }
}

/// The two elements round a coordinate, where they are not the border, and their weights.
#[inline(always)]
fn neighbours(texels: &Texels, x: f32, len: usize) -> [(Option<usize>, f32); 2] {
    let (len, period) =
        (len as isize, if texels.edge == Edge::Mirror { 2 * len as isize } else { len as isize });
    let near = match texels.edge {
        Edge::Wrap | Edge::Mirror if x.abs() < period as f32 => x,
        Edge::Wrap | Edge::Mirror => x % period as f32,
        _ => x.clamp(-1.0, len as f32),
    };
    let near = if near.is_nan() { 0.0 } else { near };
    let (below, share) = match texels.filter {
        Filter::Linear => {
            (near.floor(), ((near - near.floor()) * WEIGHT_STEPS + 0.5).floor() / WEIGHT_STEPS)
        }
        _ => ((near + 0.5).floor(), 0.0),
    };
    let element = |index: isize| match texels.edge {
        _ if (0..len).contains(&index) => Some(index as usize),
        Edge::Wrap => Some(index.rem_euclid(period) as usize),
        Edge::Mirror => {
            Some(index.rem_euclid(period).min((-1 - index).rem_euclid(period)) as usize)
        }
        Edge::Border(_) => None,
        _ => Some(index.clamp(0, len - 1) as usize),
    };
    [(element(below as isize), 1.0 - share), (element(below as isize + 1), share)]
}
