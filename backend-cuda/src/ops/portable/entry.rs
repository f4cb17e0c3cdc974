//! Writes the code that joins a kernel function to `loops.cu`.

use super::print::Printer;
use super::schedule::{MAX_BLOCKS, MAX_UNROLLED_WEIGHT, NARROW_COUNT, threads};
use crate::context::functions::Variant;
use anyaccel_core::Result;
use anyaccel_core::ir::{Module, Operation, Type};
use anyaccel_core::kernel::{KernelIr, ReducerIr};
use anyaccel_core::ops::{Argument, Kernel};

/// The lines of a `Job`.
#[derive(Default)]
struct Parts {
    fields: String,
    elements: String,
    /// Each with its argument's position.
    loads: Vec<(usize, String)>,
    prefetches: String,
    passed: String,
    stores: String,
}

impl Parts {
    fn field(&mut self, of_type: &str, position: usize) {
        self.fields += &format!("    alignas(8) {of_type} p{position};\n");
    }

    /// Returns what invocation `i` is given for the argument.
    fn add(
        &mut self,
        printer: &mut Printer<'_>,
        variant: &Variant,
        (argument, ty): (&Argument, &Type),
        p: usize,
        counter: usize,
    ) -> String {
        let name = printer.type_name(ty);
        match argument {
            Argument::Output(_) | Argument::Input(_) => {
                self.field(&format!("{name}*"), p);
                let (width, item) =
                    if variant.repeated >> p & 1 == 1 { ("1", "0") } else { ("N", "i") };
                let elements = format!("pack_at<{width}>(p{p} + at[{counter}])");
                self.elements += &format!(" Pack<{name}, {width}> x{p};");
                self.loads.push((p, format!("        own.x{p} = {elements};\n")));
                self.prefetches += &format!(" prefetch_line(p{p} + at[{counter}]);");
                if argument.is_written() {
                    self.stores += &format!("        {elements} = own.x{p};\n");
                }
                return format!("own.x{p}.items[{item}]");
            }
            Argument::Whole { .. }
            | Argument::Uniform(_)
            | Argument::Value(_)
            | Argument::Texture(_) => self.field(&name, p),
            Argument::Constant(value) => return printer.literal(ty, value.bytes()),
            Argument::Position => return format!("coordinate(at[{counter}] + i)"),
            Argument::Index(rank) => {
                let axes: Vec<_> = (counter..counter + rank)
                    .map(|axis| format!("coordinate(at[{axis}])"))
                    .collect();
                return format!("{name}{{{{{}}}}}", axes.join(", "));
            }
        }
        format!("p{p}")
    }
}

/// The struct through which `loops.cu` calls a reducer.
fn reducer_struct(
    printer: &mut Printer<'_>,
    name: &str,
    module: &Module,
    reducer: ReducerIr,
) -> String {
    let ReducerIr { start, lift, merge, finish } = reducer;
    let types = [&module[start].result, &module[finish].result, &module[lift].parameters[0].ty];
    let [state, output, item] = types.map(|ty| printer.type_name(ty));
    let [start, lift, merge, finish] =
        [start, lift, merge, finish].map(|id| printer.function_name(id));
    format!(
        "struct {name} {{
    typedef {state} State;
    typedef {output} Output;
    static State start() {{ Faults none = {{}}; return {start}(none); }}
    static State lift({item} value, usize position) {{ Faults none = {{}}; return {lift}(none, value, position); }}
    static State merge(State a, State b) {{ Faults none = {{}}; return {merge}(none, a, b); }}
    static Output finish(State state, usize count) {{ Faults none = {{}}; return {finish}(none, state, count); }}
}};

"
    )
}

/// The reducers of a chain that reduces rows, and the members that `rows.cu` needs of its `Job`. The rows' results join
/// what is passed to the entry.
fn row_members(
    printer: &mut Printer<'_>,
    code: &KernelIr,
    parts: &mut Parts,
    [lanes, items, threads]: [usize; 3],
) -> [String; 2] {
    let [mut reducers, mut fields, mut reductions] = [const { String::new() }; 3];
    for (k, reduction) in code.row_reductions.iter().enumerate() {
        reducers +=
            &reducer_struct(printer, &format!("Reducer{k}"), &code.module, reduction.reducer);
        fields += &format!(" Reducer{k}::Output r{k};");
        let value = format!("{}(faults{})", printer.function_name(reduction.value), parts.passed);
        reductions += &format!(
            "        totals.r{k} = row.template reduce<Reducer{k}>([&](auto& own, int i) {{ return {value}; }});\n"
        );
        parts.passed += &format!(", totals.r{k}");
    }
    // What no reduction reads takes no registers until they are done.
    let is_reduced = |position: usize| {
        let mut expressions =
            code.row_reductions.iter().flat_map(|own| &code.module[own.value].expressions);
        expressions.any(|own| matches!(own.operation, Operation::Parameter(p) if p == position))
    };
    let rest: String =
        parts.loads.iter().filter(|(p, _)| !is_reduced(*p)).map(|(_, load)| &**load).collect();
    let prefetches = &parts.prefetches;
    let members = format!(
        "    enum {{ LANES = {lanes}, ITEMS = {items}, BLOCK = {threads} }};
    void prefetch(const Offset* at) const {{{prefetches} }}
    struct Totals {{{fields} }};
    template <typename Row> Totals reduce_rows(Faults& faults, Row& row) const {{
        Totals totals;
{reductions}        return totals;
    }}
    template <int N> void load_rest(const Offset* at, Elements<N>& own) const {{
{rest}    }}
"
    );
    [format!("{}\n{reducers}", include_str!("rows.cu")), members]
}

/// The whole translation unit.
pub(super) fn source(op: &Kernel, variant: &Variant) -> Result<String> {
    let code = op.ir()?;
    let (mut printer, mut parts, mut counter) = (Printer::new(&code.module), Parts::default(), 0);
    let (entry, function) = (&code.module[code.entry], printer.function_name(code.entry));
    for (position, (argument, parameter)) in
        op.arguments().iter().zip(&entry.parameters).enumerate()
    {
        let passed = parts.add(&mut printer, variant, (argument, &parameter.ty), position, counter);
        parts.passed += &format!(", {passed}");
        counter += argument.counters();
    }
    let (threads, mut members, mut totals) = (threads(op, variant), String::new(), "");
    let (driver, reducer) = match code.reducer {
        Some(reducer) => {
            ("reduce<Reducer>", reducer_struct(&mut printer, "Reducer", &code.module, reducer))
        }
        None if variant.row.is_some() => {
            let [lanes, items] = variant.row.unwrap_or_default();
            let reducers;
            [reducers, members] =
                row_members(&mut printer, &code, &mut parts, [lanes, items, threads]);
            totals = ", const Totals& totals";
            ("rows", reducers)
        }
        None if variant.fits_grid => ("grid", String::new()),
        None if variant.is_spread => ("spread", String::new()),
        None => (if entry.threads.is_some() { "blocks" } else { "map" }, String::new()),
    };
    if op.results().is_some() && op.reducer().is_none() {
        parts.stores +=
            &format!("        pack_at<N>((Result*)frame.results + at[{counter}]) = results;\n");
    }
    // Every thread of a block has the same values, and one stores them once all have loaded theirs.
    if entry.threads.is_some() && !parts.stores.is_empty() {
        parts
            .stores
            .insert_str(0, "        barrier();\n        if (place_in_team() != 0) return;\n");
    }
    let Parts { fields, elements, loads, passed, stores, .. } = parts;
    let loads: String = loads.into_iter().map(|(_, load)| load).collect();
    let (counters, [kept, reduced]) = (counter + 2, variant.ranks);
    let [kept_width, reduced_width] = variant.widths;
    let Variant { is_wide, has_packed_rows, .. } = variant;
    let team = entry.threads.filter(|_| variant.has_teams).unwrap_or(0);
    let greatest_coordinate = match variant {
        Variant { fits_grid: true, .. } => MAX_BLOCKS - 1,
        Variant { is_wide: false, .. } => NARROW_COUNT as u64 - 1,
        _ => u64::MAX,
    };
    let result = printer.type_name(&entry.result);
    // Narrow loads reach the memory's speed only if each thread has several in flight.
    let unroll =
        if reduced_width == 1 && op.program().weight <= MAX_UNROLLED_WEIGHT { 4 } else { 1 };
    let (prelude, loops, functions) =
        (include_str!("prelude.cu"), include_str!("loops.cu"), printer.finish());
    Ok(format!(
        "namespace anyaccel {{

constexpr bool IS_WIDE = {is_wide}, HAS_PACKED_ROWS = {has_packed_rows};
constexpr unsigned TEAM = {team};
constexpr unsigned long long GREATEST_COORDINATE = {greatest_coordinate:#x};

{prelude}
{loops}
{functions}{reducer}struct Job {{
    enum {{ COUNTERS = {counters}, KEPT_WIDTH = {kept_width}, REDUCED_WIDTH = {reduced_width}, UNROLL = {unroll} }};
    typedef {result} Result;
    Frame frame;
    LoopNest<COUNTERS, {kept}> kept;
    LoopNest<COUNTERS, {reduced}> reduced;
{fields}
    template <int N> struct Elements {{{elements} }};
    template <int N> Elements<N> load(const Offset* at) const {{
        Elements<N> own;
{loads}        return own;
    }}
{members}    template <int N> Pack<Result, N> compute(Faults& faults, const Offset* at, Elements<N>& own{totals}) const {{
        Pack<Result, N> results;
#pragma unroll
        for (int i = 0; i < N; i++) results.items[i] = {function}(faults{passed});
        return results;
    }}
    template <int N> void store(const Offset* at, const Elements<N>& own, const Pack<Result, N>& results) const {{
{stores}    }}
}};

extern \"C\" __global__ void __launch_bounds__({threads}) entry(const Job job) {{ {driver}(job); }}

}}
"
    ))
}
