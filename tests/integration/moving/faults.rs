//! A move that is cut short after each of its writes in turn. The cluster goes back and forth meanwhile.

use super::Pair;
use super::gate::Gate;
use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Killed,
    TargetBreaks,
}

/// Gives the number of writes at which the move was struck.
async fn strike_every_write(fault: Fault) -> usize {
    let (pair, gate) = (Pair::start().await, Gate::new());
    let (family, balancer) = (pair.family(0).await, pair.balancer().await);
    let gated = [gate.before(&pair.homes[0]).await, gate.before(&pair.homes[1]).await];

    for writes in 1.. {
        let (from, to) = ((writes + 1) % 2, writes % 2);
        let source = if fault == Fault::Killed { gated[from].clone() } else { pair.kubeconfig(from) };
        let arguments = ["move", "-n", pair.ns.name(), "--kubeconfig", &source, "--to-kubeconfig", &gated[to]];
        gate.allow(writes);
        let ending = if fault == Fault::Killed {
            let mut command = pair.homes[from].command(&arguments).spawn().unwrap();
            tokio::select! {
                biased;
                () = gate.has_closed() => command.kill().await.unwrap(),
                status = command.wait() => {
                    assert!(status.unwrap().success());
                    return writes - 1;
                }
            }
            String::new()
        } else {
            match pair.homes[from].run(&arguments).await {
                Finished { code: Some(0), .. } => return writes - 1,
                failed => failed.failure(),
            }
        };
        println!("struck after write {writes}: {ending}");

        let (source_acts, target_acts) = (pair.acts(from).await, pair.acts(to).await);
        assert!(!(source_acts && target_acts), "both sides act");
        let claimant = pair.claimants().await;
        assert!(!source_acts || claimant == pair.homes[from].id(), "the source acts without its claim");
        assert!(!target_acts || claimant == pair.homes[to].id(), "the target acts without its claim");
        if fault == Fault::TargetBreaks {
            assert!(ending.contains(if source_acts { "source has resumed" } else { "again to finish" }), "{ending}");
        }

        // The last write leaves nothing to finish.
        if !pair.family(from).await.is_empty() {
            pair.move_from(from, &[]).await.success();
        }
        pair.assert_only_in(to, &family).await;
        assert_eq!(pair.balancer().await, balancer);
        let is_ready = async || pair.apis[to].get("Cluster", &pair.cluster).await.is("InfrastructureReady");
        pair.ns.wait_for("the target to serve", is_ready).await;
    }
    unreachable!("a move has only so many writes")
}

#[tokio::test]
#[ignore = "make soak"]
async fn a_move_that_is_killed_after_any_write_is_finished_by_the_next() {
    assert!(strike_every_write(Fault::Killed).await > 25);
}

#[tokio::test]
#[ignore = "make soak"]
async fn if_the_target_breaks_after_any_write_the_source_resumes_or_the_next_move_finishes() {
    assert!(strike_every_write(Fault::TargetBreaks).await > 12);
}
