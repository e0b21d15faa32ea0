//! Stand-ins for interfaces that have not landed yet.

pub(super) mod webhooks {
    use k8s_openapi::api::admissionregistration::v1::*;
    pub(crate) const NAME: &str = "capdock";
    pub(crate) const SERVED: bool = false;
    pub(crate) fn router() -> axum::Router {
        axum::Router::new()
    }
    pub(crate) fn configurations(
        _: &WebhookClientConfig,
    ) -> (MutatingWebhookConfiguration, ValidatingWebhookConfiguration) {
        let metadata = kube::api::ObjectMeta { name: Some(NAME.into()), ..Default::default() };
        (
            MutatingWebhookConfiguration { metadata: metadata.clone(), webhooks: None },
            ValidatingWebhookConfiguration { metadata, webhooks: None },
        )
    }
}

use crate::backend::docker::engine::Engine;

pub(super) async fn owned_containers(_: &Engine, _: &str) -> super::Result<Vec<String>> {
    Ok(Vec::new())
}

pub(super) async fn remove_owned(_: &Engine, _: &str) -> super::Result<Vec<String>> {
    Ok(Vec::new())
}

pub(super) mod controllers {
    use crate::runtime::*;
    pub(crate) fn manager(client: kube::Client, concurrency: std::num::NonZeroUsize) -> Manager {
        let cache = Cache::new(client, |_| Scope::grouped_by(GroupBy::Label("")));
        Manager::new(cache, concurrency, |_, _, _| Box::pin(async { Ok(None) }))
    }
}
