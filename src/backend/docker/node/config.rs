//! The options that a node's container is created with.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use bollard::models::{ContainerCreateBody, DeviceMapping, HostConfig, HostConfigCgroupnsModeEnum, MountType};

use super::{API_PORT, labels, proxy};
use crate::api::feature::Feature;
use crate::api::host;
use crate::api::infrastructure::Mount;
use crate::api::node_size::NodeSize;
use crate::backend::docker::Docker;
use crate::backend::docker::launch::Halt;
use crate::backend::{MachineSpec, NodeOptions, Role};
use crate::docker::config::{base_config, forwarding};
use crate::docker::engine::Facts;
use crate::docker::network::{Network, free_port};
use crate::docker::{IpFamily, label, storage};

pub(super) async fn for_node(
    docker: &Docker,
    machine: &MachineSpec,
    options: &NodeOptions,
    name: &str,
    image: &str,
) -> Result<ContainerCreateBody, Halt> {
    let facts = docker.engine.facts();
    let binds = machine.container.extra_mounts.iter().map(|mount| bind(mount, facts.selinux));
    let mut host = host_config(facts, machine.ranges.family(), binds.collect::<Result<_, _>>().map_err(Halt::failed)?);
    options.mounts.iter().for_each(|mount| add_mount(&mut host, mount, facts.selinux));
    if options.features.contains(&Feature::Storage) {
        host.mounts.get_or_insert_default().push(storage::mount(&docker.home_id, &machine.cluster()));
    }
    limit(&mut host, options.size);
    let mut labels = labels::node_labels(&docker.home_id, machine);
    if docker.privileged_refused.load(Relaxed) {
        grant_all_but_resource_limits(&mut host);
    } else {
        host.privileged = Some(true);
        host.binds.get_or_insert_default().push("/lib/modules:/lib/modules:ro".to_owned());
        labels.insert(label::PRIVILEGED.to_owned(), "true".to_owned());
    }

    let network = Network::ensure(&docker.engine, &docker.network_of(&machine.cluster()).await?).await?;
    let pinned = network.free_address(&docker.engine).await?;
    let mut env = proxy::environment(&options.proxy, &proxy::bypassed(machine, options, (&network, facts), name));
    let mut ports = Vec::new();
    if machine.role == Role::ControlPlane {
        env.push("KUBECONFIG=/etc/kubernetes/admin.conf".to_owned());
        ports.push((API_PORT, free_port(&docker.engine).await?));
    }
    Ok(ContainerCreateBody {
        env: Some(env),
        // systemd's progress reaches the log only through a terminal.
        tty: Some(true),
        stop_signal: Some("SIGRTMIN+3".to_owned()),
        // containerd's overlays cannot sit on the container's own.
        volumes: Some(vec!["/var".to_owned()]),
        ..base_config(name, image, labels, (&network, pinned), &ports, host)
    })
}

fn host_config(facts: &Facts, family: IpFamily, mut binds: Vec<String>) -> HostConfig {
    // The kubelet looks up the device under its file system.
    if [&facts.storage_driver, &facts.backing_filesystem].iter().any(|name| matches!(name.as_str(), "btrfs" | "zfs")) {
        binds.push("/dev/mapper:/dev/mapper:ro".to_owned());
    }
    HostConfig {
        binds: Some(binds),
        security_opt: Some(vec!["seccomp=unconfined".to_owned(), "apparmor=unconfined".to_owned()]),
        cgroupns_mode: Some(HostConfigCgroupnsModeEnum::PRIVATE),
        tmpfs: Some(HashMap::from(["/tmp", "/run"].map(|path| (path.to_owned(), String::new())))),
        sysctls: Some(forwarding(family)),
        userns_mode: facts.userns_remap.then(|| "host".to_owned()),
        devices: facts.rootless.then(|| vec![device("/dev/fuse")]),
        ..HostConfig::default()
    }
}

/// With swap, a node could hold more than its memory.
fn limit(host: &mut HostConfig, size: NodeSize) {
    host.nano_cpus = size.cpus.map(|cpus| i64::from(cpus.get()) * 1_000_000_000);
    host.memory = size.memory.and_then(|bytes| bytes.0.try_into().ok());
    host.memory_swap = host.memory;
}

/// What `privileged` gives, on an engine that refuses it because it lacks `CAP_SYS_RESOURCE` itself.
fn grant_all_but_resource_limits(host: &mut HostConfig) {
    host.cap_add = Some(vec!["ALL".to_owned()]);
    host.cap_drop = Some(vec!["SYS_RESOURCE".to_owned()]);
    host.devices.get_or_insert_default().push(device("/dev/kmsg"));
    host.device_cgroup_rules = Some(vec!["a *:* rwm".to_owned()]);
    host.masked_paths = Some(Vec::new());
    host.readonly_paths = Some(Vec::new());
}

fn device(path: &str) -> DeviceMapping {
    DeviceMapping {
        path_on_host: Some(path.to_owned()),
        path_in_container: Some(path.to_owned()),
        cgroup_permissions: Some("rwm".to_owned()),
    }
}

fn bind(mount: &Mount, selinux: bool) -> Result<String, String> {
    let path = |path: &Option<String>, field| match path {
        // Docker would take a relative path for the name of a volume, and a colon for the start of the next field.
        Some(path) if path.starts_with('/') && !path.contains(':') => Ok(path.clone()),
        _ => Err(format!("each of extraMounts needs a {field} that is absolute and has no colon")),
    };
    let access = if mount.read_only == Some(true) { "ro" } else { "rw" };
    // The shared label, because all nodes of a template mount the same folder.
    let relabel = if selinux { ",z" } else { "" };
    Ok(format!(
        "{}:{}:{access}{relabel}",
        path(&mount.host_path, "hostPath")?,
        path(&mount.container_path, "containerPath")?
    ))
}

/// A bind is preferred, since it lets the node start even if the folder has gone since. But it cannot hold a colon.
fn add_mount(config: &mut HostConfig, mount: &host::Mount, selinux: bool) {
    let (source, target) = (Some(mount.host_path.clone()), Some(mount.container_path.clone()));
    let read_only = Some(mount.read_only);
    match bind(&Mount { host_path: source.clone(), container_path: target.clone(), read_only }, selinux) {
        Ok(bind) => config.binds.get_or_insert_default().push(bind),
        Err(_) => {
            let mount =
                bollard::models::Mount { typ: Some(MountType::BIND), source, target, read_only, ..Default::default() };
            config.mounts.get_or_insert_default().push(mount);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_becomes_a_bind_unless_docker_would_misread_its_path() {
        let mount = |host: &str, read_only| Mount {
            host_path: Some(host.into()),
            container_path: Some("/in".into()),
            read_only,
        };

        assert_eq!(bind(&mount("/out", None), false).unwrap(), "/out:/in:rw");
        assert_eq!(bind(&mount("/my files", Some(true)), true).unwrap(), "/my files:/in:ro,z");
        for path in ["", "out", "/a:/b"] {
            assert!(bind(&mount(path, None), false).unwrap_err().contains("hostPath"), "{path}");
        }
    }

    #[test]
    fn the_engine_decides_the_devices_and_the_user_namespace() {
        let facts =
            Facts { rootless: true, userns_remap: true, backing_filesystem: "btrfs".into(), ..Facts::default() };

        let special = host_config(&facts, IpFamily::V4, Vec::new());
        let plain = host_config(&Facts::default(), IpFamily::V4, Vec::new());

        assert_eq!(special.binds.unwrap(), ["/dev/mapper:/dev/mapper:ro"]);
        assert_eq!((special.devices, special.userns_mode), (Some(vec![device("/dev/fuse")]), Some("host".into())));
        assert_eq!((plain.binds, plain.devices, plain.userns_mode), (Some(Vec::new()), None, None));
    }
}
