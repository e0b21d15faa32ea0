//! What a real application needs of a cluster: an image, a volume, an address and a policy.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

use crate::containers::{self, Footprint};
use crate::quick_start::current_context;
use crate::support::*;
use crate::tiny_image::TinyImage;
use crate::workload::{fetch, output, pause_image, perl_pod, server, wait_for_output};

/// Keeps the note of `PUT /<note>`. Over TCP and UDP, it answers with the page of its image and that note.
const APPLICATION: &str = r#"
    use IO::Socket::IP;
    sub answer { local @ARGV = grep -e, '/www/index.html', '/data/note'; join ' ', <> }
    if (!fork) {
        my $socket = IO::Socket::IP->new(LocalPort => 5353, LocalHost => '0.0.0.0', Proto => 'udp') or die $@;
        $socket->send(answer()) while defined $socket->recv(my $question, 99);
    }
    my $server = IO::Socket::IP->new(LocalPort => 8080, LocalHost => '0.0.0.0', Listen => 9, ReuseAddr => 1) or die $@;
    $SIG{PIPE} = 'IGNORE';
    while (my $client = $server->accept) {
        while (defined(my $line = <$client>)) {
            last if $line =~ /^\r?$/;
            next unless $line =~ m{^PUT /(\w+)};
            open my $note, '>', '/data/note' or die $!;
            print $note $1;
        }
        print $client "HTTP/1.0 200 OK\r\n\r\n", answer();
    }"#;

#[tokio::test]
#[ignore = "runs real nodes"]
async fn a_stateful_set_keeps_its_data_its_address_and_its_policy_through_a_stop_a_restore_and_a_rollout() {
    let (home, cluster) = (Home::empty(), Cluster::docker("app"));
    let (name, image) = (cluster.name(), format!("{}:1", cluster.name()));
    let _only_on_the_host = TinyImage::new("shop").import(&home, &image).await;
    home.capdock(&["up", name]).await;
    let (ns, workload) = (containers::namespace(&home).await, current_context(&home).await);

    workload.apply_all(&manifest(&image)).await;

    let shop = Shop::find(ns, workload).await;
    shop.note("first").await;
    shop.is_whole("first", "at first").await;

    home.capdock(&["daemon", "stop"]).await;
    shop.workload.delete("Pod", "shop-0").await;
    shop.is_whole("first", "with no daemon").await;

    home.capdock(&["stop", name]).await;
    home.capdock(&["start", name]).await;
    shop.is_whole("first", "after a stop").await;

    home.capdock(&["snapshot", "save", name]).await;
    shop.note("second").await;
    home.capdock(&["snapshot", "restore", name]).await;
    shop.is_whole("first", "after a restore").await;

    let before = shop.nodes().await;
    home.capdock(&["rollout", "restart", name]).await;
    let are_new = async || shop.try_nodes().await.is_some_and(|now| now.iter().all(|node| !before.contains(node)));
    shop.ns.wait_for("every Node to be replaced", are_new).await;
    home.capdock(&["up", name]).await;
    shop.is_whole("first", "after a rollout").await;

    let footprint = Footprint::of(name).await;
    shop.is_freed(name).await;
    home.capdock(&["snapshot", "delete", name, "--all"]).await;
    home.capdock(&["down", name]).await;
    footprint.assert_gone().await;
}

fn manifest(image: &str) -> [Value; 3] {
    let labels = json!({"app": "shop"});
    let mut pod = perl_pod(image, &[APPLICATION]);
    let container = &mut pod["containers"][0];
    container["imagePullPolicy"] = "IfNotPresent".into();
    container["securityContext"] = json!({"runAsUser": 1234, "runAsGroup": 1234});
    container["ports"] = json!([{"name": "web", "containerPort": 8080}]);
    container["volumeMounts"].as_array_mut().unwrap().push(json!({"name": "data", "mountPath": "/data"}));
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let set = json!({
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    });
    let ports = json!([
        {"name": "web", "port": 80, "targetPort": "web"},
        {"name": "ask", "port": 53, "targetPort": 5353, "protocol": "UDP"},
    ]);
    let service = json!({"type": "LoadBalancer", "selector": labels, "ports": ports});
    let outside = json!({"ipBlock": {"cidr": "0.0.0.0/0", "except": ["10.244.0.0/16"]}});
    let policy = json!({
        "podSelector": {"matchLabels": labels},
        "ingress": [{"from": [outside, {"podSelector": {"matchLabels": {"app": "friend"}}}]}],
    });
    [("NetworkPolicy", policy), ("Service", service), ("StatefulSet", set)]
        .map(|(kind, spec)| json!({"kind": kind, "metadata": {"name": "shop"}, "spec": spec}))
}

/// The application, at the addresses that it got first.
struct Shop {
    ns: Namespace,
    workload: Objects,
    /// On the host's 127.0.0.1, and then at its external address if the host can route to containers.
    tcp: Vec<SocketAddr>,
    udp: Vec<SocketAddr>,
}

impl Shop {
    async fn find(ns: Namespace, workload: Objects) -> Self {
        let served = async || workload.find("Service", "shop").await.filter(|it| it.is("capdock/Published"));
        let service = ns.wait_for("the Service's address", served).await;
        let conditions = service.items("/status/conditions");
        let published = conditions.iter().find(|it| it["type"] == "capdock/Published").unwrap().text("/message");
        let external = service.text("/status/loadBalancer/ingress/0/ip").parse().unwrap();
        // A test bed's engine has a network of its own, which the test may be outside of.
        let is_routed = std::fs::read_to_string("/proc/net/route").is_ok_and(|routes| routes.contains("br-"));
        let places = |port: u16, protocol: &str| {
            let local = published.split(", ").find_map(|it| it.strip_prefix(&format!("{port}/{protocol} at ")));
            [local.unwrap().parse().unwrap()]
                .into_iter()
                .chain(is_routed.then(|| SocketAddr::new(external, port)))
                .collect()
        };
        Self { tcp: places(80, "TCP"), udp: places(53, "UDP"), ns, workload }
    }

    async fn note(&self, note: &str) {
        let (request, expected) = (format!("PUT /{note}"), format!("shop {note}"));
        let is_kept = async || over_tcp(self.tcp[0], &request).await.is_some_and(|text| text.ends_with(&expected));
        self.ns.wait_for("the application to keep a note", is_kept).await;
    }

    async fn is_whole(&self, note: &str, when: &str) {
        let (ns, workload, expected) = (&self.ns, &self.workload, format!("shop {note}"));
        for (&tcp, &udp) in self.tcp.iter().zip(&self.udp) {
            let answers = async || {
                let texts = [over_tcp(tcp, "GET /").await, over_udp(udp).await];
                texts.iter().all(|text| text.as_ref().is_some_and(|text| text.ends_with(&expected)))
            };
            ns.wait_for(&format!("{expected:?} at {tcp} and {udp} {when}"), answers).await;
        }

        let nodes = self.nodes().await;
        let image = pause_image(&nodes[0]).await;
        for (pod, node) in ["friend", "stranger"].iter().zip(nodes.iter().cycle()) {
            workload.create(&server(pod, node, &image, "/etc/hostname")).await;
        }
        wait_for_output(ns, workload, "friend", &fetch("shop.default.svc.cluster.local"), &expected).await;
        // The stranger's network works, so only the policy can be why it is not answered.
        let friend = workload.get("Pod", "friend").await;
        wait_for_output(ns, workload, "stranger", &fetch(friend.text("/status/podIP")), "friend").await;
        let attempt = fetch(workload.get("Service", "shop").await.text("/spec/clusterIP")) + "; echo exit $?";
        assert_eq!(output(workload, "stranger", &attempt).await.unwrap(), "exit 28\n", "{when}");
        for pod in ["friend", "stranger"] {
            workload.delete("Pod", pod).await;
            ns.wait_for("a pod to go", async || workload.find("Pod", pod).await.is_none()).await;
        }
    }

    async fn is_freed(&self, cluster: &str) {
        let node = &self.nodes().await[0];
        let folders = async || docker(&["exec", node, "ls", "-A", "/mnt/capdock/volumes"]).await;
        assert_eq!(folders().await, self.workload.list("PersistentVolume").await[0].name());

        for (kind, name) in [("StatefulSet", "shop"), ("PersistentVolumeClaim", "data-shop-0"), ("Service", "shop")] {
            self.workload.delete(kind, name).await;
        }

        self.ns.wait_for("the volume to go", async || self.workload.list("PersistentVolume").await.is_empty()).await;
        assert_eq!(folders().await, "");
        // Two nodes, and the API's load balancer.
        self.ns.wait_for("the address to go", async || containers::of_cluster(cluster).await.len() == 3).await;
    }

    async fn try_nodes(&self) -> Option<Vec<String>> {
        Some(self.workload.try_select("Node", "").await.ok()?.iter().map(|node| node.name().to_owned()).collect())
    }

    async fn nodes(&self) -> Vec<String> {
        self.try_nodes().await.unwrap()
    }
}

async fn over_tcp(address: SocketAddr, request: &str) -> Option<String> {
    let exchange = async {
        let (mut stream, mut text) = (TcpStream::connect(address).await.ok()?, String::new());
        stream.write_all(format!("{request} HTTP/1.0\r\n\r\n").as_bytes()).await.ok()?;
        stream.read_to_string(&mut text).await.ok().map(|_| text)
    };
    timeout(Duration::from_secs(2) * slowdown(), exchange).await.ok()?
}

async fn over_udp(address: SocketAddr) -> Option<String> {
    let (socket, mut answer) = (UdpSocket::bind("0.0.0.0:0").await.unwrap(), [0; 99]);
    socket.connect(address).await.ok()?;
    socket.send(b"?").await.ok()?;
    let length = timeout(Duration::from_secs(2) * slowdown(), socket.recv(&mut answer)).await.ok()?.ok()?;
    Some(String::from_utf8_lossy(&answer[..length]).into_owned())
}
