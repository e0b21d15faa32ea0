//! Which handlers there are for one namespace.

use std::time::Duration;

use serde_json::{Value, json};

use super::Error;
use crate::api::common::StringMap;
use crate::api::condition::types::{DISCOVERED, PAUSED};
use crate::api::extension::{ExtensionConfig, ExtensionHandler};
use crate::api::selector;
use crate::object::Object;

pub(super) const DEFAULT_TIMEOUT_SECONDS: i32 = 10;
pub(super) const MAX_TIMEOUT_SECONDS: i32 = 30;

/// The ExtensionConfigs that select a namespace, by name.
pub(super) struct Roster {
    pub(super) namespace: String,
    configs: Vec<ExtensionConfig>,
}

#[derive(Clone, Copy)]
pub(super) struct Handler<'a> {
    pub(super) config: &'a ExtensionConfig,
    pub(super) listed: &'a ExtensionHandler,
}

impl Roster {
    /// `labels` is `None` for a namespace that does not exist.
    pub(super) fn new(mut configs: Vec<ExtensionConfig>, namespace: &str, labels: Option<StringMap>) -> Self {
        let labels = labels.unwrap_or_else(|| [("kubernetes.io/metadata.name".into(), namespace.into())].into());
        configs.retain(|config| {
            let selector = config.spec.namespace_selector.as_ref();
            !config.is_deleting() && selector.is_none_or(|selector| selector::matches(selector, &labels))
        });
        Self { namespace: namespace.to_owned(), configs }
    }

    pub(super) fn handlers(&self, hook: &str) -> Vec<Handler<'_>> {
        let all = self
            .configs
            .iter()
            .flat_map(|config| config.status.handlers.iter().map(move |listed| Handler { config, listed }));
        all.filter(|handler| handler.hook() == hook).collect()
    }

    pub(super) fn find(&self, hook: &str, name: &str) -> Result<Handler<'_>, Error> {
        let owner = name.split_once('.').map(|(_, config)| config);
        if let Some(error) = self.configs.iter().find(|config| Some(config.name()) == owner).and_then(undiscovered) {
            return Err(error);
        }
        self.handlers(hook).into_iter().find(|handler| handler.name() == name).ok_or_else(|| Error::NotOffered {
            hook: hook.to_owned(),
            handler: name.to_owned(),
            namespace: self.namespace.clone(),
        })
    }

    /// Why there may be handlers that we do not know.
    pub(super) fn unknown(&self) -> Option<Error> {
        self.configs.iter().find_map(undiscovered)
    }

    /// The same, where the attempt that is under way will tell. It does not count an extension that is out of order.
    pub(super) fn about_to_be_known(&self) -> Option<Error> {
        self.configs.iter().filter(|config| awaits_discovery(config)).find_map(undiscovered)
    }
}

fn awaits_discovery(config: &ExtensionConfig) -> bool {
    let conditions = &config.status.conditions;
    let is_judged = conditions.get(DISCOVERED).is_some_and(|it| it.observed_generation == config.metadata.generation);
    !is_judged && !conditions.is_true(PAUSED)
}

/// An extension that has stopped answering keeps its handlers, and their failure policies say what follows.
fn undiscovered(config: &ExtensionConfig) -> Option<Error> {
    let conditions = &config.status.conditions;
    let cause = if awaits_discovery(config) {
        ""
    } else if conditions.is_true(DISCOVERED) || !config.status.handlers.is_empty() {
        return None;
    } else {
        conditions.get(DISCOVERED).map_or("it is paused", |condition| condition.explanation())
    };
    Some(Error::Undiscovered { config: config.name().to_owned(), cause: cause.to_owned() })
}

impl<'a> Handler<'a> {
    pub(super) fn name(self) -> &'a str {
        &self.listed.name
    }

    pub(super) fn hook(self) -> &'a str {
        &self.listed.request_hook.hook
    }

    /// Its place among the extension's hooks.
    pub(super) fn path(self) -> String {
        let own_name = self.name().split('.').next().unwrap_or_default();
        format!("{}/{own_name}", self.hook()).to_lowercase()
    }

    pub(super) fn timeout(self) -> Duration {
        let seconds = self.listed.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS).clamp(1, MAX_TIMEOUT_SECONDS);
        Duration::from_secs(seconds.unsigned_abs().into())
    }

    pub(super) fn identity(self) -> Value {
        json!([revision(self.config), self.listed])
    }
}

/// What its remembered answers depend on. Annotations count, so that a user can have the extension asked again.
pub(super) fn revision(config: &ExtensionConfig) -> Value {
    json!([config.uid(), config.metadata.generation, config.annotations()])
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOOK: &str = "BeforeClusterCreate";

    fn config(selector: &Value, conditions: &Value, has_handler: bool) -> ExtensionConfig {
        let handlers = Vec::from_iter(has_handler.then(|| json!({"name": "gate.acme", "requestHook": {"hook": HOOK}})));
        serde_json::from_value(json!({
            "metadata": {"name": "acme", "generation": 2},
            "spec": {"namespaceSelector": selector},
            "status": {"conditions": conditions, "handlers": handlers},
        }))
        .unwrap()
    }

    fn discovered(status: &str, generation: i64) -> Value {
        json!({"type": DISCOVERED, "status": status, "observedGeneration": generation})
    }

    #[test]
    fn an_extension_is_waited_for_until_its_handlers_are_known() {
        let paused = json!({"type": PAUSED, "status": "True"});
        let cases = [
            ("new", json!([]), false, (true, true)),
            ("discovered", json!([discovered("True", 2)]), true, (false, false)),
            ("offers nothing", json!([discovered("True", 2)]), false, (false, false)),
            ("edited since", json!([discovered("True", 1)]), true, (true, true)),
            ("never answered", json!([discovered("False", 2)]), false, (true, false)),
            ("stopped answering", json!([discovered("False", 2)]), true, (false, false)),
            ("paused from the start", json!([paused]), false, (true, false)),
            ("paused and edited", json!([discovered("True", 1), paused]), true, (false, false)),
        ];
        for (case, conditions, has_handler, expected) in cases {
            let roster = Roster::new(vec![config(&Value::Null, &conditions, has_handler)], "team", None);
            assert_eq!((roster.unknown().is_some(), roster.about_to_be_known().is_some()), expected, "{case}");
        }
    }

    #[test]
    fn a_handler_serves_only_its_own_hook_and_the_namespaces_that_are_selected() {
        let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": "team"}});
        let roster =
            |namespace| Roster::new(vec![config(&selector, &json!([discovered("True", 2)]), true)], namespace, None);

        assert_eq!(roster("team").find(HOOK, "gate.acme").unwrap().path(), "beforeclustercreate/gate");
        assert!(roster("team").find("GeneratePatches", "gate.acme").is_err());
        assert!(roster("other").find(HOOK, "gate.acme").is_err());
    }
}
