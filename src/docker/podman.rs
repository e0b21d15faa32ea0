//! Makes Podman's answers read as Docker's do.
//!
//! Podman speaks Docker's API, but reports neither the network that a container was made on nor its pinned addresses,
//! and rewrites its options into a form that cannot be sent again. So each container carries its request in a label.

use bollard::errors::Error as DockerError;
use bollard::models::ContainerCreateBody;
use serde_json::{Value, json};

use super::label;

pub(super) fn record_request(config: &mut ContainerCreateBody) {
    // Podman's default is 2,048, which a node's pods would soon use up.
    config.host_config.get_or_insert_default().pids_limit = Some(-1);
    let endpoints = config.networking_config.as_ref().map(|it| &it.endpoints_config);
    let request = json!({"HostConfig": config.host_config, "Endpoints": endpoints});
    config.labels.get_or_insert_default().insert(label::PODMAN_REQUEST.into(), request.to_string());
}

/// Podman takes a name that is in use for its own failure.
pub(super) fn with_dockers_status(error: DockerError) -> DockerError {
    match error {
        DockerError::DockerResponseServerError { status_code: 500, message }
            if ["name is already in use", "already exists"].iter().any(|words| message.contains(words)) =>
        {
            DockerError::DockerResponseServerError { status_code: 409, message }
        }
        other => other,
    }
}

/// Podman names an image's registry even if that is Docker Hub, and calls that of one which was loaded `localhost`.
pub(super) fn as_in_docker(image: &str) -> String {
    let prefixes = ["docker.io/library/", "docker.io/", "localhost/"];
    prefixes.iter().find_map(|prefix| image.strip_prefix(prefix)).unwrap_or(image).to_owned()
}

/// For an item of a list.
pub(super) fn mend_summary(summary: &mut Value) {
    let request = request_in(&summary["Labels"]);
    mend_state(&mut summary["State"]);
    if !matches!(summary["State"].as_str(), Some("running" | "paused")) {
        summary["Ports"] = json!([]);
    }
    summary["HostConfig"] = json!({"NetworkMode": network_of(summary, &request)});
    mend_endpoints(summary, &request);
}

pub(super) fn mend_inspection(inspection: &mut Value) {
    let request = request_in(&inspection["Config"]["Labels"]);
    mend_state(&mut inspection["State"]["Status"]);
    let (network, policy) = (network_of(inspection, &request), inspection["HostConfig"]["RestartPolicy"].take());
    if request["HostConfig"].is_object() {
        inspection["HostConfig"] = request["HostConfig"].clone();
    }
    (inspection["HostConfig"]["NetworkMode"], inspection["HostConfig"]["RestartPolicy"]) = (network, policy);
    mend_endpoints(inspection, &request);
}

/// Null for somebody else's container.
fn request_in(labels: &Value) -> Value {
    let request = labels[label::PODMAN_REQUEST].as_str().and_then(|text| serde_json::from_str(text).ok());
    request.filter(Value::is_object).unwrap_or_default()
}

/// One state that the client does not know would fail a whole list.
fn mend_state(state: &mut Value) {
    *state = match state.as_str().unwrap_or_default() {
        "configured" | "created" | "initialized" => "created",
        "running" | "stopping" => "running",
        "paused" => "paused",
        "removing" => "removing",
        _ => "exited",
    }
    .into();
}

fn network_of(container: &Value, request: &Value) -> Value {
    let first = || container["NetworkSettings"]["Networks"].as_object()?.keys().next().map(String::as_str);
    request["HostConfig"]["NetworkMode"].as_str().or_else(first).into()
}

fn mend_endpoints(container: &mut Value, request: &Value) {
    let networks = container.pointer_mut("/NetworkSettings/Networks").and_then(Value::as_object_mut);
    for (network, endpoint) in networks.into_iter().flatten().filter(|(_, endpoint)| endpoint.is_object()) {
        // It is a new one for each link to the network, as Docker's ID is.
        endpoint["EndpointID"] = endpoint["MacAddress"].clone();
        let pinned = &request["Endpoints"][network]["IPAMConfig"];
        // A user may have connected it anew, at another address.
        if endpoint["IPAddress"] == "" || endpoint["IPAddress"] == pinned["IPv4Address"] {
            endpoint["IPAMConfig"] = pinned.clone();
        }
    }
}

#[cfg(test)]
mod tests {
    use bollard::models::ContainerSummary;

    use super::*;
    use crate::docker::containers::{Container, Life};

    fn listed(state: &str, address: &str) -> Container {
        let endpoints = json!({"EndpointsConfig": {"home": {"IPAMConfig": {"IPv4Address": "172.29.0.7"}}}});
        let request = json!({"HostConfig": {"NetworkMode": "home"}, "NetworkingConfig": endpoints});
        let mut request = serde_json::from_value(request).unwrap();
        record_request(&mut request);
        let link = json!({"IPAMConfig": null, "EndpointID": "", "IPAddress": address, "MacAddress": address});
        let mut summary = json!({
            "State": state,
            "Labels": request.labels,
            "HostConfig": null,
            "Ports": [{"IP": "127.0.0.1", "PrivatePort": 80, "PublicPort": 11000, "Type": "tcp"}],
            "NetworkSettings": {"Networks": {"another": {}, "home": link}},
        });
        mend_summary(&mut summary);
        serde_json::from_value::<ContainerSummary>(summary).unwrap().into()
    }

    #[test]
    fn a_stopped_container_keeps_its_network_and_its_address_and_publishes_nothing() {
        let stopped = listed("stopped", "");

        assert_eq!((stopped.life, stopped.network.as_deref(), stopped.is_pinned), (Life::Stopped, Some("home"), true));
        assert_eq!(json!(stopped.addresses), json!(["172.29.0.7"]));
        assert_eq!((stopped.published, stopped.endpoint_id), (Vec::new(), None));
        assert_eq!(listed("initialized", "").life, Life::NeverStarted);
    }

    #[test]
    fn a_running_container_is_pinned_only_while_it_has_the_address_that_it_was_made_with() {
        let [kept, moved] = ["172.29.0.7", "172.29.2.1"].map(|address| listed("running", address));

        assert_eq!((kept.is_pinned, moved.is_pinned), (true, false));
        assert!(kept.endpoint_id.is_some() && kept.published.len() == 1);
    }
}
