//! From a list of nodes, each with settings of its own, to a control plane and groups of workers that are alike.

use super::config::{Mount, Node, Role};
use super::containerd;
use super::findings::Findings;
use super::kubeadm::{self, ClusterSettings, Kubeadm};
use super::network::{self, Subnets};
use super::patches::{self, CLUSTER, INIT, JOIN, KUBE_PROXY, KUBELET, Patch};
use crate::api::bootstrap::{File, InitConfiguration, JoinConfiguration, JoinControlPlane, KubeadmConfigSpec};
use crate::api::infrastructure::{self, DockerMachineBackendSpec};
use crate::client::template::nodes::{Group, Nodes};
use crate::client::version;

/// A node, with the patches that reach it.
struct Member<'a> {
    field: String,
    node: &'a Node,
    patches: Vec<&'a Patch>,
}

/// `first` is the position of the first control-plane node, whose version the cluster has.
pub(super) fn of(kubeadm: &Kubeadm<'_>, first: usize, findings: &mut Findings<'_>) -> (Nodes, Subnets) {
    let Kubeadm { config, release, .. } = *kubeadm;
    let written = (config.kubeadm_config_patches.as_slice(), config.kubeadm_json_patches.as_slice());
    let shared = patches::read("", written, (&[CLUSTER, INIT, JOIN, KUBELET, KUBE_PROXY], release), findings);
    let own = config.nodes.iter().enumerate().map(|(position, node)| {
        let kinds: &[_] = if position == first { &[CLUSTER, INIT, KUBELET, KUBE_PROXY] } else { &[JOIN, KUBELET] };
        let written = (node.kubeadm_config_patches.as_slice(), node.kubeadm_json_patches.as_slice());
        patches::read(&format!("nodes[{position}]."), written, (kinds, release), findings)
    });
    let own: Vec<_> = own.collect();
    // kubeadm hands the first node's KubeletConfiguration to all that join.
    let member = |position: usize| Member {
        field: format!("nodes[{position}]"),
        node: &config.nodes[position],
        patches: shared.iter().chain(&own[first]).chain(own[position].iter().filter(|_| position != first)).collect(),
    };
    let others = |role| (0..own.len()).filter(move |&at| at != first && config.nodes[at].role == role).map(member);
    let mut files = containerd::files(config, findings);
    files.extend(network::search_domains(&config.networking, findings));

    let first = member(first);
    let ClusterSettings { configuration, subnets, start_limit } = kubeadm.cluster(&first.patches, findings);
    let mut control_plane = control_plane(kubeadm, &first, others(Role::ControlPlane).collect(), &files, findings);
    let KubeadmConfigSpec { cluster_configuration, init_configuration: init, join_configuration: join, .. } =
        &mut control_plane.bootstrap;
    *cluster_configuration = configuration;
    // Cluster API wants one limit for all of a control plane.
    let limit = init.timeouts.control_plane_component_health_check_seconds.or(start_limit);
    for timeouts in [&mut init.timeouts, &mut join.timeouts] {
        timeouts.control_plane_component_health_check_seconds = limit;
    }
    let kube_proxy = kubeadm.kube_proxy(&first.patches, findings).filter(|_| !kubeadm::skips_kube_proxy(init));

    let mut workers: Vec<Group> = Vec::new();
    for worker in others(Role::Worker) {
        let join_configuration = kubeadm.join(worker.node, &worker.patches, findings);
        let mut group =
            worker.group(kubeadm, KubeadmConfigSpec { join_configuration, ..Default::default() }, &files, findings);
        group.version = version::of_image(&worker.node.image);
        match workers.iter_mut().find(|earlier| Group { replicas: earlier.replicas, ..group.clone() } == **earlier) {
            Some(earlier) => earlier.replicas = earlier.replicas.map(|count| count + 1),
            None => workers.push(Group { replicas: Some(1), ..group }),
        }
    }
    if workers.is_empty() {
        // So that `--workers` has something to scale.
        let node = Node { role: Role::Worker, image: first.node.image.clone(), ..Node::default() };
        let idle = Member { node: &node, ..first };
        let join_configuration = kubeadm.join(&node, &idle.patches, findings);
        let group =
            idle.group(kubeadm, KubeadmConfigSpec { join_configuration, ..Default::default() }, &files, findings);
        workers.push(Group { replicas: Some(0), ..group });
    }
    (Nodes { control_plane, workers, kube_proxy }, subnets)
}

/// A control plane has settings for its first node, and one set for all that join.
fn control_plane(
    kubeadm: &Kubeadm<'_>,
    first: &Member<'_>,
    others: Vec<Member<'_>>,
    files: &[File],
    findings: &mut Findings<'_>,
) -> Group {
    let init = kubeadm.init(first.node, &first.patches, findings);
    let joins: Vec<_> = others.iter().map(|other| kubeadm.join(other.node, &other.patches, findings)).collect();
    let join = joins.first().cloned().unwrap_or_else(|| successor(&init));
    let spec = KubeadmConfigSpec { init_configuration: init, join_configuration: join, ..Default::default() };
    let group = first.group(kubeadm, spec.clone(), files, findings);

    for (other, join) in others.iter().zip(&joins) {
        let theirs = other.group(kubeadm, spec.clone(), files, findings);
        let (field, peer) = if theirs.container.custom_image != group.container.custom_image {
            (".image", first)
        } else if theirs.container != group.container {
            (".extraMounts", first)
        } else if theirs.bootstrap != group.bootstrap {
            (".kubeadmConfigPatches", first)
        } else if *join != spec.join_configuration {
            ("", &others[0])
        } else {
            continue;
        };
        let what = if field.is_empty() { "has other labels or patches than" } else { "differs from" };
        let why = format!("{what} {}, and the nodes of a control plane are made alike", peer.field);
        findings.refuse(&format!("{}{field}", other.field), why);
    }
    let count = others.len() + 1;
    if count.is_multiple_of(2) {
        findings.refuse("nodes", format!("has {count} control-plane nodes, and etcd's quorum needs an odd number"));
    }
    Group { replicas: Some(count), ..group }
}

/// The node that replaces a control plane's only one joins, and is to be like it.
fn successor(init: &InitConfiguration) -> JoinConfiguration {
    JoinConfiguration {
        node_registration: init.node_registration.clone(),
        control_plane: Some(JoinControlPlane { local_api_endpoint: init.local_api_endpoint.clone() }),
        patches: init.patches.clone(),
        ..Default::default()
    }
}

impl Member<'_> {
    fn group(
        &self,
        kubeadm: &Kubeadm<'_>,
        mut bootstrap: KubeadmConfigSpec,
        files: &[File],
        findings: &mut Findings<'_>,
    ) -> Group {
        let Self { field, node, patches } = self;
        for (key, _) in node.labels.iter().filter(|(key, value)| format!("{key}{value}").contains([',', '=', ' '])) {
            findings.refuse(&format!("{field}.labels"), format!("{key:?} and its value do not make a label"));
        }
        bootstrap.files = files.to_vec();
        kubeadm.configure_kubelet(&mut bootstrap, patches, findings);
        let mounts = node.extra_mounts.iter().enumerate().filter_map(|(at, written)| {
            let refuse = |(name, why)| findings.refuse(&format!("{field}.extraMounts[{at}].{name}"), why);
            mount(written).map_err(refuse).ok()
        });
        let container = DockerMachineBackendSpec {
            custom_image: Some(node.image.clone()).filter(|image| !image.is_empty()),
            extra_mounts: mounts.collect(),
            ..Default::default()
        };
        Group { container, bootstrap, ..Group::default() }
    }
}

/// The error names the mount's field.
fn mount(mount: &Mount) -> Result<infrastructure::Mount, (&'static str, &'static str)> {
    if !["", "None"].contains(&mount.propagation.as_str()) {
        return Err(("propagation", "must be None: Cluster API's mounts do not propagate"));
    }
    // As in kind, a relative path begins at the working directory, and not at the file.
    let host = std::path::absolute(&mount.host_path).ok().and_then(|path| path.into_os_string().into_string().ok());
    let host = host.filter(|path| !path.contains(':')).ok_or(("hostPath", "must be a path with no colon"))?;
    if !mount.container_path.starts_with('/') || mount.container_path.contains(':') {
        return Err(("containerPath", "must be an absolute path with no colon"));
    }
    Ok(infrastructure::Mount {
        host_path: Some(host),
        container_path: Some(mount.container_path.clone()),
        read_only: mount.read_only.then_some(true),
    })
}
