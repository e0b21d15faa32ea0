//! Provisions PersistentVolumes for a Cluster that asks for storage.
//!
//! Each is a folder that all nodes share. So a pod finds its data on any of them, and no rollout can lose it.

use std::marker::PhantomData;

use k8s_openapi::api::core::v1::{HostPathVolumeSource, PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::Resource;
use kube::api::ObjectMeta;

use super::kinds::InfraCluster;
use super::members::{self, AnyInfraCluster};
use super::{Context, ask, report};
use crate::api::condition::Condition;
use crate::api::condition::reason::FAILED;
use crate::api::feature::{Feature, STORAGE_READY};
use crate::backend::{Progress, VolumeChanges};
use crate::docker::storage::path_of;
use crate::object::Object;
use crate::runtime::{Controller, Outcome, Pass, Result};
use crate::workload::Workload;

/// As kind calls its own, which charts for kind name.
const CLASS: &str = "standard";
const PROVISIONER: &str = "capdock/shared-folder";

const IS_DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";
/// The controller manager sets it on a claim once that is to be provisioned.
const WANTS_PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
/// With it on a volume, the controller manager leaves the deletion to us.
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";

pub(super) struct Storages<K>(pub(super) Context, pub(super) PhantomData<K>);

impl<K: InfraCluster> Controller for Storages<K> {
    type Object = K;
    const NAME: &'static str = K::STORAGE_CONTROLLER;
    const FINALIZER: Option<&'static str> = None;
    const OWNS_STATUS: bool = false;

    async fn reconcile(&self, object: &mut K, pass: &Pass) -> Result<Outcome> {
        let Some((infra_cluster, cluster)) = members::with_pods(pass, object).await? else { return Ok(Outcome::Idle) };
        let is_on = Feature::Storage.is_on(&cluster.metadata);
        if !is_on && object.status().conditions.get(STORAGE_READY).is_none() {
            return Ok(Outcome::Idle);
        }
        let Ok(workload) = self.0.workloads.connect(pass, &cluster).await? else { return Ok(Outcome::Idle) };
        if !is_on {
            // The volumes stay, with their data. A class that nobody serves would leave new claims pending.
            if let Some(class) =
                workload.all::<StorageClass>().await?.iter().find(|it| is_ours(it) && it.name() == CLASS)
            {
                pass.outside("remove the StorageClass", workload.delete_unchanged(class)).await??;
            }
            object.status_mut().conditions.remove(STORAGE_READY);
            return Ok(Outcome::Idle);
        }
        let served = serve(&self.0, pass, &infra_cluster, &workload).await;
        report(object, STORAGE_READY, served)
    }
}

async fn serve(
    context: &Context,
    pass: &Pass,
    infra_cluster: &AnyInfraCluster,
    workload: &Workload,
) -> Result<Condition> {
    let (classes, claims, volumes) = tokio::try_join!(workload.all(), workload.all(), workload.all())?;
    let Plan { class, mut new, released, refused } = plan(&classes, &claims, &volumes);

    // A cache may be from before a restore, which has bound a volume again.
    let mut doomed = Vec::new();
    for volume in released {
        doomed.extend(pass.outside("read a volume", workload.fetch_one(volume)).await??.filter(is_released));
    }
    let names = |volumes: &[PersistentVolume]| volumes.iter().map(|volume| volume.name().to_owned()).collect();
    let changes = VolumeChanges { make: names(&new), remove: names(&doomed) };
    let changing = context.backends.get(infra_cluster.backend).change_volumes(pass, &infra_cluster.cluster, &changes);
    match ask(pass, "set up the volumes", changing).await? {
        Progress::Done => {}
        Progress::Underway(why) => return Ok(Condition::no(STORAGE_READY, "NotReady").because(why)),
        Progress::Failed(why) => return Ok(Condition::no(STORAGE_READY, FAILED).because(why)),
    }

    if let Some(class) = class {
        pass.outside("create the StorageClass", workload.ensure(class)).await??;
    }
    for volume in new.drain(..) {
        pass.outside("create a volume", workload.ensure(volume)).await??;
    }
    for volume in &doomed {
        pass.outside("delete a volume", workload.delete_unchanged(volume)).await??;
    }
    for (claim, why) in refused {
        pass.outside("refuse a claim", workload.warn_once(claim, "ProvisioningFailed", why)).await??;
    }
    Ok(Condition::yes(STORAGE_READY, "Ready"))
}

#[derive(Debug, Default, PartialEq)]
struct Plan<'a> {
    class: Option<StorageClass>,
    new: Vec<PersistentVolume>,
    /// Their claims are gone, and their data is to go too.
    released: Vec<&'a PersistentVolume>,
    refused: Vec<(&'a PersistentVolumeClaim, &'static str)>,
}

fn plan<'a>(
    classes: &[StorageClass],
    claims: &'a [PersistentVolumeClaim],
    volumes: &'a [PersistentVolume],
) -> Plan<'a> {
    let mut plan = Plan {
        class: classes.iter().all(|class| class.name() != CLASS).then(|| standard_class(classes)),
        released: volumes.iter().filter(|volume| is_released(volume)).collect(),
        ..Plan::default()
    };
    for claim in claims.iter().filter(|it| it.annotation(WANTS_PROVISIONER) == Some(PROVISIONER) && !it.is_deleting()) {
        let Some(spec) = claim.spec.as_ref().filter(|spec| spec.volume_name.is_none()) else { continue };
        let Some(class) = classes.iter().find(|it| is_ours(it) && it.metadata.name == spec.storage_class_name) else {
            continue;
        };
        let obstacles = [
            (spec.volume_mode.as_deref() == Some("Block"), "a volume is a folder, so volumeMode cannot be Block"),
            (spec.data_source.is_some() || spec.data_source_ref.is_some(), "a volume cannot have a dataSource"),
            (spec.selector.is_some(), "a claim with a selector gets no new volume"),
            (
                class.parameters.is_some() || class.mount_options.is_some(),
                "its class may have no parameters or mountOptions",
            ),
        ];
        let volume = volume_for(claim, class);
        match obstacles.into_iter().find(|(applies, _)| *applies) {
            Some((_, why)) => plan.refused.push((claim, why)),
            None if volumes.iter().any(|other| other.name() == volume.name()) => {}
            None => plan.new.push(volume),
        }
    }
    plan
}

fn is_ours(class: &StorageClass) -> bool {
    class.provisioner == PROVISIONER
}

/// It leaves the part of the default to one of the `others` that has it.
fn standard_class(others: &[StorageClass]) -> StorageClass {
    let is_default = others.iter().all(|other| other.annotation(IS_DEFAULT_CLASS) != Some("true"));
    let mut class = StorageClass {
        metadata: ObjectMeta { name: Some(CLASS.to_owned()), ..ObjectMeta::default() },
        provisioner: PROVISIONER.to_owned(),
        ..StorageClass::default()
    };
    class.set_annotation(IS_DEFAULT_CLASS, is_default.to_string());
    class
}

fn volume_for(claim: &PersistentVolumeClaim, class: &StorageClass) -> PersistentVolume {
    let (name, asked) = (format!("pvc-{}", claim.uid()), claim.spec.clone().unwrap_or_default());
    let spec = PersistentVolumeSpec {
        access_modes: asked.access_modes,
        capacity: asked.resources.and_then(|resources| resources.requests),
        claim_ref: Some(claim.object_ref(&())),
        // A node that lacks the folder must not make an empty one.
        host_path: Some(HostPathVolumeSource { path: path_of(&name), type_: Some("Directory".to_owned()) }),
        persistent_volume_reclaim_policy: class.reclaim_policy.clone(),
        storage_class_name: class.metadata.name.clone(),
        ..PersistentVolumeSpec::default()
    };
    let metadata = ObjectMeta { name: Some(name), ..ObjectMeta::default() };
    let mut volume = PersistentVolume { metadata, spec: Some(spec), status: None };
    volume.set_annotation(PROVISIONED_BY, PROVISIONER.to_owned());
    volume
}

fn is_released(volume: &PersistentVolume) -> bool {
    let (Some(spec), Some(status)) = (&volume.spec, &volume.status) else { return false };
    volume.annotation(PROVISIONED_BY) == Some(PROVISIONER)
        && status.phase.as_deref() == Some("Released")
        && spec.persistent_volume_reclaim_policy.as_deref() == Some("Delete")
        // To use the data again, a user clears this, and the phase follows only later.
        && spec.claim_ref.as_ref().is_some_and(|claim| claim.uid.is_some())
        && spec.host_path.as_ref().is_some_and(|source| source.path == path_of(volume.name()))
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;
    use serde_json::{Value, json};

    use super::*;

    fn patched<T: DeserializeOwned>(mut object: Value, patch: &Value) -> T {
        json_patch::merge(&mut object, patch);
        serde_json::from_value(object).unwrap()
    }

    fn class() -> StorageClass {
        StorageClass { reclaim_policy: Some("Delete".into()), ..standard_class(&[]) }
    }

    fn claim(patch: &Value) -> PersistentVolumeClaim {
        let metadata =
            json!({"name": "a", "namespace": "b", "uid": "1", "annotations": {WANTS_PROVISIONER: PROVISIONER}});
        let resources = json!({"requests": {"storage": "1Gi"}});
        let spec = json!({"storageClassName": CLASS, "accessModes": ["ReadWriteMany"], "resources": resources});
        patched(json!({"metadata": metadata, "spec": spec}), patch)
    }

    #[test]
    fn a_claim_gets_a_volume_once_unless_it_is_anothers_or_asks_for_what_a_folder_cannot_be() {
        let cases = [
            (json!({}), 1, None),
            (json!({"spec": {"volumeName": "mine"}}), 0, None),
            (json!({"metadata": {"annotations": {WANTS_PROVISIONER: "other"}}}), 0, None),
            (json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}), 0, None),
            (json!({"spec": {"volumeMode": "Block"}}), 0, Some("Block")),
            (json!({"spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": "c"}}}), 0, Some("dataSource")),
        ];
        for (patch, count, refusal) in cases {
            let claims = [claim(&patch)];
            let first = plan(&[class()], &claims, &[]);
            assert_eq!((first.new.len(), first.refused.len()), (count, refusal.iter().len()), "{patch}");
            assert!(first.refused.iter().zip(refusal).all(|((_, why), word)| why.contains(word)), "{patch}");
            assert_eq!(plan(&[class()], &claims, &first.new).new, [], "{patch}");
        }
    }

    #[test]
    fn data_goes_only_with_a_released_volume_of_ours_that_is_not_to_be_retained() {
        let mut released = json!(volume_for(&claim(&json!({})), &class()));
        released["status"] = json!({"phase": "Released"});
        let cases = [
            (json!({}), true),
            (json!({"status": {"phase": "Bound"}}), false),
            (json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}), false),
            (json!({"spec": {"claimRef": null}}), false),
            (json!({"spec": {"hostPath": {"path": "/data"}}}), false),
            (json!({"metadata": {"annotations": null}}), false),
        ];
        for (patch, goes) in cases {
            assert_eq!(is_released(&patched(released.clone(), &patch)), goes, "{patch}");
        }
    }

    #[test]
    fn the_users_classes_are_left_alone_and_their_default_stays_the_only_one() {
        let theirs =
            |name: &str| patched(json!(class()), &json!({"metadata": {"name": name}, "provisioner": "theirs"}));
        let is_default = |classes: &[StorageClass]| {
            plan(classes, &[], &[]).class.map(|class| class.annotation(IS_DEFAULT_CLASS) == Some("true"))
        };
        assert_eq!(
            [is_default(&[]), is_default(&[theirs("fast")]), is_default(&[theirs(CLASS)])],
            [Some(true), Some(false), None]
        );
    }
}
