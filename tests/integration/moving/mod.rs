//! `capdock move`. In-memory machines stay in their home, so a cluster that changes homes is a lone load balancer.

mod between;
mod directory;
mod faults;
mod gate;

use std::collections::BTreeMap;

use crate::support::*;

/// Two homes, with a Cluster that has a load balancer, an add-on and a Secret that nothing owns.
struct Pair {
    homes: [Home; 2],
    /// The namespace in each.
    apis: [Objects; 2],
    cluster: String,
    /// It holds the first home, which must go last: a home's network stays while a cluster that has moved away uses it.
    ns: Namespace,
}

impl Pair {
    async fn start() -> Self {
        // A move lists every kind of its API, so a test that adds and removes a CRD cannot share one with other moves.
        let (home, other) = tokio::join!(Home::private(&[]), Home::private(&[]));
        let ns = home.namespace().await;
        let manifest = Cluster::docker("move").with("Cluster", json!({"spec": {"controlPlaneRef": null}}));
        let cluster = manifest.name().to_owned();
        ns.apply_all(&manifest.objects()[..2]).await;
        ns.apply_all(&addons::small_addon()).await;
        ns.create(&json!({"kind": "Secret", "metadata": {"name": format!("{cluster}-ca")}})).await;
        ns.wait_for_condition("Cluster", &cluster, "InfrastructureReady").await;
        ns.goes_quiet().await;

        let apis = [ns.within(ns.name()), Objects::new(other.client().await, ns.name())];
        Self { homes: [ns.home().clone(), other], apis, cluster, ns }
    }

    fn kubeconfig(&self, side: usize) -> String {
        self.homes[side].path().join("kubeconfig").display().to_string()
    }

    /// Moves from the home of `side` to the other.
    async fn move_from(&self, side: usize, flags: &[&str]) -> Finished {
        let arguments = ["move", "-n", self.ns.name(), "--to-kubeconfig", &self.kubeconfig(1 - side)];
        self.homes[side].run(&[&arguments, flags].concat()).await
    }

    /// Each object of a side, with its owners. An owner that does not exist under its UID has no name.
    async fn family(&self, side: usize) -> BTreeMap<String, Vec<String>> {
        let kinds =
            ["Cluster", "DockerCluster", "ClusterResourceSet", "ClusterResourceSetBinding", "ConfigMap", "Secret"];
        let objects = futures::future::join_all(kinds.map(|kind| self.apis[side].list(kind))).await.concat();
        let path = |object: &Value| format!("{}/{}", object.kind(), object.name());
        let owner =
            |reference: &Value| objects.iter().find(|it| reference["uid"] == it.uid()).map(path).unwrap_or_default();
        objects.iter().map(|it| (path(it), it.items("/metadata/ownerReferences").iter().map(owner).collect())).collect()
    }

    async fn acts(&self, side: usize) -> bool {
        self.apis[side].find("Cluster", &self.cluster).await.is_some_and(|cluster| cluster["spec"]["paused"] != true)
    }

    /// The IDs of the homes that claims on the cluster name.
    async fn claimants(&self) -> String {
        let filter = format!("label=io.x-k8s.kind.cluster={}", self.cluster);
        docker(&["volume", "ls", "--filter", &filter, "--format", r#"{{.Label "capdock.claimed-by"}}"#]).await
    }

    async fn balancer(&self) -> String {
        docker(&["inspect", "--format", "{{.Id}} {{.State.StartedAt}}", &format!("{}-lb", self.cluster)]).await
    }

    async fn assert_only_in(&self, side: usize, family: &BTreeMap<String, Vec<String>>) {
        assert_eq!(&self.family(side).await, family);
        assert_eq!(self.family(1 - side).await, BTreeMap::new());
        assert_eq!(self.claimants().await, self.homes[side].id());
        for (kind, name) in [("Cluster", self.cluster.as_str()), ("ClusterResourceSet", "addon")] {
            let root = self.apis[side].get(kind, name).await;
            let marks = ["capdock/paused-for", "capdock/moving-from", "capdock/moved-to", "cluster.x-k8s.io/paused"];
            assert_eq!(marks.map(|mark| root.annotation(mark)), [None; 4], "{kind}");
        }
    }
}
