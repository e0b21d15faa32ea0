//! Refusing ports that would keep the load balancer from starting, and with it the cluster's API.

use std::io::ErrorKind;
use std::net::TcpListener;

use crate::api::host::Port;
use crate::api::keys::annotation::PUBLISHED_PORTS;
use crate::backend::docker::has_fixed_ports;
use crate::client::view::View;
use crate::client::{Refusal, Result};
use crate::docker::engine::Engine;
use crate::object::Object;

/// The cluster's own balancer holds the `current` ones.
pub(super) fn check_free(wanted: &[Port], current: &[Port]) -> Result<(), Refusal> {
    for port in wanted.iter().filter(|port| !current.iter().any(|held| held.overlaps(port))) {
        // The engine may well be allowed a low port that we are not.
        let why = match TcpListener::bind(port.host).map_err(|error| error.kind()) {
            Err(ErrorKind::AddrInUse) => "it is in use",
            Err(ErrorKind::AddrNotAvailable) => "this host has no such address",
            _ => continue,
        };
        return Err(Refusal::Unpublishable { address: port.host, why });
    }
    Ok(())
}

/// Other ports take another balancer, which must get the address that the cluster's certificates name.
pub(super) async fn check_change(engine: &Engine, view: &View, wanted: &[Port]) -> Result<()> {
    let serving = view.infrastructure.as_ref().filter(|infra_cluster| infra_cluster.endpoint().is_some());
    let differs = serving.is_some() && view.published(PUBLISHED_PORTS) != Port::list(wanted).as_deref();
    if differs && has_fixed_ports(engine, view.cluster.name()).await? {
        return Err(Refusal::FixedPorts(view.name()).into());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_that_is_taken_is_refused_unless_the_cluster_holds_it() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let taken = [Port { host: listener.local_addr().unwrap(), node: 30080 }];

        assert_eq!(
            check_free(&taken, &[]),
            Err(Refusal::Unpublishable { address: taken[0].host, why: "it is in use" })
        );
        assert_eq!(check_free(&taken, &[Port { node: 30081, ..taken[0] }]), Ok(()));
    }
}
