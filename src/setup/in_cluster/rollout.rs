//! Waiting for the Deployment, and saying why it does not come up.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ContainerStatus, Event, Pod};
use kube::api::{ListParams, LogParams};
use kube::{Api, Client, ResourceExt};

use super::{Error, NAMES, deployment, pods};
use crate::home::Result;
use crate::host::wait;
use crate::install::manifests::{CONTAINER, TEMPLATE_DIGEST};

/// A new cluster's node may not be Ready yet, and an image may have to be pulled.
const DEADLINE: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_millis(200);
/// A pod may well crash once or twice while the Services of a new node come up.
const RESTARTS: i32 = 3;
const HOPELESS: [&str; 5] =
    ["ErrImageNeverPull", "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError"];
const LOG_LINES: u8 = 15;
/// The kubelet's answer for a container that it has removed. It comes as a log would, with status 200.
const NO_LOG: &str = "unable to retrieve container logs";

/// Returns when every replica is of the present template and ready.
pub(super) async fn wait(client: &Client) -> Result<()> {
    let (started, mut restarts_at_first) = (Instant::now(), HashMap::new());
    wait::poll(POLL, async || {
        let deployment = deployment(client).await?.ok_or_else(|| Error::Rollout("it has been deleted".into()))?;
        if is_complete(&deployment) {
            return Ok(Some(()));
        }
        if let Some(refusal) = refusal(&deployment) {
            return Err(Error::Rollout(refusal.to_owned()).into());
        }
        let mut laggards = pods(client).await?;
        laggards.retain(|pod| is_current(pod, &deployment) && !manager(pod).is_some_and(|status| status.ready));
        let failed = laggards.iter().find(|pod| {
            let at_first = *restarts_at_first.entry(pod.name_any()).or_insert_with(|| restarts(pod));
            restarts(pod) >= at_first + RESTARTS || waiting_reason(pod).is_some_and(|reason| HOPELESS.contains(&reason))
        });
        let is_late = started.elapsed() > DEADLINE;
        match failed.or(laggards.first().filter(|_| is_late)) {
            Some(pod) => Err(Error::Rollout(explain(client, pod).await).into()),
            None if is_late => Err(Error::Rollout("no pod has been made for it".into()).into()),
            None => Ok(None),
        }
    })
    .await
}

fn is_complete(deployment: &Deployment) -> bool {
    let (wanted, status) = (wanted_replicas(deployment), deployment.status.clone().unwrap_or_default());
    status.observed_generation >= deployment.metadata.generation
        && [status.replicas, status.updated_replicas, status.available_replicas].iter().all(|it| *it == Some(wanted))
}

pub(super) fn wanted_replicas(deployment: &Deployment) -> i32 {
    deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1)
}

/// Why a policy or a quota admits no pod.
fn refusal(deployment: &Deployment) -> Option<&str> {
    let status = deployment.status.as_ref().filter(|it| it.observed_generation >= deployment.metadata.generation)?;
    let failure = status.conditions.iter().flatten().find(|it| it.type_ == "ReplicaFailure" && it.status == "True")?;
    // The account is made a moment before the Deployment, and admission may not have heard of it.
    failure.message.as_deref().filter(|message| !message.contains("service account"))
}

fn is_current(pod: &Pod, deployment: &Deployment) -> bool {
    let template = deployment.spec.as_ref().and_then(|spec| spec.template.metadata.as_ref()?.annotations.as_ref());
    pod.metadata.deletion_timestamp.is_none()
        && pod.annotations().get(TEMPLATE_DIGEST) == template.and_then(|annotations| annotations.get(TEMPLATE_DIGEST))
}

fn manager(pod: &Pod) -> Option<&ContainerStatus> {
    pod.status.as_ref()?.container_statuses.as_ref()?.iter().find(|status| status.name == CONTAINER)
}

fn restarts(pod: &Pod) -> i32 {
    manager(pod).map_or(0, |status| status.restart_count)
}

fn waiting_reason(pod: &Pod) -> Option<&str> {
    manager(pod)?.state.as_ref()?.waiting.as_ref()?.reason.as_deref()
}

/// What cannot be read is left out.
async fn explain(client: &Client, pod: &Pod) -> String {
    let mut lines = vec![format!("pod {} {}", pod.name_any(), state(pod))];

    let events = Api::<Event>::namespaced(client.clone(), NAMES.namespace);
    let warnings = ListParams::default().fields(&format!("involvedObject.name={},type=Warning", pod.name_any()));
    let warnings = events.list(&warnings).await.into_iter().flatten();
    let last = warnings.max_by_key(|event| event.last_timestamp.clone()).and_then(|event| event.message);
    lines.extend(last.map(|message| format!("Its last warning: {message}")));

    let output = match last_words(pod) {
        Some(words) => Some(words),
        None => log(client, pod).await,
    };
    lines.extend(output.map(|output| format!("Its last output:\n  {}", output.trim_end().replace('\n', "\n  "))));
    lines.join("\n")
}

/// The end of the latest termination message. The kubelet fills that from the log, and it outlasts the container.
fn last_words(pod: &Pod) -> Option<String> {
    let manager = manager(pod)?;
    let exits = [&manager.state, &manager.last_state].into_iter().flatten().filter_map(|it| it.terminated.as_ref());
    let message = exits.filter_map(|exit| exit.message.as_deref()).find(|message| !message.trim().is_empty())?;
    let lines: Vec<&str> = message.trim_end().lines().collect();
    Some(lines[lines.len().saturating_sub(LOG_LINES.into())..].join("\n"))
}

async fn log(client: &Client, pod: &Pod) -> Option<String> {
    let pods = Api::<Pod>::namespaced(client.clone(), NAMES.namespace);
    let tail = LogParams { tail_lines: Some(LOG_LINES.into()), previous: restarts(pod) > 0, ..Default::default() };
    pods.logs(&pod.name_any(), &tail).await.ok().filter(|log| !log.is_empty() && !log.starts_with(NO_LOG))
}

/// Completes "pod NAME ...".
fn state(pod: &Pod) -> String {
    let Some(manager) = manager(pod) else {
        let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let why = conditions.find(|it| it.type_ == "PodScheduled").and_then(|it| it.message.as_deref());
        return why.map_or("has not been started".to_owned(), |why| format!("has no node: {why}"));
    };
    let exit = manager.last_state.as_ref().and_then(|state| state.terminated.as_ref());
    match (exit, manager.state.as_ref().and_then(|state| state.waiting.as_ref())) {
        (Some(exit), _) => format!("keeps exiting, last with code {}", exit.exit_code),
        (None, Some(waiting)) => {
            let words: Vec<_> = [&waiting.reason, &waiting.message].into_iter().flatten().cloned().collect();
            format!("cannot start: {}", words.join(": "))
        }
        (None, None) => "runs, but is not ready".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn at_generation_two(status: Value) -> Deployment {
        let spec = json!({"replicas": 2, "selector": {}, "template": {}});
        serde_json::from_value(json!({"metadata": {"generation": 2}, "spec": spec, "status": status})).unwrap()
    }

    fn of_manager(mut status: Value) -> Value {
        let rest = json!({"name": CONTAINER, "image": "", "imageID": "", "ready": false, "restartCount": 0});
        json_patch::merge(&mut status, &rest);
        json!({"containerStatuses": [status]})
    }

    #[test]
    fn a_rollout_is_complete_only_when_nothing_older_is_left() {
        let complete = |observed: i32, all: i32, updated: i32, available: i32| {
            is_complete(&at_generation_two(json!({
                "observedGeneration": observed,
                "replicas": all,
                "updatedReplicas": updated,
                "availableReplicas": available,
            })))
        };

        assert!(complete(2, 2, 2, 2));
        assert!(!complete(1, 2, 2, 2), "the status is of the last template");
        assert!(!complete(2, 3, 2, 2), "an old pod may be one of the available");
        assert!(!complete(2, 2, 2, 1));
    }

    #[test]
    fn a_refusal_counts_unless_it_is_stale_or_will_pass() {
        let refused = |observed: i32, message: &str| {
            let failure = json!({"type": "ReplicaFailure", "status": "True", "message": message});
            refusal(&at_generation_two(json!({"observedGeneration": observed, "conditions": [failure]}))).is_some()
        };

        assert!(refused(2, "violates PodSecurity"));
        assert!(!refused(1, "violates PodSecurity"));
        assert!(!refused(2, "error looking up service account"));
    }

    #[test]
    fn a_pods_state_is_put_in_words() {
        let cases = [
            (
                json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": "full"}]}),
                "has no node: full",
            ),
            (
                of_manager(json!({"state": {"waiting": {"reason": "ErrImagePull", "message": "no"}}})),
                "cannot start: ErrImagePull: no",
            ),
            (of_manager(json!({"lastState": {"terminated": {"exitCode": 2}}})), "keeps exiting, last with code 2"),
            (of_manager(json!({"state": {"running": {}}})), "runs, but is not ready"),
        ];
        for (status, words) in cases {
            assert_eq!(state(&serde_json::from_value(json!({"status": status})).unwrap()), words);
        }
    }

    #[test]
    fn a_pods_last_words_are_the_end_of_its_latest_termination_message() {
        let exit = |message: &str| json!({"terminated": {"exitCode": 1, "message": message}});
        let words = |state: Value, last: Value| {
            let status = of_manager(json!({"state": state, "lastState": last}));
            last_words(&serde_json::from_value(json!({"status": status})).unwrap())
        };

        assert_eq!(words(exit("new\n"), exit("old")).as_deref(), Some("new"));
        assert_eq!(words(exit(""), exit("old")).as_deref(), Some("old"));
        assert_eq!(words(json!({"running": {}}), json!({})), None);
        let long = words(json!({"waiting": {}}), exit(&format!("{}end", "line\n".repeat(40)))).unwrap();
        assert_eq!((long.lines().count(), long.ends_with("end")), (usize::from(LOG_LINES), true));
    }
}
