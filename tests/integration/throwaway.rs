//! `with`, `fault` and the timeline.

use std::os::unix::process::CommandExt;
use std::process::Stdio;

use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

fn with<'a>(ns: &'a Namespace, flags: &[&'a str], script: &'a str) -> Vec<&'a str> {
    [&["with", "--flavor=in-memory", "--workers=0", "--namespace", ns.name()], flags, &["--", "sh", "-c", script]]
        .concat()
}

#[tokio::test]
async fn a_command_has_a_cluster_to_itself_and_its_exit_code_is_passed_on() {
    let ns = Namespace::shared().await;
    let script = r#"grep -c 'server: ' "$KUBECONFIG"; echo "$KUBECONFIG"; "$0" get machines -o name; exit 7"#;
    let capdock = ns.home().command(&[]).as_std().get_program().to_str().unwrap().to_owned();
    let logs = ns.home().scratch(ns.name()).display().to_string();

    let ran = ns.home().run(&[with(&ns, &["--logs", &logs], script), vec![&capdock]].concat()).await;

    let printed: Vec<_> = ran.stdout.lines().collect();
    assert_eq!((ran.code, printed.len(), printed[0]), (Some(7), 3, "1"), "{ran:?}");
    assert!(printed[2].starts_with("with-"), "{printed:?}");
    assert!(!std::path::Path::new(printed[1]).exists());
    assert!(std::path::Path::new(&logs).join("summary.txt").exists());
    assert_eq!(ns.list("Cluster").await, [] as [Value; 0]);
}

#[tokio::test]
async fn only_the_cluster_of_a_failure_is_kept_and_a_missing_program_is_one() {
    let ns = Namespace::shared().await;
    ns.home().capdock(&with(&ns, &["--keep=failure"], "true")).await;
    assert_eq!(ns.list("Cluster").await.len(), 0);

    let mut missing = with(&ns, &["--keep=failure"], "");
    missing.splice(missing.len() - 3.., ["no-such-program"]);
    let ran = ns.home().run(&missing).await;

    let kept = ns.list("Cluster").await.remove(0);
    assert_eq!(ran.code, Some(127));
    assert_says(&ran.stderr, &["no-such-program", &format!("capdock down {}", kept.name())]);
    ns.goes_quiet().await;
    assert!(!ns.get("Cluster", kept.name()).await.is_deleting());
}

#[tokio::test]
async fn no_signal_leaves_the_cluster_or_the_command_behind() {
    for (signal, code) in [(Signal::INT, Some(130)), (Signal::TERM, Some(143)), (Signal::KILL, None)] {
        let ns = Namespace::shared().await;
        let mut command = ns.home().command(&with(&ns, &[], "echo running; exec sleep 3600"));
        command.as_std_mut().process_group(0);
        let mut with = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(with.stdout.take().unwrap()).lines();
        assert_eq!(lines.next_line().await.unwrap().as_deref(), Some("running"));

        send_signal(with.id().unwrap().try_into().unwrap(), signal);

        assert_eq!(with.wait().await.unwrap().code(), code);
        assert_eq!(lines.next_line().await.unwrap(), None, "the command has closed its output");
        if code.is_some() {
            assert_eq!(ns.list("Cluster").await.len(), 0);
        }
        ns.wait_for_none("clusters", async || ns.list("Cluster").await).await;
    }
}

#[tokio::test]
async fn a_manifests_cluster_that_exists_is_never_borrowed() {
    let (ns, cluster) = (Namespace::shared().await, Cluster::in_memory("mine"));
    ns.create_running(&cluster).await;
    let file = ns.home().scratch(&format!("{}.yaml", ns.name())).display().to_string();
    std::fs::write(&file, cluster.objects().iter().map(|object| format!("---\n{object}\n")).collect::<String>())
        .unwrap();

    let refused = ns.home().run(&["with", "-f", &file, "--namespace", ns.name(), "--", "true"]).await;

    assert_says(&refused.failure(), &["exists already"]);
    ns.goes_quiet().await;
    assert!(!ns.get("Cluster", "mine").await.is_deleting());
}

#[tokio::test]
async fn a_simulated_machine_falls_silent_until_it_is_healed_and_the_timeline_tells_of_it() {
    let (ns, cluster) = (Namespace::shared().await, Cluster::in_memory("shaky").workers(1));
    ns.create_running(&cluster).await;
    let worker = ns.worker_machines(&cluster).await.remove(0);
    let capdock = async |args: &[&str]| ns.home().run(&[args, &["--namespace", ns.name()]].concat()).await;

    for (fault, state) in [("cut-off", "cut off"), ("freeze", "frozen"), ("kill", "killed")] {
        capdock(&["fault", fault, worker.name()]).await.success();
        ns.wait_until("Machine", worker.name(), "is not ready", |machine| !machine.is("NodeReady")).await;
        let described = capdock(&["describe", "shaky", "--timeline=all"]).await.success();
        assert_says(&described, &["EVENT", "Created", &format!("The machine is {state}")]);

        capdock(&["fault", "heal", worker.name()]).await.success();
        assert_eq!(ns.wait_for_condition("Machine", worker.name(), "Ready").await.uid(), worker.uid());
    }
    assert_says(&capdock(&["shell", worker.name()]).await.failure(), &["no container"]);
}
