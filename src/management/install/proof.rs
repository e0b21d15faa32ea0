//! Proof that the API server calls the webhooks, and gets through.
//!
//! A write that succeeds proves nothing, since the API server may not have noticed the webhooks yet. So one dry run
//! must come back with a default filled in, and another must be refused.

use std::time::{Duration, Instant};

use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::{FIELD_MANAGER, NAMESPACE};
use crate::api::core::MachineDeployment;
use crate::api::keys::label;
use crate::management::error::Doing;
use crate::management::route::Route;
use crate::management::{Error, Result, wait};

const NAME: &str = "capdock-probe";

/// For so long, a failed call may be due to the previous configuration, which the API server has yet to forget.
const SETTLING: Duration = Duration::from_secs(3);

#[derive(Debug, PartialEq)]
enum Answer {
    Defaulted,
    Denied,
    /// The API server has not caught up with the installation.
    TooEarly,
    CallFailed(String),
}

pub(in crate::management) async fn prove_webhooks(client: &Client, route: &Route) -> Result<()> {
    let resource = ApiResource::erase::<MachineDeployment>(&());
    let deployments = Api::namespaced_with(client.clone(), NAMESPACE, &resource);
    let started = Instant::now();
    for (version, expected) in [("v1.34.0", Answer::Defaulted), ("invalid", Answer::Denied)] {
        let proven = async || match dry_run(&deployments, &resource, version).await? {
            Answer::CallFailed(answer) if started.elapsed() > SETTLING => Err(Error::WebhooksUnreachable {
                url: route.url(),
                subnet: route.subnet,
                port: route.listen.port(),
                answer,
            }),
            answer => Ok(answer == expected),
        };
        wait::until("the API server to call the webhooks", wait::PATIENCE, proven).await?;
    }
    Ok(())
}

async fn dry_run(deployments: &Api<DynamicObject>, resource: &ApiResource, version: &str) -> Result<Answer> {
    let infrastructure =
        json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "DevMachineTemplate", "name": NAME});
    let machine = json!({
        "clusterName": NAME,
        "version": version,
        "bootstrap": {"dataSecretName": NAME},
        "infrastructureRef": infrastructure,
    });
    let spec = json!({"clusterName": NAME, "selector": {}, "template": {"spec": machine}});
    let probe = DynamicObject::new(NAME, resource).data(json!({"spec": spec}));

    // An apply, because the API server holds back a plain create for two seconds while the CRD is new.
    match deployments.patch(NAME, &PatchParams::apply(FIELD_MANAGER).dry_run(), &Patch::Apply(probe)).await {
        Ok(admitted) if admitted.labels().contains_key(label::CLUSTER_NAME) => Ok(Answer::Defaulted),
        Ok(_) => Ok(Answer::TooEarly),
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(Answer::TooEarly),
        Err(kube::Error::Api(status)) if status.message.contains("failed calling webhook") => {
            Ok(Answer::CallFailed(status.message))
        }
        Err(kube::Error::Api(status)) if status.message.contains("denied the request") => Ok(Answer::Denied),
        Err(error) => Err(error).doing("try a write to the management API"),
    }
}
