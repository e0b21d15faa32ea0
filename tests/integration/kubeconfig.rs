//! The kubeconfigs that commands read, and the context that `up` writes.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::cli::{User, nodes_in};
use crate::support::*;

fn read(path: &Path) -> Value {
    serde_saphyr::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

fn expiry(config: &Value, pointer: &str) -> i64 {
    let pem = pem::parse(BASE64_STANDARD.decode(config.text(pointer)).unwrap()).unwrap();
    x509_parser::parse_x509_certificate(pem.contents()).unwrap().1.validity().not_after.timestamp()
}

#[tokio::test]
async fn the_context_spares_a_namesake_lasts_as_long_as_the_ca_and_never_names_a_program() {
    let user = User::new().await;
    let usual = format!("capdock-{}/demo", user.ns.name());
    let mine = json!([{"name": usual, "user": {"token": "mine"}}]);
    fs::write(user.kubeconfig(), json!({"users": mine}).to_string()).unwrap();

    let said = user.run("up demo --flavor in-memory --workers 0").await.success();

    assert_says(&said, &[&format!("context is now {usual}_2")]);
    assert_eq!(nodes_in(&user.kubeconfig()).await.len(), 1);
    let written = read(&user.kubeconfig());
    let authority = expiry(&written, "/clusters/0/cluster/certificate-authority-data");
    assert!(expiry(&written, "/users/1/user/client-certificate-data") >= authority);
    user.run("up demo").await.success();
    assert_eq!(read(&user.kubeconfig()), written);

    let good = user.ns.get("Secret", "demo-kubeconfig").await["data"].clone();
    let mut bad: Value = serde_saphyr::from_slice(&BASE64_STANDARD.decode(good.text("/value")).unwrap()).unwrap();
    bad["users"][0]["user"] = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "false"}});
    let data = json!({"data": {"value": BASE64_STANDARD.encode(bad.to_string())}});
    user.ns.patch("Secret", "demo-kubeconfig", data).await;
    for line in ["get kubeconfig demo", "start demo"] {
        assert_says(&user.run(line).await.failure(), &["names a file or a program"]);
    }

    user.ns.patch("Secret", "demo-kubeconfig", json!({"data": good})).await;
    user.run("down demo").await.success();
    assert_eq!((&jobs::without_management(&user.kubeconfig())["users"], user.contexts()), (&mine, vec![]));
}

/// Leads every tunnel to `target`, whatever it asks for.
async fn serve_as_proxy(listener: TcpListener, target: String) {
    loop {
        let (mut client, mut head) = (BufReader::new(listener.accept().await.unwrap().0), String::new());
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(client.read_line(&mut head).await.unwrap(), 0);
        }
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        let mut server = TcpStream::connect(&target).await.unwrap();
        tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
    }
}

#[tokio::test]
async fn a_kubeconfig_is_read_as_kubectl_reads_it() {
    let (home, folder) = (Home::shared().await, tempfile::tempdir().unwrap());
    let mut config = read(&home.path().join("kubeconfig"));
    let context = config.text("/current-context").to_owned();
    let server = config.text("/clusters/0/cluster/server").trim_start_matches("https://").to_owned();
    let authority = BASE64_STANDARD.decode(config.text("/clusters/0/cluster/certificate-authority-data")).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    // Only the proxy leads to the API server.
    config["clusters"][0]["cluster"] = json!({
        "server": format!("https://{}", listener.local_addr().unwrap()),
        "proxy-url": format!("http://{}", listener.local_addr().unwrap()),
        "certificate-authority": "ca.crt",
    });
    let _proxy = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(serve_as_proxy(listener, server)));
    fs::create_dir(folder.path().join("team")).unwrap();
    fs::write(folder.path().join("team/ca.crt"), authority).unwrap();
    let get = async |config: &Value| {
        fs::write(folder.path().join("team/config"), config.to_string()).unwrap();
        let mut command = home.command(&["get", "clusters", "--context", &context]);
        command.current_dir(&folder).env("KUBECONFIG", "missing:team/config").env("NO_PROXY", "127.0.0.1,,<local>");
        finish(&mut command).await
    };

    get(&config).await.success();

    config["users"][0]["user"] = json!({"token": "wrong"});
    let refusal = get(&config).await.failure();
    assert!(refusal.trim_end().ends_with("does not answer: Unauthorized"), "{refusal}");
}
