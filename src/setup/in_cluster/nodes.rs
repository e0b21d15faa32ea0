//! Which nodes of the management cluster are containers, and which of those can reach Docker.

use k8s_openapi::api::core::v1 as core;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::Error;
use crate::api::keys::annotation;
use crate::api::keys::label::NODE_ROLE;
use crate::docker::containers::{Container, Containers, Life};
use crate::docker::engine::Engine;
use crate::home::Result;
use crate::home::error::Doing;
use crate::install::manifests::{DOCKER_SOCKET, Nodes};

/// A Node that is a running container of this engine, by the same name.
#[derive(Debug, Default)]
pub(super) struct Node {
    pub(super) name: String,
    is_control_plane: bool,
    has_socket: bool,
    /// Cluster API made it, and not kind.
    has_machine: bool,
}

pub(super) async fn survey(client: &Client, engine: &Engine) -> Result<Vec<Node>> {
    let nodes = Api::<core::Node>::all(client.clone());
    let nodes = nodes.list_metadata(&ListParams::default()).await.doing("list the cluster's Nodes")?;
    let containers = Containers::new(engine).all().await?;
    let survey = nodes.iter().filter_map(|node| {
        let name = node.name_any();
        let container =
            containers.iter().find(|container| container.name == name && container.life == Life::Running)?;
        Some(Node {
            is_control_plane: node.labels().contains_key(NODE_ROLE),
            has_socket: mounts_socket(container),
            has_machine: node.annotations().contains_key(annotation::CLUSTER_NAME),
            name,
        })
    });
    Ok(survey.collect())
}

/// In a node, `/var/run` is a link to `/run`.
fn mounts_socket(container: &Container) -> bool {
    container.mounts.iter().any(|path| [DOCKER_SOCKET, "/run/docker.sock"].contains(&path.as_str()))
}

/// Where a pod finds the socket. Nodes that are not containers here may have an engine of their own.
pub(super) fn with_socket(nodes: &[Node]) -> Result<Nodes, Error> {
    let whole_role = |is_control_plane: bool| {
        let mut of_role = nodes.iter().filter(|node| node.is_control_plane == is_control_plane).peekable();
        of_role.peek().is_some() && of_role.all(|node| node.has_socket)
    };
    let named: Vec<_> = nodes.iter().filter(|node| node.has_socket).map(|node| node.name.clone()).collect();
    match (whole_role(true), whole_role(false)) {
        (true, true) => Ok(Nodes::Any),
        (true, false) => Ok(Nodes::ControlPlane),
        (false, true) => Ok(Nodes::Workers),
        _ if nodes.is_empty() => Ok(Nodes::Any),
        _ if !named.is_empty() => Ok(Nodes::Named(named)),
        _ if nodes.iter().any(|node| node.has_machine) => Err(Error::NoSocketInMachines),
        _ => Err(Error::NoSocketInKind),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A name that begins with `c` is the control plane's, and one that ends with `+` has the socket.
    fn nodes(names: &str) -> Vec<Node> {
        let node = |name: &str| Node {
            name: name.to_owned(),
            is_control_plane: name.starts_with('c'),
            has_socket: name.ends_with('+'),
            has_machine: false,
        };
        names.split_whitespace().map(node).collect()
    }

    #[test]
    fn pods_go_to_the_roles_that_have_the_socket_or_else_to_the_nodes_that_do() {
        let cases = [
            ("", Nodes::Any),
            ("c+ w+", Nodes::Any),
            ("c+", Nodes::ControlPlane),
            ("c+ w1+ w2", Nodes::ControlPlane),
            ("c w+", Nodes::Workers),
            ("c1+ c2 w", Nodes::Named(vec!["c1+".into()])),
        ];
        for (names, expected) in cases {
            assert_eq!(with_socket(&nodes(names)).unwrap(), expected, "{names}");
        }
    }

    #[test]
    fn a_missing_socket_is_explained_in_the_terms_of_whoever_made_the_cluster() {
        let advice = |nodes: &[Node]| with_socket(nodes).unwrap_err().to_string();

        assert!(advice(&nodes("c w")).contains("apiVersion: kind.x-k8s.io/v1alpha4"));
        assert!(advice(&[Node { has_machine: true, ..Node::default() }]).contains("DockerMachineTemplate"));
    }
}
