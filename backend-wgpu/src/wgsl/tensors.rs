//! Bindings, and the functions that read and write them. Each is an array of words, or of vectors of words.

use super::{EXACT, Printer, Resource, Word};
use anyaccel_core::error;
use anyaccel_core::ir::{AtomicOp, BinaryOp, Operation, Scalar, Type};
use anyaccel_core::ops::Argument;

const WORD_BYTES: usize = 4;
const VECTOR_BYTES: usize = 16;

fn label(resource: Resource) -> String {
    match resource {
        Resource::Argument(position) => position.to_string(),
        Resource::Results => "results".into(),
        Resource::Parts => "parts".into(),
    }
}

impl Printer<'_> {
    fn is_written(&self, resource: Resource) -> bool {
        let Resource::Argument(position) = resource else { return true };
        matches!(
            self.op.arguments()[position],
            Argument::Output(_) | Argument::Whole { writes: true, .. }
        )
    }

    /// The name of a resource's array, whose items are `unit`s.
    pub(super) fn binding(&mut self, resource: Resource, unit: &str) -> String {
        self.define(format!("tensor_{}", label(resource)), |printer, name| {
            // wgpu refuses one buffer in both a read-only and a writable binding.
            let is_aliased =
                matches!(resource, Resource::Argument(p) if printer.variant.aliased >> p & 1 == 1);
            let is_writable = printer.is_written(resource) || is_aliased;
            printer.resources.push((resource, is_writable));
            let access = if is_writable { "read_write" } else { "read" };
            format!(
                "@group(0) @binding({}) var<storage, {access}> {name}: array<{unit}>;",
                printer.resources.len()
            )
        })
    }

    /// The array that holds groups of `count` elements, the index of the unit with element `at`, and each unit's words.
    fn units(
        &mut self,
        resource: Resource,
        element: &Type,
        count: usize,
    ) -> (String, String, usize) {
        let bytes = (element.size() * count).clamp(WORD_BYTES, VECTOR_BYTES);
        let unit = match bytes / WORD_BYTES {
            // Other threads write the rest of the word.
            1 if element.size() * count < WORD_BYTES && self.is_written(resource) => {
                "atomic<u32>".into()
            }
            1 => "u32".into(),
            words => format!("vec{words}<u32>"),
        };
        let origin = self.word(Word::Origin(resource));
        let position = format!(
            "let position = {origin} + at; let index = position / {}u;",
            bytes / element.size()
        );
        (self.binding(resource, &unit), position, bytes / WORD_BYTES)
    }

    /// The name of `fn(at: u32) -> array<T, count>`, which reads neighbouring elements.
    pub(super) fn getter(&mut self, resource: Resource, element: &Type, count: usize) -> String {
        self.define(format!("get_{}", label(resource)), |printer, name| {
            let (group, (tensor, mut lines, words)) =
                (element.clone().array(count), printer.units(resource, element, count));
            let mut loaded = Vec::new();
            if group.size() < WORD_BYTES {
                let word = if printer.is_written(resource) {
                    format!("atomicLoad(&{tensor}[index])")
                } else {
                    format!("{tensor}[index]")
                };
                lines += &format!(" let word = {word} >> {};", shift(element));
                loaded.push("word".into());
            }
            for unit in 0..group.size() / (words * WORD_BYTES) {
                lines += &format!(" let unit{unit} = {tensor}[index + {unit}u];");
                loaded.extend((0..words).map(|word| {
                    if words == 1 { format!("unit{unit}") } else { format!("unit{unit}[{word}]") }
                }));
            }
            let (ty, value) = (printer.type_name(&group), printer.unpacked(&group, &loaded));
            format!("fn {name}(at: u32) -> {ty} {{\n    {lines}\n    return {value};\n}}")
        })
    }

    /// The name of `fn(at: u32, group: array<T, count>)`, which writes neighbouring elements.
    pub(super) fn putter(&mut self, resource: Resource, element: &Type, count: usize) -> String {
        self.define(format!("put_{}", label(resource)), |printer, name| {
            let (group, (tensor, mut lines, words)) = (element.clone().array(count), printer.units(resource, element, count));
            let (ty, packed) = (printer.type_name(&group), printer.packed(&group, "group"));
            if group.size() >= WORD_BYTES {
                for (unit, own) in packed.chunks(words).enumerate() {
                    let constructor = if words == 1 { String::new() } else { format!("vec{words}") };
                    lines += &format!("\n    {tensor}[index + {unit}u] = {constructor}({});", own.join(", "));
                }
                return format!("fn {name}(at: u32, group: {ty}) {{\n    {lines}\n}}");
            }
            let (shift, mask) = (shift(element), u32::MAX >> (32 - 8 * element.size()));
            let change = format!("(old ^ (({}) << {shift})) & ({mask:#x}u << {shift})", packed[0]);
            let can_race = matches!(resource, Resource::Argument(p) if matches!(printer.op.arguments()[p], Argument::Whole { .. }));
            let update = match can_race {
                true => exchange(&tensor, &format!("old ^ ({change})")),
                false => format!("let old = atomicLoad(&{tensor}[index]);\n    atomicXor(&{tensor}[index], {change});"),
            };
            format!("fn {name}(at: u32, group: {ty}) {{\n    {lines}\n    {update}\n}}")
        })
    }

    pub(super) fn len(&mut self, argument: usize, axis: usize) -> String {
        let len = self.word(Word::Len { argument, axis });
        self.convert([Scalar::U32, Scalar::Usize], &len, EXACT)
    }

    /// The name of `fn(code: u32, i0: usize, …[, value: T]) -> T`, which records a fault unless the index is in bounds.
    /// `body` is given the element's offset as `at`.
    fn access(
        &mut self,
        name: String,
        (argument, element, rank): (usize, &Type, usize),
        takes_value: bool,
        body: impl FnOnce(&mut Self) -> String,
    ) -> String {
        self.define(name, |printer, name| {
            let (ty, size) = (printer.type_name(element), printer.scalar_name(Scalar::Usize));
            let (mut parameters, mut tests, mut offsets) = (String::new(), Vec::new(), Vec::new());
            let is_texture = matches!(printer.op.arguments()[argument], Argument::Texture(_));
            for axis in 0..rank {
                parameters += &format!(", i{axis}: {size}");
                let index = printer.convert([Scalar::Usize, Scalar::U32], &format!("i{axis}"), EXACT);
                offsets.push(match is_texture || axis + 1 == rank && printer.variant.has_packed_rows {
                    true => index,
                    false => format!("{index} * {}", printer.word(Word::Stride { argument, axis })),
                });
                if !printer.is_trusted && !is_texture {
                    let len = printer.len(argument, axis);
                    tests.push(printer.binary(BinaryOp::Lt, Scalar::Usize, &format!("i{axis}"), &len, EXACT));
                }
            }
            parameters.extend(takes_value.then(|| format!(", value: {ty}")));
            let check = match tests.is_empty() {
                true => String::new(),
                false => format!("    if !check({}, code) {{ return {ty}(); }}\n", tests.join(" & ")),
            };
            let (offset, body) = (offsets.join(" + "), body(printer));
            format!("fn {name}(code: u32{parameters}) -> {ty} {{\n{check}    let at = {offset};\n    {body}\n}}")
        })
    }

    pub(super) fn reader(
        &mut self,
        tensor @ (argument, element, _): (usize, &Type, usize),
    ) -> String {
        self.access(format!("read_{argument}"), tensor, false, |printer| {
            format!("return {}(at)[0];", printer.getter(Resource::Argument(argument), element, 1))
        })
    }

    pub(super) fn writer(
        &mut self,
        tensor @ (argument, element, _): (usize, &Type, usize),
    ) -> String {
        self.access(format!("write_{argument}"), tensor, true, |printer| {
            format!(
                "{}(at, array(value));\n    return value;",
                printer.putter(Resource::Argument(argument), element, 1)
            )
        })
    }

    /// `is_used` says that the kernel uses what the element held.
    pub(super) fn updater(
        &mut self,
        tensor: (usize, &Type, usize),
        op: AtomicOp,
        is_used: bool,
    ) -> String {
        let (resource, ty) =
            (Resource::Argument(tensor.0), tensor.1.scalar().unwrap_or(Scalar::U32));
        let lacks_atomics = ty.size() == 8 && !self.target.has_i64_atomics;
        if lacks_atomics && (ty, op, is_used) != (Scalar::I64, AtomicOp::Add, false) {
            self.refuse(error!(
                Unsupported,
                "the kernel `{}` needs 64-bit atomics",
                self.op.name()
            ));
        }
        self.access(format!("fetch_{op:?}_{}", tensor.0), tensor, true, |printer| {
            let index = format!("let index = {} + at;", printer.word(Word::Origin(resource)));
            let has_float_extremes = printer.module.expressions().any(|own| {
                own.ty == ty.into() && matches!(own.operation, Operation::Atomic(AtomicOp::Min | AtomicOp::Max, ..))
            });
            if lacks_atomics {
                let tensor = printer.binding(resource, "atomic<u32>");
                format!(
                    "{index}
    let carry = u32(atomicAdd(&{tensor}[2u * index], low(value)) > ~low(value));
    if high(value) + carry != 0u {{ atomicAdd(&{tensor}[2u * index + 1u], high(value) + carry); }}
    return value;"
                )
            } else if ty.is_integer() || ty == Scalar::F32 && !has_float_extremes {
                let (tensor, own) = (printer.binding(resource, &format!("atomic<{ty}>")), printer.scalar_name(ty));
                format!("{index}\n    return bitcast<{own}>(atomic{op:?}(&{tensor}[index], bitcast<{ty}>(value)));")
            } else {
                let (tensor, old) = (printer.binding(resource, &format!("atomic<{}>", ty.unsigned())), printer.with_bits(ty, "old"));
                let new = match op {
                    AtomicOp::Add => printer.binary(BinaryOp::Add, ty, &old, "value", EXACT),
                    _ => {
                        let beats = if op == AtomicOp::Min { BinaryOp::Lt } else { BinaryOp::Gt };
                        let tests = [(beats, "value"), (BinaryOp::Ne, &old)].map(|(op, x)| printer.binary(op, ty, x, &old, EXACT));
                        format!("select({old}, value, {} | {})", tests[0], tests[1])
                    }
                };
                format!("{index}\n    {}\n    return {old};", exchange(&tensor, &printer.bits_of(ty, &new)))
            }
        })
    }
}

/// How far up its word the element at `position` lies.
fn shift(element: &Type) -> String {
    format!("(position % {}u * {}u)", WORD_BYTES / element.size(), 8 * element.size())
}

/// Replaces the unit at `index` by a function of its `old` bits.
fn exchange(tensor: &str, new: &str) -> String {
    format!(
        "var old = atomicLoad(&{tensor}[index]);
    loop {{
        let bits = {new};
        if bits == old {{ break; }}
        let outcome = atomicCompareExchangeWeak(&{tensor}[index], old, bits);
        if outcome.exchanged {{ break; }}
        old = outcome.old_value;
    }}"
    )
}
