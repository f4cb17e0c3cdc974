//! Reads subscripts such as `bij,bjk->bik`. A *label* is the number of a letter, or of an axis under `...`.

use crate::Result;
use anyaccel_core::{Dims, MAX_RANK, bail};

/// The axes under `...` come first, aligned at their ends, and then the letters in the order of their codes.
pub(super) const LABELS: usize = MAX_RANK + 52;
const LETTERS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

pub(super) type Labels = Dims<usize>;

pub(super) struct Subscripts {
    pub inputs: Vec<Labels>,
    pub output: Labels,
    /// Each label's length, which an axis of length 1 is broadcast to.
    pub lens: [usize; LABELS],
}

fn name(label: usize) -> &'static str {
    label.checked_sub(MAX_RANK).map_or("...", |letter| &LETTERS[letter..=letter])
}

/// The labels before a term's `...`, and those after it if it has one.
fn read_term(term: &str) -> Result<(Vec<usize>, Option<Vec<usize>>)> {
    let letters = |text: &str| -> Result<Vec<usize>> {
        let label = |letter: char| match LETTERS.find(letter) {
            Some(position) => Ok(MAX_RANK + position),
            None => {
                bail!(InvalidArgument, "{letter:?} is not a letter, or a part of one `...` or `->`")
            }
        };
        text.chars().filter(|letter| !letter.is_whitespace()).map(label).collect()
    };
    match term.split_once("...") {
        Some((before, after)) => Ok((letters(before)?, Some(letters(after)?))),
        None => Ok((letters(term)?, None)),
    }
}

fn with_unnamed(before: Vec<usize>, unnamed: usize, after: Option<Vec<usize>>) -> Result<Labels> {
    let all =
        before.into_iter().chain(MAX_RANK - unnamed..MAX_RANK).chain(after.unwrap_or_default());
    Dims::checked(&all.collect::<Vec<_>>())
}

impl Subscripts {
    pub(super) fn new(text: &str, shapes: &[&[usize]]) -> Result<Self> {
        let (terms, output) =
            text.split_once("->").map_or((text, None), |(terms, output)| (terms, Some(output)));
        let count = terms.split(',').count();
        if count != shapes.len() {
            bail!(
                InvalidArgument,
                "there are subscripts for {count} operands, but {} are given",
                shapes.len()
            );
        }
        let (mut inputs, mut lens, mut uses, mut most_unnamed) =
            (Vec::new(), [1; LABELS], [0; LABELS], 0);
        for (term, &shape) in terms.split(',').zip(shapes) {
            let (before, after) = read_term(term)?;
            let named = before.len() + after.as_ref().map_or(0, Vec::len);
            let Some(unnamed) =
                shape.len().checked_sub(named).filter(|&unnamed| unnamed == 0 || after.is_some())
            else {
                bail!(
                    InvalidShape,
                    "`{}` names {named} axes, but its operand has shape {shape:?}",
                    term.trim()
                )
            };
            let labels = with_unnamed(before, unnamed, after)?;
            for (axis, (&label, &len)) in labels.iter().zip(shape).enumerate() {
                let diagonal = (0..axis)
                    .find(|&earlier| labels[earlier] == label)
                    .map(|earlier| shape[earlier]);
                if diagonal
                    .map_or(len != 1 && lens[label] != 1 && lens[label] != len, |own| own != len)
                {
                    bail!(
                        InvalidShape,
                        "`{}` has the lengths {} and {len}",
                        name(label),
                        diagonal.unwrap_or(lens[label])
                    );
                }
                (lens[label], uses[label]) =
                    (if len == 1 { lens[label] } else { len }, uses[label] + 1);
            }
            most_unnamed = most_unnamed.max(unnamed);
            inputs.push(labels);
        }
        let (before, after) = match output {
            Some(term) => read_term(term)?,
            None => {
                (Vec::new(), Some((MAX_RANK..LABELS).filter(|&label| uses[label] == 1).collect()))
            }
        };
        if most_unnamed > 0 && after.is_none() {
            bail!(
                InvalidArgument,
                "the output needs a `...` for the {most_unnamed} axes that the inputs' stands for"
            );
        }
        let output = with_unnamed(before, most_unnamed, after)?;
        for (axis, &label) in output.iter().enumerate() {
            if uses[label] == 0 {
                bail!(InvalidArgument, "the output has `{}`, which no input has", name(label));
            } else if output[..axis].contains(&label) {
                bail!(InvalidArgument, "the output has `{}` twice", name(label));
            }
        }
        Ok(Self { inputs, output, lens })
    }
}
