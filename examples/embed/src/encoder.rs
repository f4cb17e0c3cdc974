//! A BERT encoder, whose mean over a sentence's tokens is that sentence's embedding.

use anyaccel::ndarray::s;
use anyaccel::{
    AttentionOptions, Keep, Result, Tensor, TensorRef, attention_with, concatenate, formula,
};
use std::f32::consts::FRAC_1_SQRT_2;

/// Gives the weights that have a name in the model's file.
pub type Weights<'a> = &'a dyn Fn(&str) -> Result<Tensor<f32>>;

struct Affine {
    weight: Tensor<f32>,
    bias: Tensor<f32>,
}

impl Affine {
    fn load(weights: Weights<'_>, name: &str) -> Result<Self> {
        Ok(Self {
            weight: weights(&format!("{name}.weight"))?,
            bias: weights(&format!("{name}.bias"))?,
        })
    }

    fn project(&self, x: &TensorRef<f32>) -> Result<Tensor<f32>> {
        formula!(x.matmul(&self.weight.t()) + self.bias)
    }
}

struct Layer {
    /// The queries', keys' and values' projections, as one.
    inputs: Affine,
    output: Affine,
    first_norm: Affine,
    widen: Affine,
    narrow: Affine,
    second_norm: Affine,
}

pub struct Encoder {
    words: Tensor<f32>,
    positions: Tensor<f32>,
    norm: Affine,
    layers: Vec<Layer>,
    heads: usize,
    epsilon: f64,
}

fn gelu(x: Tensor<f32>) -> Result<Tensor<f32>> {
    formula!(x / 2 * (1 + (x * FRAC_1_SQRT_2).erf()))
}

impl Encoder {
    pub fn load(weights: Weights<'_>, layers: usize, heads: usize, epsilon: f64) -> Result<Self> {
        let layer = |number: usize| {
            let part =
                |name: &str| Affine::load(weights, &format!("encoder.layer.{number}.{name}"));
            let (q, k, v) = (
                part("attention.self.query")?,
                part("attention.self.key")?,
                part("attention.self.value")?,
            );
            Ok(Layer {
                inputs: Affine {
                    weight: concatenate(&[&q.weight, &k.weight, &v.weight], 0)?,
                    bias: concatenate(&[&q.bias, &k.bias, &v.bias], 0)?,
                },
                output: part("attention.output.dense")?,
                first_norm: part("attention.output.LayerNorm")?,
                widen: part("intermediate.dense")?,
                narrow: part("output.dense")?,
                second_norm: part("output.LayerNorm")?,
            })
        };
        let table = |name: &str| weights(&format!("embeddings.{name}_embeddings.weight"));
        Ok(Self {
            words: table("word")?,
            // Every token is of the first type.
            positions: formula!(table("position") + table("token_type").slice(s![0, ..]))?,
            norm: Affine::load(weights, "embeddings.LayerNorm")?,
            layers: (0..layers).map(layer).collect::<Result<_>>()?,
            heads,
            epsilon,
        })
    }

    /// A vector of length 1 for each row of tokens. The mask is false for those that only pad their row.
    pub fn embed(&self, tokens: &TensorRef<i64>, mask: &TensorRef<bool>) -> Result<Tensor<f32>> {
        let places = self.positions.slice(s![..tokens.shape()[1], ..])?;
        let mut x = self.normalise(&self.norm, formula!(self.words.take(tokens, 0) + places)?)?;
        for layer in &self.layers {
            let attended = self.attend(layer, &x, mask)?;
            x =
                self.normalise(&layer.first_norm, formula!(x + layer.output.project(&attended))?)?;
            let hidden = gelu(layer.widen.project(&x)?)?;
            x = self.normalise(&layer.second_norm, formula!(x + layer.narrow.project(&hidden))?)?;
        }
        let sums = mask.insert_axis(2)?.select(&x, 0.0)?.sum_axes([1])?;
        formula!(sums / sums.norm_axes(Keep([1])))
    }

    fn normalise(&self, norm: &Affine, x: Tensor<f32>) -> Result<Tensor<f32>> {
        x.layer_norm(&norm.weight, &norm.bias, self.epsilon)
    }

    fn attend(
        &self,
        layer: &Layer,
        x: &TensorRef<f32>,
        mask: &TensorRef<bool>,
    ) -> Result<Tensor<f32>> {
        let (sentences, tokens, width) = (x.shape()[0], x.shape()[1], x.shape()[2]);
        let inputs = layer.inputs.project(x)?.into_shape([
            sentences,
            tokens,
            3,
            self.heads,
            width / self.heads,
        ])?;
        let by_head = |part: usize| inputs.slice(s![.., .., part, .., ..])?.permute([0, 2, 1, 3]);
        let (queries, keys, values) = (by_head(0)?, by_head(1)?, by_head(2)?);
        let mask = mask.reshape([sentences, 1, 1, tokens])?;
        let heads = attention_with(&queries, &keys, &values, &AttentionOptions::new().mask(&mask))?;
        heads.permute([0, 2, 1, 3])?.try_clone()?.into_shape(x.shape())
    }
}
