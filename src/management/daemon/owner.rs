//! In whose name a management API's clusters are claimed in Docker.
//!
//! It is an annotation on the docker share's Lease, so only the daemon that leads can say, and its word outlasts it.

use kube::{Client, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Fault, leadership};
use crate::api::share::Share;
use crate::management::Result;

pub(super) const ANNOTATION: &str = "capdock/owner";
const VERSION: u64 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Owner {
    /// The value of `capdock.claimed-by` on its claims.
    pub(crate) id: String,
    /// The Docker network that new machines join.
    pub(crate) network: String,
}

/// `None` until a daemon has led the docker share there.
pub(crate) async fn owner(client: &Client) -> Result<Option<Owner>> {
    let lease = leadership::read(client, Share::Docker).await?;
    let stored = lease.as_ref().and_then(|lease| lease.annotations().get(ANNOTATION));
    Ok(stored.map(|text| Owner::decode(text)).transpose()?)
}

impl Owner {
    pub(super) fn encode(&self) -> String {
        let mut stored = json!(self);
        stored["version"] = json!(VERSION);
        stored.to_string()
    }

    fn decode(text: &str) -> Result<Self, Fault> {
        let damaged = |error: serde_json::Error| Fault::UnreadableOwner(error.to_string());
        let stored: Value = serde_json::from_str(text).map_err(damaged)?;
        if stored["version"] != VERSION {
            let cause = format!("its version is {}, and this capdock knows {VERSION}", stored["version"]);
            return Err(Fault::UnreadableOwner(cause));
        }
        serde_json::from_value(stored).map_err(damaged)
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
