//! The figures as a table and a chart.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use crate::figures::{Samples, Unit, spread};
use crate::support::docker;

/// The figures stand between two such lines.
const MARK: &str = "<!-- make bench -->\n";
const SCALE_MARK: &str = "<!-- make bench ONLY=scale -->\n";

const LABEL_WIDTH: f64 = 350.0;
/// The length of a bar that just meets its target.
const TARGET_WIDTH: f64 = 150.0;
const LONGEST_BAR: f64 = 2.5;
const ROW_HEIGHT: usize = 24;

pub fn table(samples: &Samples) -> String {
    let mut text = "| What | Median | Range | Target | Met |\n|---|---|---|---|---|\n".to_owned();
    let [least, median, most] = spread(&samples.yardsticks);
    writeln!(text, "| The yardstick | {median:.1} s | {least:.1} to {most:.1} | | |").unwrap();
    for (figure, values) in &samples.figures {
        let ((what, unit, target), [least, median, most]) = (figure.row(), spread(values));
        let verdict = match target {
            Some(target) => format!("{} | {} |", amount(target, unit), if median <= target { "yes" } else { "no" }),
            None => "| |".to_owned(),
        };
        let (median, digits) = (amount(median, unit), digits(unit));
        writeln!(text, "| {what} | {median} | {least:.digits$} to {most:.digits$} | {verdict}").unwrap();
    }
    text
}

pub async fn publish(samples: &Samples) {
    std::fs::write(docs().join("performance.svg"), chart(samples)).unwrap();
    let (runs, machine, table) = (samples.yardsticks.len(), machine().await, table(samples));
    let chart = "![Each figure against its target](performance.svg)";
    write_between(MARK, &format!("{runs} rounds on {machine}.\n\n{table}\n{chart}\n"));
}

pub async fn publish_scale(table: &str) {
    write_between(SCALE_MARK, &format!("One round on {}.\n\n{table}", machine().await));
}

fn docs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("docs")
}

async fn machine() -> String {
    docker(&["info", "--format", "{{.NCPU}} cores, {{.Architecture}}, Docker {{.ServerVersion}}"]).await
}

fn write_between(mark: &str, figures: &str) {
    let path = docs().join("performance.md");
    let page = std::fs::read_to_string(&path).unwrap();
    let [before, _, after] = page.split(mark).collect::<Vec<_>>()[..] else { panic!("the page needs two of {mark}") };
    std::fs::write(path, [before, figures, after].join(mark)).unwrap();
}

/// Bars in units of their targets, so that one line stands for all of those.
fn chart(samples: &Samples) -> String {
    let rows = samples.figures.iter().filter_map(|(figure, values)| {
        let (what, unit, target) = figure.row();
        Some((what, unit, target.filter(|target| *target > 0.0)?, spread(values)[1]))
    });
    let rows: Vec<_> = rows.collect();
    let (width, height) = (LABEL_WIDTH + LONGEST_BAR * TARGET_WIDTH + 80.0, (rows.len() + 2) * ROW_HEIGHT);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' font-family='sans-serif' \
         font-size='13'>\n<rect width='100%' height='100%' fill='white'/>\n"
    );
    let line = LABEL_WIDTH + TARGET_WIDTH;
    writeln!(svg, "<text x='{line}' y='18' text-anchor='middle'>target</text>").unwrap();
    writeln!(svg, "<path d='M{line} 24V{}' stroke='gray' stroke-dasharray='4'/>", height - 12).unwrap();
    for (index, (what, unit, target, median)) in rows.into_iter().enumerate() {
        let (length, y) = (TARGET_WIDTH * LONGEST_BAR.min(median / target), (index + 2) * ROW_HEIGHT);
        let colour = if median <= target { "#2a7ab0" } else { "#d9822b" };
        let (what, label_end, value_at) =
            (what.replace('`', ""), LABEL_WIDTH - 8.0, line.max(LABEL_WIDTH + length) + 6.0);
        writeln!(
            svg,
            "<text x='{label_end}' y='{y}' text-anchor='end'>{what}</text>\
             <rect x='{LABEL_WIDTH}' y='{}' width='{length:.0}' height='16' fill='{colour}'/>\
             <text x='{value_at:.0}' y='{y}'>{}</text>",
            y - 13,
            amount(median, unit)
        )
        .unwrap();
    }
    svg + "</svg>\n"
}

fn digits(unit: Unit) -> usize {
    if unit == Unit::Yardsticks { 2 } else { 0 }
}

fn amount(value: f64, unit: Unit) -> String {
    let sign = match unit {
        Unit::Yardsticks => " ×",
        Unit::Writes => "",
        Unit::Mebibytes => " MiB",
    };
    format!("{value:.*}{sign}", digits(unit))
}
