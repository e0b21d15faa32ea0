//! What is measured, the targets, and the samples so far.

use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Figure {
    Up,
    UpToItsEnd,
    UpFromNothing,
    UpFromNothingToItsEnd,
    QuickStart,
    OneMoreWorker,
    Deletion,
    TenClusters,
    HundredClusters,
    WritesPerCluster,
    IdleMemory,
    LoadedMemory,
    IdleWrites,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    RatioToPeer,
    Writes,
    Mebibytes,
}

impl Figure {
    /// Its name, its unit, and the most that it should be, if it has a target.
    pub fn row(self) -> (&'static str, Unit, Option<f64>) {
        match self {
            Self::Up => ("`up` of 1+1 with the API running, to Ready Nodes", Unit::RatioToPeer, Some(0.6)),
            Self::UpToItsEnd | Self::UpFromNothingToItsEnd => {
                ("The same, to the command's end", Unit::RatioToPeer, None)
            }
            Self::UpFromNothing => ("`up` of 1+1 from nothing, to Ready Nodes", Unit::RatioToPeer, Some(1.0)),
            Self::QuickStart => ("A stock manifest of 1+1, to Ready Nodes", Unit::RatioToPeer, Some(0.85)),
            Self::OneMoreWorker => ("One more worker, to Ready", Unit::RatioToPeer, Some(0.25)),
            Self::Deletion => ("Deleting that cluster", Unit::RatioToPeer, Some(0.12)),
            Self::TenClusters => ("10 in-memory clusters of 1+3, to Available", Unit::RatioToPeer, Some(0.5)),
            Self::HundredClusters => ("100 of them", Unit::RatioToPeer, Some(4.0)),
            Self::WritesPerCluster => ("API writes for each of the 100", Unit::Writes, Some(120.0)),
            Self::IdleMemory => ("The daemon's memory, idle", Unit::Mebibytes, Some(30.0)),
            Self::LoadedMemory => ("The same with 100 clusters", Unit::Mebibytes, Some(120.0)),
            Self::IdleWrites => ("API writes by an idle daemon, leases aside", Unit::Writes, Some(0.0)),
        }
    }
}

#[derive(Default)]
pub struct Samples {
    /// In seconds, one for each round.
    pub peer_times: Vec<f64>,
    pub figures: BTreeMap<Figure, Vec<f64>>,
}

impl Samples {
    pub fn begin_round(&mut self, peer: Duration) {
        eprintln!("  The peer: {peer:.1?}");
        self.peer_times.push(peer.as_secs_f64());
    }

    /// Keeps a time as its ratio to this round's peer.
    pub fn time(&mut self, figure: Figure, took: Duration) {
        eprintln!("  {}: {took:.1?}", figure.row().0);
        self.figures.entry(figure).or_default().push(took.as_secs_f64() / self.peer_times.last().unwrap());
    }

    pub fn amount(&mut self, figure: Figure, amount: f64) {
        eprintln!("  {}: {amount:.0}", figure.row().0);
        self.figures.entry(figure).or_default().push(amount);
    }
}

/// The least, the median and the greatest.
pub fn spread(samples: &[f64]) -> [f64; 3] {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let last = sorted.len() - 1;
    [sorted[0], f64::midpoint(sorted[last / 2], sorted[last.div_ceil(2)]), sorted[last]]
}
