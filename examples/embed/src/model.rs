//! A model's files, and sentences in batches.

use super::encoder::Encoder;
use crate::Outcome;
use anyaccel::half::{bf16, f16};
use anyaccel::ndarray::{Array1, Array2, ArrayD};
use anyaccel::{Device, Error, ErrorKind, Tensor, TensorRef, concatenate};
use safetensors::{Dtype, SafeTensors};
use std::path::Path;
use tokenizers::{EncodeOptions, Override, Tokenizer, TruncationParams};

pub const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
/// The model's own limit. The rest of a longer sentence is left out.
pub const MAX_TOKENS: usize = 256;
/// A batch has at most this many tokens, padding included.
const BATCH_TOKENS: usize = 1 << 14;

pub struct Model {
    tokenizer: Tokenizer,
    encoder: Encoder,
    device: Device,
}

/// Sentences of similar length share a batch, so that little of it is padding.
pub struct Batches {
    /// The tokens, and whether each is more than padding.
    pub parts: Vec<(Array2<i64>, Array2<bool>)>,
    /// Each sentence's place among all the batches' rows.
    pub places: Array1<i64>,
    /// How many sentences reach the limit.
    pub cut: usize,
}

/// Weights in half precision are widened, so the arithmetic is the same.
fn weights(file: &SafeTensors<'_>, name: &str, device: &Device) -> anyaccel::Result<Tensor<f32>> {
    let invalid = |cause: &dyn std::fmt::Display| {
        Error::new(ErrorKind::InvalidFile, format!("{name}: {cause}"))
    };
    let stored = file.tensor(name).map_err(|cause| invalid(&cause))?;
    let values = match (stored.dtype(), stored.data()) {
        (Dtype::F32, bytes) => bytes.as_chunks().0.iter().map(|&x| f32::from_le_bytes(x)).collect(),
        (Dtype::F16, bytes) => {
            bytes.as_chunks().0.iter().map(|&x| f16::from_le_bytes(x).to_f32()).collect()
        }
        (Dtype::BF16, bytes) => {
            bytes.as_chunks().0.iter().map(|&x| bf16::from_le_bytes(x).to_f32()).collect()
        }
        (other, _) => {
            return Err(invalid(&format!("weights must be F32, F16 or BF16, not {other:?}")));
        }
    };
    device.upload(&ArrayD::from_shape_vec(stored.shape(), values).map_err(|cause| invalid(&cause))?)
}

/// Adds the file's name to an error.
fn from_file<T>(path: &Path, parse: impl FnOnce(Vec<u8>) -> Outcome<T>) -> Outcome<T> {
    let outcome = std::fs::read(path).map_err(Box::from).and_then(parse);
    outcome.map_err(|error| format!("{}: {error}", path.display()).into())
}

impl Model {
    /// The paths are those of the [`FILES`].
    pub fn load([config, tokenizer, tensors]: [&Path; 3], device: &Device) -> Outcome<Self> {
        let (layers, heads, epsilon) = from_file(config, |bytes| {
            let config: serde_json::Value = serde_json::from_slice(&bytes)?;
            if config["model_type"] != "bert" || config["hidden_act"] != "gelu" {
                return Err("this takes only a BERT model with gelu".into());
            }
            let number = |name: &str| {
                config[name].as_f64().filter(|&x| x > 0.0).ok_or(format!("it has no {name}"))
            };
            Ok((
                number("num_hidden_layers")? as usize,
                number("num_attention_heads")?.ceil() as usize,
                number("layer_norm_eps")?,
            ))
        })?;
        let tokenizer = from_file(tokenizer, |bytes| tokenizers::from_bytes(&bytes))?;
        let encoder = from_file(tensors, |bytes| {
            let file = SafeTensors::deserialize(&bytes)?;
            Ok(Encoder::load(&|name| weights(&file, name, device), layers, heads, epsilon)?)
        })?;
        Ok(Self { tokenizer, encoder, device: device.clone() })
    }

    pub fn tokenise(&self, sentences: &[&str]) -> Outcome<Batches> {
        let (mut options, mut truncation) = (EncodeOptions::default(), TruncationParams::default());
        truncation.max_length = MAX_TOKENS;
        (options.padding, options.truncation) = (Override::Off, truncation.into());
        let encodings = self.tokenizer.encode(sentences, &options).wait()?;
        let mut rows: Vec<_> =
            encodings.iter().map(|encoding| encoding.ids()).enumerate().collect();
        rows.sort_by_key(|(_, tokens)| std::cmp::Reverse(tokens.len()));
        let mut places = Array1::zeros(rows.len());
        (0..).zip(&rows).for_each(|(place, &(sentence, _))| places[sentence] = place);
        let (mut parts, mut rest) = (Vec::new(), &rows[..]);
        while let Some(&(_, longest)) = rest.first() {
            // No row is over a third padding.
            let similar = rest.partition_point(|(_, tokens)| 3 * tokens.len() >= 2 * longest.len());
            let batch =
                rest.split_off(..similar.min(BATCH_TOKENS / longest.len())).unwrap_or_default();
            let tokens =
                Array2::from_shape_fn((batch.len(), longest.len()), |(i, j)| batch[i].1.get(j));
            parts.push((
                tokens.map(|token| token.map_or(0, |&id| id.into())),
                tokens.map(Option::is_some),
            ));
        }
        Ok(Batches {
            parts,
            places,
            cut: rows.partition_point(|(_, tokens)| tokens.len() == MAX_TOKENS),
        })
    }

    /// A row for each sentence.
    pub fn embed(&self, batches: &Batches) -> anyaccel::Result<Tensor<f32>> {
        let embed = |(tokens, mask): &(Array2<i64>, Array2<bool>)| {
            self.encoder.embed(&self.device.upload(tokens)?, &self.device.upload(mask)?)
        };
        let parts = batches.parts.iter().map(embed).collect::<anyaccel::Result<Vec<_>>>()?;
        let parts: Vec<&TensorRef<f32>> = parts.iter().map(|part| &**part).collect();
        concatenate(&parts, 0)?.take(&*self.device.upload(&batches.places)?, 0)
    }
}
