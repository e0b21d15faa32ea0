//! The ConfigMaps and Secrets that a set lists.

use std::collections::BTreeMap;

use aws_lc_rs::digest::{Context, SHA256};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};

use crate::api::addons::{ClusterResourceSet, ResourceKind, ResourceRef, SECRET_TYPE};
use crate::object::{Dynamic, Object};
use crate::runtime::{Reader, Result};

/// One resource that exists. It has no `Debug`, as it may hold a Secret's content.
pub(super) struct Source {
    pub(super) reference: ResourceRef,
    /// The ConfigMap or Secret without its content.
    pub(super) holder: Dynamic,
    /// The decoded values, by key.
    pub(super) values: BTreeMap<String, Vec<u8>>,
    pub(super) hash: String,
}

#[derive(Default)]
pub(super) struct Sources {
    /// They are in the set's order.
    pub(super) found: Vec<Source>,
    pub(super) missing: Vec<ResourceRef>,
    /// Secrets of another type. One of these stops the whole set.
    pub(super) mistyped: Vec<ResourceRef>,
}

impl Sources {
    pub(super) async fn of(set: &ClusterResourceSet, reader: &Reader) -> Result<Self> {
        let mut sources = Self::default();
        for reference in &set.spec.resources {
            match reference.kind {
                ResourceKind::ConfigMap => match reader.get_unlabelled::<ConfigMap>(&reference.name).await? {
                    Some(mut map) => {
                        let values = map.data.take().into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
                        sources.found.push(Source::new(reference, &map, values.collect()));
                    }
                    None => sources.missing.push(reference.clone()),
                },
                ResourceKind::Secret => match reader.get_unlabelled::<Secret>(&reference.name).await? {
                    Some(mut secret) if secret.type_.as_deref() == Some(SECRET_TYPE) => {
                        let values = secret.data.take().into_iter().flatten().map(|(key, bytes)| (key, bytes.0));
                        sources.found.push(Source::new(reference, &secret, values.collect()));
                    }
                    Some(_) => sources.mistyped.push(reference.clone()),
                    None => sources.missing.push(reference.clone()),
                },
            }
        }
        Ok(sources)
    }
}

impl Source {
    fn new(reference: &ResourceRef, holder: &impl Object, values: BTreeMap<String, Vec<u8>>) -> Self {
        let mut digest = Context::new(&SHA256);
        values.values().for_each(|value| digest.update(value));
        Self {
            reference: reference.clone(),
            holder: Dynamic {
                resource: holder.resource(),
                metadata: holder.metadata().clone(),
                body: serde_json::json!({}),
            },
            values,
            hash: format!("sha256:{}", hex::encode(digest.finish())),
        }
    }

    /// Whether messages must keep quiet about the content, even about the names of its objects.
    pub(super) fn is_confidential(&self) -> bool {
        self.reference.kind == ResourceKind::Secret
    }
}

#[cfg(test)]
impl Source {
    pub(super) fn example(kind: ResourceKind, name: &str, values: &[(&str, &str)]) -> Self {
        let values = values.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        Self::new(&ResourceRef { kind, name: name.into() }, &ConfigMap::default(), values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_covers_the_values_in_the_order_of_their_keys() {
        let source = Source::example(ResourceKind::ConfigMap, "cni", &[("second", "c"), ("first", "ab")]);
        assert_eq!(source.hash, "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    }
}
