//! The engine's calls on containers.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use bollard::errors::Error as DockerError;
use bollard::models::{
    ContainerCreateBody, ContainerInspectResponse, ContainerState, ContainerSummary, ContainerSummaryStateEnum as State,
};
use bollard::query_parameters::{
    CreateContainerOptionsBuilder, KillContainerOptionsBuilder, ListContainersOptions, LogsOptionsBuilder,
    RemoveContainerOptionsBuilder, RestartContainerOptionsBuilder, StopContainerOptionsBuilder,
};
use futures::{Stream, TryStreamExt};
use jiff::Timestamp;

use super::engine::{Engine, Transport, is_conflict, is_not_found};
use super::error::{Error, Result, failed_to};
use super::{label, podman};
use crate::host::bounded::try_join_all;
use crate::host::wait;

#[derive(Clone, Debug, Default)]
pub(crate) struct Container {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) labels: HashMap<String, String>,
    pub(crate) life: Life,
    pub(crate) is_paused: bool,
    pub(crate) created: Timestamp,
    /// The one that it was created on.
    pub(crate) network: Option<String>,
    /// Every network that it is connected to.
    pub(crate) networks: Vec<String>,
    /// The paths inside at which something is mounted.
    pub(crate) mounts: Vec<String>,
    /// IPv4 first. Those of a stopped container are the ones that it will come back with, if they are pinned.
    pub(crate) addresses: Vec<IpAddr>,
    pub(crate) is_pinned: bool,
    /// Its link to that network, which is a new one after each start and each `docker network connect`.
    pub(crate) endpoint_id: Option<String>,
    /// A port inside, and an address on the host that leads to it. One port may have several.
    pub(crate) published: Vec<(u16, SocketAddr)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Life {
    #[default]
    NeverStarted,
    /// Also while it is paused.
    Running,
    Stopped,
}

impl Container {
    /// Enough for the calls on whichever container has this name.
    pub(crate) fn called(name: &str) -> Self {
        Self { id: name.to_owned(), name: name.to_owned(), ..Self::default() }
    }

    /// Whether it runs, and is not paused.
    pub(crate) fn is_active(&self) -> bool {
        self.life == Life::Running && !self.is_paused
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    /// The name in its provider ID. In a copy of a snapshot, that is the name of the container that was saved.
    pub(crate) fn original_name(&self) -> &str {
        self.label(label::ORIGINAL_NAME).unwrap_or(&self.name)
    }

    /// Whether it is a copy, and the address is one that the original cluster had.
    pub(crate) fn fences_off(&self, address: IpAddr) -> bool {
        self.label(label::FENCED_ADDRESSES).is_some_and(|list| list.split(',').any(|it| it.parse() == Ok(address)))
    }

    pub(crate) fn has_own_image(&self) -> bool {
        self.label(label::IMAGE_FORMAT).is_some()
    }

    pub(crate) fn addresses_of(&self, family: IpFamily) -> impl Iterator<Item = IpAddr> {
        let of_family =
            move |address: &IpAddr| family == IpFamily::Dual || address.is_ipv4() == (family == IpFamily::V4);
        self.addresses.iter().copied().filter(of_family)
    }
}

impl From<ContainerSummary> for Container {
    fn from(summary: ContainerSummary) -> Self {
        let name = summary.names.iter().flatten().next().map(|name| name.trim_start_matches('/').to_owned());
        let attached = summary.network_settings.iter().flat_map(|settings| settings.networks.iter().flatten());
        let networks = attached.map(|(name, _)| name.clone()).collect();
        // The network that it was created on, even if a user has connected it to more.
        let network = summary.host_config.and_then(|config| config.network_mode);
        let endpoint = network.as_ref().and_then(|network| summary.network_settings?.networks?.remove(network));
        let endpoint = endpoint.unwrap_or_default();
        let parsed = |addresses: [Option<String>; 2]| -> Vec<IpAddr> {
            addresses.into_iter().filter_map(|address| address?.parse().ok()).collect()
        };
        let pinned = endpoint.ipam_config.map(|it| parsed([it.ipv4_address, it.ipv6_address])).unwrap_or_default();
        let life = match summary.state {
            Some(State::CREATED) => Life::NeverStarted,
            Some(State::RUNNING | State::PAUSED) => Life::Running,
            _ => Life::Stopped,
        };
        let published =
            summary.ports.into_iter().flatten().filter_map(|port| {
                Some((port.private_port, SocketAddr::new(port.ip?.parse().ok()?, port.public_port?)))
            });
        Self {
            id: summary.id.unwrap_or_default(),
            name: name.unwrap_or_default(),
            labels: summary.labels.unwrap_or_default(),
            life,
            is_paused: summary.state == Some(State::PAUSED),
            created: summary.created.and_then(|second| Timestamp::from_second(second).ok()).unwrap_or_default(),
            network,
            networks,
            mounts: summary.mounts.into_iter().flatten().filter_map(|mount| mount.destination).collect(),
            is_pinned: !pinned.is_empty(),
            endpoint_id: endpoint.endpoint_id.filter(|id| !id.is_empty()),
            addresses: match life {
                Life::Stopped => pinned,
                Life::NeverStarted | Life::Running => parsed([endpoint.ip_address, endpoint.global_ipv6_address]),
            },
            published: published.collect(),
        }
    }
}

fn encoded(text: &str) -> impl std::fmt::Display {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC)
}

#[derive(Clone)]
pub(crate) struct Containers {
    pub(crate) docker: bollard::Docker,
    /// Only if the engine is Podman.
    podman: Option<Transport>,
}

impl Containers {
    pub(crate) fn new(engine: &Engine) -> Self {
        Self { docker: engine.docker().clone(), podman: engine.facts().podman.then(|| engine.transport.clone()) }
    }

    /// A list answers at once, where an inspection waits for a container that is starting or stopping.
    pub(crate) async fn named(&self, name: &str) -> Result<Option<Container>> {
        let found = self.list("name", vec![format!("^/{}$", regex::escape(name))]).await?;
        Ok(found.into_iter().find(|container| container.name == name))
    }

    /// Those that have all of the labels, by name. A label is `key` or `key=value`.
    pub(crate) async fn labelled(&self, labels: Vec<String>) -> Result<Vec<Container>> {
        self.list("label", labels).await
    }

    pub(crate) async fn list(&self, filter: &str, values: Vec<String>) -> Result<Vec<Container>> {
        self.filtered(Some([(filter.to_owned(), values)].into())).await
    }

    /// Every container of the engine, running or not.
    pub(crate) async fn all(&self) -> Result<Vec<Container>> {
        self.filtered(None).await
    }

    async fn filtered(&self, filters: Option<HashMap<String, Vec<String>>>) -> Result<Vec<Container>> {
        let listed = self.summaries(filters).await.map_err(failed_to("list containers"))?;
        let mut containers: Vec<_> = listed.into_iter().map(Container::from).collect();
        containers.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(containers)
    }

    /// The engine's own list, running or not.
    pub(super) async fn summaries(
        &self,
        filters: Option<HashMap<String, Vec<String>>>,
    ) -> Result<Vec<ContainerSummary>, DockerError> {
        let Some(engine) = &self.podman else {
            let options = ListContainersOptions { all: true, filters, ..Default::default() };
            return self.docker.list_containers(Some(options)).await;
        };
        let filters = serde_json::to_string(&filters.unwrap_or_default())?;
        let mut listed = engine.get(&format!("/containers/json?all=true&filters={}", encoded(&filters))).await?;
        listed.as_array_mut().into_iter().flatten().for_each(podman::mend_summary);
        Ok(serde_json::from_value(listed)?)
    }

    /// By its ID or its name.
    pub(crate) async fn inspection(&self, id: &str) -> Result<ContainerInspectResponse, DockerError> {
        let Some(engine) = &self.podman else { return self.docker.inspect_container(id, None).await };
        let mut inspection = engine.get(&format!("/containers/{}/json", encoded(id))).await?;
        podman::mend_inspection(&mut inspection);
        Ok(serde_json::from_value(inspection)?)
    }

    pub(crate) async fn inspect(&self, container: &Container) -> Result<ContainerInspectResponse> {
        self.inspection(&container.id).await.map_err(failed_to(format!("inspect {}", container.name)))
    }

    pub(crate) async fn state(&self, container: &Container) -> Result<ContainerState> {
        Ok(self.inspect(container).await?.state.unwrap_or_default())
    }

    /// By the engine's clock, which is also its nodes'.
    pub(crate) async fn started_at(&self, container: &Container) -> Result<Timestamp> {
        Ok(self.state(container).await?.started_at.and_then(|time| time.parse().ok()).unwrap_or_default())
    }

    pub(crate) async fn create(&self, name: &str, mut config: ContainerCreateBody) -> Result<Container> {
        if self.podman.is_some() {
            podman::record_request(&mut config);
        }
        let options = CreateContainerOptionsBuilder::new().name(name).build();
        let labels = config.labels.clone().unwrap_or_default();
        let created = self.docker.create_container(Some(options), config).await.map_err(podman::with_dockers_status);
        let id = created.map_err(failed_to(format!("create {name}")))?.id;
        Ok(Container { id, name: name.to_owned(), labels, created: Timestamp::now(), ..Container::default() })
    }

    pub(crate) async fn start(&self, container: &Container) -> Result<()> {
        self.docker.start_container(&container.id, None).await.map_err(failed_to(format!("start {}", container.name)))
    }

    /// Unlike a start, this also cuts short a pause, or the back-off after a crash.
    pub(crate) async fn restart(&self, container: &Container) -> Result<()> {
        let restarted =
            self.docker.restart_container(&container.id, Some(RestartContainerOptionsBuilder::new().t(0).build()));
        restarted.await.map_err(failed_to(format!("start {}", container.name)))
    }

    pub(crate) async fn pause(&self, container: &Container) -> Result<()> {
        self.docker.pause_container(&container.id).await.map_err(failed_to(format!("pause {}", container.name)))
    }

    pub(crate) async fn unpause(&self, container: &Container) -> Result<()> {
        self.docker.unpause_container(&container.id).await.map_err(failed_to(format!("unpause {}", container.name)))
    }

    /// Asks the container to stop, and kills it after `grace`. One that is stopped or gone is no error.
    pub(crate) async fn stop(&self, container: &Container, grace: Duration) -> Result<()> {
        let options = StopContainerOptionsBuilder::new().t(grace.as_secs().try_into().unwrap_or(i32::MAX)).build();
        match self.docker.stop_container(&container.id, Some(options)).await {
            Err(error) if !is_not_found(&error) => Err(failed_to(format!("stop {}", container.name))(error)),
            _ => Ok(()),
        }
    }

    /// The engine takes this for a stop by hand. [`Self::signal`] allows for that.
    pub(crate) async fn signal_through_engine(&self, container: &Container, signal: &str) -> Result<()> {
        let options = KillContainerOptionsBuilder::new().signal(signal).build();
        let sent = self.docker.kill_container(&container.id, Some(options)).await;
        sent.map_err(failed_to(format!("send {signal} to {}", container.name)))
    }

    /// Takes its volumes along. By ID, so never a later container of the name.
    pub(crate) async fn remove(&self, container: &Container) -> Result<Removal> {
        if self.podman.is_some() {
            // It would first ask the container to stop, and wait. Whatever fails here, fails again below.
            let _ = self.stop(container, Duration::ZERO).await;
        }
        let options = RemoveContainerOptionsBuilder::new().force(true).v(true).build();
        match self.docker.remove_container(&container.id, Some(options)).await {
            Err(error) if is_conflict(&error) && error.to_string().contains("in progress") => Ok(Removal::Underway),
            Err(error) if !is_not_found(&error) => Err(failed_to(format!("remove {}", container.name))(error)),
            _ => Ok(Removal::Gone),
        }
    }

    /// Also outlasts a removal that someone else has begun.
    pub(crate) async fn remove_and_wait(&self, doomed: &[Container]) -> Result<()> {
        // Only waiting for others has a deadline. Our own removals may be slow, and are making progress.
        let mut waiting_since = None;
        wait::poll(wait::OFTEN, async || {
            let removals = try_join_all(doomed.iter().map(|container| self.remove(container))).await?;
            let left = doomed.iter().zip(removals).filter(|(_, removal)| *removal == Removal::Underway);
            let left: Vec<_> = left.map(|(container, _)| container.name.clone()).collect();
            if !left.is_empty() && waiting_since.get_or_insert_with(Instant::now).elapsed() > wait::PATIENCE {
                return Err(Error::StillThere(left));
            }
            Ok(left.is_empty().then_some(()))
        })
        .await
    }

    pub(crate) async fn process_ids(&self, container: &Container) -> Result<BTreeSet<String>> {
        let top = self.top(container).await?;
        let column = top.titles.iter().flatten().position(|title| title == "PID").unwrap_or(1);
        Ok(top.processes.into_iter().flatten().filter_map(|row| row.into_iter().nth(column)).collect())
    }

    /// Whether the command line of any process has this in it. It starts none in the container.
    pub(crate) async fn runs(&self, container: &Container, program: &str) -> Result<bool> {
        let processes = self.top(container).await?.processes;
        Ok(processes.into_iter().flatten().flatten().any(|column| column.contains(program)))
    }

    async fn top(&self, container: &Container) -> Result<bollard::models::ContainerTopResponse> {
        let top = self.docker.top_processes(&container.id, None).await;
        top.map_err(failed_to(format!("list the processes of {}", container.name)))
    }

    /// The container's console from its first line on, until it stops.
    pub(crate) fn follow_console(&self, container: &Container) -> impl Stream<Item = Result<String>> + use<> {
        self.logs(container, LogsOptionsBuilder::new().follow(true))
    }

    pub(crate) async fn console_tail(&self, container: &Container, lines: usize) -> Result<String> {
        let text: String =
            self.logs(container, LogsOptionsBuilder::new().tail(&lines.to_string())).try_collect().await?;
        Ok(text.replace('\r', "").trim_end().to_owned())
    }

    fn logs(&self, container: &Container, options: LogsOptionsBuilder) -> impl Stream<Item = Result<String>> + use<> {
        let action = format!("read the log of {}", container.name);
        let chunks = self.docker.logs(&container.id, Some(options.stdout(true).stderr(true).build()));
        chunks.map_ok(|chunk| chunk.to_string()).map_err(move |cause| failed_to(&action)(cause))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub(crate) enum IpFamily {
    V4,
    V6,
    Dual,
}

/// How far a removal has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum Removal {
    Gone,
    /// The object is woken when it is worth asking again.
    Underway,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stopped_container_has_the_address_that_it_will_come_back_with() {
        let pinned = json!({"IPAMConfig": {"IPv4Address": "172.29.0.2"}, "IPAddress": ""});
        let cases = [
            ("exited", pinned.clone(), vec!["172.29.0.2"], true),
            ("created", pinned, vec![], true),
            ("exited", json!({"IPAddress": ""}), vec![], false),
            ("running", json!({"IPAddress": "172.18.0.3"}), vec!["172.18.0.3"], false),
        ];
        for (state, endpoint, addresses, is_pinned) in cases {
            let networks = json!({"Networks": {"home": endpoint}});
            let summary = json!({"State": state, "HostConfig": {"NetworkMode": "home"}, "NetworkSettings": networks});
            let container = Container::from(serde_json::from_value::<ContainerSummary>(summary).unwrap());
            assert_eq!((json!(container.addresses), container.is_pinned), (json!(addresses), is_pinned), "{state}");
        }
    }
}
