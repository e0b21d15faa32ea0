//! What a Cluster's annotations promise each of its new nodes.

use k8s_openapi::api::core::v1::Secret;

use super::members;
use crate::api::core::Cluster;
use crate::api::feature::Feature;
use crate::api::host::HostOptions;
use crate::api::loaded_images::LoadedImages;
use crate::api::record::Record;
use crate::backend::{NodeOptions, Proxy};
use crate::contract::secrets;
use crate::docker::IpFamily;
use crate::runtime::{Error, Reader, Result};

pub(super) async fn read(reader: &Reader, cluster: &Cluster, addon_images: Vec<String>) -> Result<NodeOptions> {
    let host = HostOptions::of(&cluster.metadata).map_err(Error::other)?;
    let images = LoadedImages::of(&cluster.metadata).map_err(Error::other)?.unwrap_or_default().images;
    let proxy = match host.as_ref().map(|host| &host.proxy_secret) {
        Some(Some(secret)) => proxy_in(reader, secret).await?,
        Some(None) => None,
        // No shell had a say, as with kubectl.
        None => Proxy::of_this_process(),
    };
    let domain = cluster.spec.cluster_network.service_domain.iter().map(|domain| format!(".{domain}"));
    let own_names = domain.chain(cluster.spec.control_plane_endpoint.host.clone()).collect();
    let HostOptions { mounts, registry, registry_mirrors, ca_certificates, node_size: size, .. } =
        host.unwrap_or_default();
    let features = Feature::ALL.into_iter().filter(|feature| feature.is_on(&cluster.metadata)).collect();
    let has_ipv6 = members::ranges(cluster).family() != IpFamily::V4;
    Ok(NodeOptions {
        features,
        images,
        addon_images,
        mounts,
        registry,
        proxy: proxy.unwrap_or_default(),
        own_names,
        registry_mirrors,
        ca_certificates,
        has_ipv6,
        size,
    })
}

async fn proxy_in(reader: &Reader, name: &str) -> Result<Option<Proxy>> {
    let Some(secret) = reader.get::<Secret>(name).await? else {
        return Err(Error::other(format!("the Secret {name}, with the nodes' proxy variables, does not exist")));
    };
    Ok(Proxy::read(|key| Some(String::from_utf8_lossy(secrets::value(&secret, key)?).into_owned())))
}
