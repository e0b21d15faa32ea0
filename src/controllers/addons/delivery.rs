//! Sending a resource's objects to one cluster.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::manifest::{self, Item};
use super::source::Source;
use crate::runtime::{Pass, Result};
use crate::workload::Workload;
use crate::workload::objects::{Existing, WriteError, Writer};

/// With several API servers, a new kind is held back for 5 s.
const SERVED_WITHIN: Duration = Duration::from_secs(10);
const ASK_EVERY: Duration = Duration::from_millis(100);

pub(super) struct Delivery {
    writer: Writer,
    /// The objects that the cluster has accepted, and when.
    accepted: Vec<(Item, Instant)>,
}

impl Delivery {
    pub(super) fn to(workload: &Workload) -> Self {
        Self { writer: workload.writer(), accepted: Vec::new() }
    }

    /// Tries every object, and says what is wrong if any is refused. An error means that the cluster does not answer.
    pub(super) async fn send(&mut self, source: &Source, existing: Existing, pass: &Pass) -> Result<Option<String>> {
        let items = match manifest::read(source) {
            Ok(items) => items,
            Err(fault) => return Ok(Some(fault)),
        };
        let mut faults = Vec::new();
        for item in items {
            let action = format!("apply {}", source.reference);
            match pass.outside(&action, self.write(&item, existing)).await? {
                Ok(()) => self.accepted.push((item, Instant::now())),
                Err(WriteError::Unanswered(error)) => return Err(error),
                Err(WriteError::Unserved) => {
                    faults.push(format!("the cluster does not serve the kind of {}", item.title))
                }
                Err(WriteError::Refused { code, message }) => {
                    let cause = if source.is_confidential() { code.to_string() } else { message };
                    faults.push(format!("{} was refused: {cause}", item.title));
                }
            }
        }
        Ok(faults.first().map(|first| match faults.len() {
            1 => first.clone(),
            count => format!("{first} ({count} objects failed)"),
        }))
    }

    /// Gives a kind that has just been defined the time to be served.
    async fn write(&mut self, item: &Item, existing: Existing) -> Result<(), WriteError> {
        let defined_at = self.accepted.iter().find(|(earlier, _)| earlier.defines(item)).map(|(_, time)| *time);
        loop {
            match self.writer.write(&item.object, existing).await {
                Err(WriteError::Unserved) if defined_at.is_some_and(|time| time.elapsed() < SERVED_WITHIN) => {}
                outcome => return outcome,
            }
            sleep(ASK_EVERY).await;
        }
    }
}
