//! The process that makes a copy, waits until nobody wants its cluster, and deletes that.
//!
//! It makes the copy itself because it is never interrupted, so no call is still on its way when it cleans up.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{Note, Order, Original, Ticket};
use crate::client::deletion::Deleter;
use crate::client::kubeconfig::Contexts;
use crate::client::only::is_throwaway;
use crate::client::request::Requests;
use crate::client::snapshots::copy;
use crate::client::view::View;
use crate::client::{Error, Observer, Result, Session};
use crate::home::Home;
use crate::home::error::OnFile;
use crate::host::file::if_present;
use crate::host::lock::Target;
use crate::host::wait::Limit;
use crate::host::{FileLock, wait};
use crate::object::explain;
use crate::setup;
use crate::setup::keepers::POST;

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// How long a spare outlasts the last command that used its snapshot.
const SPARE_LIFE: Duration = Duration::from_mins(10);

pub(crate) async fn keep(home: &Home, ticket: &Ticket, timeout: Limit, observer: &dyn Observer) -> Result<()> {
    // It must outlive the command's terminal and process group. This fails only if it leads a group already.
    let _ = rustix::process::setsid();
    let post = ticket.path.join(POST);
    let _post = if_present(FileLock::take(Target::Folder(&post), || ()).await).on_file("lock", &post)?;
    let Some(order) = ticket.order().filter(|_| ticket.exists()) else { return Ok(()) };
    let keeper = Keeper { home, ticket, timeout, observer, is_first: ticket.read(Note::Kept).is_none() };
    ticket.note(Note::Kept, "")?;

    if let Some(original) = order.original.as_ref().filter(|_| ticket.read(Note::Made).is_none()) {
        match keeper.make(original).await {
            Ok(()) => ticket.note(Note::Made, "")?,
            Err(error) => ticket.note(Note::Error, &explain(&error))?,
        }
    }
    let Some(_held) = keeper.until_unwanted(&order).await? else { return Ok(()) };
    match keeper.delete().await {
        Ok(()) => Ok(ticket.remove()?),
        Err(error) => ticket.note(Note::Error, &explain(&error)).map_err(Error::from).and(Err(error)),
    }
}

struct Keeper<'a> {
    home: &'a Home,
    ticket: &'a Ticket,
    timeout: Limit,
    observer: &'a dyn Observer,
    /// One that replaces another does not know what has happened in between.
    is_first: bool,
}

impl Keeper<'_> {
    fn session<'a>(&'a self, client: &'a kube::Client) -> Session<'a> {
        Session { home: self.home, client, observer: self.observer, timeout: self.timeout }
    }

    async fn make(&self, original: &Original) -> Result<()> {
        let cluster = &self.ticket.cluster;
        let source = original.source(self.home, &cluster.namespace).filter(|_| self.is_first);
        let source =
            source.ok_or_else(|| Error::Keeper("its snapshot has changed, or the process was killed".into()))?;
        let management = setup::connect(self.home, self.observer).await?;
        copy::begin(&self.session(&management.client), &management, &source, &cluster.name).await
    }

    /// Gives the ticket's lock. `None` if the ticket has gone, and the cluster is to stay.
    async fn until_unwanted(&self, first: &Order) -> Result<Option<FileLock>> {
        let mut wanted_at = Instant::now();
        let watching = wait::poll(LOOK_EVERY, async || {
            let Some(order) = self.ticket.order() else { return Ok::<_, Error>(Some(None)) };
            if order.is_spare && self.has_user_of(&order)? {
                wanted_at = Instant::now();
            }
            let is_useful = || {
                let namespace = &self.ticket.cluster.namespace;
                let is_current = order.original.as_ref().is_some_and(|it| it.source(self.home, namespace).is_some());
                self.is_first
                    && is_current
                    && wanted_at.elapsed() < SPARE_LIFE
                    && self.ticket.read(Note::Error).is_none()
            };
            if order.is_spare && is_useful() {
                return Ok(None);
            }
            // The command may have removed the ticket just before it let go.
            Ok(self.ticket.try_hold()?.map(|lock| self.ticket.order().map(|_| lock)))
        });
        let warming = async {
            if first.is_spare && self.is_first && self.ticket.read(Note::Made).is_some() {
                let management = setup::connect(self.home, self.observer).await?;
                // Whoever takes it waits again, and hears what is wrong.
                let _ = copy::finish(&self.session(&management.client), &management, &self.ticket.cluster).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            held = Box::pin(watching) => held,
            failed = Box::pin(warming) => failed,
        }
    }

    fn has_user_of(&self, spare: &Order) -> Result<bool> {
        let uses = |order: Order| !order.is_spare && order.original == spare.original;
        Ok(Ticket::all(self.home)?.iter().filter_map(Ticket::order).any(uses))
    }

    async fn delete(&self) -> Result<()> {
        let Self { home, ticket, .. } = *self;
        ticket.write(&Order::default())?;
        // After a gap, the number may be another process's, and a name from a manifest another cluster's.
        let process =
            ticket.read(Note::Process).filter(|_| self.is_first).and_then(|id| Pid::from_raw(id.parse().ok()?));
        let _ = process.map(|process| kill_process(process, Signal::TERM));
        if !self.is_first && !is_throwaway(&ticket.cluster.name) {
            return Ok(());
        }

        let management = &setup::connect(home, self.observer).await?;
        let session = &self.session(&management.client);
        let view = View::find(session.client, &ticket.cluster).await?;
        if let Some(view) = view.filter(|view| view.cluster.is_paused() && !copy::is_unfinished(view)) {
            let pause = json!({crate::api::keys::annotation::PAUSED: null});
            view.cluster
                .merge(session.client, &json!({"metadata": {"annotations": pause}, "spec": {"paused": null}}))
                .await?;
        }
        match (Deleter { session, management, contexts: &Contexts::none(home) }).delete(&ticket.cluster).await {
            Err(Error::NotFound { .. }) => Ok(()),
            deleted => deleted,
        }
    }
}
