//! `stop` and `start`.

use anyhow::Result;
use clap::Args;

use crate::cli::arguments::{Namespace, Timeout};
use crate::cli::console::Console;
use crate::cli::naming::Name;
use crate::client::{self, ClusterName, Session, power};
use crate::commands::stop;
use crate::home::Home;
use crate::setup;

#[derive(Args)]
pub(crate) struct Switch {
    #[command(flatten)]
    name: Name,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    timeout: Timeout,
}

impl Switch {
    pub(super) async fn stop(self, console: &Console) -> Result<String> {
        let cluster = self.run(console, stop::stop).await?;
        Ok(format!("Cluster {cluster} is stopped. `capdock start {}` brings it back.\n", cluster.arguments()))
    }

    pub(super) async fn start(self, console: &Console) -> Result<String> {
        Ok(format!("Cluster {} is running.\n", self.run(console, power::start).await?))
    }

    async fn run(
        self,
        console: &Console,
        switch: impl AsyncFnOnce(&Session<'_>, &ClusterName) -> client::Result<()>,
    ) -> Result<ClusterName> {
        let home = Home::locate()?;
        let client = setup::connect(&home, console).await?.client;
        let cluster = self.namespace.to_change(self.name.given(), &client).await?;
        let session = Session { home: &home, client: &client, observer: console, timeout: self.timeout.limit() };
        switch(&session, &cluster).await?;
        Ok(cluster)
    }
}
