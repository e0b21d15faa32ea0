//! A home's management API, once it has been reached.

use super::Settings;
use crate::docker::engine::Engine;

/// A management API that answers.
pub(crate) struct Management {
    pub(crate) client: kube::Client,
    pub(crate) engine: Engine,
    pub(crate) settings: Settings,
}
