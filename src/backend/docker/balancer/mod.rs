//! A cluster's load balancer: HAProxy, in a container.

mod config;
mod ports;
mod reload;

use std::collections::BTreeMap;
use std::net::IpAddr;

use bollard::models::{ContainerCreateBody, HostConfig};

use self::config::{Config, Server};
pub(crate) use self::ports::has_fixed_ports;
pub(super) use self::reload::Offered;
use super::Docker;
use super::events::Topic;
use super::launch::{Halt, log_image_step};
use super::node::API_PORT;
use crate::api::infrastructure::DockerLoadBalancer;
use crate::api::naming::MAX_DOCKER_CLUSTER_NAME_LENGTH;
use crate::backend::{BalancerSpec, BalancerState, Endpoint, Progress};
use crate::docker::config::base_config;
use crate::docker::containers::{Container, Life};
use crate::docker::error::Result;
use crate::docker::image::UPSTREAM_LOAD_BALANCER_TAG;
use crate::docker::network::{Network, free_port};
use crate::docker::ownership::{self};
use crate::docker::{IpFamily, label};
use crate::runtime::Pass;

const CONFIG_PATH: &str = "/usr/local/etc/haproxy/haproxy.cfg";
const STATS_PORT: u16 = 8404;
/// It overrides any `maxconn`. Left to itself, HAProxy sizes its tables by the file limit, which can be a billion.
const MAX_CONNECTIONS: &str = "4000";
const UPSTREAM_REPOSITORY: &str = "kindest";

pub(super) async fn ensure(
    docker: &Docker,
    pass: &Pass,
    spec: &BalancerSpec,
    settings: &DockerLoadBalancer,
) -> Result<BalancerState> {
    match serve(docker, pass, spec, settings).await {
        Ok(endpoint) => Ok(BalancerState::Serving(endpoint)),
        Err(halt) => halt.into_state(pass, BalancerState::Starting, BalancerState::Unavailable),
    }
}

async fn serve(
    docker: &Docker,
    pass: &Pass,
    spec: &BalancerSpec,
    settings: &DockerLoadBalancer,
) -> Result<Endpoint, Halt> {
    let (cluster, name) = (&spec.cluster, format!("{}-lb", spec.cluster.name));
    docker.wakers.subscribe(Topic::Cluster(cluster.name.clone()), pass.waker());
    docker.wakers.subscribe(Topic::Container(name.clone()), pass.waker());
    let namesakes = ownership::namesakes(&docker.containers, &cluster.name).await?;
    let (own, others): (Vec<_>, Vec<_>) = namesakes.iter().partition(|container| container.is_in(cluster));

    if let Some(clash) = spec.ports.iter().find(|port| Some(port.node) == spec.port) {
        return Err(Halt::failed(format!("port {} is the endpoint's, so it cannot be published", clash.node)));
    }
    let existing = own.iter().find(|container| container.name == name);
    if existing.is_none() {
        check_room(docker, spec, &name, others).await?;
    }
    if let Some(refusal) = ownership::claim(&docker.containers, &docker.home_id, cluster).await? {
        return Err(Halt::failed(refusal));
    }
    let balancer = match existing {
        Some(&balancer) => balancer.clone(),
        None => create(docker, pass, spec, settings, &name).await?,
    };
    match balancer.life {
        Life::Running => docker.keep_over_restarts(&balancer).await?,
        // Once a cluster has an endpoint, a stop is someone's doing, perhaps to stage an outage.
        Life::Stopped if spec.published.is_some() => {
            return Err(Halt::failed(format!("the load balancer is stopped. Run `docker start {name}`")));
        }
        Life::NeverStarted | Life::Stopped => {
            // HAProxy would exit over a custom configuration that it rejects, where a reload says what is wrong.
            let empty = config_for(spec, &[]).render(None).map_err(|error| Halt::failed(error.to_string()))?;
            reload::start_with(docker, &balancer, empty).await?;
            return Err(ports::blame_taken(docker.start_or_discard(pass, &balancer).await?, &spec.ports).into());
        }
    }

    let config = config_for(spec, &own);
    let text = config.render(spec.template.as_deref());
    let text = text.map_err(|error| Halt::failed(format!("custom HAProxy configuration: {error}")))?;
    let published = ports::sections(&spec.ports, &nodes_for(spec, &own), config.ipv6);
    // The last server of a cluster that is being deleted is not worth a reload.
    if spec.may_create || !config.servers.is_empty() {
        reload::offer(docker, &balancer, text + &published, spec.template.is_some()).await?;
    }
    if spec.may_create && !ports::are_published_by(&balancer, &spec.ports) {
        return Err(ports::make_way(docker, spec, &balancer).await?.into());
    }
    let Some(address) = balancer.addresses_of(spec.ranges.family()).next() else {
        return Err(Halt::failed(format!(
            "{name} has no address of the cluster's IP family on {}",
            docker.network_of(cluster).await?
        )));
    };
    if spec.may_create && has_strayed(docker, spec, &balancer).await? {
        let _ = docker.containers.remove(&balancer).await?;
        return Err(Halt::At(Progress::Underway("Putting the load balancer back at its address".to_owned())));
    }
    Ok(Endpoint {
        host: address.to_string(),
        port: config.port,
        published: balancer.published.iter().rfind(|(port, _)| *port == config.port).map(|(_, address)| *address),
    })
}

/// Whether it was put back on its network at an address that certificates and kubeconfigs do not know.
async fn has_strayed(docker: &Docker, spec: &BalancerSpec, balancer: &Container) -> Result<bool, Halt> {
    let expected = spec.host.as_deref().and_then(|host| host.parse::<IpAddr>().ok());
    if balancer.is_pinned || expected.is_none_or(|expected| balancer.addresses.contains(&expected)) {
        return Ok(false);
    }
    // Where addresses cannot be pinned, a new container would do no better.
    let network = Network::ensure(&docker.engine, &docker.network_of(&spec.cluster).await?).await?;
    Ok(network.free_address(&docker.engine).await?.is_some())
}

/// Refuses a cluster that could not work, before it has any container.
async fn check_room(docker: &Docker, spec: &BalancerSpec, name: &str, others: Vec<&Container>) -> Result<(), Halt> {
    let cluster = &spec.cluster.name;
    if !spec.may_create {
        return Err(Halt::failed("the load balancer's container is gone"));
    }
    if cluster.len() > MAX_DOCKER_CLUSTER_NAME_LENGTH {
        return Err(Halt::failed(format!(
            "the cluster name is too long for its nodes' host names: it has {} characters. Use at most \
             {MAX_DOCKER_CLUSTER_NAME_LENGTH}",
            cluster.len()
        )));
    }
    let holder = docker.containers.named(name).await?;
    let in_the_way = if others.is_empty() { holder.iter().collect() } else { others };
    if !in_the_way.is_empty() {
        return Err(Halt::failed(ownership::refusal(cluster, &docker.home_id, &in_the_way)));
    }
    Ok(())
}

async fn create(
    docker: &Docker,
    pass: &Pass,
    spec: &BalancerSpec,
    settings: &DockerLoadBalancer,
    name: &str,
) -> Result<Container, Halt> {
    let image = docker.image(pass, spec.cluster.id.as_str(), || {
        let (images, custom) = (docker.images.clone(), custom_image(settings));
        async move { images.load_balancer(custom.as_deref(), &log_image_step).await }
    })?;
    let network = Network::ensure(&docker.engine, &docker.network_of(&spec.cluster).await?).await?;
    if spec.ranges.family() != IpFamily::V4 && network.ipv6.is_none() {
        return Err(Halt::failed(format!(
            "the cluster has IPv6 ranges, but the network {} has no IPv6 subnet. Name one that has in `capdock init --network`",
            network.name
        )));
    }

    // A balancer that vanished comes back where certificates and kubeconfigs expect it.
    let former: Option<IpAddr> = spec.host.as_deref().and_then(|host| host.parse().ok());
    let pinned = network.free_address(&docker.engine).await?.map(|free| network.preferring(free, former));
    let api_port = match spec.published {
        Some(published) => published.port(),
        None => free_port(&docker.engine).await?,
    };
    let ports = [(STATS_PORT, free_port(&docker.engine).await?), (spec.port.unwrap_or(API_PORT), api_port)];
    let labels = ownership::balancer_labels(&docker.home_id, &spec.cluster);
    let mut config = ContainerCreateBody {
        entrypoint: Some(["haproxy", "-W", "-db", "-n", MAX_CONNECTIONS, "-f", CONFIG_PATH].map(String::from).into()),
        ..base_config(name, &image, labels, (&network, pinned), &ports, HostConfig::default())
    };
    ports::add_to(&mut config, &spec.ports);
    docker.create(pass, spec.cluster.id.as_str(), name, config).await
}

fn custom_image(settings: &DockerLoadBalancer) -> Option<String> {
    let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
    match (given(&settings.image_repository), given(&settings.image_tag)) {
        (None, None) => None,
        (repository, tag) => Some(format!(
            "{}/haproxy:{}",
            repository.as_deref().unwrap_or(UPSTREAM_REPOSITORY),
            tag.as_deref().unwrap_or(UPSTREAM_LOAD_BALANCER_TAG)
        )),
    }
}

/// A container whose machine is gone is no server, even if it still runs.
fn config_for(spec: &BalancerSpec, own: &[&Container]) -> Config {
    let family = spec.ranges.family();
    let servers = own.iter().filter_map(|container| {
        let member = spec.members.iter().find(|member| container.label(label::MACHINE) == Some(&member.machine))?;
        let address = container.addresses_of(family).next()?;
        Some((container.name.clone(), Server { address, draining: member.draining }))
    });
    Config { port: spec.port.unwrap_or(API_PORT), ipv6: family != IpFamily::V4, servers: servers.collect() }
}

fn nodes_for(spec: &BalancerSpec, own: &[&Container]) -> BTreeMap<String, IpAddr> {
    let is_wanted = |node: &&&Container| spec.nodes.iter().any(|machine| node.label(label::MACHINE) == Some(machine));
    let address = |node: &&Container| Some((node.name.clone(), node.addresses_of(spec.ranges.family()).next()?));
    own.iter().filter(is_wanted).filter_map(address).collect()
}
