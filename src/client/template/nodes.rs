//! Nodes that differ from those of the default flavour, and its objects changed to make them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::api::bootstrap::{Arg, File, KubeadmConfigSpec};
use crate::api::infrastructure::DockerMachineBackendSpec;
use crate::api::keys::label;
use crate::api::{naming, node_setup};
use crate::render::yaml;

pub(crate) type FeatureGates = BTreeMap<String, bool>;

pub(crate) const GATES_ARGUMENT: &str = "feature-gates";

/// Nodes that are alike. What is left out stays as the flavour has it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Group {
    pub(crate) replicas: Option<usize>,
    pub(crate) version: Option<String>,
    pub(crate) container: DockerMachineBackendSpec,
    pub(crate) bootstrap: KubeadmConfigSpec,
}

#[derive(Debug)]
pub(crate) struct Nodes {
    pub(crate) control_plane: Group,
    /// A MachineDeployment for each.
    pub(crate) workers: Vec<Group>,
    /// The fields of a KubeProxyConfiguration. `None` where there is no kube-proxy.
    pub(crate) kube_proxy: Option<Value>,
}

/// The name of a cluster's MachineDeployment at this position.
pub(crate) fn deployment_name(cluster: &str, position: usize) -> String {
    format!("{cluster}-md-{position}")
}

pub(crate) fn file(path: &str, content: String) -> File {
    File { path: path.to_owned(), content: Some(content), ..File::default() }
}

/// Puts items at the front of a flag that lists them with commas. Those that it has come later, and so win.
pub(crate) fn prepend_to(arguments: &mut Vec<Arg>, name: &str, items: impl IntoIterator<Item = String>) {
    let own = arguments.iter().position(|argument| argument.name == name).map(|at| arguments.remove(at).value);
    let items: Vec<_> = items.into_iter().chain(own).filter(|item| !item.is_empty()).collect();
    arguments.extend((!items.is_empty()).then(|| Arg { name: name.to_owned(), value: items.join(",") }));
}

impl Nodes {
    /// The flavour's own, from this image.
    pub(super) fn of_image(image: Option<String>) -> Self {
        let container = DockerMachineBackendSpec { custom_image: image, ..Default::default() };
        let group = Group { container, ..Group::default() };
        Self { control_plane: group.clone(), workers: vec![group], kube_proxy: Some(json!({})) }
    }

    /// Gives them to every component of Kubernetes. What one of those says of a gate itself stands.
    pub(crate) fn add_feature_gates(&mut self, gates: &FeatureGates) {
        let KubeadmConfigSpec { cluster_configuration: cluster, init_configuration, join_configuration, .. } =
            &mut self.control_plane.bootstrap;
        let of_control_plane = [
            &mut cluster.api_server.extra_args,
            &mut cluster.controller_manager.extra_args,
            &mut cluster.scheduler.extra_args,
            &mut init_configuration.node_registration.kubelet_extra_args,
            &mut join_configuration.node_registration.kubelet_extra_args,
        ];
        let of_workers =
            self.workers.iter_mut().map(|it| &mut it.bootstrap.join_configuration.node_registration.kubelet_extra_args);
        for arguments in of_control_plane.into_iter().chain(of_workers) {
            prepend_to(arguments, GATES_ARGUMENT, gates.iter().map(|(gate, is_on)| format!("{gate}={is_on}")));
        }
        if let Some(kube_proxy) = self.kube_proxy.as_mut().filter(|_| !gates.is_empty()) {
            let own = std::mem::replace(kube_proxy, json!({"featureGates": gates}));
            json_patch::merge(kube_proxy, &own);
        }
    }

    /// `flavor` is the documents of the default flavour, in the order of its template.
    pub(crate) fn objects(mut self, flavor: Vec<Value>) -> Vec<Value> {
        let [cluster, infrastructure, machine, mut plane, config, deployment] = match flavor.try_into() {
            Ok::<[Value; 6], _>(documents) => documents,
            Err(documents) => return documents,
        };
        match self.kube_proxy {
            Some(mut settings) if settings != json!({}) => {
                let header =
                    json!({"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration"});
                json_patch::merge(&mut settings, &header);
                self.control_plane.bootstrap.files.push(file(node_setup::KUBE_PROXY_FILE, yaml::write(&settings)));
            }
            Some(_) => {}
            None => plane["metadata"]["annotations"] = json!({"controlplane.cluster.x-k8s.io/skip-kube-proxy": ""}),
        }
        let cluster_name = name_of(&cluster).to_owned();
        let mut objects = vec![cluster, infrastructure];

        let Group { replicas, version, container, bootstrap } = self.control_plane;
        let machines = machine_template(&mut objects, &machine, &container);
        let spec = json!({
            "replicas": replicas,
            "version": version,
            "machineTemplate": {"spec": {"infrastructureRef": {"name": machines}}},
            "kubeadmConfigSpec": bootstrap,
        });
        objects.push(amended(plane, json!({"spec": spec})));

        for (position, Group { replicas, version, container, bootstrap }) in self.workers.into_iter().enumerate() {
            let name = deployment_name(&cluster_name, position);
            let config = amended(config.clone(), json!({"metadata": {"name": name}}));
            let config = template(&mut objects, &config, json!(bootstrap));
            let machines = machine_template(&mut objects, &machine, &container);
            let labels = json!({label::DEPLOYMENT_NAME: name});
            let machine_spec = json!({
                "version": version,
                "bootstrap": {"configRef": {"name": config}},
                "infrastructureRef": {"name": machines},
            });
            let spec = json!({
                "replicas": replicas,
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": machine_spec},
            });
            objects.push(amended(deployment.clone(), json!({"metadata": {"name": name}, "spec": spec})));
        }
        objects
    }
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// A field that `changes` leaves null stays as it is.
fn amended(mut object: Value, mut changes: Value) -> Value {
    yaml::drop_nulls(&mut changes);
    json_patch::merge(&mut object, &changes);
    object
}

fn machine_template(objects: &mut Vec<Value>, plain: &Value, container: &DockerMachineBackendSpec) -> String {
    let is_dev = plain["kind"] == "DevMachineTemplate";
    template(objects, plain, if is_dev { json!({"backend": {"docker": container}}) } else { json!(container) })
}

/// Adds a template with this `spec`, unless it is there, and returns its name.
///
/// Machines are replaced only for a template of another name, so the name follows the content.
fn template(objects: &mut Vec<Value>, plain: &Value, spec: Value) -> String {
    let mut object = amended(plain.clone(), json!({"spec": {"template": {"spec": spec}}}));
    if object != *plain {
        let suffix = naming::seeded_suffix(&object["spec"].to_string());
        object["metadata"]["name"] = format!("{}-{suffix}", name_of(plain)).into();
    }
    let name = name_of(&object).to_owned();
    if !objects.contains(&object) {
        objects.push(object);
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::template::Flavor;

    #[test]
    fn nodes_with_nothing_of_their_own_are_the_flavours() {
        assert_eq!(Nodes::of_image(None).objects(Flavor::Default.demo()), Flavor::Default.demo());
    }

    #[test]
    fn a_template_is_named_after_its_content_and_shared_by_those_who_are_alike() {
        let with_image = |image: &str| Nodes::of_image(Some(image.into())).objects(Flavor::Default.demo());
        let objects = with_image("node:a");
        let [_, _, machine, plane, _, deployment] = objects.as_slice() else { panic!("{objects:?}") };

        assert_eq!(machine["spec"]["template"]["spec"], json!({"backend": {"docker": {"customImage": "node:a"}}}));
        assert_eq!(plane["spec"]["machineTemplate"]["spec"]["infrastructureRef"]["name"], name_of(machine));
        assert_eq!(deployment["spec"]["template"]["spec"]["infrastructureRef"]["name"], name_of(machine));
        assert_eq!(with_image("node:a"), objects);
        assert_ne!(name_of(&with_image("node:b")[2]), name_of(machine));
    }

    #[test]
    fn a_feature_gate_reaches_all_five_components_on_every_node() {
        let mut nodes = Nodes::of_image(None);
        let own = Arg { name: GATES_ARGUMENT.into(), value: "A=false".into() };
        nodes.control_plane.bootstrap.cluster_configuration.scheduler.extra_args.push(own);
        nodes.add_feature_gates(&[("A".to_owned(), true)].into());
        let text = yaml::write_all(&nodes.objects(Flavor::Default.demo()));

        // The API server, the controller manager, and the kubelets of the first node, later ones and workers.
        assert_eq!(text.matches("A=true").count() - text.matches("A=true,A=false").count(), 5, "{text}");
        assert!(text.contains("A=true,A=false") && text.contains("A: true"), "{text}");
    }
}
