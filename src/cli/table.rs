//! Tables as kubectl prints them.

use jiff::Timestamp;

use super::terminal::{self, Width, columns, wrap};

/// Between two columns.
pub(super) const GAP: usize = 3;
/// A last column with less room than this stands under its row.
const MIN_WRAPPED_WIDTH: usize = 24;

pub(super) fn render<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    render_from(0, header, rows)
}

/// Leaves out the columns before `first`.
pub(super) fn render_from<const N: usize>(
    first: usize,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows = [header.map(str::to_owned)].into_iter().chain(rows);
    let rows: Vec<_> = rows.map(|row| row.into_iter().skip(first).collect()).collect();
    Grid::default().render(&rows, terminal::stdout())
}

/// The widths of a table's columns. They only grow, so that rows which are printed later stay in line.
#[derive(Default)]
pub(super) struct Grid(Vec<usize>);

impl Grid {
    /// Makes room for these rows, and returns the width of the whole.
    pub(super) fn fit(&mut self, rows: &[Vec<String>]) -> usize {
        for row in rows {
            self.0.resize(self.0.len().max(row.len()), 0);
            for (width, cell) in self.0.iter_mut().zip(row) {
                *width = cell.lines().map(columns).fold(*width, usize::max);
            }
        }
        self.0.iter().map(|width| width + GAP).sum::<usize>().saturating_sub(GAP)
    }

    /// The last column is wrapped to keep within `width`.
    pub(super) fn render(&mut self, rows: &[Vec<String>], width: Width) -> String {
        let whole = self.fit(rows);
        let start = whole - self.0.last().unwrap_or(&0);
        let is_cramped = width.is_some_and(|width| width < whole.min(start + MIN_WRAPPED_WIDTH));
        let margin = if is_cramped { 2 } else { start };
        let line = |row: &Vec<String>| {
            let Some((last, others)) = row.split_last() else { return String::new() };
            let cells = others.iter().zip(&self.0).map(|(cell, width)| format!("{cell:0$}", width + GAP));
            let (cells, newline) = (cells.collect::<String>(), format!("\n{:margin$}", ""));
            let last = wrap(last, width.map(|width| width.saturating_sub(margin))).replace('\n', &newline);
            let line = if is_cramped { format!("{}{newline}{last}", cells.trim_end()) } else { cells + &last };
            line.trim_end().to_owned() + "\n"
        };
        rows.iter().map(line).collect()
    }
}

/// How long ago, in the largest unit of which there are two.
pub(super) fn age(since: Option<Timestamp>, now: Timestamp) -> String {
    let Some(since) = since else { return String::new() };
    let seconds = now.duration_since(since).as_secs().max(0);
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / length)
}

/// A cell with no value still has a word, for `awk`.
pub(super) fn or_none(value: Option<&str>) -> String {
    value.unwrap_or("<none>").to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_column_is_wrapped_on_a_terminal_and_whole_in_a_file() {
        let rows = [["CHECK", "FINDING"], ["a-long-name", "one two three four five six seven"]];
        let rows = rows.map(|row| row.map(str::to_owned).to_vec());
        let cases = [
            (None, "CHECK         FINDING\na-long-name   one two three four five six seven\n"),
            (Some(40), "CHECK         FINDING\na-long-name   one two three four five\n              six seven\n"),
            (Some(30), "CHECK\n  FINDING\na-long-name\n  one two three four five six\n  seven\n"),
        ];
        for (width, expected) in cases {
            assert_eq!(Grid::default().render(&rows, width), expected);
        }
    }

    #[test]
    fn an_age_is_short_and_never_negative() {
        let now = Timestamp::from_second(1_000_000).unwrap();
        for (seconds, expected) in [(-5, "0s"), (119, "119s"), (120, "2m"), (7200, "2h"), (300_000, "3d")] {
            assert_eq!(age(Timestamp::from_second(1_000_000 - seconds).ok(), now), expected);
        }
    }
}
