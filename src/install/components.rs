//! The CRDs and webhook configurations of some providers, labelled as clusterctl labels a provider's components.

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration, WebhookClientConfig,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;

use super::inventory;
use crate::api::provider::Providers;
use crate::home::Settings;
use crate::host::{VERSION, digest};
use crate::webhooks::{self, Token};

#[derive(Default)]
pub(crate) struct Components {
    pub(crate) webhooks: Vec<(MutatingWebhookConfiguration, ValidatingWebhookConfiguration)>,
    pub(crate) crds: Vec<CustomResourceDefinition>,
}

impl Components {
    pub(crate) fn of(providers: Providers, server: &WebhookClientConfig, token: Option<&Token>) -> Self {
        let mut components = Self::default();
        for provider in providers.iter() {
            for (mut mutating, mut validating) in webhooks::configurations(provider.into(), server, token) {
                mutating.labels_mut().extend(inventory::labels(provider));
                validating.labels_mut().extend(inventory::labels(provider));
                components.webhooks.push((mutating, validating));
            }
            for mut crd in webhooks::crds(provider.into(), server, token) {
                crd.labels_mut().extend(inventory::labels(provider));
                components.crds.push(crd);
            }
        }
        components
    }
}

/// Tells apart two builds of one version that install different things.
pub(crate) fn fingerprint(providers: Providers) -> String {
    // The form of the route and of the paths counts too.
    let server = WebhookClientConfig { url: Some("relay".into()), ..Default::default() };
    let Components { webhooks, crds } = Components::of(providers, &server, Some(&Token::default()));
    digest(&(webhooks, crds, inventory::crd(), inventory::entries(providers)))
}

impl Settings {
    /// Whether the API holds what this very build would put there.
    pub(crate) fn is_installed(&self) -> bool {
        self.installed.as_deref() == Some(VERSION) && self.components == Some(fingerprint(self.providers()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::provider::Provider;

    #[test]
    fn clusterctl_finds_each_crd_under_its_provider_and_the_contract_labels_stay() {
        let Components { webhooks, crds } =
            Components::of(Provider::Docker.into(), &WebhookClientConfig::default(), None);

        assert_eq!((webhooks.len(), crds.len()), (1, Provider::Docker.kinds().count()));
        for labels in crds.iter().map(ResourceExt::labels) {
            assert_eq!(labels["clusterctl.cluster.x-k8s.io"], "");
            assert_eq!(labels["cluster.x-k8s.io/provider"], "infrastructure-docker");
            assert_eq!(labels["cluster.x-k8s.io/v1beta2"], "v1beta2");
        }
    }

    #[test]
    fn the_fingerprint_depends_on_the_providers_and_on_nothing_random() {
        let of = |provider: Provider| fingerprint(provider.into());
        assert_eq!(of(Provider::Docker), of(Provider::Docker));
        assert_ne!(of(Provider::Docker), of(Provider::Core));
    }
}
