//! The README's chart. Its figures are kept in a file beside it, so that two machines can each
//! measure some of the bars.

use crate::Outcome;
use std::path::Path;

const ROW: usize = 22;
const LABELS: f64 = 290.0;
const LONGEST_BAR: f64 = 330.0;

/// Each is some work, its peer, and how many times as fast we are.
#[derive(Default)]
pub struct Headlines(Vec<(String, String, f64)>);

impl Headlines {
    pub fn set(&mut self, work: &str, peer: &str, ratio: f64) {
        let row = (work.to_owned(), peer.to_owned(), ratio);
        match self.0.iter_mut().find(|known| known.0 == work && known.1 == peer) {
            Some(known) => *known = row,
            None => self.0.push(row),
        }
    }

    pub fn draw(&self, chart: &Path) -> Outcome {
        let (table, mut all) = (chart.with_extension("tsv"), Self::default());
        let earlier = if table.exists() { std::fs::read_to_string(&table)? } else { String::new() };
        for line in earlier.lines() {
            let [work, peer, ratio] = line.split('\t').collect::<Vec<_>>()[..] else {
                return Err(
                    format!("{}: {line:?} does not have three fields", table.display()).into()
                );
            };
            all.set(work, peer, ratio.parse()?);
        }
        self.0.iter().for_each(|(work, peer, ratio)| all.set(work, peer, *ratio));
        let rows: Vec<_> = all
            .0
            .iter()
            .map(|(work, peer, ratio)| format!("{work}\t{peer}\t{ratio:.2}\n"))
            .collect();
        std::fs::write(table, rows.concat())?;
        Ok(std::fs::write(chart, all.svg())?)
    }

    fn svg(&self) -> String {
        let unit = LONGEST_BAR / self.0.iter().map(|row| row.2).fold(1.0, f64::max);
        let (height, level) = (ROW * (self.0.len() + 2), LABELS + unit);
        let bar = |(index, (work, peer, ratio)): (usize, &(String, String, f64))| {
            let (top, width) = (ROW * (index + 1) + 8, ratio * unit);
            let (baseline, before, after) =
                (top + 14, LABELS - 8.0, level.max(LABELS + width) + 6.0);
            let colour = if *ratio < 1.0 { "#c8553d" } else { "#2a7ab0" };
            format!(
                "<text x='{before}' y='{baseline}' text-anchor='end'>{work}</text>\
                 <rect x='{LABELS}' y='{top}' width='{width:.0}' height='17' fill='{colour}'/>\
                 <text x='{after:.0}' y='{baseline}'>{ratio:.2}× {peer}</text>\n"
            )
        };
        format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='740' height='{height}' font-family='sans-serif' font-size='13'>\n\
             <rect width='740' height='{height}' fill='white'/>\n\
             <text x='{level:.0}' y='20' text-anchor='middle'>the peer's speed</text>\n{}\
             <path d='M{level:.0} 26V{}' stroke='black' stroke-dasharray='3'/>\n</svg>\n",
            self.0.iter().enumerate().map(bar).collect::<String>(),
            height - 14
        )
    }
}
