//! Patches to kubeadm's static pods and to CoreDNS, which take the waits out of a control plane's start.

use serde_json::{Value, json};

use crate::render::shell::quote;

const DIRECTORY: &str = "/run/kubeadm/capdock-patches";
const COMPONENTS: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

/// Points a control plane's configuration at the patches, unless the user has their own, or a time limit that ours
/// would override. Tells whether it has.
pub(super) fn refer(own: &mut Value, limit_is_set: bool) -> bool {
    let is_control_plane = own["kind"] == "InitConfiguration" || !own["controlPlane"].is_null();
    let wanted = is_control_plane && !limit_is_set && own["patches"]["directory"].is_null();
    if wanted {
        own["patches"] = json!({"directory": DIRECTORY});
    }
    wanted
}

/// The commands that write the patches.
pub(super) fn script() -> String {
    // kubeadm allows as long in all, but looks only every ten seconds, and the pod is not Ready until it has.
    let probe = json!({"initialDelaySeconds": 0, "periodSeconds": 1, "failureThreshold": 250});
    let probes = COMPONENTS.map(|name| {
        (format!("{name}+strategic"), json!({"spec": {"containers": [{"name": name, "startupProbe": probe}]}}))
    });
    // Every Node waits for the controller manager. Its first bid for the lease comes before the API server allows it,
    // and at its default rate it then takes seconds to start. The flags go first, so that the user's own win.
    let first = |flag| json!({"op": "add", "path": "/spec/containers/0/command/1", "value": flag});
    let retry = "--leader-elect-retry-period=500ms";
    let rates = ["--kube-api-qps=500", "--kube-api-burst=1000", retry].map(first);

    // A kubelet that has just started delays a pod's first probe by up to a period, which for CoreDNS is ten seconds.
    // The threshold keeps the time that it may fail for. kubeadm before 1.31 skips this patch.
    let ready = json!({"periodSeconds": 1, "failureThreshold": 30});
    let dns = json!({"spec": {"template": {"spec": {"containers": [{"name": "coredns", "readinessProbe": ready}]}}}});

    let more = [
        ("kube-controller-manager+json", json!(rates)),
        ("kube-scheduler+json", json!([first(retry)])),
        ("corednsdeployment+strategic", dns),
    ];
    let files = probes.into_iter().chain(more.map(|(name, patch)| (name.to_owned(), patch)));
    let writes =
        files.map(|(name, patch)| format!("printf '%s\\n' {} >{DIRECTORY}/{name}.json", quote(&patch.to_string())));
    [format!("mkdir -p {DIRECTORY}")].into_iter().chain(writes).collect::<Vec<_>>().join("\n")
}
