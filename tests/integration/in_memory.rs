//! An in-memory cluster beside a real one, as client-go and kubeadm's users know that.

use http::header::{ACCEPT, CONTENT_TYPE};
use http_body_util::BodyExt;

use crate::support::*;

const JSON: &str = "application/json";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

/// The answer to a dry run of a creation in the `default` namespace.
async fn dry_run(api: &Objects, kind: &str, (media_type, body): (&str, Vec<u8>), accept: &str) -> Vec<u8> {
    let path = format!("{}?dryRun=All", api.within("default").api(kind).resource_url());
    let request = http::Request::post(path).header(CONTENT_TYPE, media_type).header(ACCEPT, accept);
    let answer = api.client().send(request.body(body.into()).unwrap()).await.unwrap();
    let (status, body) = (answer.status(), answer.into_body().collect().await.unwrap().to_bytes());
    assert!(status.is_success(), "{kind}: {}", String::from_utf8_lossy(&body));
    body.into()
}

/// Between them they have every type that is not written in JSON as in protobuf.
fn samples() -> Vec<Value> {
    let container = json!({
        "name": "main", "image": "a", "args": ["", "é"], "env": [{"name": "EMPTY"}],
        "envFrom": [{"configMapRef": {"name": "a", "optional": false}}],
        "resources": {"limits": {"cpu": "250m", "memory": "1Gi"}},
        "livenessProbe": {"httpGet": {"port": "web"}}, "readinessProbe": {"tcpSocket": {"port": 80}},
        "securityContext": {"runAsUser": 0, "privileged": false},
    });
    let pod = json!({
        "containers": [container],
        "volumes": [{"name": "scratch", "emptyDir": {}}],
        "tolerations": [{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": -1}],
    });
    let (labels, selector) = (json!({"app": "a", "empty": ""}), json!({"matchLabels": {"app": "a"}}));
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let properties = json!({
        "ratio": {"type": "number", "minimum": 0, "maximum": 1.5, "default": 1, "enum": [1, 1.25]},
        "names": {"type": "array", "items": {"type": "string"}},
        "tags": {"type": "object", "additionalProperties": {"type": "string"}},
    });
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": properties}});
    let definition = json!({
        "group": "example.com", "scope": "Namespaced", "names": {"kind": "Sample", "plural": "samples"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}}],
    });
    vec![
        json!({"kind": "Deployment", "spec": {"replicas": 0, "selector": selector, "template": template}}),
        json!({"kind": "Secret", "data": {"binary": "AP8=", "empty": ""}, "immutable": false}),
        json!({"kind": "Service", "spec": {"clusterIP": "None", "ports": [{"port": 80, "targetPort": "web"}]}}),
        json!({"kind": "Lease", "spec": {"renewTime": "2026-01-05T09:30:12.402000Z", "leaseTransitions": 0}}),
        json!({"kind": "PodDisruptionBudget", "spec": {"maxUnavailable": 0, "selector": {}}}),
        json!({"kind": "Node", "spec": {"taints": [{"key": "a", "effect": "NoExecute", "timeAdded": "2026-01-05T09:30:12Z"}]}}),
        json!({"kind": "Role", "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]}),
        json!({"kind": "CustomResourceDefinition", "spec": definition}),
    ]
}

#[tokio::test]
async fn what_a_real_api_server_writes_as_protobuf_is_read_as_what_it_writes_as_json() {
    let (ns, cluster) = (Namespace::shared().await, Cluster::in_memory("demo"));
    ns.create_running(&cluster).await;
    let workload = ns.workload(&cluster).await;
    let content = |answer: Vec<u8>| {
        let mut object: Value = serde_json::from_slice(&answer).unwrap();
        json_patch::merge(&mut object, &json!({"metadata": null, "status": null}));
        object
    };

    for mut sample in samples() {
        let kind = sample.kind().to_owned();
        let name = if kind == "Service" { "sample" } else { "samples.example.com" };
        sample["metadata"] = json!({"name": name});
        let ask = async |accept| dry_run(&ns, &kind, (JSON, sample.to_string().into()), accept).await;
        let read = dry_run(&workload, &kind, (PROTOBUF, ask(PROTOBUF).await), JSON).await;
        assert_eq!(content(read), content(ask(JSON).await));
    }

    let nodes = workload.api("Node").list_metadata(&Default::default()).await.unwrap();
    assert_eq!(nodes.types.kind, "PartialObjectMetadataList");
    assert_eq!(nodes.items.len(), 1);
}

#[tokio::test]
async fn a_node_and_its_etcd_member_have_the_name_that_kubeadm_is_given() {
    let named = json!({"nodeRegistration": {"name": "Node-{{ ds.meta_data.hostname }}"}});
    let spec = json!({"spec": {"kubeadmConfigSpec": {"initConfiguration": named, "joinConfiguration": named}}});
    let (ns, cluster) = (Namespace::shared().await, Cluster::in_memory("demo").with("KubeadmControlPlane", spec));
    let first = ns.create_running(&cluster).await.remove(0);

    let verbose = json!({"spec": {"kubeadmConfigSpec": {"verbosity": 2}}});
    ns.patch("KubeadmControlPlane", &cluster.control_plane(), verbose).await;
    ns.wait_until_gone("Machine", first.name()).await;

    let second = ns.wait_for_machines(&cluster, 1).await.remove(0);
    ns.wait_for_condition("Machine", second.name(), "EtcdMemberHealthy").await;
    let nodes = ns.workload(&cluster).await.list("Node").await;
    assert_eq!(nodes.iter().map(Object::name).collect::<Vec<_>>(), [format!("node-{}", second.name())]);
    assert_eq!(ns.history(&cluster).of("member-removed"), [first.name()]);
}
