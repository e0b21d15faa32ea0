//! Running programs to their end, and reading what they said.

use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

/// Only a hang takes this long.
const DEADLINE: Duration = Duration::from_secs(900);

/// What a program left behind.
#[derive(Debug)]
pub struct Finished {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    command: String,
}

impl Finished {
    /// Expects exit code 0, and returns standard output.
    #[track_caller]
    pub fn success(self) -> String {
        self.expect(0).stdout
    }

    /// Expects exit code 1, and returns standard error.
    #[track_caller]
    pub fn failure(self) -> String {
        self.expect(1).stderr
    }

    #[track_caller]
    fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "exit code of {}\n{}{}", self.command, self.stdout, self.stderr);
        self
    }
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in:\n{text}");
}

pub async fn finish(command: &mut Command) -> Finished {
    let described = format!("{:?}", command.as_std());
    let output =
        tokio::time::timeout(DEADLINE * super::slowdown(), command.stdin(Stdio::null()).kill_on_drop(true).output())
            .await;
    let output = output.unwrap_or_else(|_| panic!("{described} hangs"));
    let output = output.unwrap_or_else(|error| panic!("cannot run {described}: {error}"));
    Finished {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into(),
        stderr: String::from_utf8_lossy(&output.stderr).into(),
        command: described,
    }
}

/// Runs the Docker CLI, which must succeed, and returns its output without the last newline.
pub async fn docker(args: &[&str]) -> String {
    finish(Command::new("docker").args(args)).await.success().trim_end().to_owned()
}
