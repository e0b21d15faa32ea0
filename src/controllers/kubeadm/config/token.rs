//! Keeps a Machine's join token valid until its Node exists.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::api::bootstrap::KubeadmConfigSpec;
use crate::runtime::{Error, Pass, Result};
use crate::workload::Workload;
use crate::workload::tokens::{Standing, Token};

/// The cluster's Secrets are not watched, and a node that is joining gives up after five minutes.
const CHECK_EVERY: Duration = Duration::from_secs(10);

/// The token with which the config's Machine joins, if it uses one.
pub(super) fn of(spec: &KubeadmConfigSpec) -> Option<Token> {
    let discovery = &spec.join_configuration.discovery;
    Token::parse(discovery.bootstrap_token.token.as_ref().filter(|_| discovery.file.is_none())?.expose())
}

/// A token that has gone is registered again rather than replaced, since the machine may have its data already.
pub(super) async fn keep_valid(
    pass: &Pass,
    workload: &Workload,
    token: &Token,
    lifetime: SignedDuration,
) -> Result<()> {
    const ACTION: &str = "renew the join token";
    let (client, now) = (workload.client(), pass.now());
    let renewal = async {
        match token.standing(&client).await? {
            Standing::Absent => token.register(&client, now + lifetime).await,
            Standing::Expires(at) if is_due(at, now, lifetime) => token.extend(&client, now + lifetime).await,
            Standing::Expires(_) | Standing::Unmanaged => Ok(()),
        }
    };
    pass.wake_after(CHECK_EVERY);
    pass.outside(ACTION, renewal).await?.map_err(|cause| Error::api(ACTION, cause))
}

fn is_due(expiry: Timestamp, now: Timestamp, lifetime: SignedDuration) -> bool {
    expiry.duration_since(now) < lifetime * 2 / 3
}
