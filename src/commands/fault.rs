//! Giving a machine an outage, and healing it. The daemon does the work, as it does for the annotation.

use serde_json::json;

use crate::api::condition::Status;
use crate::api::core::Machine;
use crate::api::fault::{self, FAULTED, Outage};
use crate::client::request::Requests;
use crate::client::session::WaitOutcome;
use crate::client::view::{Backend, View};
use crate::client::{Error, Refusal, Result, Session, machine, status};
use crate::object::{Dynamic, Object};

/// Returns once the machine has the outage or, for `None`, is free of any.
pub(crate) async fn set(session: &Session<'_>, machine: &Machine, outage: Option<Outage>) -> Result<()> {
    let cluster = machine::cluster_of(machine);
    let wish = format!("be {}", outage.map_or("healed", Outage::state));
    let refusal = |why: &str| Refusal::Machine { machine: machine.name().into(), wish: wish.clone(), why: why.into() };
    let host_in = |view: &View| -> Result<Dynamic> {
        let member = view.machines.iter().find(|member| member.machine.uid() == machine.uid());
        Ok(member.and_then(|member| member.infrastructure.clone()).ok_or_else(|| refusal("it is gone"))?)
    };

    let view = View::load(session.client, &cluster).await?;
    if let Some(failure) = status::paused(&view).or_else(|| outage.and(status::not_running(&view))) {
        return Err(failure.into());
    }
    let host = host_in(&view)?;
    if host.backend() == Backend::Foreign {
        return Err(refusal("its infrastructure is another provider's").into());
    } else if host.provider_id().is_none() && outage.is_some() {
        return Err(refusal("it has not booted yet").into());
    } else if host.annotation(fault::ANNOTATION) == Some(Outage::Lost.name()) && outage != Some(Outage::Lost) {
        return Err(refusal("it is lost for good. Delete it, and another takes its place").into());
    }
    let annotations = json!({fault::ANNOTATION: outage.map(Outage::name)});
    host.merge(session.client, &json!({"metadata": {"annotations": annotations}})).await?;

    let in_effect = async |view: Option<&View>| {
        let host = host_in(view.ok_or_else(|| Error::Vanished(cluster.clone()))?)?;
        let faulted = host.condition(FAULTED);
        let has_news = host.annotation(fault::ANNOTATION) == outage.map(Outage::name)
            && faulted.as_ref().map(|it| it.reason.as_str()) == outage.map(Outage::reason);
        match faulted.map_or((Status::True, String::new()), |it| (it.status, it.message)) {
            (Status::True, _) if has_news => Ok(WaitOutcome::Done(())),
            (Status::False, why) if has_news && !why.starts_with("Waiting") => {
                Err(Error::from(refusal(&why)).leaving("It gets the fault when it can, unless you heal it."))
            }
            _ => Ok(WaitOutcome::Awaiting(format!("Machine {} to {wish}", machine.name()))),
        }
    };
    session.follow(&cluster, in_effect).await
}
