//! The rules by which labels and annotations flow from a class and a topology down to the Nodes.

use crate::support::*;

const NODE_PREFIX: &str = "node.cluster.x-k8s.io/";

/// Stands for a value that is a time, a hash or a count.
const ANY: &str = "*";

/// A label and an annotation that tell where they came from. Nodes take keys with their prefix.
pub fn marks(origin: &str) -> Value {
    let entry = |value| json!({format!("{NODE_PREFIX}{origin}"): value});
    json!({"labels": entry("label"), "annotations": entry("annotation")})
}

/// Waits until each object has exactly the labels, annotations and selector that the rules give it.
pub async fn assert_propagated(ns: &Namespace, cluster: &Cluster) {
    let faults = async || {
        let mut audit = Audit { objects: ns.everything().await, faults: Vec::new() };
        audit.cluster(&ns.workload(cluster).await.list("Node").await);
        audit.faults
    };
    ns.goes_quiet().await;
    ns.wait_for_none("labels and annotations to follow the rules", faults).await;
}

/// One look at a namespace that holds a class and a Cluster with one deployment.
struct Audit {
    objects: Vec<Value>,
    faults: Vec<String>,
}

impl Audit {
    fn cluster(&mut self, nodes: &[Value]) {
        let (cluster, class) = (self.all("Cluster").remove(0), self.all("ClusterClass").remove(0));
        let (topology, class) = (&cluster["spec"]["topology"], &class["spec"]);
        let owned =
            labels(json!({"cluster.x-k8s.io/cluster-name": cluster.name(), "topology.cluster.x-k8s.io/owned": ""}));

        let template = self.find(&class["infrastructure"]["templateRef"]);
        self.expect(&self.find(&cluster["spec"]["infrastructureRef"]), "/metadata", &[&owned, &cloned(&template)]);
        let plane = self.find(&cluster["spec"]["controlPlaneRef"]);
        self.control_plane(&plane, &class["controlPlane"], &topology["controlPlane"], &owned);
        let entries = [class, topology].map(|spec| &spec["workers"]["machineDeployments"][0]);
        self.deployment(entries[0], entries[1], &owned);
        self.nodes(nodes);
    }

    fn control_plane(&mut self, plane: &Value, class: &Value, topology: &Value, owned: &Value) {
        let template = self.find(&class["templateRef"]);
        let given = union(&[owned, &class["metadata"], &topology["metadata"]]);
        let passed = union(&[&given, &template["spec"]["template"]["spec"]["machineTemplate"]["metadata"]]);
        self.expect(plane, "/metadata", &[&given, &cloned(&template)]);
        self.expect(plane, "/spec/machineTemplate/metadata", &[&passed]);
        let reference = &plane["spec"]["machineTemplate"]["spec"]["infrastructureRef"];
        let infrastructure = self.copy(reference, &class["machineInfrastructure"], owned);

        let role = json!({"cluster.x-k8s.io/control-plane": "", "cluster.x-k8s.io/control-plane-name": plane.name()});
        let passed = union(&[&passed, &labels(role)]);
        let hook = annotations(json!({"pre-terminate.delete.hook.machine.cluster.x-k8s.io/kcp-cleanup": ""}));
        let expiry = annotations(json!({"machine.cluster.x-k8s.io/certificates-expiry": ANY}));
        for machine in self.owned_by(plane, "Machine") {
            self.expect(&machine, "/metadata", &[&passed, &hook]);
            self.parts(&machine, &passed, &cloned(&infrastructure), &expiry);
        }
    }

    fn deployment(&mut self, class: &Value, topology: &Value, owned: &Value) {
        let deployment = self.all("MachineDeployment").remove(0);
        let owned = union(&[owned, &labels(json!({"topology.cluster.x-k8s.io/deployment-name": topology["name"]}))]);
        let given = union(&[&owned, &class["metadata"], &topology["metadata"]]);
        let revision = annotations(json!({"machinedeployment.clusters.x-k8s.io/revision": ANY}));
        self.expect(&deployment, "/metadata", &[&given, &revision]);
        self.expect(&deployment, "/spec/template/metadata", &[&given]);
        self.compare(&deployment, "/spec/selector/matchLabels", &owned["labels"]);
        let spec = &deployment["spec"]["template"]["spec"];
        let infrastructure = self.copy(&spec["infrastructureRef"], &class["infrastructure"], &owned);
        let bootstrap = self.copy(&spec["bootstrap"]["configRef"], &class["bootstrap"], &owned);

        let hash = labels(json!({"machine-template-hash": ANY}));
        let member = labels(json!({"cluster.x-k8s.io/deployment-name": deployment.name()}));
        let counts = annotations(json!({
            "machinedeployment.clusters.x-k8s.io/desired-replicas": "1",
            "machinedeployment.clusters.x-k8s.io/max-replicas": ANY,
            "cluster.x-k8s.io/disable-machine-create": "false",
        }));
        for set in self.owned_by(&deployment, "MachineSet") {
            self.expect(&set, "/metadata", &[&given, &hash, &member, &revision, &counts]);
            self.expect(&set, "/spec/template/metadata", &[&given, &hash]);
            self.compare(&set, "/spec/selector/matchLabels", &union(&[&owned, &hash])["labels"]);
            let passed = union(&[&given, &hash, &member, &labels(json!({"cluster.x-k8s.io/set-name": set.name()}))]);
            for machine in self.owned_by(&set, "Machine") {
                self.expect(&machine, "/metadata", &[&passed]);
                self.parts(&machine, &passed, &cloned(&infrastructure), &cloned(&bootstrap));
            }
        }
    }

    /// Checks and returns the Cluster's own copy of a class's template.
    fn copy(&mut self, reference: &Value, class: &Value, owned: &Value) -> Value {
        let (copy, original) = (self.find(reference), self.find(&class["templateRef"]));
        self.expect(&copy, "/metadata", &[owned, &original["metadata"], &origin(&original)]);
        self.expect(&copy, "/spec/template/metadata", &[&original["spec"]["template"]["metadata"]]);
        copy
    }

    fn parts(&mut self, machine: &Value, passed: &Value, infrastructure: &Value, bootstrap: &Value) {
        self.expect(&self.find(&machine["spec"]["infrastructureRef"]), "/metadata", &[passed, infrastructure]);
        self.expect(&self.find(&machine["spec"]["bootstrap"]["configRef"]), "/metadata", &[passed, bootstrap]);
    }

    fn nodes(&mut self, nodes: &[Value]) {
        for machine in self.all("Machine") {
            let node = nodes.iter().find(|node| node.name() == machine.text("/status/nodeRef/name"));
            let synced = |object: &Value| {
                ["/metadata/labels", "/metadata/annotations"]
                    .map(|at| entries(object, at, |key| key.starts_with(NODE_PREFIX)))
            };
            if node.map(synced) != Some(synced(&machine)) {
                self.faults.push(format!("the Node of {} has {:?}", machine.name(), node.map(synced)));
            }
        }
    }

    fn expect(&mut self, object: &Value, at: &str, sources: &[&Value]) {
        for (map, wanted) in union(sources).as_object().unwrap() {
            self.compare(object, &format!("{at}/{map}"), wanted);
        }
    }

    fn compare(&mut self, object: &Value, at: &str, wanted: &Value) {
        let mut found = entries(object, at, |_| true);
        for (_, value) in found.iter_mut().filter(|(key, _)| wanted[key.as_str()] == ANY) {
            *value = ANY.into();
        }
        let difference = json_patch::diff(&found.into(), wanted);
        if !difference.is_empty() {
            self.faults.push(format!("{} {} {at} needs {difference}", object.kind(), object.name()));
        }
    }

    fn all(&self, kind: &str) -> Vec<Value> {
        self.objects.iter().filter(|object| object.kind() == kind).cloned().collect()
    }

    fn find(&self, reference: &Value) -> Value {
        self.all(reference.kind()).into_iter().find(|object| object.name() == reference["name"]).unwrap_or_default()
    }

    fn owned_by(&mut self, owner: &Value, kind: &str) -> Vec<Value> {
        let mut owned = self.all(kind);
        owned.retain(|object| object.text("/metadata/ownerReferences/0/uid") == owner.uid());
        if owned.is_empty() {
            self.faults.push(format!("{} {} has no {kind}", owner.kind(), owner.name()));
        }
        owned
    }
}

fn entries(object: &Value, at: &str, keep: impl Fn(&str) -> bool) -> serde_json::Map<String, Value> {
    let mut found = object.pointer(at).and_then(Value::as_object).cloned().unwrap_or_default();
    found.retain(|key, _| keep(key));
    found
}

fn labels(labels: Value) -> Value {
    json!({"labels": labels})
}

fn annotations(annotations: Value) -> Value {
    json!({"annotations": annotations})
}

fn union(sources: &[&Value]) -> Value {
    let all = |at| sources.iter().flat_map(|source| entries(source, at, |_| true)).collect::<Value>();
    json!({"labels": all("/labels"), "annotations": all("/annotations")})
}

fn origin(template: &Value) -> Value {
    let group = template.text("/apiVersion").split('/').next().unwrap();
    annotations(json!({
        "cluster.x-k8s.io/cloned-from-name": template.name(),
        "cluster.x-k8s.io/cloned-from-groupkind": format!("{}.{group}", template.kind()),
    }))
}

/// What an object takes from the template that it is made from.
fn cloned(template: &Value) -> Value {
    union(&[&template["spec"]["template"]["metadata"], &origin(template)])
}
