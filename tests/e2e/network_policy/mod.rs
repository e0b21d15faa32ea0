//! NetworkPolicy, by a seeded table of who reaches whom in a dual-stack cluster.

mod dice;
mod model;

use std::collections::BTreeSet;

use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod as PodKind;

use self::dice::Dice;
use self::model::{Connection, Labels, Pod};
use crate::workload::{output, pause_image, perl_pod, wait_for_nodes};
use crate::{containers, support::*};

const NAMESPACES: [&str; 2] = ["left", "right"];
const PORTS: [(&str, u16); 5] = [("TCP", 8000), ("TCP", 8001), ("TCP", 8002), ("UDP", 8000), ("UDP", 8001)];
const ROUNDS: usize = 16;

/// Takes connections on the TCP ports, and echoes on the UDP ports.
const SERVER: &str = r#"
    use IO::Select; use IO::Socket::IP;
    my %anywhere = (LocalHost => '::', V6Only => 0);
    my @tcp = map IO::Socket::IP->new(%anywhere, LocalPort => $_, Listen => 999), 8000 .. 8002;
    my @udp = map IO::Socket::IP->new(%anywhere, LocalPort => $_, Proto => 'udp'), 8000, 8001;
    my $sockets = IO::Select->new(@tcp, @udp);
    while (my @ready = $sockets->can_read) {
        for (@ready) { $_->protocol == 6 ? $_->accept : defined $_->recv(my $text, 9) && $_->send('!') }
    }"#;

/// Tries each `PROTOCOL,ADDRESS,PORT` at once, and prints those that answer within the first argument's seconds.
const PROBE: &str = r#"
    use IO::Select; use IO::Socket::IP;
    my ($seconds, %target) = shift;
    my ($reading, $writing) = (IO::Select->new, IO::Select->new);
    for (@ARGV) {
        my ($protocol, $address, $port) = split /,/;
        my $socket = IO::Socket::IP->new(PeerHost => $address, PeerPort => $port, Proto => lc $protocol, Blocking => 0) or next;
        $protocol eq "TCP" ? $writing->add($socket) : ($socket->send("?"), $reading->add($socket));
        $target{$socket} = $_;
    }
    while (my ($readable, $writable) = IO::Select->select($reading, $writing, undef, $seconds)) {
        for (@$readable) { print "$target{$_}\n" if defined $_->recv(my $text, 9); $reading->remove($_) }
        for (@$writable) { print "$target{$_}\n" if getpeername $_; $writing->remove($_) }
    }
    print "done\n";"#;

#[tokio::test]
#[ignore = "runs real nodes"]
async fn pods_reach_each_other_exactly_as_random_policies_say_and_none_is_open_as_it_starts() {
    let home = Home::shared().await;
    let ns = containers::namespace(&home).await;
    let (pods, services) = (["10.244.0.0/16", "fd00:100:96::/48"], ["10.128.0.0/12", "fd00:100:64::/108"]);
    let network = json!({"pods": {"cidrBlocks": pods}, "services": {"cidrBlocks": services}});
    let cluster = Cluster::docker("policy").workers(1).with("Cluster", json!({"spec": {"clusterNetwork": network}}));
    ns.create_running(&cluster).await;
    let workload = ns.workload(&cluster).await;
    let nodes: Vec<_> = wait_for_nodes(&ns, &workload, 2).await.iter().map(|node| node.name().to_owned()).collect();
    let lab = Lab { image: pause_image(&nodes[0]).await, nodes, ns, workload };
    let mut pods = lab.start_pods().await;

    let seed = std::env::var("CAPDOCK_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut dice, mut counts) = (Dice::new(seed), BTreeSet::new());
    for round in 0..ROUNDS {
        // A third of the rounds keep the policies, so that labels alone must change the rules.
        let policies: Vec<_> = (0..4)
            .map(|number| Dice::new(seed + (round * 2 / 3 * 4 + number) as u64).policy(&format!("p{number}"), &pods))
            .collect();
        lab.relabel(&mut pods, &mut dice).await;
        lab.replace_policies(&policies).await;
        counts.insert(lab.comes_to_obey(&pods, &policies, &format!("round {round} of the seed {seed}")).await);
    }
    assert!(counts.len() > ROUNDS / 2, "the rounds were too much alike: {counts:?}");

    lab.no_new_pod_is_ever_open(&pods[0]).await;

    let label = |value| json!({"metadata": {"labels": {"capdock/network-policy": value}}});
    lab.ns.patch("Cluster", cluster.name(), label("none")).await;
    lab.comes_to_obey(&pods, &[], "a cluster that has turned policies off").await;

    docker(&["exec", &lab.nodes[0], "rm", "/usr/bin/jq"]).await;
    lab.ns.patch("Cluster", cluster.name(), label("builtin")).await;
    let says_so =
        |it: &Value| it["status"].to_string().contains("enforces no NetworkPolicy, since its image has no jq");
    lab.ns.wait_until(cluster.infrastructure_kind(), cluster.name(), "the lack to be reported", says_so).await;
    lab.run(NAMESPACES[0], "without-jq", 0, perl_pod(&lab.image, &[SERVER]), |pod| pod.is("Ready")).await;

    lab.ns.delete("Cluster", cluster.name()).await;
    lab.ns.wait_until_gone("Cluster", cluster.name()).await;
}

struct Lab {
    ns: Namespace,
    workload: Objects,
    nodes: Vec<String>,
    image: String,
}

impl Lab {
    /// Three in each namespace, spread over both nodes.
    async fn start_pods(&self) -> Vec<Pod> {
        for namespace in NAMESPACES {
            self.workload.create(&json!({"kind": "Namespace", "metadata": {"name": namespace}})).await;
            let within = self.workload.within(namespace);
            self.ns.wait_for("the default account", async || within.find("ServiceAccount", "default").await).await;
        }
        join_all((0..6).map(async |number: usize| {
            let (name, namespace, web) = (format!("pod-{number}"), NAMESPACES[number / 3], 8000 + number as u16 % 3);
            let mut spec = perl_pod(&self.image, &[SERVER]);
            spec["containers"][0]["ports"] = json!([{"name": "web", "containerPort": web}]);
            let running = self.run(namespace, &name, number, spec, |pod| pod.is("Ready")).await;
            let addresses = running.items("/status/podIPs").iter().map(|it| it.text("/ip").parse().unwrap()).collect();
            Pod { name, namespace, namespace_labels: Labels::new(), labels: Labels::new(), web, addresses }
        }))
        .await
    }

    async fn run(&self, namespace: &str, name: &str, node: usize, mut spec: Value, until: fn(&Value) -> bool) -> Value {
        let within = self.workload.within(namespace);
        spec["nodeName"] = self.nodes[node % 2].as_str().into();
        within.create(&json!({"kind": "Pod", "metadata": {"name": name}, "spec": spec})).await;
        self.ns.wait_for(&format!("the pod {name}"), async || within.find("Pod", name).await.filter(until)).await
    }

    async fn relabel(&self, pods: &mut [Pod], dice: &mut Dice) {
        for namespace in NAMESPACES {
            let labels = dice.labels();
            self.workload.patch("Namespace", namespace, Dice::patch(&labels)).await;
            for pod in pods.iter_mut().filter(|pod| pod.namespace == namespace) {
                (pod.labels, pod.namespace_labels) = (dice.labels(), labels.clone());
                self.workload.within(namespace).patch("Pod", &pod.name, Dice::patch(&pod.labels)).await;
            }
        }
    }

    async fn replace_policies(&self, policies: &[Value]) {
        for namespace in NAMESPACES {
            let within = self.workload.within(namespace);
            let stays =
                |name: &str| policies.iter().any(|it| it.name() == name && it["metadata"]["namespace"] == namespace);
            for old in within.list("NetworkPolicy").await.iter().filter(|old| !stays(old.name())) {
                within.delete("NetworkPolicy", old.name()).await;
            }
        }
        self.workload.apply_all(policies).await;
    }

    /// Waits until every connection fares as the model says. Gives the number of those that are allowed.
    async fn comes_to_obey(&self, pods: &[Pod], policies: &[Value], case: &str) -> usize {
        let connections = |from| {
            let ends = pods.iter().flat_map(|to| [(to, 0), (to, 1)]);
            ends.flat_map(move |(to, family)| {
                PORTS.map(|(protocol, port)| Connection { from, to, family, protocol, port })
            })
        };
        let target = |it: &Connection| format!("{},{},{}", it.protocol, it.to.addresses[it.family], it.port);
        let mistakes_of = async |from| {
            let targets: Vec<_> = connections(from).map(|it| target(&it)).collect();
            let command = format!("perl -e '{PROBE}' {} {}", 0.4 * f64::from(slowdown()), targets.join(" "));
            let printed = output(&self.workload.within(from.namespace), &from.name, &command).await.unwrap_or_default();
            let answers: BTreeSet<_> = printed.lines().collect();
            let is_wrong = |it: &Connection| {
                !answers.contains("done") || it.is_allowed(policies) != answers.contains(&*target(it))
            };
            let describe =
                |it: Connection| format!("{} to {}, allowed: {}", from.name, target(&it), it.is_allowed(policies));
            connections(from).filter(is_wrong).map(describe).collect::<Vec<_>>()
        };
        let what = format!("the nodes to obey {} among {pods:?}, in {case}", json!(policies));
        self.ns.wait_for_none(&what, async || join_all(pods.iter().map(mistakes_of)).await.concat()).await;
        pods.iter().flat_map(connections).filter(|it| it.is_allowed(policies)).count()
    }

    /// The first thing that each pod does is to connect, just after the policy was created. Only one port is allowed.
    async fn no_new_pod_is_ever_open(&self, server: &Pod) {
        self.replace_policies(&[]).await;
        let spec = json!({"podSelector": {}, "policyTypes": ["Egress"], "egress": [{"ports": [{"port": 8001}]}]});
        let metadata = json!({"name": "closed", "namespace": NAMESPACES[1]});
        self.workload.create(&json!({"kind": "NetworkPolicy", "metadata": metadata, "spec": spec})).await;

        let [closed, open] = [8000, 8001].map(|port| format!("TCP,{},{port}", server.addresses[0]));
        let attempts = (0..6).map(async |number| {
            let name = format!("eager-{number}");
            let mut spec = perl_pod(&self.image, &[PROBE, &(5 * slowdown()).to_string(), &closed, &open]);
            spec["restartPolicy"] = "Never".into();
            self.run(NAMESPACES[1], &name, number, spec, |pod| pod["status"]["phase"] == "Succeeded").await;
            let pods = kube::Api::<PodKind>::namespaced(self.workload.client(), NAMESPACES[1]);
            pods.logs(&name, &Default::default()).await.unwrap()
        });
        assert_eq!(join_all(attempts).await, vec![format!("{open}\ndone\n"); 6]);
    }
}
