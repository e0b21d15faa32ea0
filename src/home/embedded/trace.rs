//! What an embedded API says about its home, for when that home is damaged, moved, copied or wiped.

use std::path::PathBuf;
use std::time::Duration;

use futures::future::try_join_all;

use super::Program;
use super::credentials::Credentials;
use crate::docker::containers::{Container, Containers};
use crate::docker::engine::Engine;
use crate::docker::label;
use crate::docker::network::free_port;
use crate::home::{Home, ManagementApi, Result, Settings, settings};

/// The ID of the home for whose API the credentials in this folder were made.
pub(crate) fn home_id(home: &Home) -> Option<String> {
    Credentials::load(home).ok()??.home_id()
}

/// The name of the API server's container.
pub(crate) fn api_server(id: &str) -> String {
    Program::ApiServer.container(id)
}

pub(crate) async fn is_serving(engine: &Engine, id: &str) -> Result<bool> {
    Ok(Containers::new(engine).named(&api_server(id)).await?.is_some_and(|container| container.is_active()))
}

/// Settings with the API's own port and network, for a home that has lost them.
pub(crate) async fn settings_of(engine: &Engine, id: String) -> Result<Settings> {
    let containers = Containers::new(engine);
    let host = match containers.named(&api_server(&id)).await? {
        Some(container) => containers.inspect(&container).await?.host_config.unwrap_or_default(),
        None => Default::default(),
    };
    let mut bindings = host.port_bindings.into_iter().flatten().flat_map(|(_, bindings)| bindings).flatten();
    let port = match bindings.find_map(|binding| binding.host_port?.parse().ok()) {
        Some(port) => port,
        None => free_port(engine).await?,
    };
    let own_network = settings::default_network(&id);
    let network = host.network_mode.unwrap_or_else(|| own_network.clone());
    Ok(Settings {
        network_is_borrowed: network != own_network,
        webhook_port: Some(free_port(engine).await?),
        ..Settings::new(id, ManagementApi::Embedded { port }, network)
    })
}

/// The directory that the API names, unless it is this home's.
async fn other_directory(home: &Home, engine: &Engine, id: &str) -> Result<Option<Home>> {
    let found = Containers::new(engine).named(&api_server(id)).await?;
    let directory = found.and_then(|mut container| container.labels.remove(label::API_HOME_PATH));
    // The label holds the path as text, which not every path survives.
    let is_other = |directory: &String| *directory != home.path().to_string_lossy() && !home.is_at(directory.as_ref());
    Ok(directory.filter(is_other).map(|directory| Home::at(directory.into())))
}

pub(super) async fn has_moved(home: &Home, engine: &Engine, id: &str) -> Result<bool> {
    Ok(other_directory(home, engine, id).await?.is_some_and(|before| !holds(&before, id)))
}

/// The directory of which this home is a copy, if it is one.
pub(crate) async fn original_of(home: &Home, engine: &Engine, id: &str) -> Result<Option<PathBuf>> {
    Ok(other_directory(home, engine, id).await?.filter(|other| holds(other, id)).map(|other| other.path().into()))
}

fn holds(home: &Home, id: &str) -> bool {
    home.settings().is_ok_and(|settings| settings.is_some_and(|settings| settings.id == id))
}

/// For a daemon whose lock was deleted. An API that stops tells `prune` that its home was wiped, and not renamed.
pub(crate) async fn stop_if_wiped(home: &Home, engine: &Engine, id: &str) -> Result<()> {
    if home.settings().is_ok() && !holds(home, id) {
        let (containers, all) = (Containers::new(engine), Program::ALL.map(|it| Container::called(&it.container(id))));
        try_join_all(all.iter().map(|container| containers.stop(container, Duration::ZERO))).await?;
    }
    Ok(())
}
