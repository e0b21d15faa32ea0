//! What a user does to a managed topology, which has a deployment, a pool, health checks and an add-on.

use crate::scenario::{NEW_VERSION, Size, User};
use crate::support::addons::small_addon;
use crate::support::{Class, Cluster, Object, Part, json};

/// One control-plane Machine, and a worker each in the deployment and the pool.
pub const SIZE: Size = (1, 2);

/// The workers' templates depend on the version, so that an upgrade also rotates them.
pub fn cluster(plain: Cluster) -> Cluster {
    let class = Class::in_memory("class");
    let command = json!({"template": "['echo {{ .builtin.machineDeployment.version }}']"});
    let operation = json!({"op": "add", "path": "/spec/template/spec/preKubeadmCommands", "valueFrom": command});
    let mut definition = class.definition(Part::Bootstrap, json!([operation]));
    json_patch::merge(&mut definition, &json!({"selector": {"matchResources": {"machinePoolClass": null}}}));
    let checked = json!({"healthCheck": {"checks": {"nodeStartupTimeoutSeconds": 3600}}});
    let class = class
        .patch(json!({"name": "version", "definitions": [definition]}))
        .with_spec(json!({"controlPlane": checked}))
        .with_deployment_class(checked);
    plain.of_class(&class).workers(1).pool(1)
}

impl User<'_> {
    pub async fn create_topology(&self) {
        for object in small_addon() {
            self.apply(&object).await;
        }
        self.create(SIZE).await;
        self.ns.wait_for_condition("ClusterResourceSet", "addon", "ResourcesApplied").await;
    }

    pub async fn upgrade_topology(&self) {
        let old = self.ns.machines(&self.cluster).await;
        self.change("Cluster", self.cluster.name(), json!({"spec": {"topology": {"version": NEW_VERSION}}})).await;
        self.wait_for(SIZE, &old).await;
    }

    /// The templates, the Cluster and the add-on all at once, as `kubectl delete -f` does. The class follows them,
    /// since it cannot be deleted before its Cluster is.
    pub async fn delete_topology(&self) {
        let objects = self.cluster.objects().into_iter().chain(small_addon());
        let (class, others): (Vec<_>, Vec<_>) = objects.partition(|object| object.kind() == "ClusterClass");
        for object in others.into_iter().chain(class) {
            self.delete(object.kind(), object.name()).await;
        }
        self.ns.wait_until_gone("Cluster", self.cluster.name()).await;
        self.ns.wait_for("the garbage collector", async || self.ns.everything().await.is_empty()).await;
    }
}
