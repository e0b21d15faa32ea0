//! Keeping kube-proxy and CoreDNS at the images that the spec asks for. An absent add-on is left absent.

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::api::{Api, Patch, PatchParams};
use serde_json::{Value, json};

use super::kubeadm_config;
use crate::api::control_plane::KubeadmControlPlane;
use crate::api::keys::annotation::SKIP_COREDNS;
use crate::api::version;
use crate::runtime::{Error, Object, Result};

const SKIP_KUBE_PROXY: &str = "controlplane.cluster.x-k8s.io/skip-kube-proxy";
const KUBE_PROXY: &str = "kube-proxy";
const COREDNS: &str = "coredns";

/// These keep CoreDNS in a folder of its own.
const KUBERNETES_REGISTRIES: [&str; 2] = ["registry.k8s.io", "k8s.gcr.io"];

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("CoreDNS cannot go back from {running} to {wanted}: raise clusterConfiguration.dns.imageTag")]
struct Downgrade {
    running: String,
    wanted: String,
}

pub(crate) async fn update(plane: &KubeadmControlPlane, cluster: &kube::Client) -> Result<()> {
    if plane.annotation(SKIP_KUBE_PROXY).is_none() {
        update_kube_proxy(plane, cluster).await?;
    }
    if plane.annotation(SKIP_COREDNS).is_none() {
        update_coredns(plane, cluster).await?;
    }
    Ok(())
}

async fn update_kube_proxy(plane: &KubeadmControlPlane, cluster: &kube::Client) -> Result<()> {
    let api = Api::<DaemonSet>::namespaced(cluster.clone(), "kube-system");
    let failed = |cause| Error::api("update kube-proxy", cause);
    let spec = api.get_opt(KUBE_PROXY).await.map_err(failed)?.and_then(|set| set.spec);
    let running = spec.as_ref().and_then(|spec| image_of(&spec.template, KUBE_PROXY));
    if let Some(image) = running.and_then(|running| kube_proxy_image(plane, running)) {
        api.patch(KUBE_PROXY, &PatchParams::default(), &set_image(KUBE_PROXY, &image)).await.map_err(failed)?;
    }
    Ok(())
}

async fn update_coredns(plane: &KubeadmControlPlane, cluster: &kube::Client) -> Result<()> {
    let api = Api::<Deployment>::namespaced(cluster.clone(), "kube-system");
    let failed = |cause| Error::api("update CoreDNS", cause);
    let spec = api.get_opt(COREDNS).await.map_err(failed)?.and_then(|deployment| deployment.spec);
    let Some(running) = spec.as_ref().and_then(|spec| image_of(&spec.template, COREDNS)) else { return Ok(()) };
    if let Some(image) = coredns_image(plane, running).map_err(Error::other)? {
        // First, since nothing would bring us back here once the image is right.
        kubeadm_config::update(plane, cluster).await?;
        api.patch(COREDNS, &PatchParams::default(), &set_image(COREDNS, &image)).await.map_err(failed)?;
    }
    Ok(())
}

fn image_of<'a>(template: &'a PodTemplateSpec, container: &str) -> Option<&'a str> {
    template.spec.as_ref()?.containers.iter().find(|found| found.name == container)?.image.as_deref()
}

fn set_image(container: &str, image: &str) -> Patch<Value> {
    Patch::Strategic(json!({"spec": {"template": {"spec": {"containers": [{"name": container, "image": image}]}}}}))
}

/// The image to change to, if any.
fn kube_proxy_image(plane: &KubeadmControlPlane, running: &str) -> Option<String> {
    let running = Image::parse(running);
    let repository = plane.spec.kubeadm_config_spec.cluster_configuration.image_repository.as_deref();
    let tag = plane.spec.version.replace('+', "_");
    running.changed_to(repository.unwrap_or(running.repository), &tag)
}

/// CoreDNS does not follow the Kubernetes version: it changes only when the spec names a tag or a repository.
fn coredns_image(plane: &KubeadmControlPlane, running: &str) -> Result<Option<String>, Downgrade> {
    let (running, configuration) = (Image::parse(running), &plane.spec.kubeadm_config_spec.cluster_configuration);
    let tag = configuration.dns.image_tag.as_deref().unwrap_or(running.tag);
    if version::coredns(tag).zip(version::coredns(running.tag)).is_some_and(|(wanted, running)| wanted < running) {
        return Err(Downgrade { running: running.tag.to_owned(), wanted: tag.to_owned() });
    }
    let repository = match configuration.dns.image_repository.as_ref().or(configuration.image_repository.as_ref()) {
        Some(registry) if KUBERNETES_REGISTRIES.contains(&registry.as_str()) => format!("{registry}/{COREDNS}"),
        Some(repository) => repository.clone(),
        None => running.repository.to_owned(),
    };
    Ok(running.changed_to(&repository, tag))
}

/// `repository/name:tag`, of which only the name is always there.
struct Image<'a> {
    repository: &'a str,
    name: &'a str,
    tag: &'a str,
}

impl<'a> Image<'a> {
    fn parse(reference: &'a str) -> Self {
        let tagged = reference.split_once('@').map_or(reference, |(tagged, _digest)| tagged);
        let (repository, last) = tagged.rsplit_once('/').unwrap_or(("", tagged));
        let (name, tag) = last.split_once(':').unwrap_or((last, "latest"));
        Self { repository, name, tag }
    }

    fn changed_to(&self, repository: &str, tag: &str) -> Option<String> {
        let reference = format!("{repository}/{}:{tag}", self.name);
        (repository != self.repository || tag != self.tag).then(|| reference.trim_start_matches('/').to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plane(version: &str, configuration: Value) -> KubeadmControlPlane {
        let spec = json!({"version": version, "kubeadmConfigSpec": {"clusterConfiguration": configuration}});
        serde_json::from_value(json!({"spec": spec})).unwrap()
    }

    #[test]
    fn kube_proxy_follows_the_version_and_the_repository() {
        let cases = [
            ("v1.34.3", json!({}), "registry.k8s.io/kube-proxy:v1.34.3@sha256:00", None),
            ("v1.34.3+abc", json!({}), "host:5000/kube-proxy:v1.33.4", Some("host:5000/kube-proxy:v1.34.3_abc")),
            ("v1.34.3", json!({"imageRepository": "a/b"}), "kube-proxy:v1.34.3", Some("a/b/kube-proxy:v1.34.3")),
        ];
        for (version, configuration, running, expected) in cases {
            assert_eq!(kube_proxy_image(&plane(version, configuration), running).as_deref(), expected, "{running}");
        }
    }

    #[test]
    fn coredns_changes_only_when_asked_and_never_backwards() {
        let image =
            |configuration| coredns_image(&plane("v1.34.3", configuration), "registry.k8s.io/coredns/coredns:v1.12.0");
        let cases = [
            (json!({}), None),
            (json!({"imageRepository": "registry.k8s.io"}), None),
            (json!({"dns": {"imageTag": "v1.12.1"}}), Some("registry.k8s.io/coredns/coredns:v1.12.1")),
            (json!({"imageRepository": "a", "dns": {"imageRepository": "b"}}), Some("b/coredns:v1.12.0")),
        ];
        for (configuration, expected) in cases {
            assert_eq!(image(configuration).unwrap().as_deref(), expected);
        }
        assert!(image(json!({"dns": {"imageTag": "v1.11.3-vendor.1"}})).is_err());
    }
}
