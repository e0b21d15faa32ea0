//! A capdock home, and the binary pointed at it.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::{Arc, LazyLock};

use kube::config::{KubeConfigOptions, Kubeconfig};
use rustix::process::Signal;
use serde_json::Value;
use tokio::process::Command;
use tokio::sync::OnceCell;

use super::{Finished, Namespace, finish, send_signal};

/// Test runners that move the built files say where the binary is now.
static BINARY: LazyLock<String> = LazyLock::new(|| {
    std::env::var("CARGO_BIN_EXE_capdock").unwrap_or_else(|_| env!("CARGO_BIN_EXE_capdock").to_owned())
});

/// Waits for its standard input to close, which happens however the test process ends, and then cleans up.
const WATCHDOG: &str = r#"read -r _; [ "$CAPDOCK_HOME" != "$1/home" ] || "$0" uninstall --force; rm -rf "$1""#;

/// A home, with a user's kubeconfig of its own. It is uninstalled when its last clone is dropped.
#[derive(Clone)]
pub struct Home(Arc<Inner>);

struct Inner {
    path: PathBuf,
    scratch: PathBuf,
    /// How many panics a borrowed home's log held already.
    old_panics: usize,
    watchdog: Child,
}

impl Home {
    /// The initialised home that all tests of this process share. Leave its daemon alone.
    pub async fn shared() -> Self {
        static HOME: LazyLock<Home> = LazyLock::new(|| Home::at(std::env::var_os("CAPDOCK_TEST_HOME").map(Into::into)));
        static INITIALISED: OnceCell<()> = OnceCell::const_new();
        INITIALISED.get_or_init(|| HOME.init(&[])).await;
        HOME.clone()
    }

    /// A home for one test, after `capdock init --embedded` with these further flags.
    pub async fn private(flags: &[&str]) -> Self {
        let home = Self::empty();
        home.init(flags).await;
        home
    }

    /// A home for one test, in which nothing has run yet.
    pub fn empty() -> Self {
        Self::at(None)
    }

    fn at(borrowed: Option<PathBuf>) -> Self {
        let scratch = tempfile::Builder::new().prefix("capdock-test-").tempdir().unwrap().keep();
        let path = borrowed.unwrap_or_else(|| scratch.join("home"));
        let watchdog = environment("sh", &path, &scratch)
            .args(["-c", WATCHDOG, &*BINARY])
            .arg(&scratch)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Out of reach of the Ctrl-C that ends the tests.
            .process_group(0)
            .spawn()
            .expect("the watchdog starts");
        let old_panics = panics(&path).len();
        Self(Arc::new(Inner { path, scratch, old_panics, watchdog }))
    }

    async fn init(&self, flags: &[&str]) {
        finish(self.command(&["init", "--embedded"]).args(flags)).await.success();
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// A path for a file of the test's own, which goes with the home.
    pub fn scratch(&self, name: &str) -> PathBuf {
        self.0.scratch.join(name)
    }

    /// What the binary takes for the user's kubeconfig.
    pub fn user_kubeconfig(&self) -> PathBuf {
        self.scratch(USER_KUBECONFIG)
    }

    /// The random ID that labels this home's containers.
    pub fn id(&self) -> String {
        self.settings()["id"].as_str().unwrap().to_owned()
    }

    pub fn settings(&self) -> Value {
        serde_json::from_slice(&std::fs::read(self.path().join("settings.json")).unwrap()).unwrap()
    }

    /// The binary with these arguments, for a test that wants to start it in its own way.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::from(environment(&BINARY, self.path(), &self.0.scratch));
        command.args(args).kill_on_drop(true);
        command
    }

    /// The folder that comes first on the PATH of [`Self::sh`]. It holds `capdock`.
    pub fn programs(&self) -> PathBuf {
        let folder = self.scratch("bin");
        if std::fs::create_dir(&folder).is_ok() {
            std::os::unix::fs::symlink(self.command(&[]).as_std().get_program(), folder.join("capdock")).unwrap();
        }
        folder
    }

    /// Runs a script in the scratch folder, as this home's user.
    pub async fn sh(&self, script: &str) -> Finished {
        let capdock = self.command(&[]);
        let variables = capdock.as_std().get_envs().filter_map(|(name, value)| Some((name, value?)));
        let path = format!("{}:{}", self.programs().display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("bash");
        shell.args(["-o", "pipefail", "-c", script]).envs(variables).env("PATH", path);
        finish(shell.current_dir(self.scratch("."))).await
    }

    /// Runs another build of capdock in this home, which must succeed.
    pub async fn run_build(&self, binary: &str, args: &[&str]) -> String {
        finish(Command::from(environment(binary, self.path(), &self.0.scratch)).args(args)).await.success()
    }

    /// Runs the binary, whatever comes of it.
    pub async fn run(&self, args: &[&str]) -> Finished {
        finish(&mut self.command(args)).await
    }

    /// Runs the binary, which must succeed, and returns its standard output.
    pub async fn capdock(&self, args: &[&str]) -> String {
        self.run(args).await.success()
    }

    /// A new client of the management API. Each test needs its own, since a client belongs to one runtime.
    pub async fn client(&self) -> kube::Client {
        let kubeconfig = Kubeconfig::read_from(self.path().join("kubeconfig")).expect("the home is initialised");
        let config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
        config.try_into().unwrap()
    }

    /// A new namespace in this home's management API.
    pub async fn namespace(&self) -> Namespace {
        Namespace::create_in(self.clone()).await
    }

    pub async fn daemon_pid(&self) -> Option<i32> {
        let status: Value = serde_json::from_str(&self.run(&["daemon", "status", "-o", "json"]).await.stdout).unwrap();
        status["pid"].as_i64().map(|pid| pid.try_into().unwrap())
    }

    /// Kills the daemon with SIGKILL, and returns once it is dead.
    pub async fn kill_daemon(&self) {
        let pid = self.daemon_pid().await.expect("the daemon is running");
        send_signal(pid, Signal::KILL);
        // Waits for the process to end.
        self.capdock(&["daemon", "stop"]).await;
    }

    pub async fn start_daemon(&self) {
        self.capdock(&["daemon", "start"]).await;
    }

    pub fn daemon_log(&self) -> String {
        daemon_log(self.path())
    }

    pub(super) fn assert_no_panic(&self) {
        self.0.assert_no_panic();
    }
}

impl Inner {
    fn assert_no_panic(&self) {
        let new: Vec<String> = panics(&self.path).into_iter().skip(self.old_panics).collect();
        assert!(new.is_empty(), "the daemon panicked:\n{}", new.join("\n"));
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        // If this fails, unwinding closes the watchdog's input all the same.
        if !std::thread::panicking() {
            self.assert_no_panic();
        }
        let _ = self.watchdog.wait();
    }
}

const USER_KUBECONFIG: &str = "user.kubeconfig";

fn environment(program: &str, home: &Path, scratch: &Path) -> std::process::Command {
    let mut command = std::process::Command::new(program);
    command.env("CAPDOCK_HOME", home).env("CAPDOCK_OFFLINE", "1").env("KUBECONFIG", scratch.join(USER_KUBECONFIG));
    command
}

fn daemon_log(home: &Path) -> String {
    let read = |name| String::from_utf8_lossy(&std::fs::read(home.join(name)).unwrap_or_default()).into_owned();
    ["daemon.log.1", "daemon.log"].map(read).concat()
}

/// Each panic in the daemon's log: where it happened, and its message on the next line.
fn panics(home: &Path) -> Vec<String> {
    let log = daemon_log(home);
    let lines: Vec<&str> = log.lines().collect();
    lines.windows(2).filter(|pair| pair[0].contains("panicked at")).map(|pair| pair.join("\n")).collect()
}
