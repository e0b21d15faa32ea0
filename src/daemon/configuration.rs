//! What a daemon reads once, as it starts. When any of it changes, the daemon must be replaced.

use crate::home::route::Route;
use crate::home::{Home, Management, Result, Settings};
use crate::host::digest;
use crate::install::{self, authority, token};
use crate::pki::{Authority, Certificate};
use crate::webhooks::Token;

pub(crate) struct Configuration {
    pub(super) route: Route,
    pub(super) webhook_authority: Authority,
    pub(super) webhook_token: Token,
    settings: Settings,
    kubeconfig: String,
}

impl Configuration {
    pub(crate) async fn read(home: &Home, management: &Management) -> Result<Self> {
        let Management { client, engine, settings } = management;
        Ok(Self {
            route: Route::on_port(engine, settings).ok_or_else(|| home.not_initialised())?,
            webhook_authority: authority::read(client, install::NAMESPACE).await?,
            webhook_token: token::ensure(client, install::NAMESPACE).await?,
            settings: Settings { installed: None, service_was_offered: false, ..settings.clone() },
            kubeconfig: home.read_kubeconfig()?,
        })
    }

    pub(super) fn digest(&self) -> String {
        // A CA that was renewed has kept its key, and needs no new daemon.
        let key = Certificate::from_pem(self.webhook_authority.cert()).ok().map(|ca| ca.public_key_hash());
        digest(&(self.route.url(), key, &self.webhook_token, &self.settings, &self.kubeconfig))
    }
}
