//! Types, and how their values lie in memory, which is as in C.

use std::fmt;
use std::sync::Arc;

/// A number or a `bool`. `Isize` and `Usize` are the host's, but a device may use 32 bits for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Scalar {
    Bool,
    I8,
    I16,
    I32,
    I64,
    Isize,
    U8,
    U16,
    U32,
    U64,
    Usize,
    F16,
    BF16,
    F32,
    F64,
}

impl Scalar {
    /// Its size in bytes, which is its alignment too.
    #[inline]
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
            Self::Isize | Self::Usize => size_of::<usize>(),
        }
    }

    /// Its size in bits.
    #[inline]
    pub fn bits(self) -> u32 {
        8 * self.size() as u32
    }

    /// Whether it is a signed integer.
    #[inline]
    pub fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64 | Self::Isize)
    }

    /// Whether it is an integer.
    pub fn is_integer(self) -> bool {
        self != Self::Bool && !self.is_float() && !self.is_half()
    }

    /// Whether it is `f32` or `f64`.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether it is `f16` or `bf16`.
    pub fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// The unsigned integer of the same size.
    pub fn unsigned(self) -> Self {
        match (self, self.size()) {
            (Self::Isize | Self::Usize, _) => Self::Usize,
            (_, 1) => Self::U8,
            (_, 2) => Self::U16,
            (_, 4) => Self::U32,
            _ => Self::U64,
        }
    }
}

/// Its name in Rust.
impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// The type of an expression or a variable.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// A number or a `bool`.
    Scalar(Scalar),
    /// So many items, and at least one.
    Array(Arc<Type>, usize),
    /// A struct, a tuple or a complex number.
    Struct(Arc<Struct>),
    /// A tensor with this element and so many axes. Only a parameter has this type.
    Tensor(Arc<Type>, usize),
    /// A texture with so many axes and channels. Only a parameter has this type.
    Texture(usize, usize),
}

/// The parts of a [`Type::Struct`].
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Struct {
    /// Its name in the source, which need not be unique. A tuple has none.
    pub name: &'static str,
    /// Its fields, in the order in which they lie.
    pub fields: Vec<Field>,
    size: usize,
    align: usize,
}

/// One field of a [`Struct`].
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// Its name in the source, which in a tuple is a number.
    pub name: &'static str,
    /// Its type.
    pub ty: Type,
    /// Its distance from the struct's start, in bytes.
    pub offset: usize,
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Self {
        Self::Scalar(scalar)
    }
}

impl Type {
    /// Lays a struct out. One with no fields takes one byte.
    pub fn new_struct(name: &'static str, fields: Vec<(&'static str, Self)>) -> Self {
        let (mut end, mut align) = (0usize, 1);
        let place = |(name, ty): (_, Self)| {
            let offset = end.next_multiple_of(ty.align());
            (end, align) = (offset + ty.size(), align.max(ty.align()));
            Field { name, ty, offset }
        };
        let fields = fields.into_iter().map(place).collect();
        let size = end.max(1).next_multiple_of(align);
        Self::Struct(Arc::new(Struct { name, fields, size, align }))
    }

    /// `()`, which a function returns if it returns nothing.
    pub fn unit() -> Self {
        Self::new_struct("", Vec::new())
    }

    /// A complex number with parts of this type.
    pub fn complex(part: Scalar) -> Self {
        Self::new_struct("Complex", vec![("re", part.into()), ("im", part.into())])
    }

    /// What a sample of a texture with so many channels is.
    pub fn sample(channels: usize) -> Self {
        if channels == 1 { Scalar::F32.into() } else { Self::from(Scalar::F32).array(channels) }
    }

    /// An array of `len` of this type.
    pub fn array(self, len: usize) -> Self {
        Self::Array(Arc::new(self), len)
    }

    /// Whether it is `()`.
    pub fn is_unit(&self) -> bool {
        matches!(self, Self::Struct(own) if own.name.is_empty() && own.fields.is_empty())
    }

    /// The scalar that it is, if it is one.
    #[inline]
    pub fn scalar(&self) -> Option<Scalar> {
        if let Self::Scalar(scalar) = self { Some(*scalar) } else { None }
    }

    /// Its size in bytes. A tensor or a texture counts as a handle.
    #[inline]
    pub fn size(&self) -> usize {
        match self {
            Self::Scalar(scalar) => scalar.size(),
            Self::Array(item, len) => item.size() * len,
            Self::Struct(own) => own.size,
            Self::Tensor(..) | Self::Texture(..) => size_of::<usize>(),
        }
    }

    /// Its alignment in bytes.
    pub fn align(&self) -> usize {
        match self {
            Self::Array(item, _) => item.align(),
            Self::Struct(own) => own.align,
            other => other.size(),
        }
    }

    /// How many fields or items it has.
    pub fn part_count(&self) -> usize {
        match self {
            Self::Array(_, len) => *len,
            Self::Struct(own) => own.fields.len(),
            _ => 0,
        }
    }

    /// The type and the offset of a field or an item.
    #[inline]
    pub fn part(&self, position: usize) -> Option<(&Self, usize)> {
        match self {
            Self::Array(item, len) if position < *len => Some((item, item.size() * position)),
            Self::Struct(own) => own.fields.get(position).map(|field| (&field.ty, field.offset)),
            _ => None,
        }
    }

    /// Whether a scalar of this type is anywhere in it.
    pub fn contains(&self, scalar: Scalar) -> bool {
        match self {
            Self::Scalar(own) => *own == scalar,
            Self::Array(item, _) | Self::Tensor(item, _) => item.contains(scalar),
            Self::Struct(own) => own.fields.iter().any(|field| field.ty.contains(scalar)),
            Self::Texture(..) => false,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(scalar) => write!(f, "{scalar}"),
            Self::Array(item, len) => write!(f, "[{item}; {len}]"),
            Self::Struct(own) => {
                let fields: Vec<_> = own.fields.iter().map(|field| field.ty.to_string()).collect();
                write!(f, "{}({})", own.name, fields.join(", "))
            }
            Self::Tensor(element, rank) => write!(f, "Tensor<{element}, {rank}>"),
            Self::Texture(rank, channels) => write!(f, "Texture<{rank}, {channels}>"),
        }
    }
}
