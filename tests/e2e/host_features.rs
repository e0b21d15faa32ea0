//! What nodes and pods have of their host with no step of the user's, and a mirror, a CA and a size.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::Request;
use axum::response::IntoResponse;
use http::{Method, StatusCode};
use parking_lot::Mutex;

use crate::tiny_image::{TinyImage, id};
use crate::{containers, support::*, workload};

/// It stands in for `registry.invalid`, over TLS from a CA of its own.
struct Mirror {
    address: std::net::SocketAddr,
    ca: String,
    /// The path of each GET.
    downloads: Arc<Mutex<Vec<String>>>,
}

impl Mirror {
    /// Has an image `app` with a tag for each of the `pages`.
    fn start(host: std::net::Ipv4Addr, pages: &[&str]) -> Self {
        let files: HashMap<_, _> =
            pages.iter().flat_map(|page| TinyImage::new(page).in_registry("app", page)).collect();
        let (listener, downloads) = (std::net::TcpListener::bind((host, 0)).unwrap(), Arc::<Mutex<Vec<_>>>::default());
        let (address, log) = (listener.local_addr().unwrap(), downloads.clone());
        let answer = move |request: Request| {
            let path = request.uri().path();
            log.lock().extend((request.method() == Method::GET).then(|| path.to_owned()));
            let media_type = "application/vnd.oci.image.manifest.v1+json".to_owned();
            std::future::ready(match files.get(path) {
                Some(file) => {
                    ([("content-type", media_type), ("docker-content-digest", id(file))], file.clone()).into_response()
                }
                None => (StatusCode::NOT_FOUND, "the mirror lacks it").into_response(),
            })
        };
        let (ca, tls, _) = extension::certify(&host.to_string(), false);
        tokio::spawn(extension::serve(listener, tls, axum::Router::new().fallback(answer)));
        Self { address, ca, downloads }
    }
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn sized_nodes_know_their_host_and_pull_from_its_docker_and_once_from_a_mirror() {
    let home = Home::private(&[]).await;
    let (ns, cluster) = (containers::namespace(&home).await, Cluster::docker("hosted"));
    let mirror = Mirror::start(crate::host::gateway(&home).await, &["cached", "direct"]);
    let (name, ca) = (cluster.name(), home.scratch("ca.crt"));
    std::fs::write(&ca, &mirror.ca).unwrap();
    let up = async |flags: &[&str]| home.capdock(&[&["up", name, "-n", ns.name()], flags].concat()).await;
    let mirrored = format!("--registry-mirror=registry.invalid=https://{}", mirror.address);

    up(&["--cpus=1", "--memory=3Gi", &mirrored, "--ca-cert", ca.to_str().unwrap()]).await;

    let workload = ns.workload(&cluster).await;
    let first = containers::of_machine(&ns.control_plane_machines(&cluster).await[0]).to_owned();
    let worker = containers::of_machine(&ns.worker_machines(&cluster).await[0]).to_owned();
    for node in workload.list("Node").await {
        for amounts in [&node["status"]["capacity"], &node["status"]["allocatable"]] {
            assert_eq!((amounts.text("/cpu"), amounts.text("/memory")), ("1", "3Gi"));
        }
    }
    let limits = docker(&["inspect", "--format", "{{.HostConfig.NanoCpus}} {{.HostConfig.Memory}}", &worker]).await;
    assert_eq!(limits, "1000000000 3221225472");

    let expect_page = async |pod: &str, node: &str, image: &str, page: &str| {
        ns.wait_for("the default service account", async || workload.find("ServiceAccount", "default").await).await;
        let mut server = workload::server(pod, node, image, "/www/index.html");
        server["spec"]["containers"][0]["imagePullPolicy"] = "Always".into();
        workload.create(&server).await;
        workload::wait_for_output(&ns, &workload, pod, &workload::fetch("http://127.0.0.1"), page).await;
    };
    let _built = TinyImage::new("built").import(&home, name).await;
    expect_page("built", &worker, name, "built").await;
    docker(&["image", "rm", name]).await;
    let _rebuilt = TinyImage::new("rebuilt").import(&home, name).await;
    expect_page("rebuilt", &worker, name, "rebuilt").await;

    expect_page("first", &first, "registry.invalid/app:cached", "cached").await;
    expect_page("second", &worker, "registry.invalid/app:cached", "cached").await;
    assert_eq!(mirror.downloads.lock().len(), 3, "a manifest, a configuration and a layer: {:?}", mirror.downloads);

    let by_name = format!("curl --silent --insecure https://host.docker.internal:{}", mirror.address.port());
    workload::wait_for_output(&ns, &workload, "second", &by_name, "the mirror lacks it").await;

    home.capdock(&["daemon", "stop"]).await;
    docker(&["restart", "--timeout=0", &worker]).await;
    expect_page("direct", &worker, "registry.invalid/app:direct", "direct").await;
    let in_worker = async |script: &str| docker(&["exec", &worker, "sh", "-c", script]).await;
    assert_eq!(in_worker(&by_name).await, "the mirror lacks it");
    assert_eq!(in_worker(&format!("curl --silent https://{}", mirror.address)).await, "the mirror lacks it");
    assert_eq!(in_worker("grep MemTotal /proc/meminfo; getconf _NPROCESSORS_ONLN").await, "MemTotal: 3145728 kB\n1");

    let users = "/etc/containerd/certs.d/registry.invalid/hosts.toml";
    in_worker(&format!("echo '# Mine.' >{users}")).await;
    home.start_daemon().await;
    expect_page("again", &worker, name, "rebuilt").await;
    let infra_cluster = ns.infrastructure_of(&cluster).await;
    let (kind, infra_name) = (infra_cluster.kind(), infra_cluster.name());
    let tells = |it: &Value| it.to_string().contains("registry.invalid is not capdock's");
    ns.wait_until(kind, infra_name, "to tell of the user's file", tells).await;

    let off = json!({"capdock/host-name": "none", "capdock/host-images": "none"});
    let metadata = json!({"labels": off, "annotations": {"capdock/host": r#"{"version": 1}"#}});
    ns.patch("Cluster", name, json!({"metadata": metadata})).await;
    ns.wait_until(kind, infra_name, "to have undone all", |it| !it.to_string().contains("HostReady")).await;
    let traces = format!(
        "find /etc/containerd/certs.d -type f; grep docker /etc/hosts; curl --silent https://{}; true",
        mirror.address
    );
    assert_eq!(in_worker(&traces).await, users);
    assert!(!workload.within("kube-system").get("ConfigMap", "coredns").await["data"].to_string().contains("docker"));

    assert!(home.path().join("image-cache").is_dir());
    home.capdock(&["uninstall", "--force"]).await;
    assert!(!home.path().join("image-cache").exists());
}
