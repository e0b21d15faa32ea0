//! The cluster templates that are built in, and the variables that shape a cluster.

mod features;
pub(crate) mod nodes;

use std::path::PathBuf;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::features::Features;
pub(crate) use self::nodes::FeatureGates;
use self::nodes::Nodes;
use super::input::{self, Source};
use super::manifest::Manifest;
use super::{ClusterName, Refusal, Result, version};
use crate::api::common::StringMap;
use crate::api::core::Cluster;
use crate::api::feature::Feature;
use crate::api::version::Version;

const CLUSTER_NAME: &str = "CLUSTER_NAME";
const NAMESPACE: &str = "NAMESPACE";
pub(crate) const KUBERNETES_VERSION: &str = "KUBERNETES_VERSION";
const CONTROL_PLANES: &str = "CONTROL_PLANE_MACHINE_COUNT";
const WORKERS: &str = "WORKER_MACHINE_COUNT";
/// As the templates have it.
const DEFAULT_PODS: &str = "10.244.0.0/16";

/// Why no template can be had.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("there is no configuration file {}", .0.display())]
    NoConfiguration(PathBuf),
    #[error("{name}: {problem}")]
    Configuration { name: String, problem: String },
    #[error(
        "capdock has only the templates of the provider docker, and the configuration names no local repository for {0}\n\
         Pass the template's URL to --from."
    )]
    UnknownProvider(String),
    #[error("there is no built-in flavour {0}: choose default, in-memory, development or development-mp")]
    UnknownFlavor(String),
    #[error(
        "the cluster needs a name\nGive one after `generate cluster`. Only a configuration of kind's goes without."
    )]
    NoName,
    #[error("a configuration of kind's lists its nodes itself\nLeave out --control-planes and --workers.")]
    CountsOfKind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Flavor {
    /// Real nodes, in Docker containers
    #[default]
    Default,
    /// Simulated nodes, with no containers
    InMemory,
    /// Real nodes from the ClusterClass quick-start, with a MachineDeployment
    Development,
    /// The same with a MachinePool
    DevelopmentMp,
}

macro_rules! built_in {
    ($file:literal) => {
        Source::new(concat!("the built-in ", $file), include_str!(concat!("../../../templates/", $file)))
    };
}

impl Flavor {
    /// The flavour's templates, with its class first if it has one.
    pub(crate) fn templates(self) -> Vec<Source> {
        self.class().into_iter().chain([self.template()]).collect()
    }

    pub(crate) fn class(self) -> Option<Source> {
        matches!(self, Self::Development | Self::DevelopmentMp).then(|| built_in!("clusterclass-quick-start.yaml"))
    }

    pub(crate) fn template(self) -> Source {
        match self {
            Self::Default => built_in!("cluster-template.yaml"),
            Self::InMemory => built_in!("cluster-template-in-memory.yaml"),
            Self::Development => built_in!("cluster-template-development.yaml"),
            Self::DevelopmentMp => built_in!("cluster-template-development-mp.yaml"),
        }
    }
}

/// A built-in template as the `existing` cluster has it. Other kinds would replace its Machines, and another pod range
/// would cut off its pods.
pub(crate) fn fitted_to(existing: Option<&Cluster>, template: Source) -> Source {
    let is_built_in = Flavor::value_variants().iter().any(|flavor| flavor.template().name() == template.name());
    let Some(Cluster { spec, .. }) = existing.filter(|_| is_built_in) else { return template };
    let mut text = template.text().to_owned();
    if let [range] = spec.cluster_network.pods.cidr_blocks.as_slice()
        && let Ok(range) = range.parse::<ipnet::IpNet>()
    {
        text = text.replace(DEFAULT_PODS, &range.to_string());
    }
    if spec.infrastructure_ref.as_ref().is_some_and(|it| it.kind == "DockerCluster")
        && template.name() == Flavor::Default.template().name()
    {
        text = text.replace("kind: Dev", "kind: Docker").replace("{backend: {docker: {}}}", "{}");
    }
    Source::new(template.name(), &text)
}

/// What the user has said about a cluster. The rest takes a default, or stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Shape {
    pub(crate) flavor: Option<Flavor>,
    pub(crate) control_planes: Option<u16>,
    pub(crate) workers: Option<u16>,
    /// With its `v`. It may be a release with no patch.
    pub(crate) kubernetes_version: Option<String>,
    /// Of every node.
    pub(crate) image: Option<String>,
    pub(crate) feature_gates: FeatureGates,
    pub(crate) features: Features,
}

impl Shape {
    /// The version that is asked for. A release means the first of those that are `present` to be of it.
    pub(crate) fn version_among(&self, present: [Option<&str>; 2]) -> Option<Version> {
        let asked = self.kubernetes_version.as_ref()?;
        let full = version::complete(asked).ok()?.parse().ok()?;
        Some(if version::is_release(asked) { version::meeting(&full, present) } else { full })
    }

    /// Takes what is not said here from `earlier`.
    pub(crate) fn or(self, earlier: Self) -> Self {
        Self {
            flavor: self.flavor.or(earlier.flavor),
            control_planes: self.control_planes.or(earlier.control_planes),
            workers: self.workers.or(earlier.workers),
            kubernetes_version: self.kubernetes_version.or(earlier.kubernetes_version),
            image: self.image.or(earlier.image),
            feature_gates: earlier.feature_gates.into_iter().chain(self.feature_gates).collect(),
            features: self.features.or(earlier.features),
        }
    }

    /// Gives it the version of its image.
    pub(crate) fn with_version_of_image(mut self) -> Result<Self, Refusal> {
        if let Some(image) = &self.image {
            self.kubernetes_version = Some(version::for_image(image, self.kubernetes_version.as_deref())?);
        }
        Ok(self)
    }

    /// The first flag that asks for other nodes than a template's own.
    pub(crate) fn node_flag(&self) -> Option<&'static str> {
        let gates = (!self.feature_gates.is_empty()).then_some("--feature-gates");
        self.image.as_ref().map(|_| "--image").or(gates)
    }

    pub(crate) fn full_version(&self) -> String {
        in_full(self.kubernetes_version.clone())
    }

    pub(crate) fn manifest(&self, cluster: &ClusterName, existing: Option<&Cluster>) -> Result<Manifest> {
        Ok(Manifest::of("this flavour", &self.documents(cluster, existing)?, cluster)?)
    }

    /// The flavour's objects, after its class if it has one. The environment has no say.
    pub(crate) fn documents(&self, cluster: &ClusterName, existing: Option<&Cluster>) -> Result<Vec<Value>> {
        let templates = self.flavor.unwrap_or_default().templates().into_iter().map(|it| fitted_to(existing, it));
        let documents = fill(templates.collect(), |variable| self.value_of(variable, cluster, |_| None))?;
        Ok(self.applied_to_flavor(documents, existing)?)
    }

    /// Gives a flavour's objects what no variable does. A cluster that exists keeps the features that it has.
    pub(crate) fn applied_to_flavor(
        &self,
        mut documents: Vec<Value>,
        existing: Option<&Cluster>,
    ) -> Result<Vec<Value>, Refusal> {
        for cluster in documents.iter_mut().filter(|document| document["kind"] == "Cluster") {
            let labels = &mut cluster["metadata"]["labels"];
            let mut written: StringMap = serde_json::from_value(labels.take()).unwrap_or_default();
            written.retain(|key, _| existing.is_none() || Feature::ALL.iter().all(|feature| feature.label() != *key));
            self.features.write_to(&mut written, existing);
            *labels = json!(written);
        }
        match (self.node_flag(), self.flavor.unwrap_or_default()) {
            (None, _) => Ok(documents),
            (Some(_), Flavor::Default) => {
                let mut nodes = Nodes::of_image(self.image.clone());
                nodes.add_feature_gates(&self.feature_gates);
                Ok(nodes.objects(documents))
            }
            (Some(flag), _) => Err(Refusal::OnlyDefaultFlavor(flag)),
        }
    }

    /// A variable's value comes from this shape, else `environment`, else the defaults.
    pub(crate) fn value_of(
        &self,
        variable: &str,
        cluster: &ClusterName,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Option<String> {
        let set = || environment(variable).filter(|value| !value.is_empty());
        let count = |given: Option<u16>| given.map(|count| count.to_string()).or_else(set).unwrap_or("1".to_owned());
        Some(match variable {
            CLUSTER_NAME => cluster.name.clone(),
            NAMESPACE => cluster.namespace.clone(),
            CONTROL_PLANES => count(self.control_planes),
            WORKERS => count(self.workers),
            KUBERNETES_VERSION => in_full(self.kubernetes_version.clone().or_else(set)),
            // Scripts for these flavours give a list, and our other flavours take one range.
            "POD_CIDR" | "SERVICE_CIDR" if matches!(self.flavor, Some(Flavor::Development | Flavor::DevelopmentMp)) => {
                set().map(|ranges| if ranges.starts_with('[') { ranges } else { json!([ranges]).to_string() })?
            }
            _ => return environment(variable),
        })
    }
}

fn in_full(asked: Option<String>) -> String {
    asked.map_or_else(version::newest, |asked| version::complete(&asked).unwrap_or(asked))
}

/// The documents of templates, with their variables filled in.
pub(crate) fn fill(
    templates: Vec<Source>,
    lookup: impl Fn(&str) -> Option<String>,
) -> Result<Vec<Value>, input::Error> {
    let filled = templates.into_iter().map(|template| template.filled(&lookup)).collect::<Result<Vec<_>, _>>()?;
    Ok(input::documents(filled)?.into_iter().map(|document| document.value).collect())
}

#[cfg(test)]
impl Flavor {
    /// The objects of a cluster `demo`, with every default.
    pub(crate) fn demo(self) -> Vec<Value> {
        let cluster = ClusterName { namespace: super::DEFAULT_NAMESPACE.into(), name: "demo".into() };
        fill(self.templates(), |variable| Shape::default().value_of(variable, &cluster, |_| None)).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::resolver::Resolver;
    use crate::object::Object;

    fn cluster(name: &str) -> ClusterName {
        ClusterName { namespace: "team".into(), name: name.into() }
    }

    #[test]
    fn a_flag_beats_the_environment_which_beats_the_default() {
        let shape = Shape { workers: Some(0), ..Shape::default() };
        let environment = |name: &str| name.ends_with("COUNT").then(|| "3".to_owned());
        let template = "${NAMESPACE} ${WORKER_MACHINE_COUNT} ${CONTROL_PLANE_MACHINE_COUNT} ${KUBERNETES_VERSION}";
        let filled = fill(vec![Source::new("t", template)], |name| shape.value_of(name, &cluster("demo"), environment));
        assert_eq!(filled.unwrap(), [format!("team 0 3 {}", version::newest())]);
    }

    #[test]
    fn a_flavour_with_a_class_takes_one_range_or_a_list() {
        let shape = Shape { flavor: Some(Flavor::Development), ..Shape::default() };
        for given in ["10.1.0.0/16", "[10.1.0.0/16]", r#"["10.1.0.0/16"]"#] {
            let environment = |name: &str| (name == "POD_CIDR").then(|| given.to_owned());
            let lookup = |name: &str| shape.value_of(name, &cluster("demo"), environment);
            let cluster = fill(Flavor::Development.templates(), lookup).unwrap().pop().unwrap();
            assert_eq!(cluster["spec"]["clusterNetwork"]["pods"]["cidrBlocks"], json!(["10.1.0.0/16"]), "{given}");
        }
    }

    #[test]
    fn a_new_cluster_has_the_dev_kinds_and_one_of_the_docker_kinds_keeps_those() {
        let infrastructure = |existing| {
            let manifest = Shape::default().manifest(&cluster("demo"), existing).unwrap();
            let own = manifest.others.iter().filter(|it| it.resource.group.starts_with("infrastructure"));
            json!(own.map(|it| (it.kind(), &it.body["spec"])).collect::<Vec<_>>())
        };
        let docker = json!({"backend": {"docker": {}}});
        assert_eq!(
            infrastructure(None),
            json!([["DevCluster", docker], ["DevMachineTemplate", {"template": {"spec": docker}}]])
        );
        let earlier = crate::client::view::fixture::settled().cluster;
        assert_eq!(
            infrastructure(Some(&earlier)),
            json!([["DockerCluster", {}], ["DockerMachineTemplate", {"template": {"spec": {}}}]])
        );
    }

    #[test]
    fn a_new_cluster_of_real_nodes_has_every_feature_and_one_that_exists_gains_none_unasked() {
        let earlier = crate::client::view::fixture::settled().cluster;
        for flavor in [Flavor::Default, Flavor::Development, Flavor::DevelopmentMp] {
            let features = |on: &[Feature], off: &[Feature], existing| {
                let shape =
                    Shape { flavor: Some(flavor), features: Features::new(on, off).unwrap(), ..Shape::default() };
                let metadata = shape.manifest(&cluster("demo"), existing).unwrap().cluster.metadata;
                Feature::ALL.into_iter().filter(|feature| feature.is_on(&metadata)).collect::<Vec<_>>()
            };
            assert_eq!(features(&[], &[], None), Feature::ALL);
            assert_eq!(features(&[], &Feature::ALL[1..], None), Feature::ALL[..1]);
            assert_eq!(features(&[Feature::Storage], &[Feature::NetworkPolicy], Some(&earlier)), [Feature::Storage]);
        }
    }

    #[test]
    fn a_cluster_that_exists_keeps_its_pod_range() {
        let mut earlier = crate::client::view::fixture::settled().cluster;
        earlier.spec.cluster_network.pods.cidr_blocks = vec!["192.168.0.0/16".into()];
        for &flavor in Flavor::value_variants() {
            let pods = |existing| {
                let manifest = Shape { flavor: Some(flavor), ..Shape::default() }.manifest(&cluster("demo"), existing);
                manifest.unwrap().cluster.body["spec"]["clusterNetwork"]["pods"]["cidrBlocks"].take()
            };
            assert_eq!([pods(None), pods(Some(&earlier))], [json!([DEFAULT_PODS]), json!(["192.168.0.0/16"])]);
        }
    }

    #[tokio::test]
    async fn every_flavour_is_whole_and_keeps_a_name_that_yaml_could_misread() {
        for (flavor, name) in [
            (Flavor::Default, "007"),
            (Flavor::InMemory, "no"),
            (Flavor::Development, "1e3"),
            (Flavor::DevelopmentMp, "on"),
        ] {
            let manifest = Shape { flavor: Some(flavor), ..Shape::default() }.manifest(&cluster(name), None).unwrap();
            assert_eq!(manifest.name(), cluster(name));
            assert_eq!(manifest.cluster.label("capdock/cni"), Some("builtin"));
            let objects: Vec<_> = manifest.objects().cloned().collect();
            Resolver { files: &objects, client: None }.check_references(&objects, &manifest.origins).await.unwrap();
        }
    }
}
