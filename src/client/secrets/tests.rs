use serde_json::json;

use super::*;
use crate::api::KINDS;

const SECRET: &str = "Hunter2-canary";

fn shown(mut object: Value) -> (Value, Filter) {
    let mut secrets = Secrets::default();
    secrets.take_from(&mut object, ConfigMaps::Withheld);
    let filter = Filter::from(secrets);
    filter.object(&mut object);
    (object, filter)
}

/// Each `%` of the object is a secret, and all else is safe.
#[track_caller]
fn assert_withholds(object: Value) {
    let with = |text: &str| serde_json::from_str::<Value>(&object.to_string().replace('%', text)).unwrap();
    let (found, filter) = shown(with(SECRET));
    assert_eq!(found, with(REDACTED));
    assert_eq!(filter.text(&format!("I was given {SECRET}.")), "I was given <redacted>.");
}

#[test]
fn a_pod_loses_all_that_its_author_made_up_wherever_it_stands() {
    let containers = [
        json!({"env": [{"name": "DB_PASS", "value": "%"}, {"name": "PORT", "value": "8080"}]}),
        json!({"env": [{"name": "X", "value": "%"}, {"name": "Y", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}}]}),
        json!({"command": ["redis-server", "--requirepass", "%", "--dir=/var/lib/redis"], "args": ["%", "--x=%"]}),
        json!({"args": ["-c", "cd /tmp && A=% connect -v %"]}),
        json!({"livenessProbe": {"httpGet": {"path": "/up", "port": 80, "httpHeaders": [{"name": "X-A", "value": "%"}]}}}),
        json!({"readinessProbe": {"httpGet": {"path": "/up?%"}}}),
        json!({"lifecycle": {"preStop": {"exec": {"command": ["/logout", "%"]}}}}),
        json!({"aFieldOfALaterRelease": "%"}),
    ];
    for mut container in containers {
        let usual = json!({"name": "app", "image": "app:v1", "resources": {"limits": {"memory": "0.5Gi"}}});
        json_patch::merge(&mut container, &usual);
        assert_withholds(json!({"kind": "Pod", "spec": {"containers": [container], "nodeName": "demo-md-0"}}));
    }
    let annotations = json!({"example.com/note": "%", "kubernetes.io/config.source": "file"});
    assert_withholds(json!({"metadata": {"annotations": annotations, "labels": {"app": "shop"}}}));
    assert_withholds(json!({"spec": {"volumes": [{"csi": {"driver": "a.test", "volumeAttributes": {"name": "%"}}}]}}));
}

#[test]
fn a_spec_loses_what_is_secret_and_keeps_what_only_points_to_it() {
    let specs = [
        json!({"files": [{"path": "/a", "content": "%"}, {"contentFrom": {"secret": {"name": "s", "key": "k"}}}]}),
        json!({"users": [{"name": "kim", "passwd": "%"}], "dataSecretName": "demo-md-0-abcde"}),
        json!({"discovery": {"bootstrapToken": {"token": "%"}}, "taints": [{"key": "a.test/b", "value": "reserved"}]}),
        json!({"variables": [{"name": "login", "value": {"name": "%", "on": true}}, {"name": "etcdImageTag", "value": "3-0"}]}),
        json!({"variables": [{"name": "a", "schema": {"openAPIV3Schema": {"type": "string", "default": "%"}}}]}),
        json!({"jsonPatches": [{"op": "add", "path": "/spec/a", "valueFrom": {"template": "%"}}]}),
        json!({"extraArgs": [{"name": "oidc-client", "value": "%"}, {"name": "authorization-mode", "value": "Node,RBAC"}]}),
        json!({"preKubeadmCommands": ["login %", "systemctl restart kubelet"]}),
    ];
    specs.into_iter().for_each(|spec| assert_withholds(json!({"spec": spec})));
    let pin = |value: Value| json!({"variables": [{"name": "adminPin", "value": value}, {"name": "size", "value": 3}]});
    assert_eq!(shown(pin(json!(1234))).0, pin(json!(REDACTED)));
}

#[test]
fn a_command_keeps_only_its_programs_flags_and_harmless_words() {
    let kubeadm = "kubeadm init --config /run/kubeadm/kubeadm.yaml --v 5 && echo success > /run/done";
    let cases = [
        (kubeadm, kubeadm),
        ("mysql -u kim -pswordfish; exit 1", "mysql -u kim %; exit 1"),
        ("sshpass -p root ssh --password root", "sshpass -p % ssh --password %"),
        ("echo 'to be; or not' swordfish | sudo chpasswd", "echo % | sudo chpasswd"),
        ("A=\"x \\\" y\" deploy --to=swordfish", "A=% deploy --to=%"),
        ("set -e\nconnect \\\n  swordfish\n", "set -e\nconnect \\\n  %\n"),
        ("cat >/etc/a <<END\nswordfish\nEND", "cat %"),
        ("use c3dvcmQ= SWORD==", "use %"),
    ];
    for (line, expected) in cases {
        assert_eq!(command::take_from_line(&mut Secrets::default(), line), expected.replace('%', REDACTED));
    }
}

#[test]
fn a_command_that_a_log_quotes_is_withheld_though_its_object_is_gone() {
    let texts =
        ["+ `login %`\nok", "* Ready: `login %` failed with exit code 1", "ran out during `login %`. Its output"];
    for text in texts {
        assert_eq!(Filter::from(Secrets::default()).text(&text.replace('%', "swordfish")), text.replace('%', REDACTED));
    }
}

#[test]
fn a_log_loses_the_password_of_a_withheld_url_and_keeps_names_and_ordinary_words() {
    let env =
        json!([{"name": "CACHE", "value": format!("redis://:{SECRET}@cache")}, {"name": "NS", "value": "kube-system"}]);
    let status = json!({"message": format!("cannot use {SECRET}")});
    let pod = json!({"metadata": {"namespace": "kube-system"}, "env": env, "args": ["upgrade"], "status": status});

    let (pod, filter) = shown(pod);

    assert_eq!(pod["status"]["message"], "cannot use <redacted>");
    assert_eq!(filter.text(&format!("upgrade kube-system with {SECRET}")), "upgrade kube-system with <redacted>");
}

#[test]
fn a_secret_keeps_its_keys_and_its_values_are_found_in_any_text() {
    let encoded = BASE64_STANDARD.encode("correct-horse\n");
    let file = BASE64_STANDARD.encode("[login]\nmachine a.test staple\n");
    let annotations = json!({annotation::LAST_APPLIED: "correct-horse"});
    let metadata = json!({"annotations": annotations, "managedFields": []});

    let (secret, filter) =
        shown(json!({"kind": "Secret", "metadata": metadata, "data": {"word": encoded, "file": file}}));

    let data = json!({"word": REDACTED, "file": REDACTED});
    assert_eq!(secret, json!({"kind": "Secret", "metadata": {"annotations": {}}, "data": data}));
    let text = format!("[login] correct-horse, {encoded}, > machine a.test staple");
    assert_eq!(filter.text(&text), "[login] <redacted>, <redacted>, > <redacted>");
}

#[test]
fn each_field_of_the_served_kinds_that_has_a_fixed_choice_of_values_is_shown() {
    fn visit(schema: &Value, parent: &str, hidden: &mut BTreeSet<String>) {
        for (field, inner) in schema["properties"].as_object().into_iter().flatten() {
            let inner = inner.get("items").unwrap_or(inner);
            if inner["enum"].is_array() && !safe::is_field(parent, field) {
                hidden.insert(field.clone());
            }
            visit(inner, field, hidden);
        }
    }
    let (crds, mut hidden) = (crate::api::crds_without_webhook(), BTreeSet::new());
    crds.iter().for_each(|crd| visit(&json!(crd.spec.versions[0].schema)["openAPIV3Schema"], "", &mut hidden));
    assert_eq!((crds.len(), hidden), (KINDS.len(), BTreeSet::new()));
}
