//! What a block's threads do together: shared variables, shuffles, and the sharing of faults.

use super::Printer;
use super::types::parts;
use anyaccel_core::ir::{Scalar, Type};

/// Stands for the fault of another thread in the block. Every fault of a source line has a greater code.
pub(super) const ELSEWHERE: u32 = 3;
/// The words that a shuffle passes through shared memory at once.
const SHUFFLED_WORDS: usize = 2;

impl Printer<'_> {
    /// Counts a shared variable towards the device's limit, as wgpu does.
    fn count_shared(&mut self, ty: &Type) {
        self.shared_bytes += self.footprint(ty)[0].next_multiple_of(16);
    }

    pub(super) fn shared_variable(&mut self, name: String, ty: &Type, is_in_words: bool) -> String {
        self.define(name, |printer, name| {
            printer.count_shared(ty);
            format!("var<workgroup> {name}: {};", printer.name_with(ty, is_in_words))
        })
    }

    /// The value at a place whose 32-bit integers are atomics.
    pub(super) fn atomic_load(&mut self, ty: &Type, place: &str) -> String {
        match ty.scalar() {
            Some(Scalar::U32 | Scalar::I32) => format!("bitcast<u32>(atomicLoad(&{place}))"),
            Some(Scalar::Bool) => format!("({place} != 0u)"),
            Some(_) => place.into(),
            None => {
                let load = |(position, part, _)| {
                    self.atomic_load(part, &format!("{place}{}", self.member(ty, position)))
                };
                let loaded: Vec<_> = parts(ty).map(load).collect();
                format!("{}({})", self.type_name(ty), loaded.join(", "))
            }
        }
    }

    /// The statements that store to such a place.
    pub(super) fn atomic_store(&self, ty: &Type, place: &str, value: &str) -> String {
        match ty.scalar() {
            Some(own @ (Scalar::U32 | Scalar::I32)) => {
                format!("atomicStore(&{place}, bitcast<{own}>({value}));")
            }
            Some(Scalar::Bool) => format!("{place} = u32({value});"),
            Some(_) => format!("{place} = {value};"),
            None => parts(ty)
                .map(|(position, part, _)| {
                    let member = self.member(ty, position);
                    self.atomic_store(
                        part,
                        &format!("{place}{member}"),
                        &format!("{value}{member}"),
                    )
                })
                .collect(),
        }
    }

    /// The statement with which the threads set a shared variable to zero.
    pub(super) fn clear(&mut self, variable: &str, mut ty: &Type, is_in_words: bool) -> String {
        let mut lens = Vec::new();
        while let Type::Array(item, len) = ty {
            lens.push(*len);
            ty = item;
        }
        let index = |level: usize| {
            format!("[i / {}u % {}u]", lens[level + 1..].iter().product::<usize>(), lens[level])
        };
        let (place, zero) = (
            variable.to_owned() + &(0..lens.len()).map(index).collect::<String>(),
            self.type_name(ty) + "()",
        );
        let store = if is_in_words {
            self.atomic_store(ty, &place, &zero)
        } else {
            format!("{place} = {zero};")
        };
        format!(
            "for (var i = thread; i < {}u; i += THREADS) {{ {store} }}",
            lens.iter().product::<usize>()
        )
    }

    /// The name of `fn(own: T, source: u32) -> T`, which gives the value of the thread `source`.
    pub(super) fn shuffler(&mut self, ty: &Type) -> String {
        let name = self.type_name(ty);
        self.define(format!("shuffle_{}", name.replace(|c: char| !c.is_alphanumeric(), "_")), |printer, function| {
            let (words, mut lines) = (printer.packed(ty, "own"), String::new());
            let received: Vec<_> = (0..words.len()).map(|word| format!("word{word}")).collect();
            for (sent, received) in words.chunks(SHUFFLED_WORDS).zip(received.chunks(SHUFFLED_WORDS)) {
                lines += &printer.exchange_words(sent, received);
            }
            let value = printer.unpacked(ty, &received);
            format!("fn {function}(own: {name}, source: u32) -> {name} {{\n{lines}    return {value};\n}}")
        })
    }

    fn exchange_words(&mut self, sent: &[String], received: &[String]) -> String {
        let pairs = || sent.iter().zip(received).enumerate();
        if self.target.has_shuffles {
            self.define("first_lane", |_, name| format!("var<private> {name}: u32;"));
            return pairs()
                .map(|(_, (own, name))| {
                    format!("    let {name} = subgroupShuffle({own}, source - first_lane);\n")
                })
                .collect();
        }
        let room = Type::from(Scalar::U32).array(self.threads).array(SHUFFLED_WORDS);
        let room = self.shared_variable("shuffled".into(), &room, false);
        let stores: String = pairs()
            .map(|(row, (own, _))| format!("    {room}[{row}][thread] = {own};\n"))
            .collect();
        let loads: String = pairs()
            .map(|(row, (_, name))| format!("    let {name} = {room}[{row}][source];\n"))
            .collect();
        format!("{stores}    workgroupBarrier();\n{loads}    workgroupBarrier();\n")
    }

    /// The statement after which all the threads agree on whether there has been a fault.
    pub(super) fn share_faults(&mut self) -> String {
        let flag = self.shared_variable("has_fault".into(), &Scalar::U32.into(), true);
        let function = self.define("share_faults", |_, name| {
            format!(
                "fn {name}() {{
    if fault != 0u {{ atomicStore(&{flag}, 1u); }}
    workgroupBarrier();
    check(atomicLoad(&{flag}) == 0u, {ELSEWHERE}u);
    workgroupBarrier();
}}"
            )
        });
        function + "();"
    }

    /// The entry point's further parameters.
    pub(super) fn builtins(&self) -> &'static str {
        if self.defined.contains("first_lane") {
            ", @builtin(subgroup_invocation_id) lane: u32"
        } else {
            ""
        }
    }

    /// The entry point's first statements.
    pub(super) fn start_of_block(&self) -> String {
        let starts = [
            ("first_lane", "    first_lane = own - lane;\n"),
            ("has_fault", "    atomicStore(&has_fault, 0u);\n    workgroupBarrier();\n"),
        ];
        starts
            .into_iter()
            .filter(|(name, _)| self.defined.contains(*name))
            .map(|(_, text)| text)
            .collect()
    }
}
