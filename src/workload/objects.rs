//! Writing objects of any kind, as a manifest gives them. Each call can hang, so it belongs in `Pass::outside`.

use std::collections::HashMap;

use http::StatusCode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList};
use kube::Client;
use kube::api::{GetParams, PostParams};
use kube::client::Body;
use kube::core::{DynamicObject, Request};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Workload;
use crate::runtime::Error;

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

/// Why an object was not written.
#[derive(Debug)]
pub(crate) enum WriteError {
    /// The cluster does not serve the object's kind.
    Unserved,
    /// The `message` may quote the object.
    Refused { code: StatusCode, message: String },
    /// The cluster has not answered, so other objects would fare no better.
    Unanswered(Error),
}

/// What becomes of an object that exists.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Existing {
    Keep,
    Replace,
}

/// Remembers the kinds that the cluster serves, so it is for one batch of objects.
pub(crate) struct Writer {
    client: Client,
    /// The resources of each `apiVersion`.
    served: HashMap<String, Vec<APIResource>>,
}

impl Workload {
    pub(crate) fn writer(&self) -> Writer {
        Writer { client: self.client(), served: HashMap::new() }
    }
}

impl Writer {
    /// An object of a namespaced kind that names no namespace goes to `default`, as with kubectl.
    pub(crate) async fn write(&mut self, object: &DynamicObject, existing: Existing) -> Result<(), WriteError> {
        let mut object = object.clone();
        let collection = self.place(&mut object).await?;
        let (params, body) = (PostParams::default(), |object: &DynamicObject| json!(object).to_string().into_bytes());

        let refusal = match self.send::<Value>(collection.create(&params, body(&object))).await {
            Err(refusal @ WriteError::Refused { .. }) => refusal,
            outcome => return outcome.map(drop),
        };
        // "Already exists" is not the only sign: a Service is refused for taking its own address.
        let Some(name) = object.metadata.name.clone() else { return Err(refusal) };
        let found: DynamicObject = match self.send(collection.get(&name, &GetParams::default())).await {
            Err(WriteError::Refused { .. }) => return Err(refusal),
            outcome => outcome?,
        };
        if existing == Existing::Replace {
            object.metadata.resource_version = found.metadata.resource_version;
            self.send::<Value>(collection.replace(&name, &params, body(&object))).await?;
        }
        Ok(())
    }

    /// Settles the object's namespace, and finds the collection that it belongs in.
    async fn place(&mut self, object: &mut DynamicObject) -> Result<Request, WriteError> {
        let types = object.types.clone().unwrap_or_default();
        let root = format!("/{}/{}", if types.api_version.contains('/') { "apis" } else { "api" }, types.api_version);
        let find = |served: &HashMap<String, Vec<APIResource>>| {
            let mut resources = served.get(&types.api_version)?.iter();
            resources.find(|resource| resource.kind == types.kind && !resource.name.contains('/')).cloned()
        };
        // An earlier object may have defined the kind since we last asked.
        if find(&self.served).is_none() {
            let request = http::Request::get(&root).body(Vec::new()).map_err(kube::core::request::Error::BuildRequest);
            let list: APIResourceList = match self.send(request).await {
                Err(WriteError::Refused { code: StatusCode::NOT_FOUND, .. }) => return Err(WriteError::Unserved),
                outcome => outcome?,
            };
            self.served.insert(types.api_version.clone(), list.resources);
        }
        let resource = find(&self.served).ok_or(WriteError::Unserved)?;

        let named = object.metadata.namespace.take().filter(|namespace| !namespace.is_empty());
        object.metadata.namespace = resource.namespaced.then(|| named.unwrap_or_else(|| "default".to_owned()));
        let within = object.metadata.namespace.as_ref().map(|namespace| format!("/namespaces/{namespace}"));
        Ok(Request::new(format!("{root}{}/{}", within.unwrap_or_default(), resource.name)))
    }

    /// Not `Client::request`, which logs refusals and bodies that it cannot parse. They may quote a Secret.
    async fn send<T: DeserializeOwned>(&self, request: Built) -> Result<T, WriteError> {
        let refused = |code, message: &str| WriteError::Refused { code, message: message.to_owned() };
        let unanswered = |cause| WriteError::Unanswered(Error::api("reach the cluster's API", cause));

        let request = request.map_err(|_| refused(StatusCode::BAD_REQUEST, "its names do not fit in a URL"))?;
        let response = self.client.send(request.map(Body::from)).await.map_err(unanswered)?;
        let code = response.status();
        let body = response.into_body().collect_bytes().await.map_err(unanswered)?;
        if code.is_success() {
            return serde_json::from_slice(&body).map_err(|_| refused(code, "the answer cannot be read"));
        }
        let status: Value = serde_json::from_slice(&body).unwrap_or_default();
        Err(refused(code, status["message"].as_str().unwrap_or(code.as_str())))
    }
}
