use std::collections::BTreeSet;
use std::path::Path;

use super::repository::{Layout, files};
use super::*;
use crate::home;
use crate::render::{variables, yaml};

fn options(controllers: &str) -> Options {
    let daemon = home::DaemonOptions { controllers: Some(controllers.parse().unwrap()), ..Default::default() };
    Options { image: "capdock/daemon:v1".into(), daemon, ..Default::default() }
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|object| object["kind"] == kind).collect()
}

fn pod(options: &Options) -> Value {
    of_kind(&workload(options, Names::OWN), "Deployment")[0]["spec"]["template"].clone()
}

/// Whether the provider's own ClusterRole lets it do this to any object of the resource.
fn may(controllers: &str, verb: &str, group: &str, resource: &str) -> bool {
    let has = |list: &Value, item: &str| list.as_array().unwrap().iter().any(|it| it == item || it == "*");
    let objects = workload(&options(controllers), Names::OWN);
    let mut rules = of_kind(&objects, "ClusterRole")[0]["rules"].as_array().unwrap().iter();
    rules.any(|rule| {
        has(&rule["verbs"], verb)
            && has(&rule["apiGroups"], group)
            && has(&rule["resources"], resource)
            && rule["resourceNames"].is_null()
    })
}

#[test]
fn only_the_docker_provider_is_root_and_has_the_socket() {
    let (with, without) = (pod(&options("docker"))["spec"].clone(), pod(&options("core,kubeadm"))["spec"].clone());

    assert_eq!(with["securityContext"]["runAsUser"], 0);
    assert_eq!(with["volumes"][0]["hostPath"]["path"], DOCKER_SOCKET);
    assert_eq!(without["securityContext"]["runAsNonRoot"], true);
    assert!(without["volumes"].is_null());
    for pod in [with, without] {
        assert_eq!(pod["containers"][0]["securityContext"]["capabilities"], json!({"drop": ["ALL"]}));
    }
}

#[test]
fn a_provider_writes_its_own_kinds_and_nothing_that_would_give_it_the_cluster() {
    for provider in Provider::ALL {
        let may = |verb, group, resource| may(provider.name(), verb, group, resource);
        let reconciled =
            provider.kinds().filter(|kind| !kind.group.starts_with("ipam") && !kind.plural.ends_with("templates"));
        for kind in reconciled {
            assert!(may("watch", kind.group, kind.plural) && may("patch", kind.group, kind.plural), "{}", kind.plural);
        }
        let forbidden = [
            ("", "pods"),
            ("", "pods/portforward"),
            ("", "namespaces"),
            ("rbac.authorization.k8s.io", "clusterrolebindings"),
            ("coordination.k8s.io", "leases"),
            ("apiextensions.k8s.io", "customresourcedefinitions"),
            ("admissionregistration.k8s.io", "mutatingwebhookconfigurations"),
        ];
        for (group, resource) in forbidden {
            assert!(
                !["create", "update", "patch"].iter().any(|verb| may(verb, group, resource)),
                "{provider}: {resource}"
            );
        }
        assert_eq!(may("delete", "cluster.x-k8s.io", "clusters"), provider == Provider::Core);
    }
    assert!(!may("docker", "create", "", "secrets"));
}

#[test]
fn pods_roll_when_their_image_changes_under_its_tag_but_not_when_they_are_scaled() {
    let before = options("core");
    let local = Local { image_id: Some("sha256:1".into()), ..Local::default() };

    assert_ne!(pod(&before), pod(&Options { local, ..before.clone() }));
    assert_eq!(pod(&before), pod(&Options { replicas: NonZeroU16::MAX, ..before.clone() }));
}

#[test]
fn a_homes_pods_have_its_id_whichever_providers_they_run() {
    for controllers in ["core", "docker"] {
        let local = Local { home_id: Some("0a1b".into()), ..Local::default() };
        let container = pod(&Options { local, ..options(controllers) })["spec"]["containers"][0].clone();

        assert!(container["args"].as_array().unwrap().contains(&json!("--owner-id=0a1b")), "{controllers}");
    }
}

#[test]
fn the_kubelet_expands_nothing_in_what_a_user_gave() {
    let local = Local { environment: vec![("CAPDOCK_LOG".into(), "a$(POD_NAME)".into())], ..Local::default() };
    let container = pod(&Options { local, ..options("docker") })["spec"]["containers"][0].clone();

    assert_eq!(container["env"][3], json!({"name": "CAPDOCK_LOG", "value": "a$$(POD_NAME)"}));
}

#[test]
fn a_proxys_password_is_only_in_a_secret() {
    let proxy = vec![("HTTPS_PROXY".into(), Sensitive::new("http://kim:hunter2@proxy"))];
    let options =
        Options { local: Local { home_id: Some("0a1b".into()), proxy, ..Local::default() }, ..options("core") };
    let objects = workload(&options, Names::OWN);

    let (secret, variable) = (of_kind(&objects, "Secret")[0], &pod(&options)["spec"]["containers"][0]["env"][3]);
    assert_eq!(
        variable["valueFrom"]["secretKeyRef"],
        json!({"name": secret["metadata"]["name"], "key": "HTTPS_PROXY"})
    );
    assert_eq!(secret["data"]["HTTPS_PROXY"], "aHR0cDovL2tpbTpodW50ZXIyQHByb3h5");
    assert!(!json!(objects).to_string().contains("hunter2"));
}

#[test]
fn no_kubelet_pulls_an_image_under_our_own_name() {
    for (image, policy) in [("capdock/daemon:v1", "Never"), ("example.com/capdock/daemon:v1", "IfNotPresent")] {
        let pod = pod(&Options { image: image.into(), ..options("core") });
        assert_eq!(pod["spec"]["containers"][0]["imagePullPolicy"], policy);
    }
}

#[test]
fn manifests_leave_the_webhooks_paths_to_the_pods() {
    let objects = manifests(&options("core"), false);
    let hook = &of_kind(&objects, "MutatingWebhookConfiguration")[0]["webhooks"][0]["clientConfig"];
    assert_eq!(
        *hook,
        json!({"service": {"name": "capdock-webhook-service", "namespace": "capdock-system", "port": 443}})
    );
}

#[test]
fn the_inventory_is_there_on_request() {
    let providers = |wanted| of_kind(&manifests(&options("kubeadm"), wanted), "Provider").len();
    assert_eq!([false, true].map(providers), [0, 2]);
}

#[test]
fn each_component_file_follows_clusterctls_rules() {
    let files = files(&options("core,kubeadm,docker"), Layout::Release, Path::new("/"));
    let mut seen = BTreeSet::new();
    for provider in Provider::ALL {
        let upstream = provider.upstream();
        let text = &files[Path::new(upstream.components_file)];
        assert!(variables::substitute(text, |_| None).unwrap() == *text, "{provider} has variables");

        let objects = yaml::read(text).unwrap();
        let names = |kind| of_kind(&objects, kind).into_iter().map(|it| &it["metadata"]["name"]).collect::<Vec<_>>();
        assert_eq!(names("Namespace"), [upstream.namespace]);
        assert_eq!(names("Deployment"), [upstream.deployment]);
        assert_eq!(names("CustomResourceDefinition").len(), provider.kinds().count());
        for object in &objects {
            let metadata = &object["metadata"];
            // clusterctl moves whatever has a namespace into the target namespace.
            assert!(metadata["namespace"].is_null() || metadata["namespace"] == upstream.namespace, "{metadata}");
            assert!(seen.insert(json!([object["kind"], metadata["name"]]).to_string()), "{metadata} is there twice");
        }

        let container = &of_kind(&objects, "Deployment")[0]["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(
            (&container["name"], &container["image"]),
            (&json!("manager"), &json!("docker.io/capdock/daemon:v1"))
        );
        let arguments = container["args"].as_array().unwrap();
        assert!(arguments.contains(&json!(format!("--controllers={provider}"))), "{arguments:?}");
        // It rewrites no argument.
        assert!(!container["args"].to_string().contains(upstream.namespace));
    }
    let metadata = yaml::read_one(&files[Path::new("metadata.yaml")]).unwrap();
    assert_eq!(metadata["releaseSeries"][0], json!({"major": 1, "minor": 14, "contract": "v1beta2"}));
}

#[test]
fn a_local_repository_has_a_folder_for_each_provider_and_version() {
    let files = files(&options("docker"), Layout::Local, Path::new("/repository"));
    let folder = Path::new("infrastructure-docker/v1.14.0");

    for file in
        ["metadata.yaml", "infrastructure-components.yaml", "cluster-template.yaml", "clusterclass-quick-start.yaml"]
    {
        assert!(files.contains_key(&folder.join(file)), "{file}");
    }
    let url = "/repository/infrastructure-docker/v1.14.0/infrastructure-components.yaml";
    let configuration = yaml::read_one(&files[Path::new("clusterctl.yaml")]).unwrap();
    assert_eq!(configuration["providers"], json!([{"name": "docker", "type": "InfrastructureProvider", "url": url}]));

    let stand_in = configuration["cert-manager"]["url"].as_str().unwrap().strip_prefix("/repository/").unwrap();
    let crds = yaml::read(&files[Path::new(stand_in)]).unwrap();
    let names: Vec<_> = crds.iter().map(|crd| &crd["metadata"]["name"]).collect();
    assert_eq!(names, ["issuers.cert-manager.io", "certificates.cert-manager.io"]);
}
