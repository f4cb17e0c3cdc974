//! Embeds the lines of a text with sentence-transformers/all-MiniLM-L6-v2, and finds those nearest in meaning to a query.
//!
//! `cargo run --release --manifest-path examples/embed/Cargo.toml -- "which machines does it run on?" --text README.md`

mod encoder;
mod hub;
mod model;

use anyaccel::Device;
use clap::Parser;
use encoding_rs_io::DecodeReaderBytesBuilder;
use model::{FILES, MAX_TOKENS, Model};
use std::io::read_to_string;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Finds the lines of a text that are nearest in meaning to each query.
#[derive(Parser)]
struct Arguments {
    /// What to look for.
    #[arg(default_value = "What happens if there is no graphics card?")]
    queries: Vec<String>,
    /// A file with a sentence on each line. The default is the library's guide.
    #[arg(long)]
    text: Option<PathBuf>,
    /// A folder with config.json, tokenizer.json and model.safetensors, in f32 or f16. Without it, the model is fetched
    /// from its hub once (90 MB).
    #[arg(long)]
    model: Option<PathBuf>,
    /// How many lines to show for each query.
    #[arg(long, default_value_t = 3)]
    top: usize,
    /// A .npy file for the lines' embeddings.
    #[arg(long)]
    save: Option<PathBuf>,
}

fn main() -> ExitCode {
    run(Arguments::parse())
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn read_text(path: &Path) -> Outcome<String> {
    let read = || read_to_string(DecodeReaderBytesBuilder::new().build(std::fs::File::open(path)?));
    read().map_err(|error| format!("{}: {error}", path.display()).into())
}

fn run(arguments: Arguments) -> Outcome {
    let text = arguments
        .text
        .as_deref()
        .map_or(Ok(include_str!("../../../docs/guide.md").into()), read_text)?;
    let lines: Vec<_> =
        text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()).collect();
    if lines.is_empty() {
        return Err("the text has no lines".into());
    }
    let find = |file| {
        arguments.model.as_ref().map_or_else(|| hub::fetch(file), |folder| Ok(folder.join(file)))
    };
    let (paths, device) = ([find(FILES[0])?, find(FILES[1])?, find(FILES[2])?], Device::auto()?);
    let model = Model::load(paths.each_ref().map(PathBuf::as_path), &device)?;
    println!("{} lines, on {device}", lines.len());

    let embed = |sentences: &[&str]| -> Outcome<_> {
        let batches = model.tokenise(sentences)?;
        if batches.cut > 0 {
            println!("only the first {MAX_TOKENS} tokens of {} long lines count", batches.cut);
        }
        Ok(model.embed(&batches)?)
    };
    let (corpus, queries) =
        (embed(&lines)?, embed(&Vec::from_iter(arguments.queries.iter().map(String::as_str)))?);
    if !corpus.is_finite()?.all()?.item()? {
        return Err("the embeddings are not finite, so the weights are damaged".into());
    }
    if let Some(path) = &arguments.save {
        anyaccel::npy::write(path, &corpus.download()?)?;
    }
    let (scores, best) = queries.matmul(&corpus.t())?.top_k(arguments.top.min(lines.len()), 1)?;
    let (scores, best) = (scores.download()?, best.download()?);
    for (query, (scores, best)) in
        arguments.queries.iter().zip(scores.outer_iter().zip(best.outer_iter()))
    {
        println!("\n{query}");
        scores
            .iter()
            .zip(best)
            .for_each(|(score, &line)| println!("  {score:.4}  {}", lines[line as usize]));
    }
    Ok(())
}
