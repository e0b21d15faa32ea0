//! The figures as a table.

use std::fmt::Write;
use std::path::Path;

use crate::figures::{Samples, Unit, spread};
use crate::support::docker;

/// A ratio is also given in seconds, as that share of its peer's median.
pub fn table(samples: &Samples) -> String {
    let mut text = "| What | Seconds | Median | Range |\n|---|---|---|---|\n".to_owned();
    for (figure, values) in &samples.0 {
        let ((what, unit, _), [least, median, most]) = (figure.row(), spread(values));
        let seconds = match unit {
            Unit::RatioTo(peer) => format!("{:.1} ", median * spread(&samples.0[&peer])[1]),
            Unit::Seconds => format!("{median:.1} "),
            Unit::Writes | Unit::Mebibytes => String::new(),
        };
        let (median, digits) = (amount(median, unit), digits(unit));
        writeln!(text, "| {what} | {seconds}| {median} | {least:.digits$} to {most:.digits$} |").unwrap();
    }
    text
}

/// For the terminal only: the page has no targets.
pub fn print_misses(samples: &Samples) {
    for (figure, values) in &samples.0 {
        let ((what, unit, target), median) = (figure.row(), spread(values)[1]);
        if let Some(target) = target.filter(|target| median > *target) {
            eprintln!("Over its target of {}: {what}", amount(target, unit));
        }
    }
}

/// The figures of a part stand between two lines that name it.
pub async fn publish(part: &str, rounds: &str, table: &str) {
    let machine = docker(&["info", "--format", "{{.NCPU}} cores, {{.Architecture}}, Docker {{.ServerVersion}}"]).await;
    let (mark, figures) = (format!("<!-- make bench ONLY={part} -->\n"), format!("{rounds} on {machine}.\n\n{table}"));
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/performance.md");
    let page = std::fs::read_to_string(&path).unwrap();
    let [before, _, after] = page.split(&mark).collect::<Vec<_>>()[..] else { panic!("the page needs two of {mark}") };
    std::fs::write(path, [before, &figures, after].join(&mark)).unwrap();
}

fn digits(unit: Unit) -> usize {
    if matches!(unit, Unit::RatioTo(_) | Unit::Seconds) { 2 } else { 0 }
}

fn amount(value: f64, unit: Unit) -> String {
    let sign = match unit {
        Unit::Seconds => " s",
        Unit::RatioTo(_) => " ×",
        Unit::Writes => "",
        Unit::Mebibytes => " MiB",
    };
    format!("{value:.*}{sign}", digits(unit))
}
