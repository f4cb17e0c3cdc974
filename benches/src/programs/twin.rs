//! A program's twins in `programs.py`.

use crate::Outcome;
use crate::peer::Peer;
use crate::timing::{Rival, race};
use anyaccel::Device;
use anyaccel::ndarray::ArrayD;
use anyaccel::npy::{self, NpzWriter};

pub struct Twins {
    peer: Peer,
    /// Eager PyTorch's result, and its peak of memory on a GPU.
    pub result: ArrayD<f32>,
    pub peak: u64,
    rivals: Vec<String>,
}

impl Twins {
    pub fn start(device: &Device, compiles: bool) -> Outcome<Self> {
        let place = match (device.is_cpu(), compiles) {
            (true, _) => "cpu",
            (false, true) => "gpu",
            (false, false) => "gpu-eager",
        };
        let peer = Peer::start_script(include_str!("../../programs.py"), place)?;
        Ok(Self { peer, result: ArrayD::zeros(vec![]), peak: 0, rivals: Vec::new() })
    }

    pub fn prepare(
        &mut self,
        name: &str,
        inputs: &dyn Fn(&mut NpzWriter) -> anyaccel::Result<()>,
    ) -> Outcome {
        let folder = tempfile::tempdir()?;
        let mut archive = NpzWriter::create(folder.path().join("inputs.npz"))?;
        inputs(&mut archive).and_then(|()| archive.finish())?;
        let reply = self.peer.ask(&format!("prepare {name} {}", folder.path().display()))?;
        let (peak, rivals) = reply.split_once(' ').ok_or("the peer named no rivals")?;
        (self.peak, self.rivals) = (peak.parse()?, rivals.split(' ').map(str::to_owned).collect());
        self.result = npy::read(folder.path().join("result.npy"))?;
        Ok(())
    }

    /// No element may differ by more than this share of the greatest, or of 1 if that is more.
    pub fn check(&self, name: &str, ours: &ArrayD<f32>, tolerance: f32) -> Outcome<f32> {
        let size = self.result.iter().fold(1f32, |size, x| size.max(x.abs()));
        let errors = ours.iter().zip(&self.result).map(|(x, y)| (x - y).abs() / size);
        match errors.max_by(f32::total_cmp) {
            Some(error) if error <= tolerance && ours.len() == self.result.len() => Ok(error),
            error => Err(format!("{name} differs from PyTorch by {error:?}").into()),
        }
    }

    /// Each rival, our seconds in the race against it, and how many times as fast we are.
    pub fn race(&mut self, rounds: usize, ours: Rival<'_>) -> Outcome<Vec<(String, f64, f64)>> {
        let against = |rival: &String| {
            let mut theirs =
                |repeats| Ok(self.peer.ask(&format!("time {rival} {repeats}"))?.parse()?);
            let [ours, theirs] = race(rounds, 0.02, [&mut *ours, &mut theirs])?;
            Ok((rival.replace('_', " "), ours, theirs / ours))
        };
        self.rivals.iter().map(against).collect()
    }
}

/// Such as `2.10 × PyTorch, 1.05 × torch.compile`.
pub fn describe(races: &[(String, f64, f64)]) -> String {
    races
        .iter()
        .map(|(rival, _, ratio)| format!("{ratio:.2} × {rival}"))
        .collect::<Vec<_>>()
        .join(", ")
}
