//! In whose name a management API's clusters are claimed in Docker.
//!
//! It is an annotation on the docker provider's Lease, so only the daemon that leads can say, and its word outlasts it.

use kube::{Client, ResourceExt};
use serde::{Deserialize, Serialize};

use crate::api::provider::Provider;
use crate::home::{Error, Result};
use crate::host::{Format, format};
use crate::install::leases;

pub(crate) const ANNOTATION: &str = "capdock/owner";
const FORMAT: Format = Format { key: "version", version: 1 };

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Owner {
    /// The value of `capdock.claimed-by` on its claims.
    pub(crate) id: String,
    /// The Docker network that new machines join.
    pub(crate) network: String,
}

#[derive(Debug, thiserror::Error)]
#[error("the annotation capdock/owner of the Lease capdock-docker cannot be read: {0}")]
struct Unreadable(format::Error);

/// `None` until a daemon has led the docker provider there.
pub(crate) async fn owner(client: &Client) -> Result<Option<Owner>> {
    let lease = leases::read(client, Provider::Docker).await?;
    let stored = lease.as_ref().and_then(|lease| lease.annotations().get(ANNOTATION));
    stored.map(|text| Owner::decode(text)).transpose().map_err(|error| Error::Other(error.into()))
}

impl Owner {
    pub(crate) fn encode(&self) -> String {
        FORMAT.encode(self)
    }

    fn decode(text: &str) -> Result<Self, Unreadable> {
        FORMAT.decode(text).map_err(Unreadable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_read_and_a_newer_or_damaged_one_is_refused() {
        let owner = Owner { id: "0a1b".into(), network: "kind".into() };
        assert_eq!(Owner::decode(r#"{"version":1,"id":"0a1b","network":"kind"}"#).unwrap(), owner);
        assert_eq!(Owner::decode(&owner.encode()).unwrap(), owner);

        for text in ["", "[]", r#"{"version":1}"#, r#"{"version":2,"id":"0a1b","network":"kind"}"#] {
            assert!(Owner::decode(text).is_err(), "{text}");
        }
    }
}
