//! Runs a test's body in a fresh process, for cases about the environment, loading, fork and exit.

use std::ffi::OsStr;
use std::io::{Read, Seek};
use std::process::Command;
use std::time::{Duration, Instant};

const IS_CHILD: &str = "ANYACCEL_TEST_CHILD";
const EMULATOR: &str = "ANYACCEL_TEST_EMULATOR";
const FINISHED: &str = "the child's body ran to its end";
/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Child(pub Command);

/// In the test process, calls `parent`, which sets a child up and runs it. In the child, calls `body`.
pub fn in_child<F: FnOnce(&mut Child)>(parent: F, body: impl FnOnce()) {
    if std::env::var_os(IS_CHILD).is_some() {
        // As under `panic = "abort"`, even a panic that would be caught ends the process.
        std::panic::set_hook(Box::new(|panic| {
            eprintln!("{panic}");
            std::process::abort();
        }));
        body();
        return println!("{FINISHED}");
    }
    // A closure's type is named after the test that holds it.
    let test =
        std::any::type_name::<F>().trim_start_matches("suite::").trim_end_matches("::{{closure}}");
    let program = std::env::current_exe().unwrap();
    // An emulator does not follow a program into its children.
    let mut command = Command::new(std::env::var_os(EMULATOR).unwrap_or(program.clone().into()));
    command.args(std::env::var_os(EMULATOR).map(|_| program));
    command.args(["--exact", test, "--nocapture", "--include-ignored"]).env(IS_CHILD, "1");
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("ACCEL"))
    {
        if name != "ACCEL_CUDA_PATH" {
            command.env_remove(name);
        }
    }
    // A child meets no Vulkan driver, as those write to stderr.
    command.envs(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"].map(|name| (name, "/nonexistent.json")));
    parent(&mut Child(command));
}

impl Child {
    pub fn env(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.0.env(name, value);
        self
    }

    /// Another child with the same settings, to run at the same time.
    #[cfg(all(target_os = "linux", feature = "cuda"))]
    pub fn duplicate(&self) -> Self {
        let mut command = Command::new(self.0.get_program());
        command.args(self.0.get_args());
        for (name, value) in self.0.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        Self(command)
    }

    /// The child must run its body, write nothing to stderr and exit with 0.
    pub fn run(&mut self) {
        let mut files = [0; 2].map(|_| tempfile::tempfile().unwrap());
        let command =
            self.0.stdout(files[0].try_clone().unwrap()).stderr(files[1].try_clone().unwrap());
        let (mut child, start) = (command.spawn().unwrap(), Instant::now());
        while child.try_wait().unwrap().is_none() {
            if start.elapsed() > PATIENCE {
                child.kill().unwrap();
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        let [stdout, stderr] = files.each_mut().map(|file| {
            let mut text = String::new();
            file.rewind().and_then(|()| file.read_to_string(&mut text)).unwrap();
            text
        });
        let status = child.wait().unwrap();
        assert!(
            status.success() && stdout.contains(FINISHED) && stderr.is_empty(),
            "{:?}: {status}\n{stdout}\n{stderr}",
            self.0
        );
    }
}

/// A value that the parent passed with [`Child::env`].
pub fn given(name: &str) -> String {
    std::env::var(name).unwrap()
}
