//! Whether a cluster has the ports and the registry that it asks for.

use super::explained;
use crate::api::condition::{Status, types};
use crate::api::host::{HostLinks, Port, REGISTRY_READY};
use crate::api::keys::annotation;
use crate::api::record::Record;
use crate::management::clusters::view::{Backend, View};

pub(super) fn awaited(view: &View) -> Option<String> {
    let site = view.infrastructure.as_ref().filter(|it| matches!(it.backend(), Backend::Docker(_)))?;
    let links = HostLinks::of(&view.cluster.metadata).ok()??;
    let has_balancer = site.annotation(annotation::MANAGED_BY).is_none();
    if has_balancer && view.published(annotation::PUBLISHED_PORTS) != Port::list(&links.publish).as_deref() {
        return Some(explained("the load balancer to publish the ports".to_owned(), site.conditions.get(types::READY)));
    }
    let container = links.registry?.container.map(|name| format!("{name} ")).unwrap_or_default();
    let verdict = site.conditions.get(REGISTRY_READY);
    let serves = verdict.is_some_and(|it| it.status == Status::True && it.message.starts_with(&container));
    (!serves).then(|| explained("the registry".to_owned(), verdict.filter(|it| it.status != Status::True)))
}
