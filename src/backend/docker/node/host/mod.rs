//! What a node has of its host besides its container's options: the host's name and images, mirrors, CAs and a size.

mod link;
mod script;

use std::net::IpAddr;

use self::link::CacheLink;
pub(super) use self::link::keep as link;
use self::script::Setup;
use crate::api::identity::ClusterRef;
use crate::backend::docker::events::Topic;
use crate::backend::docker::{Docker, upkeep};
use crate::backend::{HostReport, NodeOptions};
use crate::docker::containers::{Container, Containers};
use crate::docker::error::Result;
use crate::docker::{label, ownership};
use crate::host::bounded::join_all;
use crate::host::digest;
use crate::runtime::Pass;

/// What the daemon knows of one node.
#[derive(Default)]
pub(in crate::backend::docker) struct Ties {
    /// What the last setup printed.
    said: String,
    link: Option<CacheLink>,
}

/// How the first setup went.
#[derive(Clone)]
pub(in crate::backend::docker) struct FirstSetup {
    /// The node, as it was then.
    node: Container,
    wanted: String,
    said: String,
}

const SUBJECT: &str = "host";

/// Prepares a node that has never run, so that its setup need not restart containerd.
pub(super) async fn before_start(docker: &Docker, node: &Container, options: &NodeOptions) -> Result<()> {
    // Only the engine's record of a new container has the labels of its image.
    let Some(node) = docker.containers.named(&node.name).await?.filter(|it| it.id == node.id) else { return Ok(()) };
    match Setup::new(docker.engine.facts(), options).containerd_files(&node).as_slice() {
        [] => Ok(()),
        files => docker.containers.write_files(&node, files, 0o644).await,
    }
}

/// The first setup, which comes before the bootstrap. The cluster's condition tells of what it could not do.
pub(super) fn after_boot(
    docker: &Docker,
    node: &Container,
    options: &NodeOptions,
) -> impl Future<Output = Result<FirstSetup>> + use<> {
    let setup = Setup::new(docker.engine.facts(), options);
    let script = (options.needs_host() || !options.size.is_unset()).then(|| setup.script(node, options.size));
    let (containers, node) = (docker.containers.clone(), node.clone());
    async move {
        let said = match script {
            Some(script) => run(&containers, &node, script).await?,
            None => String::new(),
        };
        Ok(FirstSetup { node, wanted: digest(&setup), said })
    }
}

/// So that [`keep`] does not repeat it at once, while kubeadm needs the processors.
pub(super) fn remember(docker: &Docker, FirstSetup { node, wanted, said }: FirstSetup) {
    if docker.known(&node.id, |known| !known.setups.contains_key(SUBJECT)) {
        docker.known(&node.id, |known| known.ties.said = said);
        docker.note_setup(&node, (SUBJECT, &wanted));
    }
}

async fn run(containers: &Containers, node: &Container, script: String) -> Result<String> {
    containers.exec(node, "set the node up for its host", &["sh", "-s"]).send(script).await
}

/// Brings the nodes of these machines, which have had their first setup, in line with the `options`.
pub(in crate::backend::docker) async fn keep(
    docker: &Docker,
    pass: &Pass,
    cluster: &ClusterRef,
    options: &NodeOptions,
    machines: &[String],
) -> Result<HostReport> {
    docker.wakers.subscribe(Topic::Cluster(cluster.name.clone()), pass.waker());
    let mut nodes = ownership::namesakes(&docker.containers, &cluster.name).await?;
    nodes.retain(|node| node.is_in(cluster) && machines.iter().any(|it| node.label(label::MACHINE) == Some(it)));
    let setup = Setup::new(docker.engine.facts(), options);
    let wanted = digest(&setup);

    let keep_one = async |node: &Container| {
        let set_up = async {
            // A node keeps the size that it was created with.
            let said = run(&docker.containers, node, setup.script(node, Default::default())).await?;
            docker.known(&node.id, |known| known.ties.said = said);
            Ok(())
        };
        let hindrance = docker.keep_up(pass, node, (SUBJECT, &wanted), set_up).await?;
        Ok(hindrance.or_else(|| link(docker, pass, node, options)))
    };
    let hindrance = upkeep::worst(join_all(nodes.iter().map(keep_one)).await)?;

    let said = |node: &Container, word: &str| -> Vec<String> {
        let said = docker.known(&node.id, |known| known.ties.said.clone());
        said.lines().filter_map(|line| line.strip_prefix(word)).map(str::to_owned).collect()
    };
    let problem = |node: &Container| Some(format!("In {}, {}", node.name, said(node, "problem ").first()?));
    let addresses = nodes.iter().map(|node| said(node, "address ")).find(|addresses| !addresses.is_empty());
    Ok(HostReport {
        hindrance: hindrance.or_else(|| nodes.iter().find_map(problem)),
        addresses: addresses.iter().flatten().filter_map(|address| address.parse::<IpAddr>().ok()).collect(),
    })
}
