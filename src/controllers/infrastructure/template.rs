//! Machine templates report what one machine offers, so that an autoscaler can scale up from none.

use std::marker::PhantomData;

use super::Context;
use super::kinds::InfraMachineTemplate;
use crate::api::common::Quantity;
use crate::runtime::{Controller, Outcome, Pass, Result};

pub(super) struct Templates<K>(pub(super) Context, pub(super) PhantomData<K>);

impl<K: InfraMachineTemplate> Controller for Templates<K> {
    type Object = K;
    const NAME: &'static str = K::CONTROLLER;
    const FINALIZER: Option<&'static str> = None;

    async fn reconcile(&self, template: &mut K, _: &Pass) -> Result<Outcome> {
        let capacity = self.0.backends.get(template.backend()).capacity();
        let amounts = [("cpu", capacity.cpus.to_string()), ("memory", format!("{}Ki", capacity.memory_bytes >> 10))];
        template.status_mut().capacity = amounts.map(|(name, amount)| (name.to_owned(), Quantity::Text(amount))).into();
        Ok(Outcome::Idle)
    }
}
