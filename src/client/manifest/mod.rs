//! The objects that make one cluster, before they are applied.

mod files;
mod shared;

use serde_json::Value;

pub(crate) use self::files::{Origins, read};
use super::input::{self, Source};
use super::view::Backend;
use super::{ClusterName, DEFAULT_NAMESPACE};
use crate::api::core::{Cluster, ClusterClass, MachineNamingSpec};
use crate::api::keys::label;
use crate::api::naming::{self, MAX_DOCKER_CLUSTER_NAME_LENGTH, MAX_LABEL_LENGTH, Owner};
use crate::object::{Dynamic, Object, Reference};
use crate::render::yaml;

/// Stands for the random end of a generated name.
const RANDOM: &str = "xxxxx";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Input(#[from] input::Error),
    #[error("the manifest holds no Cluster\n`capdock generate cluster NAME` prints one to start from.")]
    NoCluster,
    #[error("the manifest holds {0} Clusters, and `up` takes one\nSplit it, or apply it with kubectl.")]
    ManyClusters(usize),
    #[error("the manifest puts its Cluster in the namespace {found}, not {asked}\nLeave out --namespace.")]
    OtherNamespace { found: String, asked: String },
    #[error("the manifest's Cluster is called {found}, not {asked}\nLeave out the name.")]
    OtherName { found: String, asked: String },
    #[error(
        "{0:?} cannot name a cluster\nUse lower-case letters, digits and dashes, with a letter or digit at each end."
    )]
    BadName(String),
    #[error("the name {0} is too long for the host names that begin with it\nUse at most {MAX_DOCKER_CLUSTER_NAME_LENGTH} characters, not {length}.", length = .0.len())]
    LongName(String),
    #[error(
        "{maker} would give a node the host name {host}, which has more than {MAX_LABEL_LENGTH} characters\nShorten its name, or begin it with the cluster's."
    )]
    LongHostName { maker: String, host: String },
    #[error("{holder} refers to {} {}, which is neither in the manifest nor in the namespace {namespace}\nAdd it, or correct the reference.", to.kind, to.name)]
    Dangling { holder: String, to: Box<Reference>, namespace: String },
    #[error("{holder} refers to {} {} in the namespace {namespace}, which is in none of the files\nAdd it, or correct the reference.", to.kind, to.name)]
    Absent { holder: String, to: Box<Reference>, namespace: String },
}

#[derive(Clone, Debug)]
pub(crate) struct Manifest {
    pub(crate) cluster: Dynamic,
    /// In the order in which they were written.
    pub(crate) others: Vec<Dynamic>,
    pub(crate) origins: Origins,
}

/// Who gives the cluster's pods their network.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum PodNetwork {
    /// The manifest says nothing of one.
    Missing,
    /// A label asks for one, from capdock or from something that is not in the manifest.
    Labelled,
    /// An add-on or another kind of control plane installs one.
    Brought,
}

/// Whether a Cluster asks someone for a pod network.
pub(crate) fn has_network_label(cluster: &Dynamic) -> bool {
    ["cni", label::CNI].into_iter().any(|key| cluster.label(key).is_some())
}

/// Fails unless `name` could name a Cluster.
pub(crate) fn check_name(name: &str) -> Result<(), Error> {
    if naming::is_subdomain(name) { Ok(()) } else { Err(Error::BadName(name.to_owned())) }
}

/// Fails unless a cluster's name leaves room for the host names of its containers.
pub(crate) fn check_name_length(name: &str) -> Result<(), Error> {
    if name.len() > MAX_DOCKER_CLUSTER_NAME_LENGTH { Err(Error::LongName(name.to_owned())) } else { Ok(()) }
}

impl Manifest {
    /// Objects that name no namespace get the Cluster's, which is its own, else `namespace`, else the default.
    pub(crate) fn parse(sources: Vec<Source>, namespace: Option<&str>) -> Result<Self, Error> {
        let (objects, origins) = read(sources)?;
        let (mut clusters, mut others): (Vec<_>, Vec<_>) = objects.into_iter().partition(|it| it.is_a::<Cluster>());
        if clusters.len() > 1 {
            return Err(Error::ManyClusters(clusters.len()));
        }
        let mut cluster = clusters.pop().ok_or(Error::NoCluster)?;

        let found = cluster.metadata.namespace.get_or_insert(namespace.unwrap_or(DEFAULT_NAMESPACE).to_owned());
        if let Some(asked) = namespace.filter(|asked| asked != found) {
            return Err(Error::OtherNamespace { found: found.clone(), asked: asked.to_owned() });
        }
        for object in &mut others {
            object.metadata.namespace.get_or_insert(found.clone());
        }
        Ok(Self { cluster, others, origins })
    }

    /// Objects that capdock has made up. `name` says from what.
    pub(crate) fn of(name: &str, documents: &[Value], cluster: &ClusterName) -> Result<Self, Error> {
        let name = format!("the output of `capdock generate cluster` for {name}");
        Self::parse(vec![Source::new(&name, &yaml::write_all(documents))], Some(&cluster.namespace))
    }

    pub(crate) fn name(&self) -> ClusterName {
        ClusterName::of(&self.cluster)
    }

    /// Fails if the user has named another cluster than this.
    pub(crate) fn expect_name(&self, asked: Option<&str>) -> Result<(), Error> {
        match asked.filter(|asked| *asked != self.cluster.name()) {
            Some(asked) => Err(Error::OtherName { found: self.cluster.name().to_owned(), asked: asked.to_owned() }),
            None => Ok(()),
        }
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = &Dynamic> {
        std::iter::once(&self.cluster).chain(&self.others)
    }

    pub(crate) fn follow(&self, reference: Option<Reference>) -> Option<&Dynamic> {
        let reference = reference?;
        self.others.iter().find(|object| object.is(&reference))
    }

    /// Fails unless the cluster's name is valid, and short enough for the host names that begin with it.
    pub(crate) fn check_names(&self) -> Result<(), Error> {
        let cluster = self.cluster.name();
        check_name(cluster)?;
        check_name_length(cluster)?;
        let too_long = |maker: &Dynamic| {
            let host = naming::container_name(cluster, &machine_name(maker, cluster)?);
            (host.len() > MAX_LABEL_LENGTH).then(|| Error::LongHostName { maker: maker.to_string(), host })
        };
        self.others.iter().find_map(too_long).map_or(Ok(()), Err)
    }

    /// `add_ons` are those that the management API has already. One of the manifest replaces its namesake there.
    pub(crate) fn pod_network(&self, add_ons: &[Dynamic]) -> PodNetwork {
        let kept = add_ons.iter().filter(|set| self.follow(Some(set.to_reference())).is_none());
        let has_add_on = self.others.iter().chain(kept).any(|object| object.selects(&self.cluster));
        if has_add_on || self.control_plane_kind().is_some_and(|kind| kind != "KubeadmControlPlane") {
            PodNetwork::Brought
        } else if has_network_label(&self.cluster) {
            PodNetwork::Labelled
        } else {
            PodNetwork::Missing
        }
    }

    /// The manifest's own class for its Cluster, if it holds one.
    pub(crate) fn class(&self) -> Option<&Dynamic> {
        let cluster: Cluster = self.cluster.typed().ok()?;
        let (namespace, name) = cluster.class_key()?;
        self.others.iter().find(|it| it.is(&Reference::class(name)) && it.namespace() == namespace)
    }

    fn control_plane_kind(&self) -> Option<String> {
        let of_class = || Some(self.class()?.typed::<ClusterClass>().ok()?.spec.control_plane.template_ref.kind);
        let kind = self.cluster.control_plane_ref().map(|it| it.kind).or_else(of_class)?;
        Some(kind.trim_end_matches("Template").to_owned())
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        self.others.iter().any(|object| object.backend() == Backend::InMemory)
    }
}

/// What a Machine that comes from this object will be called.
fn machine_name(maker: &Dynamic, cluster: &str) -> Option<String> {
    let scheme = maker.field::<MachineNamingSpec>("spec.machineNaming").unwrap_or_default();
    let generated = |owner: Owner<'_>| naming::machine_name(&scheme, owner, cluster, RANDOM).ok();
    match maker.kind() {
        "Machine" => Some(maker.name().to_owned()),
        "MachineSet" => generated(Owner::MachineSet(maker.name())),
        "MachineDeployment" => generated(Owner::MachineSet(&format!("{}-{RANDOM}", maker.name()))),
        "KubeadmControlPlane" => generated(Owner::ControlPlane(maker.name())),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    use crate::client::template::Shape;

    const CLUSTER: &str = "apiVersion: cluster.x-k8s.io/v1beta2\nkind: Cluster\n";

    fn parse(text: &str) -> Result<Manifest, Error> {
        Manifest::parse(vec![Source::new("c.yaml", text)], None)
    }

    #[test]
    fn objects_follow_their_cluster_into_its_namespace_and_lists_are_unpacked() {
        let text = format!(
            "{CLUSTER}metadata: {{name: a, namespace: team}}\n---\n# nothing\n---\n\
             {{apiVersion: v1, kind: List, items: [{{apiVersion: v1, kind: Secret, metadata: {{name: s}}}}]}}\n"
        );
        let manifest = parse(&text).unwrap();
        let objects: Vec<_> = manifest.objects().map(|object| format!("{} {object}", object.namespace())).collect();
        assert_eq!(objects, ["team Cluster a", "team Secret s"]);
        assert!(matches!(
            Manifest::parse(vec![Source::new("c.yaml", &text)], Some("other")),
            Err(Error::OtherNamespace { .. })
        ));
    }

    #[test]
    fn what_is_not_one_cluster_is_refused_with_the_reason() {
        let one = format!("{CLUSTER}metadata: {{name: a}}\n");
        let cases = [
            (String::new(), "holds no Cluster"),
            (format!("{one}---\n{one}"), "holds 2 Clusters"),
            (
                format!("{CLUSTER}metadata: {{name: a, finalizers: 1}}\n"),
                "c.yaml:3, document 1: Cluster: metadata: invalid type",
            ),
        ];
        for (text, reason) in cases {
            let error = parse(&text).unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
        }
    }

    #[test]
    fn a_release_in_a_manifest_gets_its_patch() {
        for written in ["1.33", "v1.33", "'1.33'", "1.33.12"] {
            let machine = format!(
                "apiVersion: cluster.x-k8s.io/v1beta2\nkind: Machine\nmetadata: {{name: m}}\nspec: {{version: {written}}}"
            );
            let manifest = parse(&format!("{CLUSTER}metadata: {{name: a}}\n---\n{machine}")).unwrap();
            assert_eq!(manifest.others[0].version(), Some("v1.33.12"), "{written}");
        }
    }

    #[test]
    fn a_name_is_refused_only_if_a_host_name_would_not_fit() {
        let check = |length: usize| {
            let cluster = ClusterName { namespace: "default".into(), name: "a".repeat(length) };
            Shape::default().manifest(&cluster, None).unwrap().check_names()
        };
        assert!(check(58).is_ok());
        assert!(matches!(check(59), Err(Error::LongName(_))));

        let machine =
            format!("apiVersion: cluster.x-k8s.io/v1beta2\nkind: Machine\nmetadata: {{name: {}}}", "m".repeat(60));
        let prefixed = parse(&format!("{CLUSTER}metadata: {{name: abc}}\n---\n{machine}")).unwrap();
        assert!(matches!(prefixed.check_names(), Err(Error::LongHostName { .. })));
    }

    #[test]
    fn a_manifest_brings_a_network_by_label_add_on_or_control_plane() {
        let add_on = |wanted: &str| {
            format!(
                "metadata: {{name: a, labels: {{net: yes-please}}}}\n---\n\
                 {{apiVersion: addons.cluster.x-k8s.io/v1beta2, kind: ClusterResourceSet, metadata: {{name: s}}, \
                 spec: {{clusterSelector: {{matchLabels: {{net: {wanted}}}}}}}}}"
            )
        };
        let plane = |kind: &str| {
            format!("metadata: {{name: a}}\nspec: {{controlPlaneRef: {{apiGroup: g, kind: {kind}, name: p}}}}")
        };
        let cases = [
            (plane("KubeadmControlPlane"), PodNetwork::Missing),
            (plane("KThreesControlPlane"), PodNetwork::Brought),
            ("metadata: {name: a, labels: {cni: calico}}".to_owned(), PodNetwork::Labelled),
            ("metadata: {name: a, labels: {capdock/cni: none}}".to_owned(), PodNetwork::Labelled),
            (add_on("yes-please"), PodNetwork::Brought),
            (add_on("other"), PodNetwork::Missing),
        ];
        for (rest, expected) in cases {
            assert_eq!(parse(&format!("{CLUSTER}{rest}")).unwrap().pod_network(&[]), expected, "{rest}");
        }
    }
}
