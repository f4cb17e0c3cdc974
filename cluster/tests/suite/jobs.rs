//! Starts the running test again, as the ranks of a job on this machine.

use anyaccel_cluster::Cluster;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

/// What a rank is to do. Only ranks have it.
const CASE: &str = "ANYACCEL_TEST_CASE";
const FOLDER: &str = "ANYACCEL_TEST_FOLDER";
/// A job that takes this long has hung.
const LIMIT: Duration = Duration::from_secs(300);

pub struct Launcher {
    program: &'static str,
    pub is_open_mpi: bool,
}

/// Past the harness, which hides what a passing test prints.
pub fn announce(message: &str) {
    std::io::stderr().write_all(format!("\n[cluster] {message}\n").as_bytes()).unwrap();
}

/// One of each family that is installed.
pub fn launchers() -> &'static [Launcher] {
    static FOUND: OnceLock<Vec<Launcher>> = OnceLock::new();
    let found = FOUND.get_or_init(|| {
        let mut found = Vec::<Launcher>::new();
        for program in ["mpirun.mpich", "mpirun.openmpi", "mpirun"] {
            let Ok(version) = Command::new(program).arg("--version").output() else { continue };
            let is_open_mpi = String::from_utf8_lossy(&version.stdout).contains("Open");
            if version.status.success()
                && found.iter().all(|known| known.is_open_mpi != is_open_mpi)
            {
                found.push(Launcher { program, is_open_mpi });
            }
        }
        found
    });
    if found.is_empty() {
        announce(&format!("SKIPPED, for there is no mpirun: several ranks in {}", test_name()));
    }
    found
}

fn test_name() -> String {
    std::thread::current().name().unwrap().to_owned()
}

/// In a rank, the case that its job was given.
pub fn case() -> Option<String> {
    std::env::var(CASE).ok()
}

/// In a rank, a folder that its job shares.
pub fn folder() -> PathBuf {
    std::env::var_os(FOLDER).unwrap().into()
}

pub struct Outcome {
    pub succeeded: bool,
    pub output: String,
}

impl Outcome {
    #[track_caller]
    pub fn assert(&self, succeeded: bool, words: &[&str]) {
        let has_words = words.iter().all(|word| self.output.contains(word));
        assert!(self.succeeded == succeeded && has_words, "wanted {words:?} in:\n{}", self.output);
    }
}

/// One rank for each entry, which has its variables, such as `ACCEL=cpu`. With no launcher there is one.
pub fn run(launcher: Option<&Launcher>, case: &str, ranks: &[&str]) -> Outcome {
    // Jobs would fight for the cores.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = anyaccel_core::lock(&TURN);
    let (folder, program) = (tempfile::tempdir().unwrap(), std::env::current_exe().unwrap());
    let mut command =
        Command::new(launcher.map_or(program.as_os_str(), |own| own.program.as_ref()));
    for (rank, variables) in ranks.iter().map(|own| own.split_whitespace()).enumerate() {
        if launcher.is_some() {
            command.args((rank > 0).then_some(":")).args(["-n", "1", "env"]).args(variables);
            // NCCL refuses two ranks on one GPU of one host.
            command.arg(format!("NCCL_HOSTID=rank-{rank}")).arg(&program);
        } else {
            command.envs(variables.filter_map(|own| own.split_once('=')));
        }
        command.args(["--exact", &test_name(), "--include-ignored", "--nocapture"]);
    }
    command.env(CASE, case).env(FOLDER, folder.path()).env("RUST_BACKTRACE", "0").envs([
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
        ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
        ("OMPI_MCA_btl_tcp_if_include", "lo"),
        ("NCCL_SOCKET_IFNAME", "lo"),
        ("UCX_TLS", "self,sm"),
    ]);
    finish(command, &folder.path().join("output"))
}

fn finish(mut command: Command, log: &Path) -> Outcome {
    let file = std::fs::File::create(log).unwrap();
    let mut job = command
        .stdin(Stdio::null())
        .stderr(file.try_clone().unwrap())
        .stdout(file)
        .spawn()
        .unwrap();
    let (start, output) =
        (Instant::now(), || String::from_utf8_lossy(&std::fs::read(log).unwrap()).into_owned());
    loop {
        if let Some(status) = job.try_wait().unwrap() {
            return Outcome {
                succeeded: status.success(),
                output: format!("{command:?}\n{}", output()),
            };
        }
        if start.elapsed() > LIMIT {
            // A launcher that is asked to end takes its ranks with it.
            Command::new("kill")
                .arg(job.id().to_string())
                .status()
                .and_then(|_| job.wait())
                .unwrap();
            panic!("{command:?} hung:\n{}", output());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Runs `body` alone, and on 1 to 4 ranks. Unless `ACCEL` chooses, some ranks have simulated GPUs and some the CPU.
pub fn on_every_size(body: impl FnOnce(&Cluster)) {
    if case().is_some() {
        let cluster = Cluster::join().unwrap();
        body(&cluster);
        return println!("passed as {cluster}");
    }
    let (cpu, sim) = ("ACCEL=cpu", "ACCEL=sim:1");
    let jobs: [&[&str]; 4] = match std::env::var_os("ACCEL") {
        Some(_) => [&[""], &["", ""], &["", cpu, ""], &[""; 4]],
        None => [&[sim], &[cpu, cpu], &[cpu, sim, cpu], &[sim, cpu, cpu, sim]],
    };
    run(None, "", &[""]).assert(true, &["passed as rank 0 of 1", "alone"]);
    for (launcher, ranks) in
        launchers().iter().flat_map(|launcher| jobs.map(|ranks| (launcher, ranks)))
    {
        let (outcome, size) = (run(Some(launcher), "", ranks), ranks.len());
        (0..size)
            .for_each(|rank| outcome.assert(true, &[&format!("passed as rank {rank} of {size}")]));
        let line = outcome.output.lines().find_map(|line| line.split_once("passed as ")).unwrap().1;
        announce(&format!("covered: {line}"));
    }
}
