//! A texture's contents and sampling rules.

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

/// A texture on the host, from which each device makes its own copy.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Texels {
    /// One to three axes, none empty.
    pub shape: crate::Dims<usize>,
    /// In row-major order.
    pub values: Vec<f32>,
    pub filter: Filter,
    pub edge: Edge,
}

impl Texels {
    /// The size of the greatest value that a sample can blend.
    pub fn greatest(&self) -> f64 {
        let border = if let Edge::Border(value) = self.edge { value } else { 0.0 };
        self.values.iter().fold(border.abs(), |greatest, value| greatest.max(value.abs())).into()
    }
}
