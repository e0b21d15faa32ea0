//! Findings for machines that the tests do not run on.

use ipnet::IpNet;

use super::Status::{self, Failure, Ok as Fine, Skipped, Warning};
use super::observe::{Disk, Host, Inotify, Installation, Leftovers, Subnet, Webhooks};
use super::{Finding, judge};
use crate::docker::engine::{EngineError, Facts};

const GIB: u64 = 1 << 30;

fn sound() -> Host {
    Host {
        engine: Facts { memory_bytes: 16 * GIB, ..Facts::default() },
        inotify: Some(Inotify { instances: 512, watches: 100_000 }),
        available_memory: Some(8 * GIB),
        engine_disk: disk("/var/lib/docker", 50 * GIB),
        home_disk: disk("/a", 2 * GIB),
        subnet: Some(chosen("172.29.0.0/22", &["172.17.0.0/16", "172.29.0.0/22", "192.168.1.0/24"])),
        ..Host::default()
    }
}

fn disk(folder: &str, free: u64) -> Option<Disk> {
    Some(Disk { folder: folder.into(), free })
}

fn range(text: &str) -> IpNet {
    text.parse().unwrap()
}

fn chosen(own: &str, routes: &[&str]) -> Subnet {
    Subnet::Chosen { network: "home".into(), range: range(own), routes: routes.iter().copied().map(range).collect() }
}

/// Expects that the only finding which is not fine is this one, and that its message or its fix has `words`.
#[track_caller]
fn expect(findings: Vec<Finding>, check: &str, status: Status, words: &str) {
    let notable: Vec<_> = findings.iter().filter(|finding| finding.status != Fine).collect();
    assert_eq!(notable.iter().map(|it| (it.check, it.status)).collect::<Vec<_>>(), [(check, status)], "{words}");
    assert!(notable[0].to_string().contains(words), "{}", notable[0]);
    assert_eq!(notable[0].fix.is_some(), status != Skipped, "{}", notable[0]);
}

#[test]
fn a_sound_machine_has_nothing_to_fix() {
    let on_v1 = Host { engine: Facts { cgroup_v1: true, ..sound().engine }, ..sound() };
    let rootless = Host { engine: Facts { rootless: true, podman: true, ..sound().engine }, ..sound() };
    let at_home = Host { routes: ["192.168.1.0/24", "10.0.0.0/8"].map(range).into(), ..sound() };
    for finding in [sound(), on_v1, rootless, at_home].iter().flat_map(judge::host) {
        assert_eq!((finding.status, &finding.fix), (Fine, &None), "{finding}");
    }
}

#[test]
fn each_shortcoming_of_a_machine_is_found_with_its_fix() {
    let limits = |instances, watches| Host { inotify: Some(Inotify { instances, watches }), ..sound() };
    let engine = |engine| Host { engine, ..sound() };
    let free =
        |docker, home| Host { engine_disk: disk("/var/lib/docker", docker), home_disk: disk("/a", home), ..sound() };
    let subnet = |subnet| Host { subnet: Some(subnet), ..sound() };
    let routes = |other| subnet(chosen("172.29.0.0/22", &["172.29.0.0/22", other]));
    let small_vm = Host { available_memory: None, ..engine(Facts { memory_bytes: 2 * GIB, ..sound().engine }) };
    let cases = [
        (engine(Facts { rootless: true, cgroup_v1: true, ..sound().engine }), "cgroups", Failure, "cgroup v2"),
        (Host { routes: vec![range("10.244.7.0/24")], ..sound() }, "ranges", Warning, "10.244.7.0/24"),
        (engine(Facts { missing_cgroups: vec!["memory"], ..sound().engine }), "cgroups", Failure, "controller memory"),
        (limits(128, 100_000), "inotify", Warning, "sudo sysctl -w fs.inotify.max_user_instances=8192"),
        (limits(128, 1_000_000), "inotify", Warning, "max_user_watches=1000000"),
        (limits(1024, 8192), "inotify", Warning, "max_user_watches=524288"),
        (Host { running_nodes: 15, ..sound() }, "inotify", Warning, "512 instances"),
        (Host { inotify: None, ..sound() }, "inotify", Skipped, "kernel"),
        (Host { available_memory: Some(GIB / 2), ..sound() }, "memory", Warning, "512 MiB"),
        (small_vm, "memory", Warning, "2.0 GiB"),
        (free(GIB / 4, 50 * GIB), "disk", Failure, "256 MiB is free in /var/lib/docker"),
        (free(3 * GIB / 2, 50 * GIB), "disk", Warning, "1.5 GiB"),
        (free(50 * GIB, GIB / 16), "disk", Warning, "64 MiB is free in /a"),
        (routes("172.29.1.0/24"), "subnet", Failure, "sends 172.29.1.0/24 elsewhere"),
        (routes("172.29.0.0/22"), "subnet", Failure, "sends 172.29.0.0/22 elsewhere"),
        (routes("172.16.0.0/12"), "subnet", Warning, "hides"),
        (subnet(chosen("10.244.16.0/20", &[])), "subnet", Warning, "10.244.0.0/16"),
        (subnet(Subnet::Unchosen { has_room: false }), "subnet", Failure, "capdock init --network"),
    ];
    for (host, check, status, words) in cases {
        expect(judge::host(&host), check, status, words);
    }
}

#[test]
fn each_shortcoming_of_an_installation_is_found_with_its_fix() {
    let path = |webhooks| Installation { webhooks, leftovers: Some(Leftovers::default()) };
    let left = |leftovers| Installation { webhooks: Webhooks::Reached, leftovers };
    let blocked = Webhooks::Blocked { url: "https://a".into() };
    let both = Leftovers { own: vec!["container a-lb".into()], homes: vec!["0a".into(), "0b".into()] };
    let cases = [
        (path(Webhooks::NotSetUp), "webhooks", Skipped, "no management API"),
        (path(Webhooks::DaemonDown), "webhooks", Warning, "capdock daemon start"),
        (path(Webhooks::ApiDown("the embedded API".into())), "webhooks", Failure, "capdock init"),
        (path(blocked), "webhooks", Failure, "cannot reach the daemon at https://a"),
        (left(None), "leftovers", Skipped, "cannot tell"),
        (left(Some(both)), "leftovers", Warning, "capdock prune --home 0a --home 0b"),
    ];
    for (installation, check, status, words) in cases {
        expect(judge::installation(&installation), check, status, words);
    }
}

#[test]
fn an_engine_that_cannot_be_found_is_a_failure() {
    let error = EngineError::UnknownContext { name: "gone".into(), folder: "/a".into() };
    expect(vec![judge::absent_engine(&error)], "engine", Failure, "docker context use default");
}
