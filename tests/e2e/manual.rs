//! The commands of the README and of the tutorial, as they are written.

use crate::containers;
use crate::support::*;

/// Runs a page's `sh` blocks on a cluster with a name of its own. Those of `make` are what runs this test.
async fn follow(home: &Home, page: &str) -> String {
    let blocks = page.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let script: String = blocks.filter(|block| !block.starts_with("make ")).collect();
    let cluster = Cluster::docker("manual").name().to_owned();

    let printed = home.sh(&format!("set -e\n{}", script.replace("demo", &cluster))).await.success();

    assert_eq!(containers::of_cluster(&cluster).await, [""; 0]);
    printed
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn the_readme_and_the_tutorial_work_as_written() {
    let home = Home::empty();
    assert_eq!(follow(&home, include_str!("../../README.md")).await.matches(" Ready ").count(), 2);

    let printed = follow(&home, include_str!("../../docs/guides/first-cluster.md")).await;
    assert_says(&printed, &["Hello from hello-", "KubeadmControlPlane/"]);
    assert_eq!(printed.matches(" Running ").count(), 3, "{printed}");
}
