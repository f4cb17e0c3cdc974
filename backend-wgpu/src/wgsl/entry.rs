//! The code round a kernel's function: it finds a group's elements, loads them, calls the function and stores or
//! combines what that gives.

use super::types::has_bool;
use super::{EXACT, Printer, Resource, Style, Word};
use anyaccel_core::ir::{FunctionId, Scalar, Type};
use anyaccel_core::kernel::{KernelIr, ReducerIr};
use anyaccel_core::ops::Argument;

const KEPT: usize = 0;
const REDUCED: usize = 1;

/// The names of a reducer's functions.
struct Reducer {
    state: String,
    start: String,
    lift: String,
    merge: String,
    finish: String,
}

impl Printer<'_> {
    /// Defines `run`.
    pub(super) fn entry(&mut self, code: &KernelIr) {
        self.locators();
        self.loader(code);
        let run = match code.reducer {
            Some(reducer) => self.reduction(code, reducer),
            None if !code.row_reductions.is_empty() => self.rows(code),
            None if code.module[code.entry].threads.is_some() => {
                "fn run(block: u32) {\n    let at = locate_kept(block, At());\n    invoke(at, load(at));\n}\n".into()
            }
            None => self.map(),
        };
        self.definitions += &run;
        self.invoker(code);
    }

    fn width(&self) -> usize {
        self.variant.widths[KEPT] * self.variant.widths[REDUCED]
    }

    /// Each argument with its position and its first counter.
    fn arguments(&self) -> Vec<(usize, usize, Argument)> {
        let mut next = 0;
        let numbered = self.op.arguments().iter().enumerate().map(|(position, argument)| {
            next += argument.counters();
            (position, next - argument.counters(), argument.clone())
        });
        numbered.collect()
    }

    /// The counter of the results' offset. That of the position within the reduced axes follows it.
    fn results_counter(&self) -> usize {
        self.op.arguments().iter().map(Argument::counters).sum()
    }

    fn word_function(&mut self, name: &str, word: Word) {
        let word = self.word(word);
        self.definitions += &format!("fn {name}() -> u32 {{ return {word}; }}\n");
    }

    /// An `At` holds a group's counters, and then how many invocations are left in its row.
    fn locators(&mut self) {
        let counters = self.results_counter() + 2;
        self.definitions += &format!("alias At = array<u32, {}>;\n", counters + 1);
        for (nest, name) in [(KEPT, "kept"), (REDUCED, "reduced")] {
            let (rank, width, mut lines) =
                (self.variant.ranks[nest], self.variant.widths[nest], String::new());
            for level in (0..rank).rev() {
                let own = if level == 0 {
                    "rest".into()
                } else {
                    format!("rest % {}", self.word(Word::Count { nest, level }))
                };
                lines += &format!(
                    "    let position{level} = {own} * {}u;\n",
                    if level + 1 == rank { width } else { 1 }
                );
                lines.extend(
                    (level > 0).then(|| {
                        format!("    rest /= {};\n", self.word(Word::Count { nest, level }))
                    }),
                );
                for counter in 0..counters {
                    let step = self.word(Word::Step { nest, level, counter });
                    lines += &format!("    at[{counter}] += position{level} * {step};\n");
                }
            }
            if width > 1 {
                lines += &format!(
                    "    at[{counters}] = {} - position{};\n",
                    self.word(Word::InnerLen { nest }),
                    rank - 1
                );
            }
            self.definitions += &format!(
                "fn locate_{name}(group: u32, origin: At) -> At {{\n    var at = origin;\n    var rest = group;\n{lines}    return at;\n}}\n"
            );
            self.word_function(&format!("{name}_groups"), Word::Groups { nest });
        }
    }

    fn group_len(&self, argument: usize) -> usize {
        if self.variant.repeated >> argument & 1 == 1 { 1 } else { self.width() }
    }

    fn loader(&mut self, code: &KernelIr) {
        let (mut fields, mut loads) = (String::new(), String::new());
        for (p, counter, argument) in self.arguments() {
            if let Argument::Input(_) | Argument::Output(_) = argument {
                let (ty, len) = (&code.module[code.entry].parameters[p].ty, self.group_len(p));
                fields += &format!("x{p}: {}, ", self.type_name(&ty.clone().array(len)));
                loads +=
                    &format!("{}(at[{counter}]), ", self.getter(Resource::Argument(p), ty, len));
            }
        }
        self.definitions += &format!(
            "struct Elements {{ {fields}none: u32 }}\nfn load(at: At) -> Elements {{ return Elements({loads}0u); }}\n"
        );
    }

    /// Makes a statement run only for an invocation that the group has.
    fn guarded(&self, item: usize, statement: String) -> String {
        match self.variant.has_short_groups && item > 0 {
            true => {
                format!("    if at[{}] > {item}u {{ {statement} }}\n", self.results_counter() + 2)
            }
            false => format!("    {{ {statement} }}\n"),
        }
    }

    /// The statements that call a function for one invocation of a group, as `value`. `own` holds the group's elements.
    fn invocation(&mut self, code: &KernelIr, id: FunctionId, item: usize) -> String {
        let (mut passed, mut resources, mut before, mut after) =
            (Vec::new(), Vec::new(), String::new(), String::new());
        for (p, counter, argument) in self.arguments() {
            let ty = &code.module[code.entry].parameters[p].ty;
            let mut coordinate =
                |text: String| self.convert([Scalar::U32, Scalar::Usize], &text, EXACT);
            passed.push(match argument {
                Argument::Output(_) => {
                    before += &format!("var y{p} = own.x{p}[{item}]; ");
                    after += &format!(" own.x{p}[{item}] = y{p};");
                    format!("&y{p}")
                }
                Argument::Input(_) => format!("own.x{p}[{}]", item % self.group_len(p)),
                Argument::Position => coordinate(format!("at[{counter}] + {item}u")),
                Argument::Index(rank) => {
                    let axes: Vec<_> = (counter..counter + rank)
                        .map(|axis| coordinate(format!("at[{axis}]")))
                        .collect();
                    format!("array({})", axes.join(", "))
                }
                Argument::Constant(value) => self.literal(ty, value.bytes()),
                Argument::Uniform(_) | Argument::Value(_) => {
                    let words: Vec<_> = (0..ty.size().div_ceil(4))
                        .map(|word| self.word(Word::Value { argument: p, word }))
                        .collect();
                    self.unpacked(ty, &words)
                }
                Argument::Whole { .. } | Argument::Texture(_) => {
                    resources.push(p);
                    continue;
                }
            });
        }
        let totals = code.module[id].parameters.len() - self.op.arguments().len();
        passed.extend((0..totals).map(|row| format!("row_total{row}")));
        let function = self.function(id, resources, Style { is_relaxed: self.is_trusted, ..EXACT });
        format!("{before}let value = {function}({});{after}", passed.join(", "))
    }

    /// Defines `invoke`, which runs a group, stores what it has changed, and gives the return values.
    fn invoker(&mut self, code: &KernelIr) {
        let (entry, width, counter) =
            (&code.module[code.entry], self.width(), self.results_counter());
        let (group, mut lines, mut stores) =
            (self.type_name(&entry.result.clone().array(width)), String::new(), String::new());
        if self.op.results().is_some() && code.reducer.is_none() {
            stores += &format!(
                " {}(at[{counter}], results);",
                self.putter(Resource::Results, &entry.result, width)
            );
            // A short group writes back what lies after its end, which no other thread of the launch writes.
            if self.variant.has_short_groups {
                let getter = self.getter(Resource::Results, &entry.result, width);
                lines += &format!(
                    "    if at[{}] < {width}u {{ results = {getter}(at[{counter}]); }}\n",
                    counter + 2
                );
            }
        }
        for item in 0..width {
            let invocation = self.invocation(code, code.entry, item);
            lines += &self.guarded(item, format!("{invocation} results[{item}] = value;"));
        }
        for (p, counter, argument) in self.arguments() {
            if let Argument::Output(_) = argument {
                let putter = self.putter(Resource::Argument(p), &entry.parameters[p].ty, width);
                stores += &format!(" {putter}(at[{counter}], own.x{p});");
            }
        }
        // Every thread of a block has the same values, and one stores them once all have loaded theirs.
        if entry.threads.is_some() && !stores.is_empty() {
            stores = format!(" storageBarrier(); if thread == 0u {{{stores} }}");
        }
        self.definitions += &format!(
            "fn invoke(at: At, loaded: Elements) -> {group} {{\n    var own = loaded;\n    var results: {group};\n{lines}   {stores}\n    return results;\n}}\n"
        );
    }

    /// Visits the groups `first`, `first + stride` and so on that exist. All their loads start before the first is used.
    fn visits(&self, nest: &str, origin: &str, visit: &str) -> String {
        let each =
            |line: &dyn Fn(usize) -> String| (0..self.variant.items).map(line).collect::<String>();
        let loads = each(&|item| {
            let group = format!("min(first + {item}u * stride, {nest}_groups() - 1u)");
            format!(
                "    let at{item} = locate_{nest}({group}, {origin}); let own{item} = load(at{item});\n"
            )
        });
        loads
            + &each(&|item| {
                format!(
                    "    if first + {item}u * stride < {nest}_groups() {{ {visit}at{item}, own{item}); }}\n"
                )
            })
    }

    fn map(&mut self) -> String {
        let (items, visits) = (self.variant.items, self.visits("kept", "At()", "invoke("));
        format!(
            "fn run(block: u32) {{\n    let first = block * {items}u * THREADS + thread;\n    let stride = THREADS;\n{visits}}}\n"
        )
    }

    /// Prints a reducer, with `merge_lanes_{name}`. `share_{name}` shows a thread's state to `state_{name}`.
    fn reducer(&mut self, code: &KernelIr, reducer: ReducerIr, name: &str) -> Reducer {
        let ty = &code.module[reducer.start].result;
        let ids = [reducer.start, reducer.lift, reducer.merge, reducer.finish];
        let ([start, lift, merge, finish], state) =
            (ids.map(|id| self.function(id, Vec::new(), EXACT)), self.type_name(ty));
        let states = self.shared_variable(
            format!("states_{name}"),
            &ty.clone().array(self.threads),
            has_bool(ty),
        );
        let (own, other) = (format!("{states}[thread]"), format!("{states}[source]"));
        let (store, load) = match has_bool(ty) {
            true => (self.atomic_store(ty, &own, "state"), self.atomic_load(ty, &other)),
            false => (format!("{own} = state;"), other),
        };
        self.definitions += &format!(
            "fn share_{name}(state: {state}) {{ {store} }}\nfn state_{name}(source: u32) -> {state} {{ return {load}; }}\n"
        );
        self.definitions += &include_str!("merge.wgsl")
            .replace("NAME", name)
            .replace("STATE", &state)
            .replace("MERGE", &merge);
        Reducer { state, start, lift, merge, finish }
    }

    fn value_count(&mut self) -> String {
        let count = self.word(Word::Values);
        self.convert([Scalar::U32, Scalar::Usize], &count, EXACT)
    }

    fn reduction(&mut self, code: &KernelIr, reducer: ReducerIr) -> String {
        let Reducer { state, start, lift, merge, finish } = self.reducer(code, reducer, "sums");
        let ([kept_width, _], items, counter) =
            (self.variant.widths, self.variant.items, self.results_counter());
        for (name, word) in [
            ("lane_bits", Word::LaneBits),
            ("lanes_are_adjacent", Word::LanesAreAdjacent),
            ("blocks_per_part", Word::BlocksPerPart),
            ("parts", Word::Parts),
            ("is_second_pass", Word::IsSecondPass),
        ] {
            self.word_function(name, word);
        }
        let mut inner_step = |nest: usize, counter| {
            self.word(Word::Step { nest, level: self.variant.ranks[nest] - 1, counter })
        };
        let (position_step, result_step) =
            (inner_step(REDUCED, counter + 1), inner_step(KEPT, counter));
        let mut additions = String::new();
        for item in 0..self.width() {
            let (sum, along) = if kept_width > 1 { (item, 0) } else { (0, item) };
            let position = format!("at[{}] + {along}u * {position_step}", counter + 1);
            let position = self.convert([Scalar::U32, Scalar::Usize], &position, EXACT);
            additions += &self.guarded(
                item,
                format!(
                    "(*sums)[{sum}] = merge((*sums)[{sum}], {lift}(values[{item}], {position}));"
                ),
            );
        }
        let (starts, visits) = (
            vec![format!("{start}()"); kept_width].join(", "),
            self.visits("reduced", "origin", "add_group(sums, "),
        );
        let finishes: String = (0..kept_width)
            .map(|item| format!(" finish_sum(sums[{item}], {item}u, share);"))
            .collect();
        let (putter, count) = (
            self.putter(Resource::Results, &code.module[reducer.finish].result, 1),
            self.value_count(),
        );
        let (parts, driver) =
            (self.part_functions(&code.module[reducer.start].result), include_str!("reduce.wgsl"));
        format!(
            "const KEPT_WIDTH = {kept_width}u;
const ITEMS = {items}u;
alias State = {state};
alias Sums = array<State, KEPT_WIDTH>;
fn merge(a: State, b: State) -> State {{ return {merge}(a, b); }}
fn start_sums() -> Sums {{ return Sums({starts}); }}
fn add_group(sums: ptr<function, Sums>, at: At, own: Elements) {{
    let values = invoke(at, own);
{additions}}}
fn accumulate(sums: ptr<function, Sums>, origin: At, first: u32, stride: u32) {{
{visits}}}
fn finish_sums(sums: Sums, share: Share) {{{finishes} }}
fn store_result(state: State, origin: At, item: u32) {{ {putter}(origin[{counter}] + item * {result_step}, array({finish}(state, {count}))); }}
{parts}
{driver}"
        )
    }

    /// `load_part` and `store_part`, for the states that pass from a reduction's first pass to its second.
    fn part_functions(&mut self, state: &Type) -> String {
        let (tensor, words) = (self.binding(Resource::Parts, "u32"), self.packed(state, "state"));
        let places: Vec<_> = (0..words.len())
            .map(|word| format!("{tensor}[part * {}u + {word}u]", words.len()))
            .collect();
        let stores: String =
            places.iter().zip(&words).map(|(place, word)| format!(" {place} = {word};")).collect();
        let loaded = self.unpacked(state, &places);
        format!(
            "fn load_part(part: u32) -> State {{ return {loaded}; }}\nfn store_part(part: u32, state: State) {{{stores} }}"
        )
    }

    /// Neighbouring threads share a row, which they read once for each reduction, mostly from the cache.
    fn rows(&mut self, code: &KernelIr) -> String {
        let (width, count, lane_bits, mut lines) =
            (self.width(), self.value_count(), self.word(Word::LaneBits), String::new());
        let each_group = "for (var group = lane; group < reduced_groups(); group += lanes) {\n    let at = locate_reduced(group, origin);";
        for (row, reduction) in code.row_reductions.iter().enumerate() {
            let Reducer { start, lift, merge, finish, .. } =
                self.reducer(code, reduction.reducer, &row.to_string());
            let total = self.type_name(&code.module[reduction.reducer.finish].result);
            self.definitions += &format!("var<private> row_total{row}: {total};\n");
            lines += &format!(
                "    var state{row} = {start}();\n    {each_group}\n    var own = load(at);\n"
            );
            for item in 0..width {
                let invocation = self.invocation(code, reduction.value, item);
                let position = self.convert(
                    [Scalar::U32, Scalar::Usize],
                    &format!("group * {width}u + {item}u"),
                    EXACT,
                );
                lines += &format!(
                    "    {{ {invocation} state{row} = {merge}(state{row}, {lift}(value, {position})); }}\n"
                );
            }
            lines += &format!(
                "    }}
    state{row} = merge_lanes_{row}(state{row}, lane, lanes, 1u);
    if lane == 0u {{ share_{row}(state{row}); }}
    workgroupBarrier();
    row_total{row} = {finish}(state_{row}(thread - lane), {count});
"
            );
        }
        format!(
            "fn run(block: u32) {{
    let lanes = 1u << {lane_bits};
    let lane = thread & (lanes - 1u);
    let row = block * (THREADS / lanes) + thread / lanes;
    let origin = locate_kept(min(row, kept_groups() - 1u), At());
{lines}    if row >= kept_groups() {{ return; }}
    {each_group}
    invoke(at, load(at));
    }}
}}
"
        )
    }
}
