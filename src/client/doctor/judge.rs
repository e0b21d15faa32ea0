//! From what was seen to findings: all pure.

use ipnet::IpNet;

use super::observe::{Disk, Host, Inotify, Installation, Leftovers, Subnet, Webhooks};
use super::{Finding, Status};
use crate::api::condition::name_some;
use crate::docker::engine::{EngineError, Facts};

const GIB: u64 = 1 << 30;
/// What one control-plane node and one worker take, with the embedded API.
const MEMORY_FOR_A_CLUSTER: u64 = 3 * GIB / 2;
const DISK_FOR_A_NODE: u64 = GIB / 2;
const DISK_FOR_A_HOME: u64 = GIB / 8;
/// Enough to pull a node image, and to run a few nodes of it.
const AMPLE_DISK: u64 = 5 * GIB;

/// kind's advice. Ubuntu's default of 128 runs out at a handful of nodes.
const FEWEST_INSTANCES: u64 = 512;
/// A node with a few pods, and as many again to spare.
const INSTANCES_PER_NODE: u64 = 32;
const FEWEST_WATCHES: u64 = 65_536;

/// The pod and Service ranges of capdock's flavours.
const CLUSTER_RANGES: [&str; 2] = ["10.244.0.0/16", "10.128.0.0/12"];
const OTHER_ENGINE: &str = "unset DOCKER_HOST DOCKER_CONTEXT; docker context use default";

/// A finding that has yet to be given its check's name.
struct Diagnosis(Status, String, Option<String>);

impl Diagnosis {
    fn ok(message: impl Into<String>) -> Self {
        Self(Status::Ok, message.into(), None)
    }

    fn skipped(message: &str) -> Self {
        Self(Status::Skipped, message.to_owned(), None)
    }

    fn warning(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self(Status::Warning, message.into(), Some(fix.into()))
    }

    fn failure(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self(Status::Failure, message.into(), Some(fix.into()))
    }

    fn of(self, check: &'static str) -> Finding {
        Finding { check, status: self.0, message: self.1, fix: self.2 }
    }
}

pub(crate) fn host(host: &Host) -> Vec<Finding> {
    vec![
        engine(host).of("engine"),
        cgroups(&host.engine).of("cgroups"),
        inotify(host).of("inotify"),
        memory(host).of("memory"),
        disk(host).of("disk"),
        subnet(host.subnet.as_ref()).of("subnet"),
        ranges(&host.routes).of("ranges"),
    ]
}

pub(crate) fn installation(seen: &Installation) -> Vec<Finding> {
    vec![webhooks(&seen.webhooks).of("webhooks"), leftovers(seen.leftovers.as_ref()).of("leftovers")]
}

pub(crate) fn absent_engine(error: &EngineError) -> Finding {
    let restart = if cfg!(target_os = "linux") { "sudo systemctl restart docker" } else { "docker desktop restart" };
    let fix = match error {
        EngineError::NotRunning { endpoint } => endpoint.starter().to_owned(),
        EngineError::NoAnswer { .. } => restart.to_owned(),
        EngineError::NoPermission { .. } => r#"sudo usermod -aG docker "$USER" && newgrp docker"#.to_owned(),
        EngineError::Unusable { .. } | EngineError::UnknownContext { .. } => OTHER_ENGINE.to_owned(),
    };
    Diagnosis::failure(error.to_string(), fix).of("engine")
}

fn engine(host: &Host) -> Diagnosis {
    let Facts { version, endpoint, rootless, podman, .. } = &host.engine;
    let (name, mode) = (if *podman { "Podman" } else { "Docker" }, if *rootless { ", rootless," } else { "" });
    Diagnosis::ok(format!("{name} {version}{mode} at {endpoint}"))
}

fn cgroups(engine: &Facts) -> Diagnosis {
    if engine.rootless && engine.cgroup_v1 {
        let fix = "sudoedit /etc/default/grub  # boot with systemd.unified_cgroup_hierarchy=1";
        return Diagnosis::failure("A rootless engine can run a kubelet only with cgroup v2", fix);
    }
    if !engine.missing_cgroups.is_empty() {
        let missing = name_some("controller", &engine.missing_cgroups);
        let fix = match engine.rootless {
            true => "sudo systemctl edit user@.service  # set Delegate=yes under [Service], then log in again",
            false => "sudoedit /etc/default/grub  # boot with cgroup_enable=memory and without cgroup_disable",
        };
        return Diagnosis::failure(format!("The kubelet needs the cgroup {missing}, which Docker cannot use"), fix);
    }
    Diagnosis::ok(if engine.cgroup_v1 { "Version 1, which serves Kubernetes up to v1.34" } else { "Version 2" })
}

fn inotify(host: &Host) -> Diagnosis {
    let Some(Inotify { instances, watches }) = host.inotify else {
        return Diagnosis::skipped("The engine's kernel is not this machine's");
    };
    let limits = format!("{instances} instances and {watches} watches");
    // With the two nodes that `up` adds.
    let wanted = FEWEST_INSTANCES.max(INSTANCES_PER_NODE * (host.running_nodes + 2));
    if instances >= wanted && watches >= FEWEST_WATCHES {
        return Diagnosis::ok(limits);
    }
    // Neither limit is ever lowered.
    let (instances, watches) = (instances.max(wanted).max(8192), watches.max(524_288));
    Diagnosis::warning(
        format!("All nodes share the inotify limits of {limits}, and may die with \"too many open files\""),
        format!(
            "sudo sysctl -w fs.inotify.max_user_instances={instances} fs.inotify.max_user_watches={watches} \
             | sudo tee /etc/sysctl.d/90-capdock.conf"
        ),
    )
}

fn memory(host: &Host) -> Diagnosis {
    let (total, needed) = (host.engine.memory_bytes, size(MEMORY_FOR_A_CLUSTER));
    match host.available_memory {
        Some(free) if free < MEMORY_FOR_A_CLUSTER => Diagnosis::warning(
            format!("{} of memory is available, and a cluster of two nodes takes about {needed}", size(free)),
            "docker stats --no-stream  # then stop what you can spare, a cluster with `capdock stop NAME`",
        ),
        Some(free) => Diagnosis::ok(format!("{} of {} is available", size(free), size(total))),
        // The virtual machine needs some too.
        None if total < 2 * MEMORY_FOR_A_CLUSTER => Diagnosis::warning(
            format!("The engine has {} of memory, and a cluster of two nodes takes about {needed}", size(total)),
            "colima start --memory 4  # in Docker Desktop: Settings, Resources",
        ),
        None => Diagnosis::ok(format!("The engine has {}", size(total))),
    }
}

fn disk(host: &Host) -> Diagnosis {
    const MAKE_ROOM: &str = "capdock prune; docker image prune";
    let room = |Disk { folder, free }: &Disk| format!("{} is free in {}", size(*free), folder.display());
    match (&host.engine_disk, &host.home_disk) {
        (Some(disk), _) if disk.free < DISK_FOR_A_NODE => {
            Diagnosis::failure(format!("{}, too little for a node", room(disk)), MAKE_ROOM)
        }
        (Some(disk), _) if disk.free < AMPLE_DISK => {
            Diagnosis::warning(format!("{}, and nodes and their images may fill that", room(disk)), MAKE_ROOM)
        }
        (_, Some(disk)) if disk.free < DISK_FOR_A_HOME => Diagnosis::warning(
            format!("{}, where capdock keeps its files", room(disk)),
            "du -xh --max-depth=2 ~ | sort -h | tail  # then remove what you can spare",
        ),
        (Some(disk), _) => Diagnosis::ok(room(disk)),
        (None, _) => Diagnosis::skipped("The engine's disk cannot be seen from here"),
    }
}

fn subnet(subnet: Option<&Subnet>) -> Diagnosis {
    let (network, range, routes) = match subnet {
        None => return Diagnosis::skipped("Docker does not list its networks"),
        Some(Subnet::Unchosen { has_room: true }) => return Diagnosis::ok("There is room for this home's network"),
        Some(Subnet::Unchosen { has_room: false }) => {
            return Diagnosis::failure(
                "Routes of this host and Docker's networks take up 172.16.0.0/12, where capdock puts its own",
                "docker network create --subnet 10.213.0.0/22 capdock && capdock init --network capdock",
            );
        }
        Some(Subnet::Chosen { network, range, routes }) => (network, range, routes),
    };
    let overlaps = |other: &IpNet| overlap(range, other);
    let own = routes.iter().position(|route| route == range);
    let others = routes.iter().enumerate().filter(|(at, _)| Some(*at) != own).map(|(_, route)| route);
    // `uninstall` refuses while there are clusters, and `init` chooses a subnet that is clear.
    let (subject, fix) = (format!("The network {network} has {range}"), "capdock uninstall && capdock init");
    let for_pods = cluster_ranges().find(overlaps);
    match (others.filter(|route| overlaps(route)).max_by_key(|route| route.prefix_len()), for_pods) {
        (Some(route), _) if range.contains(route) => {
            Diagnosis::failure(format!("{subject}, but this host sends {route} elsewhere, perhaps to a VPN"), fix)
        }
        (Some(route), _) => Diagnosis::warning(format!("{subject}, and hides that part of this host's {route}"), fix),
        (None, Some(pods)) => {
            Diagnosis::warning(format!("{subject}, and clusters put pods or Services in {pods} by default"), fix)
        }
        (None, None) => Diagnosis::ok(format!("{subject}, which no other route overlaps")),
    }
}

fn cluster_ranges() -> impl Iterator<Item = IpNet> {
    CLUSTER_RANGES.iter().filter_map(|range| range.parse().ok())
}

fn overlap(one: &IpNet, other: &IpNet) -> bool {
    one.contains(other) || other.contains(one)
}

/// A route that is wider than a range, as a VPN's to 10/8 is, says little about whether anything is there.
fn ranges(routes: &[IpNet]) -> Diagnosis {
    let hidden = cluster_ranges().find_map(|range| Some((range, routes.iter().find(|route| range.contains(*route))?)));
    match hidden {
        Some((range, route)) => Diagnosis::warning(
            format!("Pods cannot reach this host's {route}, since clusters put pods or Services in {range} by default"),
            "POD_CIDR=100.64.0.0/16 SERVICE_CIDR=100.65.0.0/16 capdock generate cluster NAME | capdock up -f -",
        ),
        None => Diagnosis::ok("The default pod and Service ranges hide none of this host's networks"),
    }
}

fn webhooks(webhooks: &Webhooks) -> Diagnosis {
    match webhooks {
        Webhooks::NotSetUp => Diagnosis::skipped("This home has no management API yet"),
        Webhooks::Reached => Diagnosis::ok("The management API reaches the daemon"),
        Webhooks::DaemonDown => Diagnosis::warning("The daemon is not running", "capdock daemon start"),
        Webhooks::ApiDown(api) => Diagnosis::failure(format!("There is no answer from {api}"), "capdock init"),
        Webhooks::Broken(why) => Diagnosis::failure(format!("A trial write fails: {why}"), "capdock init"),
        Webhooks::Blocked { url } => Diagnosis::failure(
            format!("The management API cannot reach the daemon at {url}"),
            "capdock daemon stop && capdock init",
        ),
    }
}

fn leftovers(leftovers: Option<&Leftovers>) -> Diagnosis {
    let Some(Leftovers { own, homes }) = leftovers else {
        return Diagnosis::skipped("The management API cannot tell what is in use");
    };
    let of_this_home = (!own.is_empty()).then(|| name_some("leftover", own));
    let of_others =
        (!homes.is_empty()).then(|| format!("leftovers of the deleted or moved {}", name_some("home", homes)));
    let flags: String = homes.iter().map(|id| format!(" --home {id}")).collect();
    match of_this_home.into_iter().chain(of_others).reduce(|ours, theirs| format!("{ours}, and {theirs}")) {
        Some(found) => Diagnosis::warning(format!("Docker holds {found}"), format!("capdock prune{flags}")),
        None => Diagnosis::ok("Nothing is left over"),
    }
}

fn size(bytes: u64) -> String {
    match bytes {
        ..GIB => format!("{} MiB", bytes >> 20),
        _ => format!("{}.{} GiB", bytes / GIB, bytes % GIB * 10 / GIB),
    }
}
