//! Reads one array, a chunk at a time, so that memory follows the data and not what the header claims.

use super::invalid;
use crate::kernel::Cast;
use crate::{DType, Element, Result};
use anyaccel_core::host_memory::physical_memory;
use anyaccel_core::{bail, error};
use half::f16;
use ndarray::{ArrayD, ShapeBuilder};
use ndarray_npy::ReadableElement;
use ndarray_npy::npy::header::Header;
use num_complex::{Complex32, Complex64};
use std::io::Read;

const CHUNK: usize = 1 << 14;
const MAGIC: &[u8] = b"\x93NUMPY";
/// The magic, the version and the longest form of the header's length.
const PREFIX: u64 = 12;
/// As in NumPy.
const MAX_HEADER: usize = 10_000;

/// Some elements, in a type that holds every one of their kind.
enum Chunk {
    Whole(Vec<i128>),
    Float(Vec<Complex64>),
}

fn take(source: &mut dyn Read, bytes: u64, into: &mut Vec<u8>) -> Result<()> {
    source.take(bytes).read_to_end(into).map(drop).map_err(invalid)
}

/// The parser allocates what the length says, and recurses through brackets, so both are looked at first.
pub(super) fn header(source: &mut dyn Read) -> Result<Header> {
    let mut bytes = Vec::new();
    take(source, PREFIX, &mut bytes)?;
    let end = match bytes.strip_prefix(MAGIC) {
        Some(&[1, _, a, b, _, _]) => 10 + usize::from(u16::from_le_bytes([a, b])),
        Some(&[_, _, a, b, c, d]) => (u32::from_le_bytes([a, b, c, d]) as usize).saturating_add(12),
        _ if bytes.starts_with(b"PK") => {
            bail!(InvalidFile, "this is a .npz archive: open it with NpzReader")
        }
        _ => bail!(InvalidFile, "not a .npy file as numpy.save writes it"),
    };
    if end > MAX_HEADER {
        bail!(InvalidFile, "its header has {end} bytes, but the limit is {MAX_HEADER}");
    }
    take(source, (end as u64).saturating_sub(PREFIX), &mut bytes)?;
    if bytes.iter().skip(PREFIX as usize).filter(|byte| b"([{".contains(byte)).count() > 2 {
        bail!(InvalidFile, "it holds records, not numbers: save each field as an array of its own");
    }
    Header::from_reader(&mut &*bytes)
        .map_err(|cause| error!(InvalidFile, "its header is cut off or damaged: {cause}"))
}

type Decoder = fn(&[u8], &str, usize) -> Result<Chunk>;

fn elements<S: ReadableElement, W>(
    bytes: &[u8],
    descriptor: &str,
    len: usize,
    widen: fn(S) -> W,
) -> Result<Vec<W>> {
    let descriptor = py_literal::Value::String(descriptor.into());
    Ok(S::read_to_end_exact_vec(bytes, &descriptor, len)
        .map_err(invalid)?
        .into_iter()
        .map(widen)
        .collect())
}

/// The size of a type that NumPy names so, and how to read it.
fn decoder(descriptor: &str) -> Option<(usize, Decoder)> {
    macro_rules! decoders {
        ($($code:literal $type:ty => $kind:ident,)*) => {
            match descriptor.get(1..)? {
                $($code => (size_of::<$type>(), |bytes, descriptor, len| {
                    elements::<$type, _>(bytes, descriptor, len, |x| decoders!(@widen $kind x)).map(Chunk::$kind)
                }),)*
                "f2" => (2, |bytes, descriptor, len| {
                    let widen = |bits| f16::from_bits(bits).cast();
                    elements::<u16, _>(bytes, &descriptor.replace('f', "u"), len, widen).map(Chunk::Float)
                }),
                _ => return None,
            }
        };
        (@widen Whole $x:ident) => { i128::from($x) };
        (@widen Float $x:ident) => { $x.cast() };
    }
    Some(decoders! {
        "b1" bool => Whole, "i1" i8 => Whole, "i2" i16 => Whole, "i4" i32 => Whole, "i8" i64 => Whole,
        "u1" u8 => Whole, "u2" u16 => Whole, "u4" u32 => Whole, "u8" u64 => Whole,
        "f4" f32 => Float, "f8" f64 => Float, "c8" Complex32 => Float, "c16" Complex64 => Float,
    })
}

fn descriptor(header: &Header) -> Result<(&str, usize, Decoder)> {
    let descriptor = header.type_descriptor.as_string().map_or("", String::as_str);
    let Some((size, decode)) = decoder(descriptor) else {
        bail!(
            InvalidFile,
            "it holds elements of type {}: save them with .astype(float)",
            header.type_descriptor
        )
    };
    Ok((descriptor, size, decode))
}

pub(super) fn element_size(header: &Header) -> Result<usize> {
    descriptor(header).map(|(_, size, _)| size)
}

/// Gives `sink` all the elements, in the file's order.
fn read_chunks(
    source: &mut dyn Read,
    header: &Header,
    target: DType,
    sink: &mut dyn FnMut(Chunk) -> Result<()>,
) -> Result<()> {
    let (shape, (descriptor, size, decode)) = (&header.shape, descriptor(header)?);
    match descriptor.as_bytes()[1] {
        b'c' if !target.is_complex() => {
            bail!(InvalidFile, "it holds complex numbers, which {target} cannot")
        }
        b'f' if !target.real().is_real_float() => {
            bail!(InvalidFile, "it holds floats, which {target} cannot: read them as f64, and cast")
        }
        _ => {}
    }
    let len = shape.iter().try_fold(1usize, |len, &axis| len.checked_mul(axis));
    let fits = |len: &usize| {
        len.saturating_mul(target.size()) as u64 <= physical_memory().unwrap_or(u64::MAX)
    };
    let len = len.filter(fits).ok_or_else(|| {
        error!(InvalidFile, "its shape {shape:?} is too large for this machine's memory")
    })?;
    let mut bytes = Vec::new();
    for first in (0..len).step_by(CHUNK) {
        let count = CHUNK.min(len - first);
        bytes.clear();
        take(source, (count * size) as u64, &mut bytes)?;
        if bytes.len() < count * size {
            bail!(
                InvalidFile,
                "the file is cut off: shape {shape:?} needs {len} elements, and it has {}",
                first + bytes.len() / size
            );
        }
        sink(decode(&bytes, descriptor, count)?)?;
    }
    Ok(())
}

pub(super) fn array<T: Element>(source: &mut dyn Read) -> Result<ArrayD<T>> {
    header(source).and_then(|header| body(source, header))
}

/// The elements that follow a header.
pub(super) fn body<T: Element>(source: &mut dyn Read, header: Header) -> Result<ArrayD<T>> {
    let mut all = Vec::<T>::new();
    let is_float = T::DTYPE.real().is_real_float();
    let misfit =
        |x: &dyn std::fmt::Display| error!(InvalidFile, "it holds {x}, which {} cannot", T::DTYPE);
    read_chunks(source, &header, T::DTYPE, &mut |chunk| {
        all.try_reserve(CHUNK).map_err(|cause| error!(OutOfMemory, "{cause}"))?;
        match chunk {
            Chunk::Whole(values) => values.into_iter().try_for_each(|x| {
                let own: T = if is_float { (x as f64).cast() } else { (x as i64).cast() };
                let fits = if is_float {
                    own.cast::<f64>().is_finite()
                } else {
                    i128::from(own.cast::<i64>()) == x
                };
                fits.then(|| all.push(own)).ok_or_else(|| misfit(&x))
            }),
            Chunk::Float(values) => values.into_iter().try_for_each(|x| {
                let own: T = x.cast();
                let fits = own.cast::<Complex64>().is_finite() || !x.is_finite();
                fits.then(|| all.push(own)).ok_or_else(|| misfit(&format_args!("{:e}", x.norm())))
            }),
        }
    })?;
    all.shrink_to_fit();
    ArrayD::from_shape_vec(header.shape.set_f(header.layout.is_fortran()), all).map_err(invalid)
}
