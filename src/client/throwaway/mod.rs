//! Clusters that last as long as the command that uses them.
//!
//! A [`Ticket`] names one before it exists. The command holds the ticket's lock, which the kernel frees however that
//! ends. Then the ticket's [keeper](keep), another process, deletes the cluster and the ticket.

mod keeper;
mod ticket;

pub(crate) use self::keeper::keep;
pub(crate) use self::ticket::{Note, Order, Original, Ticket, erase};
