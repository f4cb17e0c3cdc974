//! How the IR's types are held, and how they lie in the words of a buffer.
//!
//! Integers of up to 32 bits are a `u32`, with their sign extended, and so are the bits of `f16` and `bf16`. Longer ones
//! are a `Wide`, as are the bits of an `f64` on a GPU that has none.

use super::{Printer, stem};
use anyaccel_core::ir::{Scalar, Type, evaluate};

const WORD_BYTES: usize = 4;

impl Printer<'_> {
    /// The type itself, or the one that stands for `usize` or `isize`.
    pub(super) fn sized(&self, ty: Scalar) -> Scalar {
        match (ty, self.is_trusted) {
            (Scalar::Usize, true) => Scalar::U32,
            (Scalar::Isize, true) => Scalar::I32,
            (Scalar::Usize, false) => Scalar::U64,
            (Scalar::Isize, false) => Scalar::I64,
            _ => ty,
        }
    }

    /// Makes sure that the shader has `Wide` and its functions.
    pub(super) fn wide(&mut self) -> &'static str {
        let basics = if self.target.has_i64 {
            include_str!("wide_native.wgsl")
        } else {
            include_str!("wide_pairs.wgsl")
        };
        self.define("Wide", |_, _| format!("{basics}\n{}", include_str!("wide.wgsl")));
        "Wide"
    }

    pub(super) fn scalar_name(&mut self, ty: Scalar) -> &'static str {
        match self.sized(ty) {
            Scalar::Bool => "bool",
            Scalar::F32 => "f32",
            Scalar::F64 if self.target.has_f64 => {
                self.wide();
                self.define("keep_f64", |_, _| {
                    "fn keep_f64(x: f64) -> f64 { return bitcast<f64>(bitcast<u64>(x) + wide(zero, zero)); }
fn is_nan_f64(x: f64) -> bool { return (bitcast<u64>(x) << 1u) > 0xffe0000000000000lu; }\n"
                        .into()
                });
                "f64"
            }
            long if long.size() == 8 => self.wide(),
            _ => "u32",
        }
    }

    /// A vector moves to and from shared memory in one access. Only trusted code has any, since threads that write
    /// different parts of one may lose each other's writes.
    pub(super) fn is_vector(&self, ty: &Type) -> bool {
        let is_float = |part: &Type| {
            *part == Scalar::F32.into() || *part == Scalar::F64.into() && self.target.has_f64
        };
        self.is_trusted
            && match ty {
                Type::Array(item, 4) => is_float(item),
                _ => ty
                    .part(0)
                    .and_then(|(part, _)| part.scalar())
                    .is_some_and(|part| is_float(&part.into()) && *ty == Type::complex(part)),
            }
    }

    pub(super) fn type_name(&mut self, ty: &Type) -> String {
        self.name_with(ty, false)
    }

    /// With `is_in_words`, the 32-bit integers in it are atomics, and each `bool` is a word.
    pub(super) fn name_with(&mut self, ty: &Type, is_in_words: bool) -> String {
        let own = match ty {
            Type::Scalar(scalar @ (Scalar::U32 | Scalar::I32)) if is_in_words => {
                return format!("atomic<{scalar}>");
            }
            Type::Scalar(Scalar::Bool) if is_in_words => return "u32".into(),
            Type::Scalar(scalar) => return self.scalar_name(*scalar).into(),
            _ if self.is_vector(ty) => {
                let part = ty.part(0).map(|(part, _)| self.type_name(part)).unwrap_or_default();
                return format!("vec{}<{part}>", ty.part_count());
            }
            Type::Array(item, len) => {
                return format!("array<{}, {len}>", self.name_with(item, is_in_words));
            }
            Type::Struct(own) => own,
            Type::Tensor(..) | Type::Texture(..) => {
                unreachable!("a tensor is a binding, and no value")
            }
        };
        let key = (ty.clone(), is_in_words);
        let position = self.structs.iter().position(|known| *known == key).unwrap_or_else(|| {
            self.structs.push(key);
            self.structs.len() - 1
        });
        self.define(format!("{}_s{position}", stem(own.name)), |printer, name| {
            let fields = own.fields.iter().enumerate().map(|(position, field)| {
                format!(
                    " {}: {},",
                    &printer.member(ty, position)[1..],
                    printer.name_with(&field.ty, is_in_words)
                )
            });
            let fields: String = fields.collect();
            format!("struct {name} {{{} }}", if fields.is_empty() { " none: u32" } else { &fields })
        })
    }

    /// What follows a value of type `whole` to name one of its parts.
    pub(super) fn member(&self, whole: &Type, position: usize) -> String {
        match whole {
            Type::Struct(own) if !self.is_vector(whole) => {
                format!(".{}_f{position}", stem(own.fields[position].name))
            }
            _ => format!("[{position}]"),
        }
    }

    /// The bytes and the alignment that it takes in shared memory.
    pub(super) fn footprint(&self, ty: &Type) -> [usize; 2] {
        match ty {
            Type::Scalar(scalar) => [self.sized(*scalar).size().max(WORD_BYTES); 2],
            _ if self.is_vector(ty) => [ty.size(); 2],
            Type::Array(item, len) => [self.footprint(item)[0] * len, self.footprint(item)[1]],
            _ => {
                let fields = parts(ty).map(|(_, field, _)| self.footprint(field));
                let [end, align] =
                    fields.fold([0usize, WORD_BYTES], |[end, greatest], [size, align]| {
                        [end.next_multiple_of(align) + size, greatest.max(align)]
                    });
                [end.max(1).next_multiple_of(align), align]
            }
        }
    }

    /// Builds a value from a text for each scalar in it, given that scalar's offset.
    fn assembled(
        &mut self,
        ty: &Type,
        offset: usize,
        scalar: &mut dyn FnMut(&mut Self, Scalar, usize) -> String,
    ) -> String {
        if let Some(own) = ty.scalar() {
            return scalar(self, own, offset);
        }
        let parts: Vec<_> =
            parts(ty).map(|(_, part, own)| self.assembled(part, offset + own, scalar)).collect();
        format!("{}({})", self.type_name(ty), parts.join(", "))
    }

    /// The value that `bytes` holds.
    pub(super) fn literal(&mut self, ty: &Type, bytes: &[u8]) -> String {
        self.assembled(ty, 0, &mut |printer, own, offset| {
            printer.constant(
                own,
                evaluate::from_bytes(&bytes[offset..offset + own.size()]),
                super::EXACT,
            )
        })
    }

    /// The value that lies in some words.
    pub(super) fn unpacked(&mut self, ty: &Type, words: &[String]) -> String {
        self.assembled(ty, 0, &mut |printer, own, offset| {
            let (first, shift) = (&words[offset / WORD_BYTES], offset % WORD_BYTES * 8);
            match printer.sized(own) {
                Scalar::Bool => format!("(({first} & {:#x}u) != 0u)", 0xffu32 << shift),
                long if long.size() == 8 => {
                    printer.wide();
                    printer.with_bits(
                        long,
                        &format!("wide({first}, {})", words[offset / WORD_BYTES + 1]),
                    )
                }
                short => printer.with_bits(
                    short,
                    &super::numbers::wrapped(short, &format!("({first} >> {shift}u)")),
                ),
            }
        })
    }

    /// The words in which a value lies. Its text is repeated, so it must be a name or a part of one.
    pub(super) fn packed(&mut self, ty: &Type, value: &str) -> Vec<String> {
        let mut words = vec![Vec::new(); ty.size().div_ceil(WORD_BYTES)];
        self.pack(ty, value, 0, &mut words);
        words
            .iter()
            .map(|pieces| if pieces.is_empty() { "0u".into() } else { pieces.join(" | ") })
            .collect()
    }

    fn pack(&mut self, ty: &Type, value: &str, offset: usize, words: &mut [Vec<String>]) {
        let Some(own) = ty.scalar().map(|own| self.sized(own)) else {
            return parts(ty).for_each(|(position, part, own)| {
                self.pack(
                    part,
                    &format!("{value}{}", self.member(ty, position)),
                    offset + own,
                    words,
                )
            });
        };
        let (bits, word, shift) =
            (self.bits_of(own, value), offset / WORD_BYTES, offset % WORD_BYTES * 8);
        match own.size() {
            8 => {
                words[word].push(format!("low({bits})"));
                words[word + 1].push(format!("high({bits})"));
            }
            4 => words[word].push(bits),
            _ => words[word]
                .push(format!("({} << {shift}u)", super::numbers::wrapped(own.unsigned(), &bits))),
        }
    }
}

pub(super) fn has_bool(ty: &Type) -> bool {
    match ty {
        Type::Array(item, _) => has_bool(item),
        _ => *ty == Scalar::Bool.into() || parts(ty).any(|(_, part, _)| has_bool(part)),
    }
}

/// The position, the type and the offset of each field or item.
pub(super) fn parts(ty: &Type) -> impl Iterator<Item = (usize, &Type, usize)> {
    (0..).map_while(|position| ty.part(position).map(|(part, offset)| (position, part, offset)))
}
