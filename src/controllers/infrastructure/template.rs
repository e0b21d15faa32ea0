//! Machine templates report what one machine offers, so that an autoscaler can scale up from none.

use std::marker::PhantomData;

use super::Context;
use super::kinds::InfraMachineTemplate;
use crate::api::common::Quantity;
use crate::api::core::Cluster;
use crate::api::host::HostOptions;
use crate::api::node_size::NodeSize;
use crate::api::record::Record;
use crate::object::Object;
use crate::runtime::{Controller, Error, Outcome, Pass, Result};

pub(super) struct Templates<K>(pub(super) Context, pub(super) PhantomData<K>);

impl<K: InfraMachineTemplate> Controller for Templates<K> {
    type Object = K;
    const NAME: &'static str = K::CONTROLLER;
    const FINALIZER: Option<&'static str> = None;

    async fn reconcile(&self, template: &mut K, pass: &Pass) -> Result<Outcome> {
        let mut capacity = self.0.backends.get(template.backend()).capacity();
        if template.backend().capabilities().runs_pods {
            let size = size_of(template, pass).await?;
            capacity.cpus = size.cpus.map_or(capacity.cpus, |cpus| cpus.get().into());
            capacity.memory_bytes = size.memory.map_or(capacity.memory_bytes, |bytes| bytes.0);
        }
        let amounts = [("cpu", capacity.cpus.to_string()), ("memory", format!("{}Ki", capacity.memory_bytes >> 10))];
        template.status_mut().capacity = amounts.map(|(name, amount)| (name.to_owned(), Quantity::Text(amount))).into();
        Ok(Outcome::Idle)
    }
}

/// The template's own, or else that of the Cluster which has claimed it.
async fn size_of(template: &impl InfraMachineTemplate, pass: &Pass) -> Result<NodeSize> {
    let fields = serde_json::to_value(template).map_err(Error::other)?;
    let annotations = &fields["spec"]["template"]["metadata"]["annotations"];
    let own = NodeSize::asked(|key| annotations[key].as_str()).map_err(Error::other)?;
    let Some(owner) = template.owner::<Cluster>() else { return Ok(own) };
    let cluster = pass.ignoring_status().get::<Cluster>(&owner.name).await?;
    // The load balancer's condition tells of a record that cannot be read.
    let host = cluster.and_then(|cluster| HostOptions::of(&cluster.metadata).ok().flatten());
    Ok(own.or(host.unwrap_or_default().node_size))
}
