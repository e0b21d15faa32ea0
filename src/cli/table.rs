//! Tables as kubectl prints them.

use comfy_table::Table;
use comfy_table::presets::NOTHING;
use jiff::Timestamp;

pub(super) fn render<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    render_from(0, header, rows)
}

/// Leaves out the columns before `first`.
pub(super) fn render_from<const N: usize>(
    first: usize,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING).set_header(header.into_iter().skip(first));
    table.add_rows(rows.into_iter().map(|row| row.into_iter().skip(first)));
    for column in table.column_iter_mut() {
        column.set_padding((0, 3));
    }
    table.trim_fmt() + "\n"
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
    fn an_age_is_short_and_never_negative() {
        let now = Timestamp::from_second(1_000_000).unwrap();
        for (seconds, expected) in [(-5, "0s"), (119, "119s"), (120, "2m"), (7200, "2h"), (300_000, "3d")] {
            assert_eq!(age(Timestamp::from_second(1_000_000 - seconds).ok(), now), expected);
        }
    }
}
