//! The webhooks answer only a caller that has their configuration.

use crate::support::*;

#[tokio::test]
async fn a_caller_without_the_secret_path_gets_no_answer() {
    let ns = Namespace::shared().await;
    let url = |object: Value, pointer: &str| object.text(pointer).parse::<http::Uri>().unwrap();
    let admission = url(ns.get("MutatingWebhookConfiguration", "capdock").await, "/webhooks/0/clientConfig/url");
    let crd = ns.get("CustomResourceDefinition", "clusters.cluster.x-k8s.io").await;
    let conversion = url(crd, "/spec/conversion/webhook/clientConfig/url");

    let address = format!("127.0.0.1:{}", admission.port_u16().unwrap());
    let mut config = kube::Config::new(format!("https://{address}").parse().unwrap());
    config.accept_invalid_certs = true;
    let daemon = kube::Client::try_from(config).unwrap();
    let status = async |path: &str| {
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"});
        let request = http::Request::post(path).header("content-type", "application/json");
        daemon.send(request.body(review.to_string().into_bytes().into()).unwrap()).await.unwrap().status().as_u16()
    };

    assert_eq!(status(admission.path()).await, 200);
    for path in ["/mutate", "/validate", "/convert"] {
        assert_eq!(status(path).await, 404, "{path}");
    }
    for path in ["/validate/0", &conversion.path().replace("convert", "mutate")] {
        assert_eq!(status(path).await, 403, "{path}");
    }
}
