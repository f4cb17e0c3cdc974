//! The banner and the size line.

use super::lines::{Line, Lines};
use crate::Result;
use num_complex::Complex64;

/// A side may exceed what the entries can account for by this much. The header alone then never
/// commits a program to more than a few hundred megabytes.
const FREE_SIDE: usize = 1 << 24;
const SIDE_PER_ENTRY: usize = 16;
const MOST: usize = i32::MAX as usize - 1;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Numbers {
    Real,
    Complex,
    Pattern,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

impl Symmetry {
    /// The element across the diagonal, if that is left out.
    pub(super) fn mirror(self, value: Complex64) -> Option<Complex64> {
        match self {
            Self::General => None,
            Self::Symmetric => Some(value),
            Self::Skew => Some(-value),
            Self::Hermitian => Some(value.conj()),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub is_array: bool,
    pub numbers: Numbers,
    pub symmetry: Symmetry,
    pub shape: [usize; 2],
    pub entries: usize,
}

impl Header {
    pub(super) fn parse(lines: &mut Lines<'_>) -> Result<Self> {
        let Some(mut banner) = lines.next_text()? else {
            return Err(lines.error("the file is empty"));
        };
        let (is_array, numbers, symmetry) = parse_banner(&mut banner)?;
        let Some(mut line) = lines.next_data()? else {
            return Err(lines.error("the file ends before the matrix's size"));
        };
        let shape @ [rows, columns] =
            [line.count("number of rows", MOST)?, line.count("number of columns", MOST)?];
        if symmetry != Symmetry::General && rows != columns {
            return Err(line.error(format_args!(
                "a matrix with a symmetry is square, not {rows} × {columns}"
            )));
        }
        let entries = match symmetry {
            _ if !is_array => line.count("number of entries", MOST)?,
            Symmetry::General => rows.saturating_mul(columns),
            Symmetry::Skew => rows.saturating_mul(rows.saturating_sub(1)) / 2,
            _ => rows.saturating_mul(rows + 1) / 2,
        };
        line.end()?;
        if entries > MOST {
            return Err(line.error(format_args!(
                "a {rows} × {columns} array has more than the limit of {MOST} entries"
            )));
        }
        let longest = entries.saturating_mul(SIDE_PER_ENTRY).saturating_add(FREE_SIDE);
        if rows.max(columns) > longest {
            return Err(line.error(format_args!("{rows} × {columns} is too large for {entries} entries: the limit is {longest} rows or columns")));
        }
        Ok(Self { is_array, numbers, symmetry, shape, entries })
    }

    /// Where an array file's values go: down each column, from the diagonal if there is a symmetry.
    pub(super) fn array_places(self) -> Option<impl Iterator<Item = [usize; 2]>> {
        let top = move |column: usize| match self.symmetry {
            Symmetry::General => 0,
            Symmetry::Skew => column + 1,
            _ => column,
        };
        let down = move |column: usize| (top(column)..self.shape[0]).map(move |row| [row, column]);
        self.is_array.then(|| (0..self.shape[1]).flat_map(down))
    }
}

fn parse_banner(line: &mut Line<'_>) -> Result<(bool, Numbers, Symmetry)> {
    if !line.word("banner")?.trim_start_matches('%').eq_ignore_ascii_case("MatrixMarket") {
        return Err(line.error("the file does not start with %%MatrixMarket. It must be UTF-8, or UTF-16 with a byte order mark, and plain or compressed by gzip; unpack any archive"));
    }
    line.choice("object", &[("matrix", ())])?;
    let is_array = line.choice("format", &[("coordinate", false), ("array", true)])?;
    let numbers = line.choice(
        "field",
        &[
            ("real", Numbers::Real),
            ("double", Numbers::Real),
            ("integer", Numbers::Real),
            ("unsigned-integer", Numbers::Real),
            ("complex", Numbers::Complex),
            ("pattern", Numbers::Pattern),
        ],
    )?;
    let symmetry = line.choice(
        "symmetry",
        &[
            ("general", Symmetry::General),
            ("symmetric", Symmetry::Symmetric),
            ("skew-symmetric", Symmetry::Skew),
            ("hermitian", Symmetry::Hermitian),
        ],
    )?;
    if is_array && numbers == Numbers::Pattern {
        return Err(line.error("an array has values, so its field cannot be pattern"));
    }
    line.end().map(|()| (is_array, numbers, symmetry))
}
