//! The figures as a table.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use crate::figures::{Samples, Unit, spread};
use crate::support::docker;

/// The figures stand between two such lines.
const MARK: &str = "<!-- make bench -->\n";
const SCALE_MARK: &str = "<!-- make bench ONLY=scale -->\n";

/// A time is its ratio to the peer, and in seconds that ratio of the peer's median.
pub fn table(samples: &Samples) -> String {
    let mut text = "| What | Seconds | Median | Range |\n|---|---|---|---|\n".to_owned();
    let [least, peer, most] = spread(&samples.peer_times);
    writeln!(text, "| The peer: 1+1 with plain kubeadm | {peer:.0} | {peer:.1} s | {least:.1} to {most:.1} |").unwrap();
    for (figure, values) in &samples.figures {
        let ((what, unit, _), [least, median, most]) = (figure.row(), spread(values));
        let seconds = if unit == Unit::RatioToPeer { format!("{:.0} ", median * peer) } else { String::new() };
        let (median, digits) = (amount(median, unit), digits(unit));
        writeln!(text, "| {what} | {seconds}| {median} | {least:.digits$} to {most:.digits$} |").unwrap();
    }
    text
}

/// For the terminal only: the page has no targets.
pub fn print_misses(samples: &Samples) {
    for (figure, values) in &samples.figures {
        let ((what, unit, target), median) = (figure.row(), spread(values)[1]);
        if let Some(target) = target.filter(|target| median > *target) {
            eprintln!("Over its target of {}: {what}", amount(target, unit));
        }
    }
}

pub async fn publish(samples: &Samples) {
    let (runs, machine, table) = (samples.peer_times.len(), machine().await, table(samples));
    write_between(MARK, &format!("{runs} rounds on {machine}.\n\n{table}"));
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

fn digits(unit: Unit) -> usize {
    if unit == Unit::RatioToPeer { 2 } else { 0 }
}

fn amount(value: f64, unit: Unit) -> String {
    let sign = match unit {
        Unit::RatioToPeer => " ×",
        Unit::Writes => "",
        Unit::Mebibytes => " MiB",
    };
    format!("{value:.*}{sign}", digits(unit))
}
