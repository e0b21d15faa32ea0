use proptest::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::*;
use crate::api::bootstrap::KubeadmConfigSpec;
use crate::controllers::kubeadm::certificates::{Pair, Purpose};
use crate::controllers::kubeadm::config::recipe::{Host, Ingredients};
use crate::controllers::kubeadm::documents::KubeadmApi;

fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn pairs(purposes: &[Purpose]) -> Vec<Pair> {
    let pair = |&purpose| Pair {
        purpose,
        public: format!("public {purpose:?}\n"),
        private: Some(Sensitive::new(format!("private {purpose:?}\n"))),
    };
    purposes.iter().map(pair).collect()
}

fn ingredients(spec: &KubeadmConfigSpec, files: Vec<HostFile>) -> Ingredients<'_> {
    Ingredients { spec, host: Host { files, users: spec.users.clone() }, api: KubeadmApi::V1Beta4 }
}

#[test]
fn init_data_with_every_module() {
    let cluster = parse(json!({ "metadata": { "name": "demo" }, "spec": { "clusterNetwork": {
        "pods": { "cidrBlocks": ["192.168.0.0/16", "fd00:100::/56"] },
        "serviceDomain": "k8s.test",
    }}}));
    let spec = parse(json!({
        "clusterConfiguration": { "controlPlaneEndpoint": "lb:6443", "apiServer": { "certSANs": ["127.0.0.1"] } },
        "initConfiguration": {
            "nodeRegistration": { "name": "{{ ds.meta_data.local_hostname }}" },
            "bootstrapTokens": [{ "token": "abcdef.0123456789abcdef", "ttlSeconds": 60 }],
        },
        "verbosity": 5,
        "bootCommands": ["modprobe overlay"],
        "preKubeadmCommands": ["true", "if true; then\n  echo 'a: \"b\"'\nfi"],
        "postKubeadmCommands": ["echo done # really"],
        "ntp": { "enabled": true, "servers": ["ntp.test"] },
        "users": [{ "name": "ops", "homeDir": "/srv", "lockPassword": false, "passwd": "$6$x", "sshAuthorizedKeys": ["k"] }],
        "diskSetup": {
            "partitions": [
                { "device": "/dev/sdb", "layout": true, "tableType": "gpt" },
                { "device": "/dev/sdc", "diskLayout": [{ "percentage": 70 }, { "percentage": 30, "partitionType": "82" }] },
            ],
            "filesystems": [{ "device": "/dev/sdb", "filesystem": "ext4", "label": "etcd", "extraOpts": ["-F"] }],
        },
        "mounts": [["LABEL=etcd", "/var/lib/etcd"]],
    }));
    let certificates = pairs(&[Purpose::Cluster, Purpose::Etcd, Purpose::FrontProxy, Purpose::ServiceAccount]);
    let files = vec![HostFile { append: Some(true), ..HostFile::roots("/etc/motd", "0644", "hello\n") }];

    insta::assert_snapshot!(write(ingredients(&spec, files).init(&cluster, "v1.34.3", &certificates)).expose());
}

#[test]
fn join_data_for_a_control_plane_with_external_etcd() {
    let external =
        json!({ "endpoints": ["https://e:2379"], "caFile": "/e/ca", "certFile": "/e/crt", "keyFile": "/e/key" });
    let spec =
        parse(json!({ "clusterConfiguration": { "certificatesDir": "/pki/", "etcd": { "external": external } } }));
    let certificates = pairs(&[Purpose::Cluster, Purpose::Etcd, Purpose::EtcdClient]);

    insta::assert_snapshot!(write(ingredients(&spec, Vec::new()).join(Some(&certificates))).expose());
}

#[test]
fn join_data_for_a_worker() {
    let spec = parse(json!({ "joinConfiguration": {
        "nodeRegistration": { "kubeletExtraArgs": [{ "name": "max-pods", "value": "50" }] },
        "discovery": { "bootstrapToken": { "apiServerEndpoint": "lb:6443", "token": "abcdef.0123456789abcdef" } },
    }}));

    insta::assert_snapshot!(write(ingredients(&spec, Vec::new()).join(None)).expose());
}

proptest! {
    #[test]
    fn a_users_text_stays_text(text in "(runcmd:|---|[ \n\t\"'#:|>&*!{}\\\\a-]){1,12}") {
        let spec = parse(json!({
            "preKubeadmCommands": [text],
            "users": [{ "name": text }],
            "joinConfiguration": { "nodeRegistration": { "name": text } },
        }));
        let data = write(ingredients(&spec, vec![HostFile::roots(&text, "0644", &text)]).join(None));

        let read = yaml::read_one(data.expose()).unwrap();
        let (file, join) = (&read["write_files"][0], read["write_files"][1]["content"].as_str().unwrap());
        let node_name = &yaml::read_one(join).unwrap()["nodeRegistration"]["name"];
        for found in [&read["runcmd"][0], &read["users"][0]["name"], &file["path"], &file["content"], node_name] {
            prop_assert_eq!(found, &text);
        }
    }
}
