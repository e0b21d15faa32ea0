//! Jobs that share the engine.

use crate::{containers, support::*};

#[tokio::test]
#[ignore = "runs real nodes"]
async fn soak_two_homes_bring_a_cluster_up_and_down_at_once() {
    let both = ["left", "right"].map(|name| (Home::empty(), Cluster::docker(name).name().to_owned()));

    jobs::up_and_down(&both, &[]).await;

    for (_, name) in &both {
        assert_eq!(containers::of_cluster(name).await, [""; 0]);
    }
}
