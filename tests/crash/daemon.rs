//! The real daemon, as a child process that can be killed at any instant.

use std::net::SocketAddr;
use std::process::Stdio;

use tokio::process::Child;
use tokio::sync::Mutex;

use crate::support::{Home, json};

const KUBECONFIG: &str = "proxy.kubeconfig";

/// Tells the daemon from those before and after it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Life(Option<u32>);

pub struct Daemon {
    home: Home,
    /// `None` once it has been stopped for good.
    process: Mutex<Option<Child>>,
}

impl Daemon {
    /// Replaces the home's daemon by one that reaches the management API at `proxy`.
    pub async fn start(home: Home, proxy: SocketAddr) -> Self {
        let kubeconfig = json!({
            "clusters": [{"name": "proxy", "cluster": {"server": format!("http://{proxy}")}}],
            "users": [{"name": "proxy", "user": {}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "proxy"}}],
            "current-context": "proxy",
        });
        std::fs::write(home.scratch(KUBECONFIG), kubeconfig.to_string()).unwrap();
        home.capdock(&["daemon", "stop"]).await;
        Self { process: Mutex::new(Some(spawn(&home))), home }
    }

    pub async fn life(&self) -> Life {
        Life(self.process.lock().await.as_ref().and_then(Child::id))
    }

    /// Ends `life` with SIGKILL, unless it has ended already, and starts a new daemon at once.
    pub async fn crash(&self, life: Life) {
        if let Some(process) = self.process.lock().await.as_mut().filter(|process| Life(process.id()) == life) {
            process.kill().await.unwrap();
            *process = spawn(&self.home);
        }
    }

    pub async fn stop(&self) {
        if let Some(mut process) = self.process.lock().await.take() {
            process.kill().await.unwrap();
        }
    }
}

fn spawn(home: &Home) -> Child {
    let mut command = home.command(&["daemon", "serve"]);
    command.env("CAPDOCK_DAEMON_KUBECONFIG", home.scratch(KUBECONFIG));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("the daemon starts")
}
