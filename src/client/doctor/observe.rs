//! What the checks look at. A value that cannot be read is `None`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ipnet::IpNet;

use crate::client::leftovers;
use crate::docker::engine::{Engine, Facts};
use crate::docker::network::{self, Network};
use crate::docker::power;
use crate::home::route::Route;
use crate::home::{Error, Home, Reading, Result, Settings};
use crate::host::Progress;
use crate::host::wait::TimedOut;
use crate::install;
use crate::setup::placement;

/// Longer than the API server waits for a webhook that is silent.
const PROOF_DEADLINE: Duration = Duration::from_secs(30);

/// The engine and the machine under it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Host {
    pub(super) engine: Facts,
    /// The names of the clusters that have nodes, kind's too.
    pub(super) clusters: BTreeSet<String>,
    pub(super) running_nodes: u64,
    pub(super) inotify: Option<Inotify>,
    pub(super) available_memory: Option<u64>,
    pub(super) engine_disk: Option<Disk>,
    pub(super) home_disk: Option<Disk>,
    pub(super) subnet: Option<Subnet>,
    /// This machine's, which is where a pod's user expects it to get to.
    pub(super) routes: Vec<IpNet>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Inotify {
    pub(super) instances: u64,
    pub(super) watches: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Disk {
    pub(super) folder: PathBuf,
    /// The unit is a byte.
    pub(super) free: u64,
}

#[derive(Clone, Debug)]
pub(super) enum Subnet {
    /// The home has no network yet.
    Unchosen { has_room: bool },
    /// `routes` are the host's, with the one to the network itself.
    Chosen { network: String, range: IpNet, routes: Vec<IpNet> },
}

impl Host {
    pub(crate) async fn read(home: &Home, engine: &Engine) -> Self {
        let (facts, settings) = (engine.checked_facts().await, home.settings().ok().flatten());
        let (nodes, subnet) = tokio::join!(power::nodes(engine), subnet(engine, settings.as_ref()));
        let nodes = nodes.unwrap_or_default();
        let is_local = facts.is_here;
        Self {
            running_nodes: nodes.iter().map(|node| u64::from(node.runs)).sum(),
            clusters: nodes.into_iter().map(|node| node.cluster).collect(),
            inotify: is_local.then(inotify).flatten(),
            available_memory: is_local.then(available_memory).flatten(),
            engine_disk: is_local.then(|| disk(Path::new(&facts.data_folder))).flatten(),
            home_disk: home.path().ancestors().find_map(disk),
            subnet,
            routes: network::host_routes(),
            engine: facts,
        }
    }
}

fn inotify() -> Option<Inotify> {
    let limit = |name| fs::read_to_string(format!("/proc/sys/fs/inotify/max_user_{name}")).ok()?.trim().parse().ok();
    Some(Inotify { instances: limit("instances")?, watches: limit("watches")? })
}

fn available_memory() -> Option<u64> {
    let table = fs::read_to_string("/proc/meminfo").ok()?;
    let line = table.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    line.split_whitespace().next()?.parse::<u64>().ok()?.checked_mul(1024)
}

fn disk(folder: &Path) -> Option<Disk> {
    // A file system with no blocks, as some virtual ones are, keeps no count.
    let usage = rustix::fs::statvfs(folder).ok().filter(|usage| usage.f_blocks > 0)?;
    Some(Disk { folder: folder.to_owned(), free: usage.f_bavail.saturating_mul(usage.f_frsize) })
}

async fn subnet(engine: &Engine, settings: Option<&Settings>) -> Option<Subnet> {
    let found = match settings {
        Some(settings) => Network::find(engine, &settings.network).await.ok()?,
        None => None,
    };
    Some(match found {
        Some(Network { name, ipv4, .. }) => {
            let routes = if engine.facts().is_here { network::host_routes() } else { Vec::new() };
            Subnet::Chosen { network: name, range: ipv4.range, routes }
        }
        None => Subnet::Unchosen { has_room: Network::has_room(engine).await.ok()? },
    })
}

/// The home's management API, and what it has made.
#[derive(Debug)]
pub(crate) struct Installation {
    pub(super) webhooks: Webhooks,
    pub(super) leftovers: Option<Leftovers>,
}

#[derive(Debug)]
pub(super) enum Webhooks {
    NotSetUp,
    ApiDown(String),
    DaemonDown,
    Reached,
    Blocked { url: String },
    Broken(String),
}

#[derive(Debug, Default)]
pub(super) struct Leftovers {
    /// Each is a kind and a name.
    pub(super) own: Vec<String>,
    /// The IDs of other homes whose directories are gone.
    pub(super) homes: Vec<String>,
}

impl Installation {
    pub(crate) async fn read(home: &Home, engine: &Engine, progress: &dyn Progress) -> Self {
        let (webhooks, survey) = tokio::join!(webhooks(home, engine), leftovers::find(home, progress));
        let leftovers = survey.ok().map(|survey| Leftovers {
            own: survey.leftovers.iter().map(|it| format!("{} {}", it.kind, it.name)).collect(),
            homes: survey.strangers.into_iter().map(|it| it.home).collect(),
        });
        let webhooks = match webhooks {
            Ok(webhooks) => webhooks,
            Err(Error::WebhooksUnreachable { url, .. }) => Webhooks::Blocked { url },
            Err(error) => Webhooks::Broken(error.to_string()),
        };
        Self { webhooks, leftovers }
    }
}

/// Tries a write as a dry run, and starts nothing for it.
async fn webhooks(home: &Home, engine: &Engine) -> Result<Webhooks> {
    let Some(settings) = home.settings()? else { return Ok(Webhooks::NotSetUp) };
    if settings.installed.is_none() {
        return Ok(Webhooks::Broken("the home's `init` has not run to its end".to_owned()));
    }
    let client = match Reading::of_home(home).await {
        Ok(reading) => reading.client,
        Err(_) => return Ok(Webhooks::ApiDown(settings.api.to_string())),
    };
    if !placement::report(home).await?.running {
        return Ok(Webhooks::DaemonDown);
    }
    let route = Route::of(engine, &settings);
    let proof =
        tokio::time::timeout(PROOF_DEADLINE, install::prove_webhooks(&client, settings.providers(), route.as_ref()))
            .await;
    proof.map_err(|_| TimedOut("the API server to call the webhooks".to_owned()))?.map(|()| Webhooks::Reached)
}
