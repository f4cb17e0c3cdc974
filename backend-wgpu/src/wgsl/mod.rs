//! Prints a launch as WGSL, which naga translates for each driver.
//!
//! Every name from the source gets a suffix of its kind and number, so that it can be no keyword and has no namesake.

mod blocks;
mod entry;
mod function;
mod numbers;
mod tensors;
mod types;

use crate::schedule::Variant;
use crate::target::Target;
use anyaccel_core::ir::{Effects, FunctionId, Module, Type};
use anyaccel_core::ops::Kernel;
use anyaccel_core::{Error, Result};
use anyaccel_kernels::Substitute;
use std::collections::{HashMap, HashSet};

/// The words at the start of every job: zero, the first block, the end of the blocks, and the place for a fault.
pub(crate) const HEADER_WORDS: usize = 4;
/// What a shader reports in place of a fault if the driver has cut a loop short.
pub(crate) const LOOP_CUT_SHORT: u32 = u32::MAX;

/// A number that the shader reads from its job. A nest is 0 for the kept loops, and 1 for the reduced ones.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Word {
    Groups {
        nest: usize,
    },
    /// In groups, for the innermost loop.
    Count {
        nest: usize,
        level: usize,
    },
    InnerLen {
        nest: usize,
    },
    Step {
        nest: usize,
        level: usize,
        counter: usize,
    },
    /// How many values each result has.
    Values,
    LaneBits,
    LanesAreAdjacent,
    BlocksPerPart,
    Parts,
    IsSecondPass,
    /// The element with index zero.
    Origin(Resource),
    Len {
        argument: usize,
        axis: usize,
    },
    Stride {
        argument: usize,
        axis: usize,
    },
    Value {
        argument: usize,
        word: usize,
    },
}

/// What a storage binding holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Resource {
    Argument(usize),
    Results,
    /// The states that a reduction's first pass leaves.
    Parts,
}

/// A shader's text, and what it must be given.
pub(crate) struct Shader {
    pub source: String,
    pub words: Vec<Word>,
    /// Each with whether it is bound for writing.
    pub resources: Vec<(Resource, bool)>,
    pub reports_faults: bool,
    pub shared_bytes: usize,
}

/// How one function's floats are printed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Style {
    /// Whether the compiler may fuse and reorder their arithmetic.
    is_relaxed: bool,
    /// Whether quotients and roots are the device's own, as they are inside the functions that correct those.
    is_rough: bool,
}

const EXACT: Style = Style { is_relaxed: false, is_rough: false };

struct Printer<'a> {
    target: &'a Target,
    op: &'a Kernel,
    variant: &'a Variant,
    is_trusted: bool,
    threads: usize,
    /// The launch's, and the substitutes that have been needed so far.
    module: Module,
    /// How many functions are the launch's.
    own_functions: usize,
    effects: Vec<Effects>,
    substitutes: Vec<(Substitute, FunctionId)>,
    /// WGSL cannot pass a tensor, so a function is printed once for each list of the arguments that it is given.
    instances: HashMap<(FunctionId, Vec<usize>, Style), String>,
    structs: Vec<(Type, bool)>,
    /// Everything at the top level, in any order, and the names of those parts that are printed on first use.
    definitions: String,
    defined: HashSet<String>,
    words: Vec<Word>,
    resources: Vec<(Resource, bool)>,
    shared_bytes: usize,
    refusal: Option<Error>,
}

pub(crate) fn shader(op: &Kernel, variant: &Variant, target: &Target) -> Result<Shader> {
    let code = op.unrolled_ir()?;
    let mut printer = Printer {
        target,
        op,
        variant,
        is_trusted: code.is_trusted,
        threads: code.module[code.entry].threads.unwrap_or(crate::schedule::THREADS),
        module: code.module.clone(),
        own_functions: code.module.functions.len(),
        effects: code.module.effects(),
        substitutes: Vec::new(),
        instances: HashMap::new(),
        structs: Vec::new(),
        definitions: String::new(),
        defined: HashSet::new(),
        words: Vec::new(),
        resources: Vec::new(),
        shared_bytes: 0,
        refusal: None,
    };
    printer.entry(&code);
    let reports_faults = code.can_fault || target.is_llvmpipe;
    let start = printer.start_of_block();
    let (report, parameters) = (printer.report(reports_faults), printer.builtins());
    let Printer { definitions, defined, words, resources, shared_bytes, refusal, threads, .. } =
        printer;
    let enables = if defined.contains("keep_f64") { "enable wgpu_f64;\n" } else { "" };
    let source = framed(
        target,
        enables,
        &definitions,
        [threads, words.len()],
        [parameters, &start, &report],
    );
    refusal.map_or(Ok(Shader { source, words, resources, reports_faults, shared_bytes }), Err)
}

/// A whole shader round some definitions, one of which is `run(block: u32)`. The last three texts are further
/// parameters of the entry point, and its first and last statements.
pub(crate) fn framed(
    target: &Target,
    enables: &str,
    definitions: &str,
    [threads, words]: [usize; 2],
    [parameters, start, end]: [&str; 3],
) -> String {
    let space = if target.is_llvmpipe { "storage" } else { "uniform" };
    let (prelude, vectors) = (include_str!("prelude.wgsl"), (HEADER_WORDS + words).div_ceil(4));
    format!(
        "{enables}{prelude}
const THREADS = {threads}u;
@group(0) @binding(0) var<{space}> job: array<vec4<u32>, {vectors}>;

{definitions}
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) own: u32{parameters}) {{
    thread = own;
    zero = job[0].x << (own & 1u);
{start}    let block = job[0].y + id.y * grid.x + id.x;
    if block < job[0].z {{ run(block); }}
{end}}}
"
    )
}

/// The text of a job's word, counted from the end of the header.
pub(crate) fn job_word(position: usize) -> String {
    format!("job[{}][{}]", (HEADER_WORDS + position) / 4, (HEADER_WORDS + position) % 4)
}

impl Printer<'_> {
    fn word(&mut self, word: Word) -> String {
        job_word(self.words.iter().position(|&known| known == word).unwrap_or_else(|| {
            self.words.push(word);
            self.words.len() - 1
        }))
    }

    /// Adds a definition unless there is one of this name, and gives the name back.
    fn define(
        &mut self,
        name: impl Into<String>,
        text: impl FnOnce(&mut Self, &str) -> String,
    ) -> String {
        let name = name.into();
        if self.defined.insert(name.clone()) {
            let text = text(self, &name);
            self.definitions.extend([&text, "\n"]);
        }
        name
    }

    fn refuse(&mut self, error: Error) {
        self.refusal.get_or_insert(error);
    }

    /// The name of a substitute's function. `resources` are its tensors.
    fn substitute(
        &mut self,
        substitute: Substitute,
        resources: Vec<usize>,
        style: Style,
    ) -> String {
        let known =
            self.substitutes.iter().find(|(own, _)| *own == substitute).map(|(_, id)| Ok(*id));
        let added = known.unwrap_or_else(|| {
            let id = substitute.add_to(&mut self.module)?;
            self.substitutes.push((substitute, id));
            self.effects = self.module.effects();
            Ok(id)
        });
        added
            .map(|id| self.function(id, resources, style))
            .map_err(|error| self.refuse(error))
            .unwrap_or_default()
    }

    /// The statements that hand a thread's fault to the host.
    fn report(&mut self, reports_faults: bool) -> String {
        if !reports_faults {
            return String::new();
        }
        let binding = self.resources.len() + 1;
        self.definitions += &format!(
            "@group(0) @binding({binding}) var<storage, read_write> faults: array<atomic<u32>>;\n"
        );
        // Once the limit is spent, every loop ends after one round. The compiler may count that as two.
        let canary = format!(
            "    var rounds = 0u;
    loop {{ rounds++; if rounds >= 4u + zero {{ break; }} }}
    if rounds < 4u {{ fault = {LOOP_CUT_SHORT}u; }}
"
        );
        let canary = if self.target.is_llvmpipe { &canary } else { "" };
        format!(
            "{canary}    if fault > {}u {{ atomicMax(&faults[job[0].w], fault); }}\n",
            blocks::ELSEWHERE
        )
    }
}

/// The part of a name that WGSL allows.
fn stem(name: &str) -> String {
    let plain: String = name.chars().filter(|&c| c.is_ascii_alphanumeric() || c == '_').collect();
    let stem = plain.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    if stem.is_empty() { "t".into() } else { stem.into() }
}
