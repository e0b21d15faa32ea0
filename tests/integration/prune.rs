//! `prune`, with containers that have a node's labels and never start.

use crate::support::*;

/// Makes containers and claims, and removes those that are left when it is dropped.
struct Props {
    image: String,
    namespace: String,
    made: Vec<(&'static str, String)>,
}

impl Props {
    async fn container(&mut self, name: &str, labels: &[String]) -> String {
        let name = format!("{}-{name}", self.namespace);
        self.make("container", &name, labels, &["--name", &name, &self.image.clone(), "true"]).await
    }

    /// A load balancer of the cluster `demo` with this ID, and its claim.
    async fn cluster(&mut self, id: &str, creator: &str, claimant: &str) -> [String; 2] {
        let labels = |owner: String| {
            let place = format!("capdock.namespace={}", self.namespace);
            let fixed = ["capdock.cluster-format=1", "io.x-k8s.kind.cluster=demo"].map(String::from);
            [&fixed[..], &[place, format!("capdock.cluster-id={id}"), owner]].concat()
        };
        let (made, claimed) =
            (labels(format!("capdock.created-by={creator}")), labels(format!("capdock.claimed-by={claimant}")));
        let claim = format!("capdock-cluster-{id}");
        [self.container(id, &made).await, self.make("volume", &claim, &claimed, &[&claim]).await]
    }

    async fn make(&mut self, kind: &'static str, name: &str, labels: &[String], rest: &[&str]) -> String {
        self.made.push((kind, name.to_owned()));
        let labels = labels.iter().flat_map(|label| ["--label", label]);
        docker(&[kind, "create"].into_iter().chain(labels).chain(rest.iter().copied()).collect::<Vec<_>>()).await;
        name.to_owned()
    }
}

impl Drop for Props {
    fn drop(&mut self) {
        for (kind, name) in &self.made {
            let _ = std::process::Command::new("docker").args([kind, "rm", "--force", name.as_str()]).output();
        }
    }
}

/// Those of the names that a container, a volume or a network has.
async fn existing(names: &[String]) -> Vec<String> {
    let listings = tokio::join!(
        docker(&["ps", "--all", "--format", "{{.Names}}"]),
        docker(&["volume", "ls", "--quiet"]),
        docker(&["network", "ls", "--format", "{{.Name}}"]),
    );
    let all = <[String; 3]>::from(listings).join("\n");
    names.iter().filter(|name| all.lines().any(|line| line == *name)).cloned().collect()
}

#[tokio::test]
async fn prune_takes_only_what_has_no_owner_nothing_without_the_api_and_all_of_a_wiped_home() {
    let home = Home::private(&[]).await;
    let (id, ns) = (home.id(), Objects::new(home.client().await, "default"));
    let installation = ["-etcd", "-apiserver", "-controller-manager", ""].map(|part| format!("capdock-{id}{part}"));
    // A cluster's ID is 16 hexadecimal digits, and the home's has 12.
    let [live, lost, moved, late] = [1, 2, 3, 4].map(|number| format!("{number:04}{id}"));
    let metadata = json!({"name": "demo", "annotations": {"capdock/cluster-id": live}});
    ns.create(&json!({"kind": "DockerCluster", "metadata": metadata, "spec": {}})).await;

    let image = docker(&["inspect", "--format", "{{.Image}}", &installation[0]]).await;
    let mut props = Props { image, namespace: format!("prune-{id}"), made: Vec::new() };
    let (in_use, leftovers) = (props.cluster(&live, &id, &id).await, props.cluster(&lost, &id, &id).await);
    let kinds = props.container("kind", &["io.x-k8s.kind.cluster=demo".to_owned()]).await;
    let others = [&props.cluster(&moved, &id, "elsewhere").await[..], &[kinds]].concat();

    let listed: Value = serde_json::from_str(&home.capdock(&["prune", "-o", "json"]).await).unwrap();
    let reason = format!("cluster prune-{id}/demo is gone");
    let entry = |kind, name: &str| json!({"kind": kind, "name": name, "reason": reason, "removed": false});
    assert_eq!(listed, json!([entry("container", &leftovers[0]), entry("volume", &leftovers[1])]));
    assert_eq!(existing(&leftovers).await, leftovers);

    assert_says(&home.capdock(&["prune", "--yes"]).await, &["Removed the container", "Removed the volume"]);
    assert_eq!((existing(&leftovers).await, existing(&in_use).await), (vec![], in_use.to_vec()));

    let stranger = Home::empty();
    assert_says(&stranger.run(&["prune", "--yes", "--home", &id]).await.failure(), &["is not gone"]);
    let own = [&installation[..], &in_use, &props.cluster(&late, &id, &id).await].concat();
    docker(&["kill", &installation[1]]).await;
    assert_says(&home.run(&["prune", "--yes"]).await.failure(), &["removed nothing"]);

    let folder = home.scratch("logs");
    assert_says(
        &home.run(&["logs", "demo", folder.to_str().unwrap()]).await.stderr,
        &["Missing: all that is in the management API"],
    );
    assert!(!Bundle::read(&folder).file(&format!("management/{}/console.log", installation[1])).is_empty());

    home.start_daemon().await;
    let gateway = docker(&["network", "inspect", &installation[3], "-f", "{{(index .IPAM.Config 0).Gateway}}"]).await;
    // Docker Desktop has the gateway in its virtual machine, where nothing of this machine can listen.
    let _proxy = std::net::TcpListener::bind((gateway, 0));
    std::fs::remove_dir_all(home.path()).unwrap();
    docker(&["wait", &installation[1]]).await;
    assert_says(&stranger.run(&["prune", "--yes"]).await.stderr, &[&format!("capdock prune --home {id}")]);
    assert_eq!(existing(&own).await, own);
    assert_says(&home.capdock(&["prune", "--yes"]).await, &["an earlier installation"]);
    assert_eq!((existing(&own).await, existing(&others).await), (vec![], others));
}
