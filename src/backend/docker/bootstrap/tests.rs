//! Runs translated scripts through the real runner, in a temporary folder instead of a node.

use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use super::*;
use crate::backend::cloud_config::tests::parse;

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    fn runner(&self, verb: &str, arguments: &[&str], input: &str) -> Output {
        let mut shell = Command::new("sh");
        shell.args(["-c", RUNNER, "runner", verb]).arg(self.path("state")).args(arguments);
        let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        child.wait_with_output().unwrap()
    }

    /// In `config`, `DIR` is this folder and `ME` the user who runs the test.
    fn start(&self, config: &str, seconds: &str) {
        self.start_within(config, seconds, "0");
    }

    fn start_within(&self, config: &str, seconds: &str, quiet: &str) {
        let me = self.0.path().metadata().unwrap().uid().to_string();
        let config = config.replace("ME", &format!("'{me}'")).replace("DIR", self.0.path().to_str().unwrap());
        let script = script::translate(&parse(&config).unwrap().actions, false);
        assert!(self.runner("start", &[&script.len().to_string(), seconds, quiet], &script).status.success());
    }

    fn status(&self) -> Bootstrap {
        report::parse(str::from_utf8(&self.runner("status", &[], "").stdout).unwrap()).unwrap()
    }

    fn finish(&self) -> Bootstrap {
        self.runner("wait", &[], "");
        self.status()
    }

    fn failure(&self) -> String {
        let Bootstrap::Failed(message) = self.finish() else { panic!("{:?}", self.status()) };
        message
    }
}

#[test]
fn files_and_commands_take_effect_in_order_and_their_text_stays_text() {
    let folder = Folder::new();
    let config = r#"
write_files:
- {path: "DIR/it's $(here)/f", owner: ME, permissions: '0640', content: "$HOST `id`\nEND-OF-FILE\n"}
- {path: DIR/log, owner: ME, append: true, content: "file\n"}
bootcmd: [echo boot >>DIR/log]
runcmd:
- echo shell >>DIR/log; exit 0
- [sh, -c, 'echo "$0" >>DIR/log', '$PATH; *']
"#;

    folder.start(config, "600");

    assert_eq!(folder.finish(), Bootstrap::Completed);
    assert_eq!(folder.read("log"), "boot\nfile\nshell\n$PATH; *\n");
    assert_eq!(folder.read("it's $(here)/f"), "$HOST `id`\nEND-OF-FILE\n");
    assert_eq!(folder.path("it's $(here)/f").metadata().unwrap().permissions().mode() & 0o7777, 0o640);
    assert!(!folder.path("state/script").exists(), "the script holds keys");
}

#[test]
fn a_bootstrap_runs_once_however_often_it_is_started() {
    let folder = Folder::new();
    assert!(Command::new("mkfifo").arg(folder.path("gate")).status().unwrap().success());
    let config = "runcmd: [echo ran >>DIR/log, cat DIR/gate]";
    assert_eq!(folder.status(), Bootstrap::NotStarted);

    folder.start(config, "600");
    folder.start(config, "600");
    assert_eq!(folder.status(), Bootstrap::Running);
    std::fs::write(folder.path("gate"), "").unwrap();
    assert_eq!(folder.finish(), Bootstrap::Completed);
    folder.start(config, "600");

    assert_eq!(folder.finish(), Bootstrap::Completed);
    assert_eq!(folder.read("log"), "ran\n");
}

#[test]
fn a_failure_gives_the_command_and_its_own_output_without_the_token() {
    let folder = Folder::new();

    folder.start("runcmd: [echo earlier, 'echo bad abcdef.0123456789abcdef >&2; exit 124', touch DIR/later]", "600");

    let expected = "`echo bad abcdef.<redacted> >&2; exit 124` failed with exit code 124. Its output ends:\n\
                    bad abcdef.<redacted>";
    assert_eq!(folder.failure(), expected);
    assert!(!folder.path("later").exists());
}

#[test]
fn a_command_that_outlasts_the_timeout_is_ended() {
    let folder = Folder::new();

    folder.start("runcmd: [sleep 900]", "1");

    assert!(folder.failure().starts_with("the bootstrapTimeout of 1s ran out during"));
}

#[test]
fn with_no_timeout_only_a_command_that_has_nothing_new_to_say_is_ended() {
    let [counting, repeating] = [Folder::new(), Folder::new()];

    counting.start_within("runcmd: ['for n in $(seq 50); do echo $n; sleep 0.1; done']", "0", "2");
    repeating.start_within("runcmd: ['while sleep 0.1; do echo waiting; done']", "0", "2");

    assert_eq!(counting.finish(), Bootstrap::Completed);
    assert!(repeating.failure().contains("done` printed nothing new for 2s"));
}

#[test]
fn started_with_no_result_and_no_process_means_failed() {
    let folder = Folder::new();
    folder.start("runcmd: [echo half]", "600");
    folder.finish();

    std::fs::remove_file(folder.path("state/result")).unwrap();

    assert_eq!(
        folder.failure(),
        "the bootstrap was killed, or the node restarted, during `echo half`. Its output ends:\nhalf"
    );
}

#[test]
fn half_a_script_is_not_run() {
    let folder = Folder::new();

    assert!(!folder.runner("start", &["100", "600", "0"], "true\n").status.success());

    assert_eq!(folder.status(), Bootstrap::NotStarted);
}
