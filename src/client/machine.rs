//! Which Machine a command means.

use kube::Client;

use super::only::{self, is_throwaway};
use super::{ClusterName, Error, Result, request};
use crate::api::condition::name_some;
use crate::api::core::Machine;
use crate::object::Object;

/// Where to look. Without a cluster: in that of `capdock with`, or else in all.
pub(crate) struct Scope<'a> {
    pub(crate) namespace: Option<&'a str>,
    pub(crate) cluster: Option<&'a str>,
}

/// By its own name or by that of its Node.
pub(crate) async fn find(client: &Client, scope: Scope<'_>, name: &str) -> Result<Machine> {
    let ambient = only::of_environment(scope.namespace).filter(|_| scope.cluster.is_none());
    let namespace = scope.namespace.or(ambient.as_ref().map(|it| it.namespace.as_str()));
    let cluster = scope.cluster.or(ambient.as_ref().map(|it| it.name.as_str()));
    choose(request::list::<Machine>(client, namespace).await?, cluster, name)
}

/// The Nodes of a copy have the names of the original's, so one name may mean several Machines.
fn choose(mut machines: Vec<Machine>, cluster: Option<&str>, name: &str) -> Result<Machine> {
    machines.retain(|it| cluster.map_or(!is_throwaway(&it.spec.cluster_name), |only| only == it.spec.cluster_name));
    let (mut meant, others): (Vec<_>, Vec<_>) =
        machines.into_iter().partition(|machine| machine.name() == name || machine.node_name() == Some(name));
    let hint = match meant.len() {
        1 => return Ok(meant.remove(0)),
        0 if others.is_empty() => "`capdock get machines -A` lists them.".to_owned(),
        0 => format!("There is only the {}.", name_some("Machine", others.iter().map(Object::name))),
        _ => {
            let clusters = name_some("cluster", meant.iter().map(|machine| cluster_of(machine).arguments()));
            let hint = format!("The {clusters} each have one. Choose with --cluster.");
            return Err(Error::NotFound { what: format!("single Machine or Node {name}"), hint });
        }
    };
    Err(Error::NotFound { what: format!("Machine or Node {name}"), hint })
}

pub(crate) fn cluster_of(machine: &Machine) -> ClusterName {
    ClusterName { namespace: machine.namespace().to_owned(), name: machine.spec.cluster_name.clone() }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_node_that_a_copy_has_too_is_never_taken_for_the_originals() {
        let machine = |cluster: &str| -> Machine {
            let metadata = json!({"name": format!("{cluster}-a"), "namespace": "default"});
            let (spec, status) = (json!({"clusterName": cluster}), json!({"nodeRef": {"name": "demo-a"}}));
            from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
        };
        let chosen = |clusters: &[&str], only, name| {
            let found = choose(clusters.iter().copied().map(machine).collect(), only, name);
            found.map(|machine| machine.name().to_owned()).map_err(|error| error.to_string())
        };

        assert_eq!(chosen(&["demo", "copy"], None, "copy-a").unwrap(), "copy-a");
        assert_eq!(chosen(&["demo", "copy"], Some("copy"), "demo-a").unwrap(), "copy-a");
        assert!(chosen(&["demo", "copy"], None, "demo-a").unwrap_err().contains("--cluster"));
        assert_eq!(chosen(&["demo", "with-0a1b2c"], None, "demo-a").unwrap(), "demo-a");
        assert!(chosen(&["demo"], None, "demo").unwrap_err().ends_with("only the Machine demo-a."));
    }
}
