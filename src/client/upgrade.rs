//! The versions that files ask for, held against those that a cluster runs.

use kube::Client;

use super::manifest::Origins;
use super::view::{MachineView, View};
use super::{ClusterName, Refusal, Result, images, version};
use crate::api::admission::topology::ANY_VERSION;
use crate::api::core::Cluster;
use crate::api::keys::label;
use crate::api::version::Version;
use crate::client::request;
use crate::client::view::MachineOwner;
use crate::object::{Dynamic, Object};

/// Gives each release in the files the patch that the cluster has of it, and says what `up` must refuse.
pub(crate) fn fit<'a>(
    view: &View,
    objects: impl IntoIterator<Item = &'a mut Dynamic>,
    origins: &Origins,
) -> Option<Refusal> {
    let groups: Vec<_> = view.groups().collect();
    let of_cluster = view.control_plane.as_ref().and_then(MachineOwner::version);
    let mut refusals = Vec::new();
    for object in objects {
        let reference = object.to_reference();
        let group = groups.iter().find(|group| group.owner.is(&reference));
        let present = match group {
            Some(group) => group.owner.version(),
            None if view.cluster.is(&reference) => view.cluster.spec.topology.as_ref().map(|it| it.version.as_str()),
            None => view
                .machines
                .iter()
                .find(|it| it.machine.is(&reference))
                .and_then(|it| it.machine.spec.version.as_deref()),
        };
        let belongs =
            group.is_some() || view.cluster.is(&reference) || object.cluster_name() == Some(view.cluster.name());
        // Another provider's control plane has its version where kubeadm's has.
        let pointer = version::pointer(object.kind()).unwrap_or("/spec/version");
        let asked = object.body.pointer(pointer).and_then(|text| text.as_str()?.parse::<Version>().ok());
        let Some(mut to) = asked.filter(|_| belongs && object.namespace() == view.cluster.namespace()) else {
            continue;
        };

        if origins.gives_only_a_release(object) {
            to = version::meeting(&to, [present, of_cluster]);
            object.body.pointer_mut(pointer).into_iter().for_each(|field| *field = to.to_string().into());
        }
        let Some(from) = present.and_then(|text| text.parse::<Version>().ok()).filter(|from| *from != to) else {
            continue;
        };
        let verdict = match group {
            Some(group) if view.came_up() => check_step(group.members.iter().copied(), &to),
            // Admission would say so too, but only once the file's class and templates have been written.
            None if object.is_a::<Cluster>() && to.is_older_than(&from) && !may_take_any_version(object, view) => {
                Err(Refusal::Downgrade { owner: object.to_string(), from: from.into(), to: to.into() })
            }
            _ => Ok(()),
        };
        // Workers are replaced and not upgraded, so they may skip a release.
        let is_plane = view.control_plane.as_ref().is_some_and(|plane| plane.is(&reference));
        let refusal = verdict.err().filter(|refusal| is_plane || matches!(refusal, Refusal::Downgrade { .. }));
        let place = || origins.locate(object, &pointer.replace('/', "."));
        refusals.extend(refusal.map(|refusal| Refusal::InFile { place: place(), refusal: refusal.into() }));
    }
    refusals.into_iter().next()
}

fn may_take_any_version(written: &Dynamic, view: &View) -> bool {
    written.annotation(ANY_VERSION).or(view.cluster.annotation(ANY_VERSION)).is_some()
}

/// Like [`fit`], for files that may hold any parts of any clusters.
pub(crate) async fn fit_all(client: &Client, objects: &mut [Dynamic], origins: &Origins) -> Result<Vec<Refusal>> {
    images::choose_patches(objects.iter_mut(), origins, None).await?;
    let mut clusters = Vec::new();
    for object in objects.iter().filter(|object| version::pointer(object.kind()).is_some()) {
        let name = match object.cluster_name() {
            Some(name) => Some(name.to_owned()),
            None if object.is_a::<Cluster>() => Some(object.name().to_owned()),
            None => request::fetch(client, object.namespace(), &object.to_reference())
                .await?
                .and_then(|live| live.label(label::CLUSTER_NAME).map(str::to_owned)),
        };
        let cluster = name.map(|name| ClusterName { namespace: object.namespace().to_owned(), name });
        clusters.extend(cluster.filter(|cluster| !clusters.contains(cluster)));
    }
    let mut refusals = Vec::new();
    for cluster in &clusters {
        refusals.extend(View::find(client, cluster).await?.and_then(|view| fit(&view, &mut *objects, origins)));
    }
    Ok(refusals)
}

/// Goes by the Machines that have joined, since the spec may be ahead of them.
pub(crate) fn check_step<'a>(members: impl Iterator<Item = &'a MachineView>, to: &Version) -> Result<(), Refusal> {
    let joined = members.map(|member| &member.machine).filter(|machine| machine.node_name().is_some());
    for (machine, from) in
        joined.filter_map(|machine| Some((machine, machine.spec.version.as_ref()?.parse::<Version>().ok()?)))
    {
        let (owner, from, to) = (machine.to_string(), Box::new(from), Box::new(to.clone()));
        if to.release() < from.release() {
            return Err(Refusal::Downgrade { owner, from, to });
        }
        if to.release() > from.next_release() {
            return Err(Refusal::Leap { owner, from, to });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::client::input::Source;
    use crate::client::manifest;
    use crate::client::view::Pool;
    use crate::client::view::fixture::{edit, settled};

    /// The version that would be applied, or the refusal.
    fn fitted(kind: &str, name: &str, asked: &str) -> String {
        let mut view = settled();
        edit(&mut view.cluster, json!({"spec": {"topology": {"version": "v1.33.99"}}}));
        edit(view.control_plane.as_mut().unwrap(), json!({"spec": {"version": "v1.33.99"}}));
        let machine_pool = MachineOwner::Pool(serde_json::from_value(view.deployments[0].encode().unwrap()).unwrap());
        let mut member = view.machines[1].clone();
        member.machine.metadata.owner_references = Some(vec![machine_pool.as_owner()]);
        view.pools.push(Pool { machine_pool, infrastructure: None });
        view.machines.push(member);

        let (group, spec) = match kind {
            "Cluster" => ("", json!({"topology": {"version": asked}})),
            "KubeadmControlPlane" => ("controlplane.", json!({"version": asked})),
            _ => ("", json!({"clusterName": "demo", "template": {"spec": {"version": asked}}})),
        };
        let (api, metadata) =
            (format!("{group}cluster.x-k8s.io/v1beta2"), json!({"namespace": "default", "name": name}));
        let text = json!({"apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec}).to_string();
        let (mut objects, origins) = manifest::read(vec![Source::new("c.yaml", &text)]).unwrap();
        match fit(&view, &mut objects, &origins) {
            Some(refusal) => refusal.to_string(),
            None => objects[0].body.pointer(version::pointer(kind).unwrap()).unwrap().as_str().unwrap().to_owned(),
        }
    }

    #[test]
    fn a_file_cannot_take_anything_back_a_release_and_a_release_that_is_met_changes_nothing() {
        let cases = [
            ("KubeadmControlPlane", "demo-control-plane", "v1.32.3", "cannot go back to v1.32.3"),
            ("KubeadmControlPlane", "demo-control-plane", "v1.35.0", "Upgrade to v1.34 first"),
            ("KubeadmControlPlane", "demo-control-plane", "1.33", "v1.33.99"),
            ("KubeadmControlPlane", "demo-control-plane", "1.34", "v1.34.11"),
            ("MachineDeployment", "demo-md-0", "1.32", "c.yaml:1, document 1: MachineDeployment demo-md-0: Machine"),
            ("MachineDeployment", "demo-md-0", "1.33", "v1.33.4"),
            ("MachineDeployment", "new", "1.33", "v1.33.99"),
            ("MachinePool", "demo-md-0", "v1.32.3", "cannot go back"),
            ("Cluster", "demo", "v1.33.4", "cannot go back"),
            ("Cluster", "demo", "1.33", "v1.33.99"),
        ];
        for (kind, name, asked, want) in cases {
            let got = fitted(kind, name, asked);
            assert!(if want.starts_with('v') { got == want } else { got.contains(want) }, "{kind} {asked}: {got}");
        }
    }
}
