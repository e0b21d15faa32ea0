//! The ExtensionConfig controller: it keeps the CA bundle current, and lists the extension's handlers in the status.

use k8s_openapi::api::core::v1::Secret;

use crate::api::condition::Condition;
use crate::api::condition::types::DISCOVERED;
use crate::api::extension::ExtensionConfig;
use crate::api::keys::annotation::INJECT_CA_FROM_SECRET;
use crate::api::naming::is_subdomain;
use crate::extension::Extensions;
use crate::object::Object;
use crate::runtime::{Controller, Error, Manager, Outcome, Pass, Result};

const CA_KEY: &str = "ca.crt";

pub(crate) fn register(manager: &mut Manager) {
    manager.add(ExtensionConfigController { extensions: Extensions::default() });
}

struct ExtensionConfigController {
    extensions: Extensions,
}

impl Controller for ExtensionConfigController {
    type Object = ExtensionConfig;
    const NAME: &'static str = "extensionconfig";
    const FINALIZER: Option<&'static str> = None;

    async fn reconcile(&self, config: &mut ExtensionConfig, pass: &Pass) -> Result<Outcome> {
        if config.is_deleting() {
            return Ok(Outcome::Released);
        }
        let discovered = match inject_ca(config, pass).await {
            Ok(()) => {
                pass.save(config).await?;
                self.extensions.discover(pass, config).await
            }
            Err(error) => Err(error),
        };

        // After a failure the handlers stay, so that an extension that is down still guards what it guarded.
        let cause = discovered.as_ref().err().map(ToString::to_string).unwrap_or_default();
        config.status.conditions.set(Condition::flag(DISCOVERED, discovered.is_ok()).because(cause));
        config.status.handlers = discovered?;
        Ok(Outcome::Idle)
    }
}

async fn inject_ca(config: &mut ExtensionConfig, pass: &Pass) -> Result<()> {
    let Some(source) = config.annotation(INJECT_CA_FROM_SECRET) else { return Ok(()) };

    let (namespace, name) = (source
        .split_once('/')
        .filter(|(namespace, name)| is_subdomain(namespace) && is_subdomain(name)))
    .ok_or_else(|| Error::other(format!("the annotation {INJECT_CA_FROM_SECRET} must be <namespace>/<name>")))?;

    let secret = pass.within(namespace).get_unlabelled::<Secret>(name).await?;
    let secret = secret.ok_or_else(|| Error::other(format!("the Secret {source} does not exist")))?;
    let bundle = secret.data.and_then(|mut data| data.remove(CA_KEY)).filter(|bundle| !bundle.0.is_empty());
    let bundle = bundle.ok_or_else(|| Error::other(format!("the Secret {source} has no key {CA_KEY}")))?;
    config.spec.client_config.ca_bundle = Some(bundle);
    Ok(())
}
