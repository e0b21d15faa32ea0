//! Keeping kube-proxy and CoreDNS at the images that the spec asks for. An absent add-on is left absent.

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, DeploymentSpec};
use k8s_openapi::api::core::v1::{ConfigMap, PodTemplateSpec};
use kube::api::{Api, Patch, PatchParams};
use serde_json::{Value, json};

use super::{corefile, kubeadm_config};
use crate::api::control_plane::KubeadmControlPlane;
use crate::api::keys::annotation::SKIP_COREDNS;
use crate::api::version;
use crate::object::Object;
use crate::runtime::{Error, Result};

const SKIP_KUBE_PROXY: &str = "controlplane.cluster.x-k8s.io/skip-kube-proxy";
const KUBE_PROXY: &str = "kube-proxy";
const COREDNS: &str = "coredns";
const COREFILE: &str = "Corefile";
const BACKUP: &str = "Corefile-backup";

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
        api.patch(KUBE_PROXY, &PatchParams::default(), &pod_patch(with_image(KUBE_PROXY, &image)))
            .await
            .map_err(failed)?;
    }
    Ok(())
}

async fn update_coredns(plane: &KubeadmControlPlane, cluster: &kube::Client) -> Result<()> {
    let api = Api::<Deployment>::namespaced(cluster.clone(), "kube-system");
    let failed = |cause| Error::api("update CoreDNS", cause);
    let Some(DeploymentSpec { template, .. }) = api.get_opt(COREDNS).await.map_err(failed)?.and_then(|it| it.spec)
    else {
        return Ok(());
    };
    let Some(running) = image_of(&template, COREDNS) else { return Ok(()) };
    let Some(image) = coredns_image(plane, running).map_err(Error::other)? else { return Ok(()) };

    // The image goes last, since nothing would bring us back here once it is right.
    kubeadm_config::update(plane, cluster).await?;
    let mut pod = with_image(COREDNS, &image);
    if let [Some(from), Some(to)] = [running, &image].map(|image| version::coredns(Image::parse(image).tag)) {
        json_patch::merge(&mut pod, &migrate_corefile(cluster, &template, from, to).await?);
    }
    api.patch(COREDNS, &PatchParams::default(), &pod_patch(pod)).await.map(drop).map_err(failed)
}

/// The old pods may not understand the new Corefile, so they read a backup meanwhile. Returns the patch that ends that.
async fn migrate_corefile(
    cluster: &kube::Client,
    template: &PodTemplateSpec,
    from: corefile::Release,
    to: corefile::Release,
) -> Result<Value> {
    let (maps, params) = (Api::<ConfigMap>::namespaced(cluster.clone(), "kube-system"), PatchParams::default());
    let failed = |cause| Error::api("migrate the Corefile", cause);
    let data = maps.get_opt(COREDNS).await.map_err(failed)?.and_then(|map| map.data).unwrap_or_default();
    let [on_backup, on_corefile] = [BACKUP, COREFILE].map(|key| reading(template, key));
    // An earlier pass may have got as far as this.
    let is_begun = json!({"volumes": template.spec.as_ref().map(|pod| &pod.volumes)}) != on_corefile;
    let Some(original) = data.get(if is_begun { BACKUP } else { COREFILE }) else { return Ok(json!({})) };
    let migrated = corefile::migrate(original, from, to).map_err(Error::other)?;
    if migrated != *original {
        let write = async |key: &str, text: &str| {
            maps.patch(COREDNS, &params, &Patch::Merge(json!({"data": {key: text}}))).await
        };
        write(BACKUP, original).await.map_err(failed)?;
        let deployments = Api::<Deployment>::namespaced(cluster.clone(), "kube-system");
        deployments.patch(COREDNS, &params, &pod_patch(on_backup)).await.map_err(failed)?;
        write(COREFILE, &migrated).await.map_err(failed)?;
    }
    Ok(on_corefile)
}

/// The pod's volumes, with its Corefile taken from this key of the ConfigMap.
fn reading(template: &PodTemplateSpec, key: &str) -> Value {
    let mut volumes = template.spec.as_ref().and_then(|pod| pod.volumes.clone());
    let maps = volumes.iter_mut().flatten().filter_map(|volume| volume.config_map.as_mut());
    for item in maps.filter(|map| map.name == COREDNS).flat_map(|map| map.items.iter_mut().flatten()) {
        if [COREFILE, BACKUP].contains(&item.key.as_str()) {
            key.clone_into(&mut item.key);
        }
    }
    json!({"volumes": volumes})
}

fn image_of<'a>(template: &'a PodTemplateSpec, container: &str) -> Option<&'a str> {
    template.spec.as_ref()?.containers.iter().find(|found| found.name == container)?.image.as_deref()
}

fn with_image(container: &str, image: &str) -> Value {
    json!({"containers": [{"name": container, "image": image}]})
}

fn pod_patch(pod: Value) -> Patch<Value> {
    Patch::Strategic(json!({"spec": {"template": {"spec": pod}}}))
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
