//! The Secrets through which providers hand each other a cluster's credentials.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;

use crate::api::keys::label;
use crate::object::Object;

pub(crate) const TYPE: &str = "cluster.x-k8s.io/secret";

pub(crate) fn kubeconfig_name(cluster: &str) -> String {
    format!("{cluster}-kubeconfig")
}

/// A Secret that belongs to a cluster, with no owner yet.
pub(crate) fn new<'a>(
    cluster: &str,
    name: &str,
    data: impl IntoIterator<Item = (&'a str, impl Into<Vec<u8>>)>,
) -> Secret {
    let data = data.into_iter().map(|(key, value)| (key.to_owned(), ByteString(value.into()))).collect();
    let mut secret = Secret { type_: Some(TYPE.to_owned()), data: Some(data), ..Secret::default() };
    secret.metadata.name = Some(name.to_owned());
    secret.set_label(label::CLUSTER_NAME, cluster);
    secret
}

pub(crate) fn value<'a>(secret: &'a Secret, key: &str) -> Option<&'a [u8]> {
    Some(&secret.data.as_ref()?.get(key)?.0)
}
