//! The API groups, labels, annotations, finalizers and taints that more than one module reads.

pub(crate) mod group {
    pub(crate) const CORE: &str = "cluster.x-k8s.io";
    pub(crate) const BOOTSTRAP: &str = "bootstrap.cluster.x-k8s.io";
    pub(crate) const CONTROL_PLANE: &str = "controlplane.cluster.x-k8s.io";
    pub(crate) const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";
    pub(crate) const ADDONS: &str = "addons.cluster.x-k8s.io";
    pub(crate) const IPAM: &str = "ipam.cluster.x-k8s.io";
    pub(crate) const RUNTIME: &str = "runtime.cluster.x-k8s.io";
}

pub(crate) mod label {
    pub(crate) const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
    pub(crate) const CONTROL_PLANE: &str = "cluster.x-k8s.io/control-plane";
    pub(crate) const CONTROL_PLANE_NAME: &str = "cluster.x-k8s.io/control-plane-name";
    pub(crate) const SET_NAME: &str = "cluster.x-k8s.io/set-name";
    pub(crate) const POOL_NAME: &str = "cluster.x-k8s.io/pool-name";
    pub(crate) const DEPLOYMENT_NAME: &str = "cluster.x-k8s.io/deployment-name";
    /// On a managed topology's Cluster, and on all that is generated for it.
    pub(crate) const TOPOLOGY_OWNED: &str = "topology.cluster.x-k8s.io/owned";
    /// A worker's name in the topology.
    pub(crate) const TOPOLOGY_DEPLOYMENT_NAME: &str = "topology.cluster.x-k8s.io/deployment-name";
    pub(crate) const TOPOLOGY_POOL_NAME: &str = "topology.cluster.x-k8s.io/pool-name";
    pub(crate) const TEMPLATE_HASH: &str = "machine-template-hash";
    /// The key and value on each Deployment that runs capdock's daemon, and on its pods.
    pub(crate) const DAEMON: (&str, &str) = ("app.kubernetes.io/name", "capdock");
    /// On a control-plane Node, and the key of its taint.
    pub(crate) const NODE_ROLE: &str = "node-role.kubernetes.io/control-plane";
    /// On all that clusterctl installs for a provider.
    pub(crate) const PROVIDER: &str = "cluster.x-k8s.io/provider";
    pub(crate) const CNI: &str = "capdock/cni";
    /// The value of [`CNI`] by which a Cluster asks for capdock's pod network.
    pub(crate) const CNI_BUILTIN: &str = "builtin";

    /// An owner's name as a label value: itself, or a hash of it where it is too long.
    pub(crate) fn value_for(name: &str) -> String {
        use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

        if name.len() <= 63 {
            return name.to_owned();
        }
        format!("hash_{}_z", BASE64_URL_SAFE_NO_PAD.encode(fnv1a(name.as_bytes()).to_be_bytes()))
    }

    pub(crate) fn fnv1a(bytes: &[u8]) -> u32 {
        bytes.iter().fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
    }

    #[cfg(test)]
    mod tests {
        use super::*;

        #[test]
        fn a_name_is_hashed_only_when_it_does_not_fit_a_label() {
            assert_eq!(fnv1a(b"foobar"), 0xbf9c_f968);
            assert_eq!(value_for(&"a".repeat(63)), "a".repeat(63));
            let hashed = value_for(&"a".repeat(64));
            assert!(hashed.starts_with("hash_") && hashed.ends_with("_z") && hashed.len() == 13, "{hashed}");
        }
    }
}

pub(crate) mod annotation {
    pub(crate) const PAUSED: &str = "cluster.x-k8s.io/paused";
    /// On an object whose deletion must leave alone what it stands for, since another management API has it now.
    pub(crate) const DELETE_FOR_MOVE: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";
    /// On the original of an object that another management API has taken over: the ID of that API.
    pub(crate) const MOVED_TO: &str = "capdock/moved-to";
    /// On a copy that has yet to take over: the ID of the API that holds the original.
    pub(crate) const MOVING_FROM: &str = "capdock/moving-from";
    /// On what a command has paused, and so may resume: the command.
    pub(crate) const PAUSED_FOR: &str = "capdock/paused-for";
    pub(crate) const MANAGED_BY: &str = "cluster.x-k8s.io/managed-by";
    pub(crate) const REPLICAS_MANAGED_BY: &str = "cluster.x-k8s.io/replicas-managed-by";
    pub(crate) const DELETE_MACHINE: &str = "cluster.x-k8s.io/delete-machine";
    pub(crate) const REMEDIATE_MACHINE: &str = "cluster.x-k8s.io/remediate-machine";
    pub(crate) const SKIP_REMEDIATION: &str = "cluster.x-k8s.io/skip-remediation";
    pub(crate) const CLONED_FROM_NAME: &str = "cluster.x-k8s.io/cloned-from-name";
    pub(crate) const CLONED_FROM_GROUP_KIND: &str = "cluster.x-k8s.io/cloned-from-groupkind";
    /// What an older API version cannot say. Clients of those versions know to leave it alone.
    pub(crate) const CONVERSION_DATA: &str = "cluster.x-k8s.io/conversion-data";
    pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
    /// These repeat the object that bears them, secrets and all, and would be false of any other.
    pub(crate) const COPIES: [&str; 2] = [LAST_APPLIED, CONVERSION_DATA];
    /// With this on a dry run, a topology controller asks what an edit of a template would come to.
    pub(crate) const TOPOLOGY_DRY_RUN: &str = "topology.cluster.x-k8s.io/dry-run";
    /// On a Cluster: the version that its control plane has been let through to, during an upgrade.
    pub(crate) const UPGRADE_STEP: &str = "topology.internal.cluster.x-k8s.io/upgrade-step";
    pub(crate) const UPGRADE_CONCURRENCY: &str = "topology.cluster.x-k8s.io/upgrade-concurrency";
    /// No upgrade begins while any annotation of the Cluster starts with this.
    pub(crate) const BEFORE_UPGRADE_HOOK: &str = "before-upgrade.hook.cluster.cluster.x-k8s.io";
    /// In a worker's entry in the topology, the first holds its upgrade back, and the second also those after it.
    pub(crate) const DEFER_UPGRADE: &str = "topology.cluster.x-k8s.io/defer-upgrade";
    pub(crate) const HOLD_UPGRADE_SEQUENCE: &str = "topology.cluster.x-k8s.io/hold-upgrade-sequence";
    pub(crate) const SKIP_COREDNS: &str = "controlplane.cluster.x-k8s.io/skip-coredns";
    /// On an ExtensionConfig. It names a Secret as `<namespace>/<name>`.
    pub(crate) const INJECT_CA_FROM_SECRET: &str = "runtime.cluster.x-k8s.io/inject-ca-from-secret";
    /// On an inventory entry or a Deployment: the ID of the home whose `init` made it.
    pub(crate) const HOME_ID: &str = "capdock/home";
    pub(crate) const CERTIFICATES_EXPIRY: &str = "machine.cluster.x-k8s.io/certificates-expiry";
    pub(crate) const SKIP_PREFLIGHT_CHECKS: &str = "machineset.cluster.x-k8s.io/skip-preflight-checks";
    pub(crate) const REVISION: &str = "machinedeployment.clusters.x-k8s.io/revision";
    pub(crate) const DISABLE_MACHINE_CREATE: &str = "cluster.x-k8s.io/disable-machine-create";
    /// On a Machine, its infra machine and its bootstrap config, while they are updated in place.
    pub(crate) const UPDATE_IN_PROGRESS: &str = "in-place-updates.internal.cluster.x-k8s.io/update-in-progress";
    /// A Machine's deletion waits while any annotation starts with one of these two.
    pub(crate) const PRE_DRAIN_HOOK: &str = "pre-drain.delete.hook.machine.cluster.x-k8s.io";
    pub(crate) const PRE_TERMINATE_HOOK: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io";
    /// By this hook a KubeadmControlPlane removes a Machine's etcd member before the Machine goes.
    pub(crate) const KCP_CLEANUP_HOOK: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/kcp-cleanup";
    /// The hooks that extensions are still owed, as a comma list.
    pub(crate) const PENDING_HOOKS: &str = "runtime.cluster.x-k8s.io/pending-hooks";
    /// On a Cluster that is being deleted: `BeforeClusterDelete` has passed.
    pub(crate) const OK_TO_DELETE: &str = "runtime.cluster.x-k8s.io/ok-to-delete";
    /// On a Node: whose it is.
    pub(crate) const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
    pub(crate) const CLUSTER_NAMESPACE: &str = "cluster.x-k8s.io/cluster-namespace";
    pub(crate) const OWNER_KIND: &str = "cluster.x-k8s.io/owner-kind";
    pub(crate) const OWNER_NAME: &str = "cluster.x-k8s.io/owner-name";
    /// In the first stored format, the keys that an object has from its owner, as comma lists.
    pub(crate) const INHERITED_LABELS: &str = "capdock/inherited-labels";
    pub(crate) const INHERITED_ANNOTATIONS: &str = "capdock/inherited-annotations";
    /// On an infra cluster of the first stored format.
    pub(crate) const CLUSTER_ID: &str = "capdock/cluster-id";
    /// On a Cluster: the `127.0.0.1:<port>` at which this host reaches the cluster's API.
    pub(crate) const PUBLISHED_ENDPOINT: &str = "capdock/published-endpoint";
    /// On a Cluster: the list of the further ports that its load balancer serves.
    pub(crate) const PUBLISHED_PORTS: &str = "capdock/published-ports";
    /// On a Cluster until the last object of its flavour exists, so that another `up` can make the rest.
    pub(crate) const UNFINISHED: &str = "capdock/unfinished";
    /// On a Node whose control-plane taint we have taken off, and so may put back.
    pub(crate) const UNTAINTED: &str = "capdock/untainted";
    /// On a pool's new infra machine: what the pool wanted, until the Machine says the same.
    pub(crate) const POOL_VERSION: &str = "capdock/kubernetes-version";
    pub(crate) const POOL_FAILURE_DOMAIN: &str = "capdock/failure-domain";
}

pub(crate) mod finalizer {
    pub(crate) const CLUSTER: &str = "cluster.cluster.x-k8s.io";
    /// On a ClusterClass of the first stored format.
    pub(crate) const CLASS_IN_USE: &str = "capdock/class-in-use";
    pub(crate) const MACHINE: &str = "machine.cluster.x-k8s.io";
    pub(crate) const MACHINE_SET: &str = "cluster.x-k8s.io/machineset";
    pub(crate) const MACHINE_DEPLOYMENT: &str = "cluster.x-k8s.io/machinedeployment";
    pub(crate) const MACHINE_POOL: &str = "machinepool.cluster.x-k8s.io";
    pub(crate) const TOPOLOGY_SET: &str = "machineset.topology.cluster.x-k8s.io";
    pub(crate) const TOPOLOGY_DEPLOYMENT: &str = "machinedeployment.topology.cluster.x-k8s.io";
    pub(crate) const CLUSTER_RESOURCE_SET: &str = "addons.cluster.x-k8s.io";
    pub(crate) const KUBEADM_CONTROL_PLANE: &str = "kubeadm.controlplane.cluster.x-k8s.io";
    pub(crate) const INFRA_CLUSTER: &str = "dockercluster.infrastructure.cluster.x-k8s.io";
    pub(crate) const INFRA_MACHINE: &str = "dockermachine.infrastructure.cluster.x-k8s.io";
    pub(crate) const INFRA_MACHINE_POOL: &str = "dockermachinepool.infrastructure.cluster.x-k8s.io";
}

pub(crate) mod taint {
    pub(crate) const UNINITIALIZED: &str = "node.cluster.x-k8s.io/uninitialized";
    pub(crate) const OUTDATED_REVISION: &str = "node.cluster.x-k8s.io/outdated-revision";
}
