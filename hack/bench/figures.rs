//! What is measured, the targets, and the samples so far.

use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Figure {
    Kind,
    Up,
    UpFromNothing,
    Restore,
    Copy,
    Spare,
    KindsDeletion,
    Down,
    Script,
    QuickStart,
    OneMoreWorker,
    WholeMemory,
    KindOfOne,
    UpOfOne,
    KindOfFive,
    UpOfFive,
    Upgrade,
    /// A command, and whether the cluster is the large one.
    Everyday(&'static str, bool),
    TenClusters,
    HundredClusters,
    WritesPerCluster,
    IdleMemory,
    LoadedMemory,
    IdleWrites,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Seconds,
    /// A time, divided by that of a peer in the same round.
    RatioTo(Figure),
    Writes,
    Mebibytes,
}

impl Figure {
    /// Its name, its unit, and the most that it should be, if it has a target.
    pub fn row(self) -> (String, Unit, Option<f64>) {
        let (of_kind, of_script) = (Unit::RatioTo(Self::Kind), Unit::RatioTo(Self::Script));
        let (name, unit, target) = match self {
            Self::Kind => ("**kind**, 1+1", Unit::Seconds, None),
            Self::Up => ("`up`, with the API running", of_kind, Some(0.5)),
            Self::UpFromNothing => ("`up`, from nothing", of_kind, Some(0.7)),
            Self::Restore => ("`snapshot restore`", of_kind, Some(0.35)),
            Self::Copy => ("`up --from` a snapshot", of_kind, Some(0.35)),
            Self::Spare => ("`with --from`, if a spare is ready", of_kind, Some(0.05)),
            Self::KindsDeletion => ("**kind**, deleting 1+1", Unit::Seconds, None),
            Self::Down => ("`down`", Unit::RatioTo(Self::KindsDeletion), Some(1.0)),
            Self::Script => ("**Plain kubeadm**, 1+1, to Ready Nodes", Unit::Seconds, None),
            Self::QuickStart => ("A stock manifest, to Ready Nodes", of_script, Some(0.73)),
            Self::OneMoreWorker => ("One more worker, to Ready", of_script, Some(0.25)),
            Self::WholeMemory => ("The memory of the daemon and the embedded API", Unit::Mebibytes, Some(300.0)),
            Self::KindOfOne => ("**kind**, one node", Unit::Seconds, None),
            Self::UpOfOne => ("`up` of one node", Unit::RatioTo(Self::KindOfOne), None),
            Self::KindOfFive => ("**kind**, 3+2", Unit::Seconds, None),
            Self::UpOfFive => ("`up` of 3+2", Unit::RatioTo(Self::KindOfFive), None),
            Self::Upgrade => ("An upgrade of 1+1 by one minor version", Unit::Seconds, None),
            Self::Everyday(command, is_large) => {
                return (format!("`{command}`, {}", if is_large { "3+2" } else { "one node" }), Unit::Seconds, None);
            }
            Self::TenClusters => ("10 in-memory clusters of 1+3, to Available", of_script, Some(0.5)),
            Self::HundredClusters => ("100 of them", of_script, Some(4.0)),
            Self::WritesPerCluster => ("API writes for each of the 100", Unit::Writes, Some(120.0)),
            Self::IdleMemory => ("The daemon's memory, idle", Unit::Mebibytes, Some(30.0)),
            Self::LoadedMemory => ("The same with 100 clusters", Unit::Mebibytes, Some(100.0)),
            Self::IdleWrites => ("API writes by an idle daemon, leases aside", Unit::Writes, Some(0.0)),
        };
        (name.to_owned(), unit, target)
    }
}

/// One for each round.
#[derive(Default)]
pub struct Samples(pub BTreeMap<Figure, Vec<f64>>);

impl Samples {
    /// The peer of a ratio must have been timed in this round.
    pub fn time(&mut self, figure: Figure, took: Duration) {
        let (name, unit, _) = figure.row();
        eprintln!("  {name}: {took:.2?}");
        let peer = if let Unit::RatioTo(peer) = unit { *self.0[&peer].last().unwrap() } else { 1.0 };
        self.0.entry(figure).or_default().push(took.as_secs_f64() / peer);
    }

    pub fn amount(&mut self, figure: Figure, amount: f64) {
        eprintln!("  {}: {amount:.0}", figure.row().0);
        self.0.entry(figure).or_default().push(amount);
    }
}

/// The least, the median and the greatest.
pub fn spread(samples: &[f64]) -> [f64; 3] {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let last = sorted.len() - 1;
    [sorted[0], f64::midpoint(sorted[last / 2], sorted[last.div_ceil(2)]), sorted[last]]
}
