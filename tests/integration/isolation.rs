//! One bad object is no other cluster's problem.

use crate::support::*;

#[tokio::test]
async fn a_machine_that_cannot_be_decoded_holds_up_no_other_cluster_and_recovers_when_mended() {
    let ns = Namespace::shared().await;
    let (harmed, bystander) = (Cluster::in_memory("harmed"), Cluster::in_memory("bystander"));
    let machines = ns.create_running(&harmed).await;
    let set_time =
        async |time| ns.patch_status("Machine", machines[0].name(), json!({"status": {"lastUpdated": time}})).await;

    // The schema admits this time, and no webhook sees a status, but it is past the last that capdock can hold.
    set_time("9999-12-31T23:59:59Z").await;

    let is_complaint =
        |line: &str| line.contains("WARN") && line.contains(ns.name()) && line.contains(machines[0].name());
    ns.wait_for("the daemon to name the Machine", async || ns.home().daemon_log().lines().any(is_complaint)).await;
    ns.create_running(&bystander).await;
    ns.delete("Cluster", bystander.name()).await;
    ns.wait_until_gone("Cluster", bystander.name()).await;

    set_time("2030-01-01T00:00:00Z").await;
    ns.delete("Cluster", harmed.name()).await;
    ns.wait_until_gone("Cluster", harmed.name()).await;
}
