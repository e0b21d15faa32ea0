//! What a daemon reads once, as it starts. When any of it changes, the daemon must be replaced.

use crate::management::install::{self, authority, token};
use crate::management::route::Route;
use crate::management::{Home, Management, Result, Settings, digest};
use crate::pki::{Authority, Certificate};
use crate::webhooks::Token;

pub(super) struct Configuration {
    pub(super) route: Route,
    pub(super) webhook_authority: Authority,
    pub(super) webhook_token: Token,
    settings: Settings,
    kubeconfig: String,
}

impl Configuration {
    pub(super) async fn read(home: &Home, management: &Management) -> Result<Self> {
        let Management { client, engine, settings } = management;
        Ok(Self {
            route: Route::of(home, engine, settings).await?,
            webhook_authority: authority::read(client, install::NAMESPACE).await?,
            webhook_token: token::ensure(client, install::NAMESPACE).await?,
            settings: Settings { installed: None, ..settings.clone() },
            kubeconfig: home.read_kubeconfig()?,
        })
    }

    pub(super) fn digest(&self) -> String {
        // A CA that was renewed has kept its key, and needs no new daemon.
        let key = Certificate::from_pem(self.webhook_authority.cert()).ok().map(|ca| ca.public_key_hash());
        digest(&(self.route.listen, key, &self.webhook_token, &self.settings, &self.kubeconfig))
    }
}
