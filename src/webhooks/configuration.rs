//! Tells the API server when to call the webhooks, and what to do if they do not answer.

use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, MutatingWebhook, MutatingWebhookConfiguration, RuleWithOperations, ValidatingWebhook,
    ValidatingWebhookConfiguration, WebhookClientConfig,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    self as apiextensions, CustomResourceConversion, CustomResourceDefinition, WebhookConversion,
};
use kube::core::ObjectMeta;
use serde_json::json;

use super::{Hook, Token};
use crate::api::Served;
use crate::api::admission::NEVER_DROPPED;
use crate::api::keys::annotation::DELETE_FOR_MOVE;
use crate::api::provider::{Provider, Providers};

const TIMEOUT_SECONDS: i32 = 10;

/// A creation, or an edit that changes the spec or drops capdock's records, unless the object is on its way out.
fn essential() -> String {
    let has = |object: &str, key: &str| format!("{object}.metadata.?annotations[?{key}].hasValue()");
    let drops =
        format!("{}.exists(key, {} && !{})", json!(NEVER_DROPPED), has("oldObject", "key"), has("object", "key"));
    let is_moved = has("object", &json!(DELETE_FOR_MOVE).to_string());
    format!(
        "oldObject == null || (!has(oldObject.metadata.deletionTimestamp) \
         && (object.?spec != oldObject.?spec || ({drops} && !{is_moved})))"
    )
}

/// An edit to anything that a default or a rule looks at. Owners and finalizers are not among those.
const RELEVANT: &str = "object.?spec != oldObject.?spec \
    || object.metadata.?labels != oldObject.metadata.?labels \
    || object.metadata.?annotations != oldObject.metadata.?annotations";

/// Which writes a webhook sees. With the daemon down only the essential ones fail, so that objects can still be paused,
/// collected as garbage, and helped through their deletion.
#[derive(Clone, Copy)]
enum Writes {
    Essential,
    Other,
}

impl Writes {
    const ALL: [Self; 2] = [Self::Essential, Self::Other];

    fn webhook_name(self, verb: &str) -> String {
        match self {
            Self::Essential => format!("{verb}.capdock.cluster.x-k8s.io"),
            Self::Other => format!("{verb}-if-running.capdock.cluster.x-k8s.io"),
        }
    }

    fn failure_policy(self) -> String {
        match self {
            Self::Essential => "Fail".to_owned(),
            Self::Other => "Ignore".to_owned(),
        }
    }

    fn condition(self) -> MatchCondition {
        let expression = match self {
            Self::Essential => essential(),
            Self::Other => format!("!({}) && ({RELEVANT})", essential()),
        };
        MatchCondition { name: "share".to_owned(), expression }
    }
}

/// A pair for each provider, so that daemons can divide them.
///
/// `server` says where [`router`](super::router) is served, by a URL with no path or by a Service, and which CA to trust.
/// With no `token` the paths are left out, for the daemon to write in.
pub(crate) fn configurations(
    providers: Providers,
    server: &WebhookClientConfig,
    token: Option<&Token>,
) -> Vec<(MutatingWebhookConfiguration, ValidatingWebhookConfiguration)> {
    providers.iter().map(|provider| pair(provider, server, token)).collect()
}

/// The CRDs of `providers`, converted by `server`. Only older versions need it: objects are stored in the newest, which
/// the garbage collector also uses.
pub(crate) fn crds(
    providers: Providers,
    server: &WebhookClientConfig,
    token: Option<&Token>,
) -> Vec<CustomResourceDefinition> {
    let mut crds = providers.crds();
    for crd in crds.iter_mut().filter(|crd| crd.spec.versions.len() > 1) {
        crd.spec.conversion = Some(conversion(with_path(server, token, Hook::Convert)));
    }
    crds
}

fn conversion(WebhookClientConfig { ca_bundle, service, url }: WebhookClientConfig) -> CustomResourceConversion {
    let service = service.map(|service| apiextensions::ServiceReference {
        name: service.name,
        namespace: service.namespace,
        path: service.path,
        port: service.port,
    });
    let client_config = Some(apiextensions::WebhookClientConfig { ca_bundle, service, url });
    let webhook = WebhookConversion { client_config, conversion_review_versions: vec!["v1".into()] };
    CustomResourceConversion { strategy: "Webhook".into(), webhook: Some(webhook) }
}

fn pair(
    provider: Provider,
    server: &WebhookClientConfig,
    token: Option<&Token>,
) -> (MutatingWebhookConfiguration, ValidatingWebhookConfiguration) {
    let metadata = || ObjectMeta { name: Some(provider.object_name().to_owned()), ..Default::default() };
    let mutating = Writes::ALL.map(|writes| MutatingWebhook {
        name: writes.webhook_name("default"),
        client_config: with_path(server, token, Hook::Mutate),
        rules: Some(provider.kinds().map(rule).collect()),
        match_conditions: Some(vec![writes.condition()]),
        failure_policy: Some(writes.failure_policy()),
        timeout_seconds: Some(TIMEOUT_SECONDS),
        side_effects: "None".to_owned(),
        admission_review_versions: vec!["v1".to_owned()],
        ..Default::default()
    });
    let validating = Writes::ALL.map(|writes| ValidatingWebhook {
        name: writes.webhook_name("validate"),
        client_config: with_path(server, token, Hook::Validate),
        rules: Some(provider.kinds().map(rule).collect()),
        match_conditions: Some(vec![writes.condition()]),
        failure_policy: Some(writes.failure_policy()),
        timeout_seconds: Some(TIMEOUT_SECONDS),
        side_effects: "None".to_owned(),
        admission_review_versions: vec!["v1".to_owned()],
        ..Default::default()
    });
    let classes = provider.kinds().find(|kind| kind.plural == "clusterclasses");
    let deletions = classes.map(|kind| ValidatingWebhook {
        name: Writes::Essential.webhook_name("protect"),
        rules: Some(vec![RuleWithOperations { operations: Some(vec!["DELETE".to_owned()]), ..rule(kind) }]),
        match_conditions: None,
        ..validating[0].clone()
    });
    let validating: Vec<_> = validating.into_iter().chain(deletions).collect();
    (
        MutatingWebhookConfiguration { metadata: metadata(), webhooks: Some(mutating.into()) },
        ValidatingWebhookConfiguration { metadata: metadata(), webhooks: Some(validating) },
    )
}

fn with_path(server: &WebhookClientConfig, token: Option<&Token>, hook: Hook) -> WebhookClientConfig {
    let mut config = server.clone();
    let Some(path) = token.map(|token| token.path(hook)) else { return config };
    config.url = config.url.map(|base| format!("{}{path}", base.trim_end_matches('/')));
    if let Some(service) = &mut config.service {
        service.path = Some(path);
    }
    config
}

fn rule(kind: &Served) -> RuleWithOperations {
    RuleWithOperations {
        api_groups: Some(vec![kind.group.to_owned()]),
        api_versions: Some(vec![kind.version.to_owned()]),
        resources: Some(vec![kind.plural.to_owned()]),
        operations: Some(vec!["CREATE".to_owned(), "UPDATE".to_owned()]),
        scope: Some("*".to_owned()),
    }
}
