//! The model's files, from the Hugging Face hub or its cache on this machine.

use crate::Outcome;
use hf_hub::HFClientSync;
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use indicatif::{ProgressBar, ProgressStyle};
use std::path::PathBuf;

const OWNER: &str = "sentence-transformers";
const NAME: &str = "all-MiniLM-L6-v2";

struct Bar(ProgressBar);

impl ProgressHandler for Bar {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        match event {
            DownloadEvent::Start { total_bytes, .. } => self.0.set_length(*total_bytes),
            DownloadEvent::Progress { files } => {
                files.iter().for_each(|file| self.0.set_position(file.bytes_completed))
            }
            DownloadEvent::AggregateProgress { bytes_completed, .. } => {
                self.0.set_position(*bytes_completed)
            }
            DownloadEvent::Complete => self.0.finish_and_clear(),
        }
    }
}

pub fn fetch(file: &'static str) -> Outcome<PathBuf> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes} of {total_bytes}")?;
    let bar = Bar(ProgressBar::no_length().with_style(style).with_message(file));
    let download = || {
        HFClientSync::new()?.model(OWNER, NAME).download_file().filename(file).progress(bar).send()
    };
    download().map_err(|error| {
        format!("fetching {file} of {OWNER}/{NAME}: {error}. Or name a folder with --model").into()
    })
}
