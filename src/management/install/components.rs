//! The CRDs and webhook configurations of some shares, labelled as clusterctl labels a provider's components.

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration, WebhookClientConfig,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;

use super::inventory;
use crate::api::share::Shares;
use crate::management::digest;
use crate::webhooks::{self, Token};

#[derive(Default)]
pub(in crate::management) struct Components {
    pub(in crate::management) webhooks: Vec<(MutatingWebhookConfiguration, ValidatingWebhookConfiguration)>,
    pub(in crate::management) crds: Vec<CustomResourceDefinition>,
}

impl Components {
    pub(in crate::management) fn of(shares: Shares, server: &WebhookClientConfig, token: Option<&Token>) -> Self {
        let mut components = Self::default();
        for share in shares.iter() {
            for (mut mutating, mut validating) in webhooks::configurations(share.into(), server, token) {
                mutating.labels_mut().extend(inventory::labels(share));
                validating.labels_mut().extend(inventory::labels(share));
                components.webhooks.push((mutating, validating));
            }
            for mut crd in webhooks::crds(share.into(), server, token) {
                crd.labels_mut().extend(inventory::labels(share));
                components.crds.push(crd);
            }
        }
        components
    }
}

/// Tells apart two builds of one version that install different things.
pub(in crate::management) fn fingerprint(shares: Shares) -> String {
    // The form of the paths counts too.
    let server = WebhookClientConfig { url: Some(String::new()), ..Default::default() };
    let Components { webhooks, crds } = Components::of(shares, &server, Some(&Token::default()));
    digest(&(webhooks, crds, inventory::crd(), inventory::entries(shares)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::share::Share;

    #[test]
    fn clusterctl_finds_each_crd_under_its_provider_and_the_contract_labels_stay() {
        let Components { webhooks, crds } = Components::of(Share::Docker.into(), &WebhookClientConfig::default(), None);

        assert_eq!((webhooks.len(), crds.len()), (1, Share::Docker.kinds().count()));
        for labels in crds.iter().map(ResourceExt::labels) {
            assert_eq!(labels["clusterctl.cluster.x-k8s.io"], "");
            assert_eq!(labels["cluster.x-k8s.io/provider"], "infrastructure-docker");
            assert_eq!(labels["cluster.x-k8s.io/v1beta2"], "v1beta2");
        }
    }

    #[test]
    fn the_fingerprint_depends_on_the_shares_and_on_nothing_random() {
        let of = |share: Share| fingerprint(share.into());
        assert_eq!(of(Share::Docker), of(Share::Docker));
        assert_ne!(of(Share::Docker), of(Share::Core));
    }
}
