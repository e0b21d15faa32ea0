//! What every daemon does, on the host or in a pod: serve webhooks, lead what it can, and stop when told to.

use futures::Stream;
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;

use super::certificate::Certificate;
use super::controllers::Controllers;
use super::diagnostics::{self, Readiness};
use super::leadership::Leadership;
use crate::home::{Error, Result};
use crate::runtime::{Connection, serve_tls};
use crate::webhooks;

pub(crate) struct Process {
    pub(super) controllers: Controllers,
    pub(super) leadership: Leadership,
    pub(super) certificate: Certificate,
    pub(super) servers: Servers,
}

impl Process {
    pub(super) fn serve_webhooks(&mut self, incoming: impl Stream<Item: Connection> + Send + Unpin + 'static) {
        let diagnostics = diagnostics::router(self.servers.readiness.clone());
        let router = webhooks::router(self.controllers.reader(), self.certificate.tokens()).merge(diagnostics);
        self.servers.running.spawn(serve_tls(incoming, self.certificate.served(), router));
    }

    /// Runs until `end` comes or something vital dies, and then gives up its leases. The servers go on.
    pub(super) async fn run_until(&mut self, end: impl Future<Output = Result<()>>) -> Result<()> {
        let Servers { running, readiness } = &mut self.servers;
        let outcome = tokio::select! {
            outcome = end => outcome,
            error = self.leadership.lead(&self.controllers) => Err(error),
            _ = running.join_next() => Err(Error::TaskDied("a server")),
            never = self.certificate.keep(readiness) => match never {},
            never = self.controllers.tidy() => match never {},
        };
        readiness.set(false);
        // The controllers are dropped by now. They need no time to finish, since they must survive a kill anyway.
        self.leadership.resign().await;
        outcome
    }
}

/// Dropping them closes their ports.
#[derive(Default)]
pub(crate) struct Servers {
    running: JoinSet<()>,
    readiness: Readiness,
}

impl Servers {
    pub(super) fn serve_diagnostics(&mut self, listener: TcpListener) {
        let router = diagnostics::router(self.readiness.clone());
        self.running.spawn(async move { drop(axum::serve(listener, router).await) });
    }
}

pub(crate) struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    pub(super) fn listen() -> Result<Self> {
        let listen = |kind| signal(kind).map_err(|source| Error::Process { doing: "listen for signals", source });
        Ok(Self { terminate: listen(SignalKind::terminate())?, interrupt: listen(SignalKind::interrupt())? })
    }

    pub(super) async fn received(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
