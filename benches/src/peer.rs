//! A Python process that runs the peers' side of a benchmark, in turns with ours.

use crate::Outcome;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

pub struct Peer {
    process: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
}

impl Peer {
    /// Starts `python3`, and prints the peers' versions.
    pub fn start() -> Outcome<Self> {
        Self::start_on("gpu")
    }

    /// `place` is `gpu` or `cpu`.
    pub fn start_on(place: &str) -> Outcome<Self> {
        Self::start_script(include_str!("../peer.py"), place)
    }

    pub fn start_script(script: &str, place: &str) -> Outcome<Self> {
        let mut command = Command::new("python3");
        command.args(["-u", "-c", script, place]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().map_err(|error| format!("starting python3: {error}"))?;
        let (requests, replies) =
            process.stdin.take().zip(process.stdout.take()).ok_or("python3 has no pipes")?;
        let mut peer = Self { process, requests, replies: BufReader::new(replies) };
        println!("{}", peer.ask("versions")?);
        Ok(peer)
    }

    /// Sends one line of the script's protocol.
    pub fn ask(&mut self, request: &str) -> Outcome<String> {
        writeln!(self.requests, "{request}")?;
        let mut reply = String::new();
        if self.replies.read_line(&mut reply)? == 0 {
            return Err(format!(
                "python3 ended at {request:?}; the peers are SciPy, PyTorch and for a GPU CuPy"
            )
            .into());
        }
        Ok(reply.trim().to_owned())
    }

    /// The seconds that the prepared work takes when it is done so many times.
    pub fn time(&mut self, repeats: usize) -> Outcome<f64> {
        Ok(self.ask(&format!("time {repeats}"))?.parse()?)
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
