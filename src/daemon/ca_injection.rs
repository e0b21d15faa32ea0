//! Keeps the CA and the secret path in whatever sends the API server to this daemon.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::try_join_all;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::Fault;
use crate::api::provider::{Provider, Providers};
use crate::home::Result;
use crate::home::error::Doing;
use crate::object::Object;
use crate::pki::Certificate;
use crate::runtime::Reader;
use crate::webhooks::{Hook, Token};

const CONVERTER: &str = "/spec/conversion/webhook/clientConfig";
const FIELD_MANAGER: &str = "capdock-daemon";

/// How the API server reaches this daemon. What leads elsewhere is another daemon's to keep.
pub(crate) enum Destination {
    /// `init` writes the bundles of a daemon on the host.
    Url { url: String, host: String },
    /// A pod's manifests have no bundles and no paths, and may be applied again at any time.
    Service { namespace: String, name: String },
}

impl Destination {
    /// The name that the API server expects in the certificate.
    pub(super) fn host(&self) -> String {
        match self {
            Self::Url { host, .. } => host.clone(),
            Self::Service { namespace, name } => format!("{name}.{namespace}.svc"),
        }
    }

    /// A merge patch for a `clientConfig`.
    fn at(&self, path: &str) -> Value {
        match self {
            Self::Url { url, .. } => json!({"url": format!("{url}{path}")}),
            Self::Service { .. } => json!({"service": {"path": path}}),
        }
    }

    fn is_named_by(&self, config: &Value) -> bool {
        match self {
            Self::Url { url, .. } => config["url"].as_str().is_some_and(|it| it.starts_with(&format!("{url}/"))),
            Self::Service { namespace, name } => {
                config["service"]["namespace"] == *namespace && config["service"]["name"] == *name
            }
        }
    }
}

/// What a `clientConfig` must hold.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Trust {
    pub(super) ca: String,
    /// No replica can still be serving under an earlier CA, so those must go.
    pub(super) is_exclusive: bool,
    pub(super) token: Token,
}

impl Trust {
    /// What to replace a bundle with, unless it will do.
    fn mend(&self, present: &str) -> Option<String> {
        if present == self.ca || (!self.is_exclusive && present.contains(&self.ca)) {
            None
        } else if self.is_exclusive || Certificate::bundle(present).is_err() {
            Some(self.ca.clone())
        } else {
            Some(format!("{}\n{present}", self.ca))
        }
    }
}

pub(super) struct Injector {
    reader: Reader,
    providers: Providers,
    destination: Destination,
    trust: Trust,
    /// The version in which each CRD was found to meet `trust`. They are too large to fetch again and again.
    checked: HashMap<String, Option<String>>,
}

impl Injector {
    pub(super) fn new(reader: Reader, providers: Providers, destination: Destination) -> Self {
        Self { reader, providers, destination, trust: Trust::default(), checked: HashMap::new() }
    }

    /// Says whether every bundle was in order already.
    pub(super) async fn inject(&mut self, trust: Trust) -> Result<bool> {
        if trust != self.trust {
            self.checked.clear();
            self.trust = trust;
        }
        let configurations = self.mended_configurations().await?;
        let mut in_order = configurations.is_empty();
        // The configurations come last, so on the host they tell whether the CRDs have been seen to.
        if !in_order || matches!(self.destination, Destination::Service { .. }) {
            in_order &= self.inject_into_crds().await?;
        }
        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() };
        for (resource, configuration) in configurations {
            let name = configuration.name_any();
            let replaced = self.api(&resource).replace(&name, &params, &configuration).await;
            replaced.doing(format!("put the CA into {} {name}", resource.kind))?;
        }
        Ok(in_order)
    }

    async fn mended_configurations(&self) -> Result<Vec<(ApiResource, DynamicObject)>> {
        let resources = [
            (ApiResource::erase::<MutatingWebhookConfiguration>(&()), Hook::Mutate),
            (ApiResource::erase::<ValidatingWebhookConfiguration>(&()), Hook::Validate),
        ];
        let mut mended = Vec::new();
        for name in self.providers.iter().map(Provider::object_name) {
            for (resource, hook) in &resources {
                let mut configuration = self.fetch(resource, name).await?;
                let mut changed = false;
                let webhooks = configuration.data.get_mut("webhooks").and_then(Value::as_array_mut);
                for config in webhooks.into_iter().flatten().filter_map(|webhook| webhook.get_mut("clientConfig")) {
                    if let Some(patch) = self.patch_for(config, *hook) {
                        json_patch::merge(config, &patch);
                        changed = true;
                    }
                }
                mended.extend(changed.then(|| (resource.clone(), configuration)));
            }
        }
        Ok(mended)
    }

    async fn inject_into_crds(&mut self) -> Result<bool> {
        let names =
            self.providers.iter().flat_map(Provider::kinds).map(|kind| format!("{}.{}", kind.plural, kind.group));
        let names: Vec<String> = names.collect();
        let found = try_join_all(names.iter().map(|name| self.inject_into_crd(name))).await?;
        let in_order = found.iter().all(|(_, was_in_order)| *was_in_order);
        self.checked = names.into_iter().zip(found.into_iter().map(|(version, _)| version)).collect();
        Ok(in_order)
    }

    /// Gives the version in which the CRD is in order, and whether it was so already.
    async fn inject_into_crd(&self, name: &str) -> Result<(Option<String>, bool)> {
        let resource = ApiResource::erase::<CustomResourceDefinition>(&());
        let cached = self.reader.get_dynamic(&resource, name).await?.map(|it| it.metadata().resource_version.clone());
        if let Some(version) = cached.filter(|version| self.checked.get(name) == Some(version)) {
            return Ok((version, true));
        }
        let crd = self.fetch(&resource, name).await?;
        let Some(patch) = crd.data.pointer(CONVERTER).and_then(|config| self.patch_for(config, Hook::Convert)) else {
            return Ok((crd.metadata.resource_version, true));
        };
        // Without a precondition, since the API server writes to a new CRD several times.
        let patch = json!({"spec": {"conversion": {"webhook": {"clientConfig": patch}}}});
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() };
        let patched = self.api(&resource).patch_metadata(name, &params, &Patch::Merge(patch)).await;
        Ok((patched.doing(format!("put the CA into the CRD {name}"))?.metadata.resource_version, false))
    }

    /// The merge patch that a `clientConfig` should be given, if it is ours and needs one.
    fn patch_for(&self, config: &Value, hook: Hook) -> Option<Value> {
        let present = BASE64_STANDARD.decode(config["caBundle"].as_str().unwrap_or_default()).unwrap_or_default();
        let mut patch = self.destination.at(&self.trust.token.path(hook));
        if let Some(bundle) = self.trust.mend(&String::from_utf8_lossy(&present)) {
            patch["caBundle"] = BASE64_STANDARD.encode(bundle).into();
        }
        let mut patched = config.clone();
        json_patch::merge(&mut patched, &patch);
        (self.destination.is_named_by(config) && patched != *config).then_some(patch)
    }

    async fn fetch(&self, resource: &ApiResource, name: &str) -> Result<DynamicObject> {
        let found = self.api(resource).get_opt(name).await.doing(format!("read {} {name}", resource.kind))?;
        Ok(found.ok_or_else(|| Fault::NotInstalled { kind: resource.kind.clone(), name: name.to_owned() })?)
    }

    fn api(&self, resource: &ApiResource) -> Api<DynamicObject> {
        Api::all_with(self.reader.client(), resource)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pki::{Authority, KeyAlgorithm};

    #[test]
    fn a_new_ca_joins_the_old_one_before_it_takes_its_place() {
        let [old, new] = [(); 2].map(|()| Authority::generate("ca", KeyAlgorithm::EcdsaP256, 1).unwrap());
        let trust = |is_exclusive| Trust { ca: new.cert().to_owned(), is_exclusive, token: Token::default() };

        let both = trust(false).mend(old.cert()).unwrap();
        assert!(both.contains(old.cert()) && both.contains(new.cert()));
        assert_eq!(Certificate::bundle(&both).unwrap().len(), 2);
        assert_eq!(trust(false).mend(&both), None);

        assert_eq!(trust(true).mend(&both).as_deref(), Some(new.cert()));
        assert_eq!(trust(true).mend(new.cert()), None);
        for placeholder in ["", "\n"] {
            assert_eq!(trust(false).mend(placeholder).as_deref(), Some(new.cert()));
        }
    }

    #[test]
    fn what_leads_to_another_daemon_is_not_ours() {
        let host = Destination::Url { url: "https://10.0.0.1:443".into(), host: "10.0.0.1".into() };
        let pod = Destination::Service { namespace: "a".into(), name: "hooks".into() };
        let cases = [
            (json!({"url": "https://10.0.0.1:443/mutate"}), [true, false]),
            (json!({"url": "https://10.0.0.1:4430/mutate"}), [false, false]),
            (json!({"service": {"namespace": "a", "name": "hooks"}}), [false, true]),
            (json!({"service": {"namespace": "b", "name": "hooks"}}), [false, false]),
        ];
        for (config, expected) in cases {
            assert_eq!([&host, &pod].map(|destination| destination.is_named_by(&config)), expected, "{config}");
        }
    }
}
