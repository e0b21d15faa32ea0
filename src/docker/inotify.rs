//! Telling that a node has run out of inotify instances or watches, which all nodes on a host share.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use super::containers::{Container, Containers, Life};
use crate::render;

const CONSOLE_LINES: usize = 15;
/// A node that hangs must not hold up the report of its failure.
const DEADLINE: Duration = Duration::from_secs(5);

/// A sentence to append to the account of a failure whose output is `text`. Empty if inotify is not to blame.
pub(crate) fn advice(text: &str) -> &'static str {
    static INSTANCES: LazyLock<Regex> =
        LazyLock::new(|| render::regex(r"(?i)(inotify|fsnotify|manager object).*too many open files"));
    static WATCHES: LazyLock<Regex> = LazyLock::new(|| render::regex(r"(?i)inotify.*no space left on device"));

    if INSTANCES.is_match(text) {
        "\nThe host has run out of inotify instances, which all nodes share. Run \
         `sudo sysctl fs.inotify.max_user_instances=8192`"
    } else if WATCHES.is_match(text) {
        "\nThe host has run out of inotify watches, which all nodes share. Run \
         `sudo sysctl fs.inotify.max_user_watches=524288`"
    } else {
        ""
    }
}

/// The same for a node: by its journal while it runs, where the kubelet complains, and else by its console.
pub(crate) async fn advice_for(containers: &Containers, node: &Container) -> &'static str {
    let output = async {
        let journal = ["journalctl", "--no-pager", "--boot", "--lines", "2000"];
        match node.life {
            Life::Running => containers.exec(node, "read the journal", &journal).run().await,
            Life::NeverStarted | Life::Stopped => containers.console_tail(node, CONSOLE_LINES).await,
        }
    };
    tokio::time::timeout(DEADLINE, output).await.ok().and_then(Result::ok).map_or("", |text| advice(&text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_complaints_of_systemd_containerd_and_the_kubelet_name_the_limit_to_raise() {
        let cases = [
            ("Failed to create control group inotify object: Too many open files", Some("max_user_instances")),
            ("Failed to allocate manager object: Too many open files", Some("max_user_instances")),
            ("failed to create fsnotify watcher: too many open files", Some("max_user_instances")),
            (r#""Failed to start cAdvisor" err="inotify_init: too many open files""#, Some("max_user_instances")),
            ("inotify_add_watch /sys/fs/cgroup/kubelet: no space left on device", Some("max_user_watches")),
            ("accept tcp [::]:6443: accept4: too many open files", None),
            ("write /var/lib/etcd/member/wal: no space left on device", None),
        ];
        for (output, limit) in cases {
            let advice = advice(output);
            assert!(limit.map_or(advice.is_empty(), |limit| advice.contains(limit)), "{output}");
        }
    }
}
