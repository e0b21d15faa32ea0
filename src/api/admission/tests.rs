//! Defaults and rules, as the webhooks see them: JSON in, JSON or field paths out.

use serde_json::{Value, json};

use super::{Admit, Related, Write, defaulted, refusals};
use crate::api::bootstrap::KubeadmConfig;
use crate::api::control_plane::{KubeadmControlPlane, KubeadmControlPlaneTemplate};
use crate::api::core::{Cluster, Machine, MachineDeployment, MachineDrainRule, MachineHealthCheck, MachineSet};
use crate::api::infrastructure::{DevCluster, DevMachine, DockerCluster, DockerMachine, DockerMachineTemplate};

/// A valid object of one kind, to try merge patches on.
struct Example {
    object: Value,
    defaulted: fn(&Write<'_>, &Related) -> Value,
    refusals: fn(&Write<'_>, &Related) -> Vec<super::FieldError>,
}

impl Example {
    fn of<K: Admit>(spec: Value) -> Self {
        let object = json!({"metadata": {"name": "demo"}, "spec": spec});
        Self { object, defaulted: defaulted::<K>, refusals: refusals::<K> }
    }

    fn with(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.object, &patch);
        self
    }

    /// The object as it would be stored, or the fields that are refused.
    fn write(&self, old: Option<&Value>, patch: &Value, dry_run: bool) -> Result<Value, Vec<String>> {
        let mut object = old.unwrap_or(&self.object).clone();
        json_patch::merge(&mut object, patch);
        let object = (self.defaulted)(&Write { object: &object, old, dry_run }, &Related::default());
        let refusals = (self.refusals)(&Write { object: &object, old, dry_run }, &Related::default());
        if refusals.is_empty() { Ok(object) } else { Err(refusals.into_iter().map(|it| it.field).collect()) }
    }

    fn create(&self, spec: Value) -> Result<Value, Vec<String>> {
        self.write(None, &json!({"spec": spec}), false)
    }

    fn update(&self, spec: Value) -> Result<Value, Vec<String>> {
        self.write(Some(&self.create(json!({})).unwrap()), &json!({"spec": spec}), false)
    }

    /// Each spec patch is refused for just the one field, which is given from `spec` down.
    #[track_caller]
    fn refuses(&self, write: fn(&Self, Value) -> Result<Value, Vec<String>>, cases: &[(Value, &str)]) {
        for (spec, field) in cases {
            assert_eq!(write(self, spec.clone()), Err(vec![format!("spec.{field}")]), "{spec}");
        }
    }
}

fn reference(kind: &str) -> Value {
    json!({"apiGroup": "example.com", "kind": kind, "name": "demo"})
}

fn machine_spec() -> Value {
    json!({"clusterName": "dev", "bootstrap": {"dataSecretName": "data"}, "infrastructureRef": reference("Host")})
}

fn cluster() -> Example {
    Example::of::<Cluster>(
        json!({"infrastructureRef": reference("DockerCluster"), "controlPlaneRef": reference("Plane")}),
    )
}

fn deployment() -> Example {
    Example::of::<MachineDeployment>(json!({"clusterName": "dev", "template": {"spec": machine_spec()}}))
}

fn control_plane() -> Example {
    let template = json!({"spec": {"infrastructureRef": reference("Host")}});
    Example::of::<KubeadmControlPlane>(json!({"version": "1.33.4", "machineTemplate": template}))
}

fn in_cluster_configuration(settings: Value) -> Value {
    json!({"kubeadmConfigSpec": {"clusterConfiguration": settings}})
}

#[test]
fn a_deployment_gets_a_count_a_selector_and_a_strategy() {
    let stored = deployment().create(json!({"template": {"spec": {"version": "1.34.3"}}})).unwrap();

    let labels = json!({"cluster.x-k8s.io/cluster-name": "dev", "cluster.x-k8s.io/deployment-name": "demo"});
    let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    let spec = &stored["spec"];
    assert_eq!(stored["metadata"]["labels"], json!({"cluster.x-k8s.io/cluster-name": "dev"}));
    assert_eq!((&spec["replicas"], &spec["rollout"]["strategy"]), (&json!(1), &strategy));
    assert_eq!((&spec["selector"]["matchLabels"], &spec["template"]["metadata"]["labels"]), (&labels, &labels));
    assert_eq!(spec["template"]["spec"]["version"], "v1.34.3");
}

#[test]
fn a_strategy_without_a_type_is_a_rolling_update() {
    let stored = deployment().create(json!({"rollout": {"strategy": {"rollingUpdate": {"maxSurge": 3}}}})).unwrap();
    assert_eq!(stored["spec"]["rollout"]["strategy"]["type"], "RollingUpdate");
}

#[test]
fn defaulting_leaves_all_else_as_it_was_sent() {
    let sent = json!({
        "rollout": {"after": "2030-01-01T01:00:00.5+01:00"},
        "template": {"spec": {"deletion": {}, "taints": [{"key": "no-effect"}]}},
    });
    let stored = deployment().create(sent.clone()).unwrap();
    for pointer in ["/rollout/after", "/template/spec/deletion", "/template/spec/taints"] {
        assert_eq!(stored["spec"].pointer(pointer), sent.pointer(pointer));
    }
}

#[test]
fn under_an_autoscaler_the_count_stays_within_its_bounds() {
    let bounded = |min: &str, max: &str| {
        let key = |end| format!("cluster.x-k8s.io/cluster-api-autoscaler-node-group-{end}-size");
        json!({"metadata": {"annotations": {key("min"): min, key("max"): max}}, "spec": {"replicas": null}})
    };
    let example = deployment();
    let five = example.create(json!({"replicas": 5})).unwrap();
    for (old, min, max, want) in
        [(None, "2", "9", 2), (Some(&five), "2", "9", 5), (Some(&five), "6", "9", 6), (Some(&five), "1", "3", 3)]
    {
        assert_eq!(example.write(old, &bounded(min, max), false).unwrap()["spec"]["replicas"], want);
    }
    for min in ["two", "10"] {
        assert!(example.write(None, &bounded(min, "9"), false).unwrap_err()[0].ends_with("min-size"));
    }
}

#[test]
fn a_set_with_a_long_name_selects_by_its_hash() {
    let set = Example::of::<MachineSet>(json!({"clusterName": "dev", "template": {"spec": machine_spec()}}));
    let stored = set.with(json!({"metadata": {"name": "a".repeat(80)}})).create(json!({})).unwrap();
    assert!(
        stored["spec"]["selector"]["matchLabels"]["cluster.x-k8s.io/set-name"].as_str().unwrap().starts_with("hash_")
    );
}

#[test]
fn a_deployment_that_could_not_work_is_refused() {
    let pace = |pace| json!({"rollout": {"strategy": {"rollingUpdate": pace}}});
    deployment().refuses(
        Example::create,
        &[
            (json!({"selector": {"matchLabels": {"tier": "web"}}}), "template.metadata.labels"),
            (
                json!({"selector": {"matchExpressions": [{"key": "a", "operator": "NotIn", "values": []}]}}),
                "selector.matchExpressions[0].values",
            ),
            (json!({"template": {"metadata": {"labels": {"a b": ""}}}}), "template.metadata.labels"),
            (json!({"template": {"spec": {"clusterName": "other"}}}), "template.spec.clusterName"),
            (json!({"template": {"spec": {"version": "1.34"}}}), "template.spec.version"),
            (json!({"template": {"spec": {"bootstrap": {"dataSecretName": null}}}}), "template.spec.bootstrap"),
            (json!({"machineNaming": {"template": "fixed"}}), "machineNaming.template"),
            (json!({"machineNaming": {"template": "A_{{ .random }}"}}), "machineNaming.template"),
            (json!({"remediation": {"maxInFlight": "3"}}), "remediation.maxInFlight"),
            (pace(json!({"maxSurge": "0%", "maxUnavailable": "0%"})), "rollout.strategy.rollingUpdate"),
            (pace(json!({"maxSurge": -1})), "rollout.strategy.rollingUpdate.maxSurge"),
        ],
    );
}

#[test]
fn a_machine_keeps_its_cluster_and_takes_no_reserved_taint() {
    let machine = Example::of::<Machine>(machine_spec());
    let tainted = |key: &str| json!({"taints": [{"key": key, "effect": "NoSchedule", "propagation": "Always"}]});
    machine.refuses(
        Example::update,
        &[
            (json!({"clusterName": "other"}), "clusterName"),
            (tainted("node.kubernetes.io/not-ready"), "taints[0].key"),
            (tainted("node-role.kubernetes.io/control-plane"), "taints[0].key"),
        ],
    );

    assert!(machine.create(tainted("node.kubernetes.io/out-of-service")).is_ok());
    let control_plane = machine.with(json!({"metadata": {"labels": {"cluster.x-k8s.io/control-plane": ""}}}));
    assert!(control_plane.create(tainted("node-role.kubernetes.io/control-plane")).is_ok());
}

#[test]
fn a_cluster_keeps_its_references_and_has_sound_ranges() {
    let pods = |range: &str| json!({"clusterNetwork": {"pods": {"cidrBlocks": [range]}}});
    cluster().refuses(
        Example::update,
        &[
            (json!({"controlPlaneRef": null}), "controlPlaneRef"),
            (pods("10.0.0.0"), "clusterNetwork.pods.cidrBlocks[0]"),
            (pods("10.010.0.0/16"), "clusterNetwork.pods.cidrBlocks[0]"),
        ],
    );
}

#[test]
fn ignition_refuses_what_it_cannot_express() {
    Example::of::<KubeadmConfig>(json!({"format": "ignition"})).refuses(
        Example::create,
        &[
            (json!({"format": null, "ignition": {"containerLinuxConfig": {"strict": true}}}), "format"),
            (json!({"bootCommands": ["true"]}), "bootCommands"),
            (json!({"files": [{"path": "/a", "encoding": "gzip"}]}), "files[0].encoding"),
        ],
    );
}

#[test]
fn a_name_is_refused_if_a_container_could_not_have_it_as_a_host_name() {
    let named =
        |example: Example, length| example.with(json!({"metadata": {"name": "a".repeat(length)}})).create(json!({}));
    let on_docker = || {
        deployment()
            .with(json!({"spec": {"template": {"spec": {"infrastructureRef": reference("DockerMachineTemplate")}}}}))
    };

    assert!(named(cluster(), 58).is_ok() && named(on_docker(), 47).is_ok() && named(deployment(), 63).is_ok());
    assert_eq!(named(cluster(), 59).unwrap_err(), ["metadata.name"]);
    assert_eq!(named(on_docker(), 48).unwrap_err(), ["metadata.name"]);
}

#[test]
fn what_is_already_wrong_does_not_block_an_edit() {
    let example = Example::of::<Machine>(machine_spec()).with(json!({"spec": {"version": "latest"}}));
    let edit = |spec| example.write(Some(&example.object), &json!({"spec": spec}), false);

    assert!(edit(json!({"deletion": {"nodeDrainTimeoutSeconds": 1}})).is_ok());
    assert_eq!(edit(json!({"version": "stable"})).unwrap_err(), ["spec.version"]);
}

#[test]
fn a_value_that_the_controllers_could_not_read_is_never_stored() {
    assert!(deployment().create(json!({"rollout": {"after": "9999-12-31T23:59:59Z"}})).is_err());
}

#[test]
fn health_checks_and_drain_rules_must_make_sense() {
    let check =
        Example::of::<MachineHealthCheck>(json!({"clusterName": "dev", "selector": {"matchLabels": {"a": "b"}}}));
    let circular = json!([{"type": "Ready", "status": "False", "timeoutSeconds": 0}]);
    assert_eq!(check.create(json!({})).unwrap()["spec"]["checks"]["nodeStartupTimeoutSeconds"], 600);
    check.refuses(
        Example::create,
        &[
            (json!({"selector": {"matchLabels": null}}), "selector"),
            (json!({"selector": {"matchLabels": {"cluster.x-k8s.io/cluster-name": "other"}}}), "selector"),
            (json!({"checks": {"nodeStartupTimeoutSeconds": 29}}), "checks.nodeStartupTimeoutSeconds"),
            (json!({"checks": {"unhealthyMachineConditions": circular}}), "checks.unhealthyMachineConditions[0].type"),
        ],
    );
    Example::of::<MachineDrainRule>(json!({"drain": {"behavior": "Skip"}})).refuses(
        Example::create,
        &[
            (json!({"drain": {"order": 0}}), "drain.order"),
            (json!({"pods": [{"selector": {}}, {"selector": {}}]}), "pods"),
        ],
    );
}

#[test]
fn a_kubeadm_config_is_refused_where_it_is_ambiguous() {
    let secret = json!({"secret": {"name": "a", "key": "b"}});
    let twice = json!([{"name": "v", "value": "1"}, {"name": "v", "value": "2"}]);
    Example::of::<KubeadmConfig>(json!({})).refuses(
        Example::create,
        &[
            (json!({"files": [{"path": "/a", "content": "a", "contentFrom": secret}]}), "files[0]"),
            (json!({"files": [{"path": "/a"}, {"path": "/a"}]}), "files[1].path"),
            (json!({"users": [{"name": "a", "passwd": "b", "passwdFrom": secret}]}), "users[0]"),
            (json!({"diskSetup": {"partitions": [{"device": "/dev/vdb"}]}}), "diskSetup.partitions[0]"),
            (
                json!({"clusterConfiguration": {"scheduler": {"extraArgs": twice}}}),
                "clusterConfiguration.scheduler.extraArgs",
            ),
            (
                json!({"initConfiguration": {"bootstrapTokens": [{"token": "abc.def"}]}}),
                "initConfiguration.bootstrapTokens[0].token",
            ),
        ],
    );
}

#[test]
fn a_surge_with_the_stray_quote_of_upstreams_class_is_no_surge() {
    let spec = json!({"replicas": 3, "rollout": {"strategy": {"rollingUpdate": {"maxSurge": "0\""}}}});
    let stored: KubeadmControlPlane = serde_json::from_value(control_plane().create(spec).unwrap()).unwrap();
    assert_eq!(stored.spec.max_surge(), 0);
}

#[test]
fn a_control_plane_changes_only_in_ways_that_a_rollout_can_follow() {
    let plane =
        control_plane().with(json!({"spec": in_cluster_configuration(json!({"dns": {"imageTag": "v1.12.1"}}))}));
    let external = json!({"endpoints": ["https://etcd"], "caFile": "a", "certFile": "b", "keyFile": "c"});
    plane.refuses(
        Example::update,
        &[
            (json!({"version": "v1.35.0-rc.1"}), "version"),
            (
                json!({"rollout": {"strategy": {"rollingUpdate": {"maxSurge": "50%"}}}}),
                "rollout.strategy.rollingUpdate.maxSurge",
            ),
            (
                in_cluster_configuration(json!({"certificatesDir": "/pki"})),
                "kubeadmConfigSpec.clusterConfiguration.certificatesDir",
            ),
            (
                in_cluster_configuration(json!({"etcd": {"external": external}})),
                "kubeadmConfigSpec.clusterConfiguration.etcd.external",
            ),
            (
                in_cluster_configuration(json!({"dns": {"imageTag": "v1.11.3"}})),
                "kubeadmConfigSpec.clusterConfiguration.dns.imageTag",
            ),
        ],
    );
    assert!(plane.update(json!({"version": "v1.34.3"})).is_ok());
}

#[test]
fn a_template_may_be_respelled_but_not_changed() {
    let holding = |spec| json!({"template": {"spec": spec}});
    let machines = Example::of::<DockerMachineTemplate>(holding(json!({"bootstrapTimeout": "2m"})));
    let planes = Example::of::<KubeadmControlPlaneTemplate>(holding(json!({"remediation": {"maxRetry": 1}})));

    assert!(machines.update(holding(json!({"bootstrapTimeout": "120s"}))).is_ok());
    assert!(planes.update(holding(json!({"kubeadmConfigSpec": {"format": "cloud-config"}}))).is_ok());
    machines.refuses(Example::update, &[(holding(json!({"bootstrapTimeout": "3m"})), "template.spec")]);
    planes.refuses(Example::update, &[(holding(json!({"remediation": {"maxRetry": 2}})), "template.spec")]);
}

#[test]
fn a_topology_controller_may_try_out_an_edit_of_a_machine_template() {
    let example = Example::of::<DockerMachineTemplate>(json!({"template": {"spec": {}}}));
    let edit = json!({
        "metadata": {"annotations": {"topology.cluster.x-k8s.io/dry-run": ""}},
        "spec": {"template": {"spec": {"customImage": "node"}}},
    });
    assert!(example.write(Some(&example.object), &edit, true).is_ok());
    assert!(example.write(Some(&example.object), &edit, false).is_err());
}

#[test]
fn the_image_of_a_machine_changes_only_in_an_update_in_place() {
    let marked = json!({"annotations": {crate::api::keys::annotation::UPDATE_IN_PROGRESS: ""}});
    let image = json!({"customImage": "node"});
    let (docker, dev) = (Example::of::<DockerMachine>(json!({})), Example::of::<DevMachine>(json!({})));
    for (example, spec) in [(docker, image.clone()), (dev, json!({"backend": {"docker": image}}))] {
        assert!(example.update(spec.clone()).is_err());
        assert!(example.with(json!({"metadata": marked})).update(spec).is_ok());
    }
}

#[test]
fn infrastructure_defaults_to_docker_and_keeps_its_backend_once_provisioned() {
    let stored = Example::of::<DevCluster>(json!({})).create(json!({})).unwrap();
    assert_eq!(stored["spec"], json!({"backend": {"docker": {}}, "controlPlaneEndpoint": {"port": 6443}}));

    let unsorted = json!({"failureDomains": [{"name": "b"}, {"name": "a"}]});
    Example::of::<DockerCluster>(json!({})).refuses(Example::create, &[(unsorted, "failureDomains")]);
    Example::of::<DevMachine>(json!({"providerID": "docker:////demo"})).refuses(
        Example::update,
        &[
            (json!({"backend": {"docker": null, "inMemory": {}}}), "backend"),
            (json!({"backend": {"docker": {"customImage": "node"}}}), "backend.docker.customImage"),
            (json!({"backend": {"docker": {"bootstrapTimeout": "5"}}}), "backend.docker.bootstrapTimeout"),
        ],
    );
}
