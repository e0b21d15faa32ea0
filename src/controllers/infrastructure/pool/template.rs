//! What a pool's machines should be like, and whether one is.

use super::InfraPool;
use super::order::Order;
use crate::api::core::{Machine, MachinePool};
use crate::api::infrastructure::{DevMachinePool, DockerMachinePool, PoolContainer};
use crate::backend::BackendName;
use crate::controllers::infrastructure::FAULT;
use crate::controllers::infrastructure::kinds::InfraMachine;
use crate::object::{Dynamic, Kind, Object};

pub(super) struct PoolTemplate<'a> {
    version: Option<&'a str>,
    container: PoolContainer,
    /// Empty if any will do.
    pub(super) domains: &'a [String],
}

impl<'a> PoolTemplate<'a> {
    pub(super) fn of(pool: &'a MachinePool, object: &impl InfraPool) -> Self {
        let machine = &pool.spec.template.spec;
        let domains = match pool.spec.failure_domains.as_slice() {
            [] => machine.failure_domain.as_slice(),
            listed => listed,
        };
        Self { version: machine.version.as_deref(), container: object.container(), domains }
    }

    /// A new machine, still without a name.
    pub(super) fn new_machine<K: InfraPool>(
        &self,
        object: &K,
        domain: Option<&str>,
        backend: BackendName,
    ) -> K::Machine {
        let mut host = K::new_machine(self.container.clone(), backend);
        Order { version: self.version, failure_domain: domain }.attach_to(&mut host);
        if let Some(fault) = object.annotation(FAULT) {
            host.set_annotation(FAULT, fault);
        }
        host
    }

    /// Why the machine must be replaced. Empty if it is up to date.
    pub(super) fn misfits<K: InfraPool>(&self, host: &K::Machine, machine: Option<&Machine>) -> Vec<String> {
        let (has, wanted) = (K::container_of(host), &self.container);
        let image = |container: &PoolContainer| container.custom_image.clone().filter(|image| !image.is_empty());
        // A custom image decides the version. So a topology, which writes the two apart, replaces a machine once.
        let version_counts = image(wanted).is_none() || !host.backend().capabilities().runs_pods;
        let Order { version, failure_domain } = Order::of(host, machine);
        // One that has served may be without its Machine for a moment, as in a move, and then nothing says its order.
        let is_known = machine.is_some() || host.provider_id().is_none();
        let is_listed = self.domains.iter().any(|it| Some(it.as_str()) == failure_domain);
        let is_placed = self.domains.is_empty() || is_listed || !is_known;
        [
            differs("version", version, self.version).filter(|_| version_counts && is_known && self.version.is_some()),
            differs("customImage", image(&has).as_deref(), image(wanted).as_deref()),
            (has.extra_mounts != wanted.extra_mounts).then(|| "extraMounts have changed".to_owned()),
            (has.pre_load_images != wanted.pre_load_images).then(|| "preLoadImages have changed".to_owned()),
            (!is_placed).then(|| format!("the failure domain is not one of {}", self.domains.join(", "))),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

fn differs(field: &str, has: Option<&str>, wanted: Option<&str>) -> Option<String> {
    let [has_text, wanted_text] = [has, wanted].map(|value| value.unwrap_or("unset"));
    (has != wanted).then(|| format!("{field} is {has_text}, and should be {wanted_text}"))
}

/// Says of any of a pool's infra machines why the pool would replace it. It says nothing of another provider's kinds.
///
/// A pool lists all its machines, so it is decoded once for all of them.
pub(crate) fn rollout_reasons(
    pool: MachinePool,
    infrastructure: &Dynamic,
) -> impl Fn(&Dynamic, &Machine) -> Vec<String> + use<> {
    fn typed<K: Kind>(object: &Dynamic) -> Option<K> {
        let json = object.encode().ok().filter(|_| object.resource.kind == K::api_resource().kind)?;
        K::deserialize(&json).ok()
    }
    fn of<K: InfraPool>(
        pool: &MachinePool,
        infrastructure: Option<&K>,
        host: &Dynamic,
        machine: &Machine,
    ) -> Option<Vec<String>> {
        Some(PoolTemplate::of(pool, infrastructure?).misfits::<K>(&typed(host)?, Some(machine)))
    }
    let (docker, dev) = (typed::<DockerMachinePool>(infrastructure), typed::<DevMachinePool>(infrastructure));
    move |host, machine| {
        of(&pool, docker.as_ref(), host, machine).or_else(|| of(&pool, dev.as_ref(), host, machine)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn pools(spec: &Value) -> (MachinePool, DevMachinePool) {
        let mut all = json!({"version": "v1.33.4", "domains": ["a", "b"], "docker": {}});
        json_patch::merge(&mut all, spec);
        let template = json!({"spec": {"version": all["version"]}});
        let pool = json!({"spec": {"failureDomains": all["domains"], "template": template}});
        let object = json!({"spec": {"backend": {"docker": all["docker"]}}});
        (from_value(pool).unwrap(), from_value(object).unwrap())
    }

    #[test]
    fn a_machine_is_outdated_by_what_it_was_made_from() {
        let image = |tag| json!({"docker": {"customImage": tag}});
        let pinned_upgrade = || json!({"version": "v1.34.3", "docker": {"customImage": "a"}});
        let upgraded = "version is v1.33.4, and should be v1.34.3";
        let cases = [
            (json!({}), json!({}), BackendName::Docker, ""),
            (json!({}), json!({"version": "v1.34.3"}), BackendName::Docker, upgraded),
            (image("a"), pinned_upgrade(), BackendName::Docker, ""),
            (image("a"), pinned_upgrade(), BackendName::InMemory, upgraded),
            (image("a"), image("b"), BackendName::Docker, "customImage is a, and should be b"),
            (json!({}), image(""), BackendName::Docker, ""),
            (
                json!({}),
                json!({"docker": {"extraMounts": [{"hostPath": "/a"}]}}),
                BackendName::InMemory,
                "extraMounts have changed",
            ),
            (json!({}), json!({"domains": ["c", "a"]}), BackendName::Docker, ""),
            (json!({}), json!({"domains": []}), BackendName::Docker, ""),
            (json!({}), json!({"domains": ["b"]}), BackendName::Docker, "the failure domain is not one of b"),
        ];
        for (before, after, backend, want) in cases {
            let (pool, object) = pools(&before);
            let host =
                Dynamic::erase(&PoolTemplate::of(&pool, &object).new_machine(&object, Some("a"), backend)).unwrap();
            let (pool, object) = pools(&after);
            assert_eq!(
                rollout_reasons(pool.clone(), &Dynamic::erase(&object).unwrap())(&host, &Machine::default()).join("; "),
                want,
                "{after}"
            );
        }
    }
}
