//! What a MachinePool's Machines do not show. The provider makes and replaces its machines, and Machines only follow.

use super::explained;
use crate::api::condition::{Status, types};
use crate::client::view::{MachineOwner, MachineView, Pool};
use crate::controllers::infrastructure;
use crate::object::Dynamic;

/// Whether the provider has Machines made for it. Many do not.
pub(super) fn has_machines(pool: &Pool) -> bool {
    pool.infrastructure.as_ref().is_some_and(|it| it.machine_kind().is_some())
}

/// Says why the pool would replace a machine, or `None` where only another provider can tell.
pub(crate) fn pool_rollout_reasons(
    pool: &MachineOwner,
    provider: Option<&Dynamic>,
) -> impl Fn(&MachineView) -> Option<Vec<String>> + use<> {
    let provider = provider.filter(|provider| provider.served().is_some());
    let reasons =
        provider.and_then(|provider| Some(infrastructure::pool_rollout_reasons(pool.as_pool()?.clone(), provider)));
    move |member: &MachineView| Some(reasons.as_ref()?(member.infrastructure.as_ref()?, &member.machine))
}

pub(super) fn awaited(Pool { machine_pool, infrastructure }: &Pool) -> Option<String> {
    let Some(infrastructure) = infrastructure else {
        let wanted = machine_pool.infrastructure_ref()?;
        return Some(format!("{} {} to be created", wanted.kind, wanted.name));
    };
    if infrastructure.observed_generation().is_some_and(|observed| Some(observed) < infrastructure.metadata.generation)
    {
        return Some(format!("the daemon to take up {infrastructure}"));
    }
    let desired = usize::try_from(machine_pool.replicas()?).ok()?;
    let made = infrastructure.field::<usize>("status.replicas").unwrap_or_default();
    let joined = machine_pool.as_pool()?.status.node_refs.len();
    let reason = infrastructure.condition(types::READY).filter(|ready| ready.status != Status::True);
    let headline = format!("{machine_pool}, which has {made} machines and {joined} Nodes, to have {desired}");
    (made != desired || joined != desired).then(|| explained(headline, reason.as_ref()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::client::view::fixture::object;

    #[test]
    fn a_pool_is_awaited_until_its_provider_and_its_nodes_agree_with_it() {
        let cases = [(2, 2, 2, false), (1, 2, 2, true), (2, 4, 2, true), (2, 2, 1, true)];
        for (observed, made, joined, is_awaited) in cases {
            let pool =
                json!({"metadata": {}, "spec": {"replicas": 2}, "status": {"nodeRefs": vec![json!({}); joined]}});
            let provided =
                json!({"metadata": {"generation": 2}, "status": {"observedGeneration": observed, "replicas": made}});
            let pool = Pool {
                machine_pool: MachineOwner::Pool(serde_json::from_value(pool).unwrap()),
                infrastructure: Some(object("", "BoxPool", provided)),
            };
            assert_eq!(awaited(&pool).is_some(), is_awaited, "{observed} {made} {joined}");
        }
    }
}
