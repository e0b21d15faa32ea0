//! What a daemon reads once, as it starts. When any of it changes, the daemon must be replaced.

use crate::management::route::Route;
use crate::management::{Home, Management, Result, Settings, digest, install};
use crate::pki::Authority;

pub(super) struct Configuration {
    pub(super) route: Route,
    pub(super) webhook_authority: Authority,
    settings: Settings,
    kubeconfig: String,
}

impl Configuration {
    pub(super) async fn read(home: &Home, management: &Management) -> Result<Self> {
        let Management { client, engine, settings } = management;
        Ok(Self {
            route: Route::of(home, engine, settings).await?,
            webhook_authority: install::webhook_authority(client).await?,
            settings: Settings { installed: None, ..settings.clone() },
            kubeconfig: home.read_kubeconfig()?,
        })
    }

    pub(super) fn digest(&self) -> String {
        digest(&(self.route.listen, self.webhook_authority.cert(), &self.settings, &self.kubeconfig))
    }
}
