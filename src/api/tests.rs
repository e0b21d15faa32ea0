//! Tests that the types and their schemas agree.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::schema::Kind;
use super::{addons, bootstrap, control_plane, core, crds, infrastructure};

/// A value in which every field of the schema is present. With `zeros`, numbers and flags are at their Rust defaults.
fn example(schema: &JSONSchemaProps, zeros: bool) -> Value {
    if let Some(choices) = &schema.enum_ {
        return if zeros { choices.first() } else { choices.last() }.unwrap().0.clone();
    }
    match (schema.type_.as_deref(), schema.format.as_deref(), &schema.items, &schema.additional_properties) {
        (_, _, Some(JSONSchemaPropsOrArray::Schema(item)), _) => json!([example(item, zeros)]),
        (_, _, _, Some(JSONSchemaPropsOrBool::Schema(value))) => json!({"key": example(value, zeros)}),
        (Some("object"), ..) => {
            schema.properties.iter().flatten().map(|(name, field)| (name.clone(), example(field, zeros))).collect()
        }
        (_, Some("date-time"), ..) => json!("2030-01-02T03:04:05Z"),
        (Some("string"), ..) => json!("text"),
        (Some("boolean"), ..) => json!(!zeros),
        _ => json!(i32::from(!zeros)),
    }
}

fn schema_of(crd: super::CustomResourceDefinition) -> JSONSchemaProps {
    crd.spec.versions[0].schema.clone().unwrap().open_api_v3_schema.unwrap()
}

fn assert_survives<K: Kind + Serialize + DeserializeOwned>(mut object: Value) {
    json_patch::merge(&mut object, &json!({"apiVersion": K::API_VERSION, "kind": K::KIND, "metadata": {}}));
    let back = serde_json::to_value(K::deserialize(&object).unwrap()).unwrap();
    assert_eq!(json_patch::diff(&object, &back).0, [], "{}", K::KIND);
}

#[test]
fn every_field_of_every_schema_survives_a_round_trip() {
    fn check<K: Kind + Serialize + DeserializeOwned>() {
        for zeros in [false, true] {
            assert_survives::<K>(example(&schema_of(K::crd()), zeros));
        }
    }
    check::<core::Cluster>();
    check::<core::ClusterClass>();
    check::<core::Machine>();
    check::<core::MachineSet>();
    check::<core::MachineDeployment>();
    check::<core::MachinePool>();
    check::<core::MachineDrainRule>();
    check::<core::MachineHealthCheck>();
    check::<addons::ClusterResourceSet>();
    check::<addons::ClusterResourceSetBinding>();
    check::<bootstrap::KubeadmConfig>();
    check::<control_plane::KubeadmControlPlane>();
    check::<control_plane::KubeadmControlPlaneTemplate>();
    check::<super::extension::ExtensionConfig>();
    check::<infrastructure::DockerCluster>();
    check::<infrastructure::DockerMachine>();
    check::<infrastructure::DockerMachinePool>();
    check::<infrastructure::DevMachinePool>();
    check::<infrastructure::DevCluster>();
    check::<infrastructure::DevMachineTemplate>();
}

#[test]
fn what_is_empty_on_purpose_stays_and_what_is_absent_is_not_invented() {
    let join = json!({"controlPlane": {}, "nodeRegistration": {"taints": []}});
    assert_survives::<bootstrap::KubeadmConfig>(json!({"spec": {"joinConfiguration": join}}));
    assert_survives::<bootstrap::KubeadmConfig>(json!({}));
    assert_survives::<infrastructure::DevMachine>(json!({"spec": {"backend": {"inMemory": {}}}}));
    assert_survives::<infrastructure::DockerMachineTemplate>(json!({"spec": {"template": {"spec": {}}}}));
}

#[test]
fn kubectl_explain_has_words_for_every_field() {
    fn check(schema: &JSONSchemaProps, path: &str) {
        for (name, field) in schema.properties.iter().flatten().filter(|(name, _)| *name != "metadata") {
            assert!(field.description.as_ref().is_some_and(|text| text.ends_with('.')), "{path}.{name}");
            check(field, &format!("{path}.{name}"));
        }
        if let Some(JSONSchemaPropsOrArray::Schema(item)) = &schema.items {
            check(item, path);
        }
    }
    for crd in crds() {
        let kind = crd.spec.names.kind.clone();
        check(&schema_of(crd), &kind);
    }
}

#[test]
fn debug_output_shows_no_token() {
    let token = json!({"spec": {"joinConfiguration": {"discovery": {"bootstrapToken": {"token": "hunter2"}}}}});
    let config: bootstrap::KubeadmConfig = serde_json::from_value(token).unwrap();
    assert!(!format!("{config:?}").contains("hunter2"));
}
