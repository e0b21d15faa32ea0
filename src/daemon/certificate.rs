//! The webhooks' certificate. Each process makes its own from the CA in the Secret, and renews both while it serves.
//! The token of the webhooks' paths is kept up in the same rounds.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kube::Client;
use rustls::ServerConfig;
use tokio::sync::watch;

use super::ca_injection::{Destination, Injector, Trust};
use super::diagnostics::Readiness;
use crate::api::provider::Providers;
use crate::home::{Error, Result};
use crate::host::wait::TimedOut;
use crate::install::{authority, token};
use crate::pki::{self, Authority};
use crate::runtime::Reader;
use crate::webhooks::Token;

const DAYS: u32 = 90;
const RENEW_AFTER: SignedDuration = SignedDuration::from_hours(30 * 24);
/// How long an earlier CA stays trusted, for the replicas that have yet to leave it.
const OVERLAP: SignedDuration = SignedDuration::from_mins(10);

const CHECK_EVERY: Duration = Duration::from_secs(10);
/// While there is something to do. It is also the time that the API server gets to notice a new bundle.
const FOLLOW_UP_AFTER: Duration = Duration::from_secs(1);
const ROUND_DEADLINE: Duration = Duration::from_secs(120);

pub(crate) struct Certificate {
    client: Client,
    /// The namespace of the CA's Secret.
    namespace: String,
    host: String,
    injector: Injector,
    served: watch::Sender<Arc<ServerConfig>>,
    /// An earlier one stays until no path has it.
    tokens: watch::Sender<Vec<Token>>,
    issuer: Authority,
    issuer_since: Timestamp,
    issued_at: Timestamp,
    /// The CA that every bundle held at the end of the last round.
    trusted: Option<Authority>,
}

impl Certificate {
    pub(super) fn new(
        reader: Reader,
        providers: Providers,
        namespace: &str,
        destination: Destination,
        issuer: Authority,
        token: Token,
    ) -> Result<Self> {
        let (host, now) = (destination.host(), Timestamp::now());
        Ok(Self {
            client: reader.client(),
            namespace: namespace.to_owned(),
            served: watch::Sender::new(issue(&issuer, &host)?),
            tokens: watch::Sender::new(vec![token]),
            injector: Injector::new(reader, providers, destination),
            host,
            issuer,
            issuer_since: now,
            issued_at: now,
            trusted: None,
        })
    }

    pub(super) fn served(&self) -> watch::Receiver<Arc<ServerConfig>> {
        self.served.subscribe()
    }

    pub(super) fn tokens(&self) -> watch::Receiver<Vec<Token>> {
        self.tokens.subscribe()
    }

    /// Makes the daemon ready as soon as the API server is set to trust it.
    pub(super) async fn keep(&mut self, readiness: &Readiness) -> Infallible {
        let mut reported = String::new();
        loop {
            let round = tokio::time::timeout(ROUND_DEADLINE, self.round()).await;
            let round = round.unwrap_or_else(|_| Err(Error::from(TimedOut("the management API".to_owned()))));
            let trouble = round.as_ref().err().map(Error::to_string).unwrap_or_default();
            if !trouble.is_empty() && trouble != reported {
                tracing::warn!("cannot see to the webhooks' CA: {trouble}");
            }
            reported = trouble;

            let is_settled = matches!(round, Ok(true));
            if is_settled {
                readiness.set(true);
            }
            tokio::time::sleep(if is_settled { CHECK_EVERY } else { FOLLOW_UP_AFTER }).await;
        }
    }

    /// Says whether the certificate is from the Secret's CA, and every bundle held that already.
    async fn round(&mut self) -> Result<bool> {
        let now = Timestamp::now();
        // First, so that it does not depend on the API.
        if now.duration_since(self.issued_at).abs() > RENEW_AFTER {
            self.reissue(now)?;
        }

        let latest = authority::ensure(&self.client, &self.namespace).await?;
        let was_trusted = self.trusted.take().is_some_and(|trusted| trusted == latest);
        let is_exclusive = latest == self.issuer && now.duration_since(self.issuer_since) > OVERLAP;
        let token = token::ensure(&self.client, &self.namespace).await?;
        self.tokens.send_modify(|tokens| tokens.extend((!tokens.contains(&token)).then(|| token.clone())));
        let trust = Trust { ca: latest.cert().to_owned(), is_exclusive, token: token.clone() };
        let in_order = self.injector.inject(trust).await?;
        if in_order {
            self.tokens.send_replace(vec![token]);
        }
        if latest != self.issuer && in_order && was_trusted {
            (self.issuer, self.issuer_since) = (latest.clone(), now);
            self.reissue(now)?;
        }
        let is_settled = in_order && latest == self.issuer;
        self.trusted = Some(latest);
        Ok(is_settled)
    }

    fn reissue(&mut self, now: Timestamp) -> Result<()> {
        self.served.send_replace(issue(&self.issuer, &self.host)?);
        self.issued_at = now;
        tracing::info!("renewed the webhooks' certificate");
        Ok(())
    }
}

fn issue(issuer: &Authority, host: &str) -> Result<Arc<ServerConfig>> {
    Ok(pki::tls::server(&issuer.issue_server("capdock", &[host], DAYS)?, None)?)
}
