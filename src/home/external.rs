//! A management cluster that the user brings.

use std::path::Path;
use std::time::Duration;

use kube::config::Kubeconfig;

use super::connection::{self, unusable};

use super::{Error, Home, Result, kubeconfigs};
use crate::docker::containers::{Container, Containers};
use crate::docker::engine::Engine;
use crate::docker::label::KIND_CLUSTER;
use crate::runtime::client_config;

const DELETION_CHECK: Duration = Duration::from_secs(2);

/// One context, cut out of the user's kubeconfig, so that later changes to that file do not move the home elsewhere.
pub(crate) struct Context {
    pub(crate) name: String,
    pub(crate) kubeconfig: Kubeconfig,
}

impl Context {
    /// Follows kubectl: without a file, `$KUBECONFIG` or `~/.kube/config`; without a name, the current context.
    pub(crate) fn read(file: Option<&Path>, name: Option<&str>) -> Result<Self> {
        Self::cut(file.map_or_else(|| kubeconfigs::read_all(&kubeconfigs::of_user()), kubeconfigs::read)?, name)
    }

    /// The copy that a home keeps.
    pub(crate) fn of(home: &Home) -> Result<Self> {
        Self::read(Some(&home.kubeconfig_path()), None)
    }

    fn cut(mut kubeconfig: Kubeconfig, name: Option<&str>) -> Result<Self> {
        let name = name.or(kubeconfig.current_context.as_deref()).filter(|name| !name.is_empty());
        let name = name.ok_or(Error::NoCurrentContext)?.to_owned();
        kubeconfig.contexts.retain(|context| context.name == name);
        let context = kubeconfig.contexts.first().and_then(|named| named.context.clone());
        let context = context.ok_or_else(|| Error::NoSuchContext(name.clone()))?;
        kubeconfig.clusters.retain(|cluster| cluster.name == context.cluster);
        kubeconfig.auth_infos.retain(|user| Some(&user.name) == context.user.as_ref());
        kubeconfig.current_context = Some(name.clone());
        Ok(Self { name, kubeconfig })
    }

    pub(crate) fn to_yaml(&self) -> Result<String> {
        Ok(crate::render::yaml::write(&serde_json::to_value(&self.kubeconfig).map_err(unusable)?))
    }

    pub(crate) fn server(&self) -> Option<http::Uri> {
        client_config::server(self.kubeconfig.clusters.first()?.cluster.as_ref()?).ok()
    }

    /// Through a proxy, any address is another machine's.
    fn direct_server(&self) -> Option<http::Uri> {
        self.server()
            .filter(|_| self.kubeconfig.clusters.iter().flat_map(|it| &it.cluster).all(|it| it.proxy_url.is_none()))
    }

    /// The port of this machine behind which its API server answers.
    pub(crate) fn local_port(&self) -> Option<u16> {
        self.direct_server().filter(connection::is_loopback)?.port_u16()
    }

    /// A client of its API server, once that has answered.
    pub(crate) async fn connect(&self) -> Result<kube::Client> {
        let client = connection::from_kubeconfig(self.kubeconfig.clone()).await?;
        connection::ping(&client, &self.name).await.map(|()| client)
    }

    /// The network of the container that publishes the API server.
    pub(crate) async fn network(&self, engine: &Engine) -> Result<Option<String>> {
        let publisher = self.publisher(engine).await?;
        let networks = publisher.map(|container| container.networks).unwrap_or_default();
        Ok(networks.into_iter().filter(|name| !super::route::is_built_in(name)).min())
    }

    /// The container behind the API server's address, as one of kind's is.
    async fn publisher(&self, engine: &Engine) -> Result<Option<Container>> {
        let Some(server) = self.direct_server() else { return Ok(None) };
        let is_behind = |container: &Container| leads_to(&server, container, engine.facts().host.as_deref());
        Ok(Containers::new(engine).all().await?.into_iter().find(is_behind))
    }
}

/// Whether the URL names the container, or a port that it publishes here or on the engine's host.
fn leads_to(server: &http::Uri, container: &Container, engine_host: Option<&str>) -> bool {
    if connection::is_loopback(server) || server.host() == engine_host {
        return container.published.iter().any(|(_, address)| Some(address.port()) == server.port_u16());
    }
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    container.name == host || host.parse().is_ok_and(|address| container.addresses.contains(&address))
}

/// A client of the cluster that a home remembers, once that has answered.
pub(crate) async fn connect(home: &Home) -> Result<kube::Client> {
    Context::of(home)?.connect().await.map_err(|error| match error {
        Error::Unreachable { context, source } => Error::HomeUnreachable { context, source },
        other => other,
    })
}

/// Returns once the kind cluster that holds a home's API has been deleted, and for any other API never.
///
/// An API that is silent may come back. Containers that are gone do not, though others may take their names.
pub(crate) async fn cluster_deleted(home: &Home, engine: &Engine) {
    let Some(nodes) = kind_nodes(home, engine).await else { return std::future::pending().await };
    while !Containers::new(engine).list("id", nodes.clone()).await.is_ok_and(|left| left.is_empty()) {
        tokio::time::sleep(DELETION_CHECK).await;
    }
}

async fn kind_nodes(home: &Home, engine: &Engine) -> Option<Vec<String>> {
    let publisher = Context::of(home).ok()?.publisher(engine).await.ok()??;
    let nodes = Containers::new(engine)
        .labelled(vec![format!("{KIND_CLUSTER}={}", publisher.label(KIND_CLUSTER)?)])
        .await
        .ok()?;
    Some(nodes.into_iter().chain([publisher]).map(|container| container.id).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO_CONTEXTS: &str = "
        current-context: work
        contexts:
        - {name: work, context: {cluster: production, user: employee}}
        - {name: kind, context: {cluster: local, user: admin}}
        clusters:
        - {name: production, cluster: {server: 'https://production.invalid'}}
        - {name: local, cluster: {server: 'https://127.0.0.1:40001'}}
        users:
        - {name: employee, user: {token: production-token}}
        - {name: admin, user: {token: local-token}}";

    fn cut(name: Option<&str>) -> Result<Context> {
        Context::cut(Kubeconfig::from_yaml(TWO_CONTEXTS).unwrap(), name)
    }

    #[test]
    fn a_home_copies_nothing_of_the_other_contexts() {
        let copy = cut(Some("kind")).unwrap().to_yaml().unwrap();

        assert!(copy.contains("local-token") && !copy.contains("production"), "{copy}");
        assert_eq!(Kubeconfig::from_yaml(&copy).unwrap().current_context.as_deref(), Some("kind"));
    }

    #[test]
    fn an_api_servers_container_is_known_by_its_published_port_its_name_or_its_address() {
        let node = Container {
            addresses: vec!["172.18.0.2".parse().unwrap()],
            published: vec![(6443, "0.0.0.0:40001".parse().unwrap())],
            ..Container::called("kind-control-plane")
        };
        let cases = [
            ("127.0.0.1:40001", true),
            ("docker:40001", true),
            ("kind-control-plane:6443", true),
            ("172.18.0.2:6443", true),
            ("127.0.0.1:6443", false),
            ("production.invalid:40001", false),
        ];
        for (server, expected) in cases {
            assert_eq!(
                leads_to(&format!("https://{server}").parse().unwrap(), &node, Some("docker")),
                expected,
                "{server}"
            );
        }
    }

    #[test]
    fn the_context_is_the_current_one_unless_named() {
        assert_eq!(cut(None).unwrap().name, "work");
        assert!(matches!(cut(Some("typo")), Err(Error::NoSuchContext(_))));
        assert!(matches!(Context::cut(Kubeconfig::default(), None), Err(Error::NoCurrentContext)));
    }
}
