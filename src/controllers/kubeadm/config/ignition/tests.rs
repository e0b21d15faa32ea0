use proptest::prelude::*;

use super::container_linux::translate;
use super::*;
use crate::api::bootstrap::KubeadmConfigSpec;
use crate::controllers::kubeadm::config::recipe::{Host, Ingredients};
use crate::controllers::kubeadm::documents::KubeadmApi;

fn join_data(spec: Value, files: Vec<HostFile>) -> Result<Value, Error> {
    let spec: KubeadmConfigSpec = serde_json::from_value(spec).unwrap();
    let host = Host { files, users: spec.users.clone() };
    let data = write(&Ingredients { spec: &spec, host, api: KubeadmApi::V1Beta4 }.join(None))?;
    Ok(serde_json::from_str(data.expose()).unwrap())
}

fn find_file<'a>(data: &'a Value, path: &str) -> &'a Value {
    data["storage"]["files"].as_array().unwrap().iter().find(|file| file["path"] == path).unwrap()
}

fn content(data: &Value, path: &str) -> String {
    let url = find_file(data, path)["contents"]["source"].as_str().unwrap();
    let mut pieces = url.strip_prefix("data:,").unwrap().split('%');
    let mut bytes = pieces.next().unwrap().as_bytes().to_vec();
    pieces.for_each(|piece| bytes.extend([&hex::decode(&piece[..2]).unwrap(), &piece.as_bytes()[2..]].concat()));
    String::from_utf8(bytes).unwrap()
}

#[test]
fn the_script_runs_the_users_commands_around_kubeadm_and_only_root_reads_it() {
    let spec = json!({"verbosity": 4, "preKubeadmCommands": ["before"], "postKubeadmCommands": ["after"]});

    let data = join_data(spec, vec![]).unwrap();

    let expected = [
        "#!/bin/bash",
        "set -e",
        "before",
        "kubeadm join --config /etc/kubeadm.yml --v 4",
        "mkdir -p /run/cluster-api && echo success > /run/cluster-api/bootstrap-success.complete",
        "mv /etc/kubeadm.yml /tmp/",
        "after",
    ];
    assert_eq!(content(&data, SCRIPT).lines().collect::<Vec<_>>(), expected);
    assert!(content(&data, DOCUMENTS).contains("JoinConfiguration"));
    assert_eq!([&find_file(&data, SCRIPT)["mode"], &find_file(&data, DOCUMENTS)["mode"]], [0o700, 0o600]);
}

#[test]
fn users_disks_mounts_and_ntp_become_ignitions_own() {
    let spec = json!({
        "users": [{"name": "a.b", "groups": "x, y", "sudo": "ALL=(ALL) ALL", "lockPassword": false}],
        "ntp": {"enabled": true, "servers": ["ntp.test"]},
        "diskSetup": {
            "partitions": [{"device": "/dev/sdb", "layout": true}],
            "filesystems": [{"device": "/dev/sdb1", "filesystem": "xfs", "label": "data"}],
        },
        "mounts": [["data", "/var/etcd-data", "noatime"]],
    });

    let data = join_data(spec, vec![]).unwrap();

    assert_eq!(data["passwd"]["users"][0]["groups"], json!(["x", "y"]));
    assert_eq!(content(&data, "/etc/sudoers.d/a_2eb"), "a.b ALL=(ALL) ALL\n");
    assert!(content(&data, "/etc/ssh/sshd_config.d/60-passwords.conf").starts_with("Match User a.b\n"));
    assert!(content(&data, "/etc/ntp.conf").starts_with("server ntp.test\n"));
    assert_eq!(data["storage"]["disks"], json!([{"device": "/dev/sdb", "partitions": [{}]}]));
    let mount = &data["systemd"]["units"][2];
    assert_eq!(mount["name"], r"var-etcd\x2ddata.mount");
    assert!(mount["contents"].as_str().unwrap().contains("What=/dev/sdb1\nWhere=/var/etcd-data\nOptions=noatime\n"));
}

#[test]
fn a_file_is_decoded_and_keeps_its_owner_or_is_refused_by_its_path() {
    let encoded = |permissions, content| HostFile {
        owner: Some("1000:staff".into()),
        encoding: Some(Encoding::Base64),
        ..HostFile::roots("/a", permissions, content)
    };

    let data = join_data(json!({}), vec![encoded("0600", "aG\nk=\n")]).unwrap();

    let file = find_file(&data, "/a");
    assert_eq!(
        (content(&data, "/a"), &file["user"], &file["group"]),
        ("hi".into(), &json!({"id": 1000}), &json!({"name": "staff"}))
    );
    for broken in [encoded("rw-", "aGk="), encoded("0600", "!")] {
        assert!(join_data(json!({}), vec![broken]).unwrap_err().to_string().starts_with("file /a "));
    }
    assert_eq!(join_data(json!({"mounts": [["data"]]}), vec![]), Err(Error::Mount(0)));
}

#[test]
fn additional_config_adds_files_and_gives_the_kubeadm_unit_a_drop_in() {
    let additional = "
        storage:
          files:
          - {path: /a, mode: 0600, contents: {inline: a b}}
          - {path: /b, contents: {remote: {url: 'https://b.test', verification: {hash: {function: sha512, sum: ab}}}}}
          disks:
          - {device: /dev/sdb, wipe_table: true, partitions: [{size: 2GiB}]}
        systemd:
          units:
          - {name: kubeadm.service, enabled: true, dropins: [{name: 10.conf, contents: '[Unit]'}]}
    ";
    let spec = json!({"ignition": {"containerLinuxConfig": {"additionalConfig": additional, "strict": true}}});

    let data = join_data(spec, vec![]).unwrap();

    assert_eq!((content(&data, "/a").as_str(), &find_file(&data, "/a")["mode"]), ("a b", &json!(0o600)));
    let remote = json!({"source": "https://b.test", "verification": {"hash": "sha512-ab"}});
    assert_eq!(find_file(&data, "/b"), &json!({"filesystem": "root", "path": "/b", "mode": 0o644, "contents": remote}));
    assert_eq!(
        data["storage"]["disks"],
        json!([{"device": "/dev/sdb", "wipeTable": true, "partitions": [{"sizeMiB": 2048}]}])
    );
    let mut unit = kubeadm_unit();
    unit["dropins"] = json!([{"name": "10.conf", "contents": "[Unit]"}]);
    assert_eq!(data["systemd"]["units"], json!([unit]));
}

#[test]
fn a_mistake_in_additional_config_is_named_by_its_path() {
    let cases = [
        ("text", false, "the document must be a mapping"),
        ("storage: {files: [{mode: rw}]}", false, "storage.files[0].mode must be a whole number"),
        ("storage: {file: []}", true, "storage.file is not a known key, and strict is set"),
        ("locksmith: {reboot_strategy: reboot}", false, "locksmith is not supported"),
    ];
    for (text, strict, expected) in cases {
        let error = translate(text, strict).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{text}: {error}");
    }
    assert_eq!(translate("storage: {file: []}", false), Ok(json!({"storage": {}})));
}

fn any_config() -> impl Strategy<Value = Value> {
    let key = "storage|files|disks|partitions|size|contents|remote|inline|verification|hash|sum|systemd|units|name";
    let leaf =
        prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), "[0-9]{0,20}(TiB)?".prop_map(Value::from)];
    leaf.prop_recursive(6, 64, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((key, inner), 0..6).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #[test]
    fn any_text_reaches_the_machine_unchanged(text in "\\PC{0,20}[\n\t%+ ]{0,3}") {
        let data = join_data(json!({}), vec![HostFile::roots("/a", "0644", &text)]).unwrap();
        prop_assert_eq!(content(&data, "/a"), text);
    }

    #[test]
    fn any_additional_config_is_refused_or_leaves_kubeadm_in_place(config in any_config()) {
        let spec = json!({"ignition": {"containerLinuxConfig": {"additionalConfig": config.to_string()}}});
        if let Ok(data) = join_data(spec, vec![]) {
            prop_assert_eq!(&data["systemd"]["units"][0], &kubeadm_unit());
            prop_assert!(content(&data, SCRIPT).contains("kubeadm join"));
        }
    }
}
