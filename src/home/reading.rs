//! Reaching a management API only to read it. This starts nothing, and needs no Docker.

use std::path::Path;

use kube::Client;

use super::external::Context;
use super::{Home, Result, connection};

/// A management API that answers.
pub(crate) struct Reading {
    pub(crate) client: Client,
    /// The context's, if it names one.
    pub(crate) namespace: Option<String>,
}

impl Reading {
    /// The API of a context, with kubectl's defaults for the file and the name. No home need know it.
    pub(crate) async fn of_context(file: Option<&Path>, name: Option<&str>) -> Result<Self> {
        let Context { name, kubeconfig, .. } = Context::read(file, name)?;
        let namespace = kubeconfig.contexts.first().and_then(|named| named.context.as_ref()?.namespace.clone());
        let client = connection::from_kubeconfig(kubeconfig).await?;
        connection::ping(&client, &name).await?;
        Ok(Self { client, namespace: namespace.filter(|namespace| !namespace.is_empty()) })
    }

    pub(crate) async fn of_home(home: &Home) -> Result<Self> {
        home.require_settings()?;
        Ok(Self::of_context(Some(&home.kubeconfig_path()), None).await?.client.into())
    }
}

impl From<Client> for Reading {
    fn from(client: Client) -> Self {
        Self { client, namespace: None }
    }
}
