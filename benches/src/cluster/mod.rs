//! Ranks on this machine: one against no cluster, two against one, and all-reduce against mpi4py. Jobs run in turn, since
//! an idle MPI rank keeps its core busy.

pub mod ranks;

use crate::Outcome;
use crate::timing::{heading, quantile};
use std::collections::BTreeMap;
use std::process::{Command, Stdio};

const ROUNDS: usize = 3;
/// The lengths of the `f32` vectors that are summed.
const LENGTHS: [usize; 6] = [1, 256, 1 << 12, 1 << 16, 1 << 20, 1 << 24];

/// Each round's seconds for each kind of work.
#[derive(Default)]
struct Times(BTreeMap<String, Vec<f64>>);

impl Times {
    /// Runs a job whose first rank prints a name, a tab and seconds on each line.
    fn add(&mut self, launcher: &[String], ranks: usize, program: &[&str]) -> Outcome {
        let mut command = Command::new(&launcher[0]);
        command.args(&launcher[1..]).args(["-n", &ranks.to_string()]).args(program);
        let output = command.env("ACCEL_THREADS", "1").stderr(Stdio::inherit()).output()?;
        if !output.status.success() {
            return Err(format!("{command:?} failed").into());
        }
        for (name, seconds) in
            str::from_utf8(&output.stdout)?.lines().filter_map(|line| line.split_once('\t'))
        {
            self.0.entry(name.into()).or_default().push(seconds.parse()?);
        }
        Ok(())
    }

    /// A virtual machine may put a job's cores near each other or not, which doubles a message's time.
    fn best(&self, name: &str) -> f64 {
        quantile(&mut self.0[name].clone(), 0.0)
    }
}

/// `launcher` is `mpirun` and its options.
pub fn run(launcher: &[String]) -> Outcome {
    let program = std::env::current_exe()?;
    let own = |part| [program.to_str().unwrap_or_default(), "cluster-rank", part];
    let lengths = LENGTHS.map(|len| len.to_string()).join(",");
    let [mut alone, mut one, mut two, mut peer]: [Times; 4] = Default::default();
    alone.add(launcher, 1, &own("overhead"))?;
    for _ in 0..ROUNDS {
        one.add(launcher, 1, &own("scaling"))?;
        two.add(launcher, 2, &own("scaling"))?;
        two.add(launcher, 2, &own("messages"))?;
        peer.add(launcher, 2, &["python3", "-c", include_str!("../../all_reduce.py"), &lengths])?;
    }

    heading(&["Work", "One rank, ms", "No cluster", "Ratio of times"]);
    for name in alone.0.keys().filter_map(|name| name.strip_suffix(ranks::PLAIN)) {
        let [ours, plain] =
            [name, &format!("{name}{}", ranks::PLAIN)].map(|own| alone.best(own) * 1e3);
        println!("| {name} | {ours:.3} | {plain:.3} | {:.3} |", ours / plain);
    }
    heading(&["Work", "One rank, ms", "Two", "Share of linear"]);
    for name in one.0.keys() {
        let [one, two] = [&one, &two].map(|own| own.best(name) * 1e3);
        println!("| {name} | {one:.3} | {two:.3} | {:.2} |", one / two / 2.0);
    }
    heading(&["Bytes", "All-reduce, µs", "mpi4py", "Ratio", "Shift, µs"]);
    for len in LENGTHS {
        let [ours, theirs, shift] = [(&two, "sum"), (&peer, "sum"), (&two, "shift")]
            .map(|(times, name)| times.best(&format!("{name} {len}")) * 1e6);
        println!("| {} | {ours:.2} | {theirs:.2} | {:.2} | {shift:.2} |", 4 * len, theirs / ours);
    }
    Ok(())
}
