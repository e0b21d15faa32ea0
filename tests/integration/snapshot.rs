//! What `snapshot` refuses. The rest needs real nodes.

use crate::support::*;

#[tokio::test]
async fn an_in_memory_cluster_and_an_unknown_snapshot_are_refused() {
    let (ns, cluster) = (Namespace::shared().await, Cluster::in_memory("a"));
    ns.create_running(&cluster).await;
    let snapshot = async |words: &[&str]| ns.home().run(&[&["snapshot"], words, &["-n", ns.name()]].concat()).await;

    assert_says(&snapshot(&["save", cluster.name()]).await.failure(), &["is in memory"]);
    for verb in ["restore", "delete"] {
        assert_says(&snapshot(&[verb, cluster.name(), "old"]).await.failure(), &["has no snapshot old"]);
    }
    assert_eq!(snapshot(&["list", "-o", "json"]).await.success(), "[]\n");
}
