//! Eight jobs at once, in homes that none has set up yet.

use crate::support::*;

async fn eight_jobs_in(homes: usize) {
    let homes: Vec<_> = (0..homes).map(|_| Home::empty()).collect();
    let eight: Vec<_> =
        homes.iter().cycle().zip(0..8).map(|(home, job)| (home.clone(), format!("job-{job}"))).collect();

    jobs::up_and_down(&eight, &["--flavor", "in-memory"]).await;

    for home in &homes {
        let name = format!("name=capdock-{}", home.id());
        assert_eq!(docker(&["network", "ls", "--quiet", "--filter", &name]).await.lines().count(), 1);
    }
}

#[tokio::test]
#[ignore = "make soak"]
async fn eight_ups_and_eight_downs_share_a_home() {
    eight_jobs_in(1).await;
}

#[tokio::test]
#[ignore = "make soak"]
async fn eight_ups_and_eight_downs_in_four_homes_share_a_kubeconfig() {
    eight_jobs_in(4).await;
}
