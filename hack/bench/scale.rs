//! What ten times the workers cost each command and the daemon, in seconds of CPU.

use std::fmt::Write;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

use crate::support::*;

pub const WORKERS: usize = 30;
const TIMES_THE_WORKERS: usize = 10;
const MAX_GROWTH: f64 = 13.0;
/// Linux reports a process's time in these, whatever the kernel's own rate.
const TICKS_PER_SECOND: f64 = 100.0;
/// The daemon has caught up when it takes no more than this share of a core for this long.
const IDLE_SHARE: f64 = 0.01;
const IDLE_FOR: Duration = Duration::from_secs(3);
const NAME: &str = "scale";

/// What holds the workers.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// It rolls out one Machine at a time, which is the default.
    Deployment,
    /// A MachineDeployment of a class, with a health check. It rolls out a quarter at a time.
    Topology,
    Pool,
}

impl Layout {
    pub const ALL: [Self; 3] = [Self::Deployment, Self::Topology, Self::Pool];

    pub fn name(self) -> &'static str {
        match self {
            Self::Deployment => "deployment",
            Self::Topology => "topology",
            Self::Pool => "pool",
        }
    }

    fn cluster(self, workers: usize) -> Cluster {
        let (cluster, class) = (Cluster::in_memory(NAME).version("v1.33.4"), Class::in_memory(NAME));
        match self {
            Self::Deployment => cluster.workers(workers),
            Self::Topology => cluster.of_class(&class).workers(workers).with_deployment(json!({
                "healthCheck": {"checks": {"nodeStartupTimeoutSeconds": 3600}},
                "rollout": {"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%"}}},
            })),
            Self::Pool => cluster.of_class(&class).pool(workers),
        }
    }
}

struct Cost {
    what: &'static str,
    command: f64,
    /// `None` for a command that only reads.
    daemon: Option<f64>,
}

/// A row for each layout and command.
pub async fn measure(layouts: &[Layout], few: usize) -> String {
    let many = few * TIMES_THE_WORKERS;
    let mut table = format!(
        "| Workers in a | Command | Its CPU for {few} | For {many} | Growth | The daemon's for {few} | For {many} | \
         Growth |\n|---|---|---|---|---|---|---|---|\n"
    );
    for &layout in layouts {
        let (small, large) = (costs(layout, few).await, costs(layout, many).await);
        for (small, large) in small.iter().zip(&large) {
            let pairs = [Some((small.command, large.command)), small.daemon.zip(large.daemon)];
            let [command, daemon] = pairs.map(|pair| match pair {
                Some((small, large)) => format!("{small:.2} s | {large:.2} s | {:.1} ×", large / small),
                None => "| |".to_owned(),
            });
            let is_met = pairs.iter().flatten().all(|(small, large)| *large <= MAX_GROWTH * small);
            let (layout, what) = (layout.name(), small.what);
            if !is_met {
                eprintln!("Over its target of {MAX_GROWTH} ×: {what} in a {layout}");
            }
            writeln!(table, "| {layout} | {what} | {command} | {daemon} |").unwrap();
        }
    }
    table
}

/// Takes one cluster through its life, in a home of its own.
async fn costs(layout: Layout, workers: usize) -> Vec<Cost> {
    eprintln!("{workers} workers in a {}", layout.name());
    let home = Home::private(&[]).await;
    let path = |name| home.scratch(name).display().to_string();
    let [manifest, upgrade, logs, saved] = ["cluster.yaml", "upgrade.yaml", "logs", "saved"].map(path);
    for (file, cluster) in
        [(&manifest, layout.cluster(workers)), (&upgrade, layout.cluster(workers).version("v1.34.3"))]
    {
        let documents: String = cluster.objects().iter().map(|object| format!("---\n{object}\n")).collect();
        std::fs::write(file, documents).unwrap();
    }

    let mut meter = Meter { daemon: home.daemon_pid().await.unwrap(), home: &home, costs: Vec::new() };
    meter.until_idle().await;
    meter.change("`up`", &[&["up", "-f", &manifest, "--timeout=0"]]).await;
    meter.look("`get machines`", &["get", "machines"]).await;
    meter.look("`describe`", &["describe", "cluster", NAME, "--echo"]).await;
    meter.look("`plan` of an upgrade", &["plan", "-f", &upgrade]).await;
    meter.look("`logs`", &["logs", NAME, &logs]).await;
    meter.change("`move --to-directory`", &[&["move", "--to-directory", &saved]]).await;
    meter.change("`stop` and `start`", &[&["stop", NAME], &["start", NAME], &["up", NAME, "--timeout=0"]]).await;
    if layout == Layout::Pool {
        meter.change("`up` of an upgrade", &[&["up", "-f", &upgrade, "--timeout=0"]]).await;
    } else {
        meter.change("`rollout`", &[&["rollout", "restart", NAME], &["rollout", "status", NAME, "--timeout=0"]]).await;
    }
    meter.change("`down`", &[&["down", NAME, "--timeout=0"]]).await;
    meter.costs
}

struct Meter<'a> {
    home: &'a Home,
    daemon: i32,
    costs: Vec<Cost>,
}

impl Meter<'_> {
    async fn look(&mut self, what: &'static str, arguments: &[&str]) {
        let command = self.run(arguments).await;
        eprintln!("  {what}: {command:.2} s");
        self.costs.push(Cost { what, command, daemon: None });
    }

    /// The daemon's share includes what it has left to do when the commands end.
    async fn change(&mut self, what: &'static str, commands: &[&[&str]]) {
        let (began, before, mut command) = (std::time::Instant::now(), self.daemon_seconds(), 0.0);
        for arguments in commands {
            command += self.run(arguments).await;
        }
        let took = began.elapsed();
        self.until_idle().await;
        let daemon = self.daemon_seconds() - before;
        eprintln!("  {what}: {command:.2} s, and {daemon:.2} s in the daemon, within {took:.0?}");
        self.costs.push(Cost { what, command, daemon: Some(daemon) });
    }

    /// The command's user and system time, which bash gives to the millisecond.
    async fn run(&self, arguments: &[&str]) -> f64 {
        let capdock = self.home.command(arguments);
        let (capdock, mut timed) = (capdock.as_std(), Command::new("bash"));
        timed.args(["-c", r#"TIMEFORMAT='%3U %3S'; time "$@""#, "bash"]).arg(capdock.get_program()).args(arguments);
        timed.envs(capdock.get_envs().filter_map(|(name, value)| Some((name, value?)))).env("LC_ALL", "C");
        let output = timed.stdin(Stdio::null()).kill_on_drop(true).output().await.unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{arguments:?} failed:\n{said}");
        said.lines().last().unwrap().split(' ').map(|seconds| seconds.parse::<f64>().unwrap()).sum()
    }

    fn daemon_seconds(&self) -> f64 {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.daemon)).unwrap();
        // The user and system time are the twelfth and thirteenth field after the program's name.
        let times = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
        times.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_PER_SECOND
    }

    async fn until_idle(&self) {
        loop {
            let before = self.daemon_seconds();
            tokio::time::sleep(IDLE_FOR).await;
            if self.daemon_seconds() - before <= IDLE_SHARE * IDLE_FOR.as_secs_f64() {
                return;
            }
        }
    }
}
