//! Asking an extension which handlers it has.

use std::collections::HashSet;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::memory::{ANSWER_LIFE, Fingerprint};
use super::roster::{DEFAULT_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS, revision};
use super::transport::{self, Status};
use super::{Extensions, after_colon, hooks};
use crate::api::extension::{ExtensionConfig, ExtensionHandler};
use crate::api::naming::is_dns_label;
use crate::object::Object;
use crate::runtime::{Error, Pass, Result};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HANDLERS: usize = 512;

impl Extensions {
    /// The handlers as the status of `config` lists them.
    pub(crate) async fn discover(&self, pass: &Pass, config: &ExtensionConfig) -> Result<Vec<ExtensionHandler>> {
        let call = Fingerprint::of(revision(config));
        if let Some((offered, _)) = self.answers.recall(&call) {
            return handlers_of(config.name(), &offered).map_err(Error::other);
        }

        let (client, request) = (pass.client(), json!({"apiVersion": hooks::API_VERSION, "kind": "DiscoveryRequest"}));
        let post = transport::post(&client, &config.spec.client_config, "discovery", &request, TIMEOUT);
        let mut reply = pass.outside("discover the extension", post).await?.map_err(Error::other)?;
        if reply.status == Status::Failure {
            return Err(Error::other(format!("it answered Failure{}", after_colon(&reply.message))));
        }
        let offered = reply.rest.remove("handlers").unwrap_or_else(|| json!([]));
        let handlers = handlers_of(config.name(), &offered).map_err(Error::other)?;
        self.answers.keep(call, offered, ANSWER_LIFE);
        Ok(handlers)
    }
}

fn handlers_of(config: &str, offered: &Value) -> Result<Vec<ExtensionHandler>, String> {
    let mut handlers = Vec::<ExtensionHandler>::deserialize(offered)
        .map_err(|cause| format!("its handlers are unreadable: {cause}"))?;
    if handlers.len() > MAX_HANDLERS {
        return Err(format!("it has more than {MAX_HANDLERS} handlers"));
    }
    let mut names = HashSet::new();
    for handler in &mut handlers {
        let is_repeated = !names.insert(handler.name.clone());
        if let Some(fault) = is_repeated.then(|| "is listed twice".to_owned()).or_else(|| fault_of(handler)) {
            return Err(format!("its handler {:?} {fault}", handler.name));
        }
        handler.name = format!("{}.{config}", handler.name);
        handler.timeout_seconds = handler.timeout_seconds.filter(|&it| it != 0).or(Some(DEFAULT_TIMEOUT_SECONDS));
        handler.failure_policy.get_or_insert_default();
    }
    Ok(handlers)
}

fn fault_of(handler: &ExtensionHandler) -> Option<String> {
    let (api_version, hook) = (&handler.request_hook.api_version, handler.request_hook.hook.as_str());
    if !is_dns_label(&handler.name) {
        Some("needs a name of at most 63 lower-case letters and digits, with '-' between them".to_owned())
    } else if api_version != hooks::API_VERSION || !hooks::ALL.contains(&hook) {
        Some(format!("is for the unknown hook {hook:?} of {api_version:?}"))
    } else if handler.timeout_seconds.is_some_and(|seconds| !(0..=MAX_TIMEOUT_SECONDS).contains(&seconds)) {
        Some(format!("needs a timeout of at most {MAX_TIMEOUT_SECONDS} s"))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn handler(more: Value) -> Value {
        let mut handler =
            json!({"name": "gate", "requestHook": {"apiVersion": hooks::API_VERSION, "hook": "BeforeClusterCreate"}});
        json_patch::merge(&mut handler, &more);
        handler
    }

    #[test]
    fn a_handler_gets_its_full_name_and_defaults() {
        let listed = handlers_of("acme", &json!([handler(json!({"timeoutSeconds": 0}))])).unwrap();
        assert_eq!(
            json!(listed),
            json!([handler(json!({"name": "gate.acme", "timeoutSeconds": 10, "failurePolicy": "Fail"}))])
        );
    }

    #[test]
    fn one_bad_handler_fails_the_discovery() {
        let cases = [
            (json!({"name": "sound"}), "listed twice"),
            (json!({"name": "a.b"}), "needs a name"),
            (json!({"timeoutSeconds": 31}), "at most 30 s"),
            (json!({"timeoutSeconds": -1}), "at most 30 s"),
            (json!({"failurePolicy": "Shrug"}), "Shrug"),
            (json!({"requestHook": {"hook": "BeforeLunch"}}), "unknown hook"),
            (json!({"requestHook": {"apiVersion": "v2"}}), "unknown hook"),
        ];
        for (fault, expected) in cases {
            let error = handlers_of("acme", &json!([handler(json!({"name": "sound"})), handler(fault)])).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
