//! What a cluster has of its host: images, a registry, ports, folders and a proxy.

use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::tiny_image::TinyImage;
use crate::{containers, convergence, support::*};

const HAPROXY_TEMPLATE: &str = include_str!("../../src/backend/docker/balancer/haproxy.cfg.tmpl");
const PASSWORD: &str = "hunter2";

#[tokio::test]
#[ignore = "runs real nodes"]
async fn a_later_worker_has_the_images_the_registry_the_ports_the_mounts_and_the_proxy() {
    let home = Home::shared().await;
    let (ns, cluster) = (containers::namespace(&home).await, Cluster::docker("host"));
    let (name, port) = (cluster.name(), free_address("127.0.0.1").port());
    let folder = home.scratch("my: files");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("note"), "from the host").unwrap();
    let proxy = TcpListener::bind((gateway(&home).await, 0)).await.unwrap();

    let mut up = home.command(&["up", name, "-n", ns.name(), "--workers=0", "--registry"]);
    up.args(["--publish", &format!("{port}:30080"), "--mount", "my: files:/shared:ro"]).current_dir(home.scratch(""));
    up.env("HTTPS_PROXY", "").env("https_proxy", format!("http://user:{PASSWORD}@127.0.0.1:{}", port_of(&proxy)));
    let said = finish(&mut up).await.success();

    let workload = ns.workload(&cluster).await;
    let registry = advertised_registry(&workload).await;
    assert!(said.contains(&registry), "{said}");
    let first = containers::of_machine(&ns.machines(&cluster).await[0]).to_owned();
    let (image, archive) = (format!("{registry}/{name}:1"), home.scratch("image.tar"));
    let load = async |what: &str| home.run(&["image", "load", what, "--cluster", name, "-n", ns.name()]).await;
    TinyImage::new("from the archive").save(&archive, &image);
    assert!(load(archive.to_str().unwrap()).await.success().ends_with("loaded into 1 node\n"));
    std::fs::remove_file(archive).unwrap();
    let rebuilt = TinyImage::new("rebuilt");
    let _in_docker = rebuilt.import(&home, &image).await;

    home.capdock(&["up", name, "-n", ns.name(), "--workers=1"]).await;

    let worker = containers::of_machine(&ns.worker_machines(&cluster).await[0]).to_owned();
    assert_eq!(containers::of_machine(&ns.control_plane_machines(&cluster).await[0]), first);
    serve(&ns, &workload, &worker, (&image, "Never"), port, "from the archive").await;

    let pushed = format!("{registry}/{name}:pushed");
    let _pushed = TinyImage::new("from the registry").import(&home, &pushed).await;
    docker(&["push", &pushed]).await;
    serve(&ns, &workload, &worker, (&pushed, "Always"), port, "from the registry").await;

    let mounted = docker(&["exec", &worker, "sh", "-c", "cat /shared/note; ! touch /shared/new"]).await;
    assert_eq!(mounted, "from the host");

    // The first to come, so nothing within the cluster has gone through it.
    workload.create(&pod("outside", &worker, ("registry.invalid/absent", "Always"))).await;
    assert_eq!(first_request(&proxy).await, "CONNECT registry.invalid:443 HTTP/1.1");
    let on_record = json!([ns.list("Event").await, ns.list("Cluster").await, home.daemon_log(), said]);
    assert!(!on_record.to_string().contains(PASSWORD));

    let broken = r#"cat >/usr/local/sbin/ctr <<'END' && chmod +x /usr/local/sbin/ctr
#!/bin/sh
case $* in *import*) echo the disk is full >&2 && exit 1 ;; esac
exec /usr/local/bin/ctr "$@"
END"#;
    docker(&["exec", &worker, "sh", "-c", broken]).await;
    let error = load(&image).await.failure();
    assert!(error.contains(&worker) && error.contains("the disk is full") && !error.contains(&first), "{error}");
    docker(&["exec", &worker, "rm", "/usr/local/sbin/ctr"]).await;
    assert!(load(&image).await.success().ends_with("loaded into 1 node, already in 1\n"));

    home.capdock(&["down", name, "-n", ns.name()]).await;
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn soak_a_running_cluster_takes_other_ports_and_the_users_registry_which_outlives_the_home() {
    let home = Home::private(&[]).await;
    let (ns, cluster) = (containers::namespace(&home).await, Cluster::docker("lent"));
    let (name, ports) = (cluster.name(), [free_address("127.0.0.1").port(), free_address("127.0.0.1").port()]);
    let up = async |flags: &[&str]| home.run(&[&["up", name, "-n", ns.name()], flags].concat()).await;
    up(&["--flavor=development", "--workers=0", "-p", &format!("{}:30080", ports[0])]).await.success();
    let node = containers::of_machine(&ns.machines(&cluster).await[0]).to_owned();

    let registry_image = home.capdock(&["image", "build", "--registry"]).await;
    let registry_image = registry_image.lines().find(|image| image.contains("registry:")).unwrap();
    // A port of Docker's choosing may change when the container joins another network.
    let publish = format!("--publish=127.0.0.1:{}:5000", free_address("127.0.0.1").port());
    let lent = Lent(docker(&["run", "--pull=never", "--detach", "--name", name, &publish, registry_image]).await);
    let host = docker(&["port", name, "5000"]).await.replace("127.0.0.1", "localhost");
    let image = format!("{host}/{name}");
    let _image = TinyImage::new("lent").import(&home, &image).await;
    docker(&["push", &image]).await;

    // As in the images of kind before 0.31, whose containerd reads no hosts.toml unless it is told to.
    let forget_hosts = "! grep -q /usr/bin/containerd /usr/local/bin/containerd ||
        { ln -sf /usr/bin/containerd /usr/local/bin && systemctl restart containerd; }";
    docker(&["exec", &node, "sh", "-c", forget_hosts]).await;
    let template = format!("{HAPROXY_TEMPLATE}\ndefaults\n  mode http\n  option httpchk GET /absent\n");
    ns.create(&json!({"kind": "ConfigMap", "metadata": {"name": "haproxy"}, "data": {"value": template}})).await;
    let balancer = json!({"loadBalancer": {"customHAProxyConfigTemplateRef": {"name": "haproxy"}}});
    let infra_cluster = ns.infrastructure_of(&cluster).await;
    ns.patch(infra_cluster.kind(), infra_cluster.name(), json!({"spec": {"backend": {"docker": balancer}}})).await;

    let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let refused =
        [(format!("--publish={}:30080", port_of(&taken)), "in use"), ("--mount=.:/in".into(), "other mounts")];
    for (flag, reason) in refused {
        assert!(up(&[&flag]).await.failure().contains(reason), "{flag}");
    }
    up(&[&format!("--registry={name}"), "-p", &format!("{}:30080", ports[1])]).await.success();

    let workload = ns.workload(&cluster).await;
    assert_eq!(advertised_registry(&workload).await, host);
    serve(&ns, &workload, &node, (&image, "Always"), ports[1], "lent").await;
    assert_eq!(fetch(ports[0]).await, None);

    convergence::a_node_restarts_without_its_registry(&ns, &node, name, &host).await;

    home.capdock(&["daemon", "stop"]).await;
    docker(&["restart", "--timeout=0", &node, &format!("{name}-lb")]).await;
    ns.wait_for("the pod to be pulled and served again", async || {
        fetch(ports[1]).await.is_some_and(|text| text.ends_with("lent"))
    })
    .await;

    let network = home.settings()["network"].as_str().unwrap().to_owned();
    home.capdock(&["uninstall", "--force"]).await;
    assert_eq!(docker(&["network", "ls", "--quiet", "--filter", &format!("name={network}")]).await, "");
    assert_eq!(
        docker(&["inspect", "--format", "{{.Id}} {{.State.Status}}", name]).await,
        format!("{} running", lent.0)
    );
    docker(&["exec", name, "ls", &format!("/var/lib/registry/docker/registry/v2/repositories/{name}")]).await;
}

/// A container of the test's own, by its ID.
struct Lent(String);

impl Drop for Lent {
    fn drop(&mut self) {
        let _ = std::process::Command::new("docker").args(["rm", "--force", "--volumes", &self.0]).output();
    }
}

fn pod(name: &str, node: &str, (image, pull_policy): (&str, &str)) -> Value {
    let mut pod = crate::workload::server(name, node, image, "/www/index.html");
    pod["spec"]["containers"][0]["imagePullPolicy"] = pull_policy.into();
    pod
}

/// Runs a pod on `node`, and waits for its `page` on the host's `port`. Only that node answers on the NodePort.
async fn serve(ns: &Namespace, workload: &Objects, node: &str, image: (&str, &str), port: u16, page: &str) {
    let name = page.replace(' ', "-");
    ns.wait_for("the default service account", async || workload.find("ServiceAccount", "default").await).await;
    workload.create(&pod(&name, node, image)).await;
    let ports = json!([{"port": 80, "nodePort": 30080}]);
    let spec = json!({"type": "NodePort", "externalTrafficPolicy": "Local", "selector": {"app": name}, "ports": ports});
    workload.apply(&json!({"kind": "Service", "metadata": {"name": "published"}, "spec": spec})).await;
    ns.wait_for(&format!("the page {page:?}"), async || fetch(port).await.is_some_and(|text| text.ends_with(page)))
        .await;
}

async fn fetch(port: u16) -> Option<String> {
    let (mut stream, mut text) = (TcpStream::connect(("127.0.0.1", port)).await.ok()?, String::new());
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await.ok()?;
    tokio::time::timeout(Duration::from_secs(10), stream.read_to_string(&mut text)).await.ok()?.ok()?;
    Some(text)
}

async fn advertised_registry(workload: &Objects) -> String {
    let map = workload.within("kube-public").get("ConfigMap", "local-registry-hosting").await;
    let hosting: Value = serde_saphyr::from_str(map.text("/data/localRegistryHosting.v1")).unwrap();
    hosting.text("/host").to_owned()
}

/// The host's address on the home's network.
pub async fn gateway(home: &Home) -> std::net::Ipv4Addr {
    let format = "{{range .IPAM.Config}}{{.Gateway}} {{end}}";
    let gateways = docker(&["network", "inspect", "--format", format, home.settings().text("/network")]).await;
    gateways.split_whitespace().find_map(|gateway| gateway.parse().ok()).unwrap()
}

async fn first_request(proxy: &TcpListener) -> String {
    let (stream, _) = tokio::time::timeout(containers::PATIENCE, proxy.accept()).await.unwrap().unwrap();
    BufReader::new(stream).lines().next_line().await.unwrap().unwrap()
}

fn port_of(listener: &TcpListener) -> u16 {
    listener.local_addr().unwrap().port()
}
