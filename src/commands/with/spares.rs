//! Copies that are made before any command asks for them.

use super::Loan;
use crate::api::power::Power;
use crate::client::only::throwaway_name;
use crate::client::throwaway::{Note, Order, Original, Ticket};
use crate::client::view::View;
use crate::client::{ClusterName, Result, Session};
use crate::home::error::OnFile;
use crate::home::{Entry, Home};
use crate::host::FileLock;
use crate::host::lock::Target;
use crate::setup::keepers;

fn is_spare_of(ticket: &Ticket, original: &Original) -> bool {
    ticket.order().is_some_and(|order| order.is_spare && order.original.as_ref() == Some(original))
        && ticket.read(Note::Error).is_none()
}

/// The oldest, since that is the most likely to be ready.
pub(super) async fn take(session: &Session<'_>, original: &Original) -> Result<Option<Loan>> {
    let mut spares = Ticket::all(session.home)?;
    spares.retain(|ticket| is_spare_of(ticket, original) && ticket.read(Note::Kept).is_some());
    spares.sort_by_cached_key(|ticket| ticket.path.join(keepers::POST).metadata().and_then(|it| it.modified()).ok());
    for ticket in spares {
        let Some(held) = ticket.try_hold()?.filter(|_| is_spare_of(&ticket, original)) else { continue };
        // From here on, letting go has it deleted.
        ticket.write(&Order { original: Some(original.clone()), is_spare: false })?;
        let is_sound = |view: View| {
            let cluster = view.cluster;
            !cluster.is_paused()
                && cluster.metadata.deletion_timestamp.is_none()
                && Power::of(&cluster.metadata) != Power::Stopped
        };
        let is_made = ticket.read(Note::Made).is_some();
        if keepers::is_kept(&ticket.path)
            && (!is_made || View::find(session.client, &ticket.cluster).await?.is_some_and(is_sound))
        {
            return Ok(Some(Loan { ticket, held }));
        }
    }
    Ok(None)
}

/// Has further copies made of what `model` is a copy of, until so many are `wanted`.
pub(super) async fn top_up(home: &Home, model: &Ticket, wanted: usize) -> Result<()> {
    let Some(original) = model.order().and_then(|order| order.original).filter(|_| wanted > 0) else { return Ok(()) };
    let all = home.entry(Entry::Throwaways);
    let _turn = FileLock::take(Target::Folder(&all), || ()).await.on_file("lock", &all)?;
    let present = Ticket::all(home)?.iter().filter(|ticket| is_spare_of(ticket, &original)).count();
    let order = Order { original: Some(original), is_spare: true };
    for _ in present..wanted {
        let cluster = ClusterName { name: throwaway_name(), ..model.cluster.clone() };
        if let Some((ticket, _)) = Ticket::issue(home, &cluster, &order)? {
            keepers::spawn(home, &ticket.path)?;
        }
    }
    Ok(())
}
