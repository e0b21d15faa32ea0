//! From `{apiGroup, kind, name}` to an object.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::{ApiResource, GroupVersionKind, Version};

use super::provided::Contract;
use super::{Error, Provided};
use crate::api::condition::types;
use crate::object::{Dynamic, Kind, Object, Reference};
use crate::runtime::{Pass, Reader, Result};

/// A provider's kind, in the version that the contract label on its CRD names.
pub(crate) struct Served {
    pub(crate) resource: ApiResource,
    contract: Contract,
}

/// `Ok(Err(_))` when no provider serves the kind under a contract that we know.
pub(crate) async fn resolve(reader: &Reader, group: &str, kind: &str) -> Result<Result<Served, Error>> {
    let in_version = |version| ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    let name = format!("{}.{group}", in_version("").plural);
    let Some(crd) = definition(reader, &name).await? else {
        return Ok(Err(Error::NotInstalled { kind: kind.to_owned(), crd: name }));
    };
    let served = [Contract::V1Beta2, Contract::V1Beta1].into_iter().find_map(|contract| {
        Some(Served { resource: in_version(best_version(crd.label(contract.label())?)?), contract })
    });
    Ok(served.ok_or(Error::NoContract { crd: name }))
}

/// The contract that one version of a kind follows.
pub(crate) async fn contract_of(reader: &Reader, resource: &ApiResource) -> Result<Contract> {
    let ApiResource { group, version, kind, plural, .. } = resource.clone();
    let name = format!("{plural}.{group}");
    let crd = definition(reader, &name).await?.ok_or_else(|| Error::NotInstalled { kind, crd: name.clone() })?;
    let names_it = |it: &Contract| crd.label(it.label()).unwrap_or_default().split('_').any(|listed| listed == version);
    let contract = [Contract::V1Beta2, Contract::V1Beta1].into_iter().find(names_it);
    Ok(contract.ok_or(Error::VersionWithoutContract { crd: name, version })?)
}

async fn definition(reader: &Reader, name: &str) -> Result<Option<Dynamic>> {
    reader.within("").ignoring_status().get_dynamic(&CustomResourceDefinition::api_resource(), name).await
}

fn best_version(listed: &str) -> Option<&str> {
    listed.split('_').filter(|version| !version.is_empty()).max_by_key(|version| Version::parse(version).priority())
}

/// The object, if it exists. A kind that nobody serves is an error.
pub(crate) async fn find(reader: &Reader, reference: &Reference) -> Result<Option<Provided>> {
    resolve(reader, &reference.api_group, &reference.kind).await??.get(reader, &reference.name).await
}

/// Says `None` only when the API server confirms it, so that the caller may drop its finalizer.
/// No object exists of a kind that is not installed: a misspelt reference must not block deletion.
pub(crate) async fn find_for_deletion(reader: &Reader, reference: &Reference) -> Result<Option<Provided>> {
    if let Ok(Some(cached)) = find(reader, reference).await {
        return Ok(Some(cached));
    }
    let live = reader.live();
    let served = match resolve(reader, &reference.api_group, &reference.kind).await? {
        Ok(served) => Ok(served),
        Err(_) => resolve(&live, &reference.api_group, &reference.kind).await?,
    };
    match served {
        Err(Error::NotInstalled { .. }) => Ok(None),
        served => served?.get(&live, &reference.name).await,
    }
}

/// Deletes the object. Says what its deletion waits for, and `None` once it is certainly gone.
pub(crate) async fn delete_provided(pass: &Pass, reference: &Reference) -> Result<Option<String>> {
    let Some(provided) = find_for_deletion(pass, reference).await? else { return Ok(None) };
    pass.delete(&provided.object).await?;
    let awaited = format!("Waiting for {} {} to be deleted", reference.kind, reference.name);
    let detail = provided.condition(types::DELETING).filter(|deleting| !deleting.message.is_empty());
    Ok(Some(detail.map_or(awaited.clone(), |deleting| format!("{awaited}: {}", deleting.message))))
}

impl Served {
    pub(crate) async fn get(&self, reader: &Reader, name: &str) -> Result<Option<Provided>> {
        let object = reader.get_dynamic(&self.resource, name).await?;
        Ok(object.map(|object| Provided { object, contract: self.contract }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_mature_version_is_used_wherever_it_stands() {
        assert_eq!(best_version("v1beta2_v1beta1"), Some("v1beta2"));
        assert_eq!(best_version("v2alpha1_v1_v1beta10"), Some("v1"));
        assert_eq!(best_version(""), None);
    }
}
