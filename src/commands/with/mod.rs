//! Borrowing a cluster for as long as a command runs.

mod child;
mod spares;

use std::path::PathBuf;

pub(crate) use self::child::{Signals, launch, run};
use crate::api::host::HostOptions;
use crate::api::record::Record;
use crate::client::only::{self, throwaway_name};
use crate::client::snapshots::{Source, copy};
use crate::client::throwaway::{Note, Order, Original, Ticket};
use crate::client::view::View;
use crate::client::{ClusterName, Error, Refusal, Result, Session, kubeconfig, manifest};
use crate::home::{self, Home, Management};
use crate::host::{FileLock, wait};
use crate::setup::keepers;

/// The use of a cluster, which need not exist yet. However this process ends, the cluster goes when the loan does.
pub(crate) struct Loan {
    ticket: Ticket,
    held: FileLock,
}

impl Loan {
    /// For a cluster that the caller is about to make.
    pub(crate) async fn of_new(session: &Session<'_>, cluster: &ClusterName) -> Result<Self> {
        manifest::check_name(&cluster.name)?;
        if View::find(session.client, cluster).await?.is_some() {
            return Err(Refusal::Exists(cluster.clone()).into());
        }
        Self::issue(session.home, cluster, &Order::default()).await
    }

    /// A spare if there is one, or else a new copy.
    pub(crate) async fn of_copy(session: &Session<'_>, source: &Source) -> Result<Self> {
        let original = Original::of(source, session.home)?;
        if let Some(spare) = spares::take(session, &original).await? {
            session.observer.step(&format!("Taking the spare cluster {}", spare.cluster()));
            return Ok(spare);
        }
        let cluster = ClusterName { name: throwaway_name(), ..source.cluster.clone() };
        session.observer.step(&format!("Copying snapshot {source} to cluster {cluster}"));
        Self::issue(session.home, &cluster, &Order { original: Some(original), is_spare: false }).await
    }

    /// Returns once the keeper is out of reach of whatever ends this process.
    async fn issue(home: &Home, cluster: &ClusterName, order: &Order) -> Result<Self> {
        keepers::revive(home)?;
        let (ticket, held) = Ticket::issue(home, cluster, order)?.ok_or_else(|| Refusal::Exists(cluster.clone()))?;
        let mut keeper = keepers::spawn(home, &ticket.path)?;
        let is_kept = async || Ok::<_, home::Error>(ticket.read(Note::Kept).is_some());
        tokio::select! {
            kept = wait::until("the cluster's keeper to start", wait::PATIENCE, is_kept) => kept?,
            _ = keeper.wait() => return Err(Error::Keeper(format!("it has ended. See {}", home.log_path().display()))),
        }
        Ok(Self { ticket, held })
    }

    pub(crate) fn cluster(&self) -> &ClusterName {
        &self.ticket.cluster
    }

    /// For a loan of a copy. Then has so many `spares` made.
    pub(crate) async fn until_usable(
        &self,
        session: &Session<'_>,
        management: &Management,
        spares: usize,
    ) -> Result<()> {
        let made = async || match (self.ticket.read(Note::Made), self.ticket.read(Note::Error)) {
            (None, Some(why)) => Err(Error::Relayed(why)),
            (None, None) if !keepers::is_kept(&self.ticket.path) => Err(Error::Keeper("it was killed".into())),
            (made, _) => Ok(made),
        };
        wait::poll(wait::OFTEN, made).await?;
        copy::finish(session, management, self.cluster()).await?;
        spares::top_up(session.home, &self.ticket, spares).await
    }

    /// What the command finds in its environment.
    pub(crate) async fn variables(&self, client: &kube::Client) -> Result<Vec<(String, PathBuf)>> {
        let cluster = self.cluster();
        let (config, view) = tokio::try_join!(kubeconfig::standalone(client, cluster), View::load(client, cluster))?;
        let ports = HostOptions::of(&view.cluster.metadata)?.unwrap_or_default().publish.into_iter();
        let ports = ports.map(|port| (format!("CAPDOCK_PORT_{}", port.node), port.host.port().to_string().into()));
        let fixed =
            [("KUBECONFIG", self.ticket.write_kubeconfig(&config)?), (only::VARIABLE, cluster.to_string().into())];
        Ok(fixed.map(|(name, value)| (name.to_owned(), value)).into_iter().chain(ports).collect())
    }

    /// Leaves the cluster to the user.
    pub(crate) fn keep(self) -> Result<()> {
        Ok(self.ticket.remove()?)
    }

    /// Ends the loan, and waits until the cluster is gone.
    pub(crate) async fn end(self, home: &Home) -> Result<()> {
        let Self { ticket, held } = self;
        ticket.forget(Note::Error)?;
        drop(held);
        let mut may_revive = true;
        let is_gone = async || match keepers::is_kept(&ticket.path) {
            true => Ok(None),
            false if !ticket.exists() => Ok(Some(())),
            false if std::mem::take(&mut may_revive) && ticket.read(Note::Error).is_none() => {
                let _ = keepers::spawn(home, &ticket.path)?.wait().await;
                Ok(None)
            }
            false => Err(Error::Relayed(ticket.read(Note::Error).unwrap_or_default())
                .leaving("The cluster is not deleted. The next `capdock with` tries again.")),
        };
        wait::poll(wait::OFTEN, is_gone).await
    }
}
