//! A file as numbered lines of words.

use crate::{Error, Result};
use anyaccel_core::error;
use std::fmt::Display;
use std::io::{BufRead, Read};
use std::str::SplitWhitespace;

/// The format allows 1,024 bytes. This bounds the memory that a file of another kind can take.
const LONGEST_LINE: usize = 1 << 20;
/// The characters of a word that an error repeats.
const QUOTED: usize = 40;

fn error_at(line: usize, problem: impl Display) -> Error {
    error!(InvalidFile, "line {line}: {problem}")
}

pub(super) struct Lines<'a> {
    source: &'a mut dyn BufRead,
    bytes: Vec<u8>,
    text: String,
    number: usize,
}

impl<'a> Lines<'a> {
    pub(super) fn new(source: &'a mut dyn BufRead) -> Self {
        Self { source, bytes: Vec::new(), text: String::new(), number: 0 }
    }

    /// A problem at the last line that was read.
    pub(super) fn error(&self, problem: impl Display) -> Error {
        error_at(self.number.max(1), problem)
    }

    /// The next line that is not blank.
    pub(super) fn next_text(&mut self) -> Result<Option<Line<'_>>> {
        self.next_where(|text| !text.is_empty())
    }

    /// The next line that is neither blank nor a comment.
    pub(super) fn next_data(&mut self) -> Result<Option<Line<'_>>> {
        self.next_where(|text| !text.is_empty() && !text.starts_with('%'))
    }

    fn next_where(&mut self, is_wanted: fn(&str) -> bool) -> Result<Option<Line<'_>>> {
        loop {
            self.bytes.clear();
            match self.source.take(LONGEST_LINE as u64).read_until(b'\n', &mut self.bytes) {
                Ok(0) => return Ok(None),
                Ok(_) => self.number += 1,
                Err(cause) => return Err(error_at(self.number + 1, cause)),
            }
            // Comments come in any encoding, and nothing else is more than ASCII.
            let text = String::from_utf8_lossy(&self.bytes);
            let text = text.trim_start_matches('\u{feff}').trim();
            if text.starts_with('%') && text.contains('\r') {
                return Err(
                    self.error("a line ends in a carriage return alone, where it needs LF or CRLF")
                );
            }
            if self.bytes.len() == LONGEST_LINE {
                return Err(self.error("the line is 1 MiB or longer"));
            }
            if is_wanted(text) {
                text.clone_into(&mut self.text);
                return Ok(Some(Line { words: self.text.split_whitespace(), number: self.number }));
            }
        }
    }
}

/// The words of a line that are still to be read. `name` says what a word should be.
pub(super) struct Line<'a> {
    words: SplitWhitespace<'a>,
    number: usize,
}

impl<'a> Line<'a> {
    pub(super) fn error(&self, problem: impl Display) -> Error {
        error_at(self.number, problem)
    }

    fn wrong(&self, name: &str, word: &str, expected: impl Display) -> Error {
        self.error(format_args!("the {name} is {}, not {expected}", quoted(word)))
    }

    pub(super) fn word(&mut self, name: &str) -> Result<&'a str> {
        self.words.next().ok_or_else(|| self.error(format_args!("the {name} is missing")))
    }

    pub(super) fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let word = self.word(name)?;
        let found = choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(word));
        let names = || choices.iter().map(|choice| choice.0).collect::<Vec<_>>().join(" or ");
        found.map(|choice| choice.1).ok_or_else(|| self.wrong(name, word, names()))
    }

    pub(super) fn count(&mut self, name: &str, most: usize) -> Result<usize> {
        let word = self.word(name)?;
        let count = word.parse().ok().filter(|&count| count <= most);
        count.ok_or_else(|| {
            self.wrong(name, word, format_args!("a whole number up to the limit of {most}"))
        })
    }

    /// The file counts from 1, and the result from 0.
    pub(super) fn index(&mut self, name: &str, len: usize) -> Result<usize> {
        let word = self.word(name)?;
        let index = word.parse::<usize>().ok().filter(|index| (1..=len).contains(index));
        index
            .map(|index| index - 1)
            .ok_or_else(|| self.wrong(name, word, format_args!("a whole number from 1 to {len}")))
    }

    pub(super) fn number(&mut self, name: &str) -> Result<f64> {
        let word = self.word(name)?;
        // Fortran writes 1.5D+03.
        match word.parse::<f64>().or_else(|_| word.replace(['d', 'D'], "e").parse()) {
            Ok(number) if number.is_finite() || !word.contains(|c: char| c.is_ascii_digit()) => {
                Ok(number)
            }
            Ok(_) => Err(self.wrong(name, word, "within the range of f64")),
            Err(_) => Err(self.wrong(name, word, "a number")),
        }
    }

    /// Only a comment may follow.
    pub(super) fn end(&mut self) -> Result<()> {
        match self.words.next().filter(|word| !word.starts_with('%')) {
            Some(word) => Err(self.error(format_args!(
                "{} comes after all that the header allows here",
                quoted(word)
            ))),
            None => Ok(()),
        }
    }
}

fn quoted(word: &str) -> String {
    format!("{:?}", word.chars().take(QUOTED).collect::<String>())
}
