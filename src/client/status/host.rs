//! Whether a cluster has the ports and the registry that it asks for.

use super::explained;
use crate::api::condition::{Status, types};
use crate::api::host::{HostOptions, Port, REGISTRY_READY};
use crate::api::keys::annotation;
use crate::api::record::Record;
use crate::client::view::{Backend, View};
use crate::object::Object;

pub(super) fn awaited(view: &View) -> Option<String> {
    let infra_cluster = view.infrastructure.as_ref().filter(|it| matches!(it.backend(), Backend::Docker(_)))?;
    let options = HostOptions::of(&view.cluster.metadata).ok()??;
    let conditions = infra_cluster.conditions();
    let has_balancer = infra_cluster.annotation(annotation::MANAGED_BY).is_none();
    if has_balancer && view.published(annotation::PUBLISHED_PORTS) != Port::list(&options.publish).as_deref() {
        return Some(explained("the load balancer to publish the ports".to_owned(), conditions.get(types::READY)));
    }
    let container = options.registry?.container.map(|name| format!("{name} ")).unwrap_or_default();
    let verdict = conditions.get(REGISTRY_READY);
    let serves = verdict.is_some_and(|it| it.status == Status::True && it.message.starts_with(&container));
    (!serves).then(|| explained("the registry".to_owned(), verdict.filter(|it| it.status != Status::True)))
}
