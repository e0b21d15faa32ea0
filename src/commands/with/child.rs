//! Running the user's command as a shell would.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt, parent_id};
use std::path::PathBuf;

use rustix::process::{Pid, Signal, getpgrp, kill_process};
use tokio::process::Command;
use tokio::signal::unix::{self, SignalKind};

use super::Loan;
use crate::client::Result;
use crate::client::throwaway::{Note, Ticket};
use crate::home;

/// The signals that ask a program to end. While this lives, none of them ends this one.
pub(crate) struct Signals {
    streams: [(unix::Signal, Signal); 3],
    pub(crate) any_came: bool,
}

impl Signals {
    pub(crate) fn listen() -> io::Result<Self> {
        let to = |signal: Signal| unix::signal(SignalKind::from_raw(signal.as_raw())).map(|stream| (stream, signal));
        Ok(Self { streams: [to(Signal::INT)?, to(Signal::TERM)?, to(Signal::HUP)?], any_came: false })
    }

    async fn next(&mut self) -> Signal {
        let arrivals = self.streams.iter_mut().map(|(stream, signal)| {
            Box::pin(async move {
                stream.recv().await;
                *signal
            })
        });
        let signal = futures::future::select_all(arrivals).await.0;
        self.any_came = true;
        signal
    }

    /// Waits for one, and gives the exit code of a program that it has ended.
    pub(crate) async fn exit_code(&mut self) -> u8 {
        code_for(self.next().await.as_raw())
    }
}

fn code_for(signal: i32) -> u8 {
    (128 + signal).try_into().unwrap_or(u8::MAX)
}

/// Gives the command's exit code. It decides for itself what a signal means.
pub(crate) async fn run(
    loan: &Loan,
    command: &[OsString],
    variables: Vec<(String, PathBuf)>,
    signals: &mut Signals,
) -> Result<u8> {
    let failed_to = |doing| move |source| home::Error::Process { doing, source };
    let child = std::env::current_exe().and_then(|capdock| {
        let mut child = Command::new(capdock);
        child.args(["daemon", "launch"]).arg(&loan.ticket.path).arg(std::process::id().to_string());
        child.arg("--").args(command).envs(variables).spawn()
    });
    let mut child = child.map_err(failed_to("start the command"))?;
    let process = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let status = loop {
        tokio::select! {
            status = child.wait() => break status,
            // Ctrl-C has reached the command too, and a second one may cut its own clean-up short.
            signal = signals.next() => if signal != Signal::INT || !has_terminal() {
                let _ = process.map(|process| kill_process(process, signal));
            },
        }
    };
    loan.ticket.forget(Note::Process)?;
    let status = status.map_err(failed_to("wait for the command"))?;
    Ok(status.signal().map_or_else(|| status.code().and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX), code_for))
}

/// The first steps of the command's process, which then becomes the command. Returns only why it could not.
///
/// It records itself before it looks for its parent. So whenever that is killed, the keeper knows of the command, or
/// the command never runs.
pub(crate) fn launch(ticket: &Ticket, parent: u32, program: &OsString, arguments: &[OsString]) -> io::Error {
    match ticket.note(Note::Process, &std::process::id().to_string()) {
        Err(error) => io::Error::other(error),
        Ok(()) if parent_id() != parent => io::ErrorKind::Interrupted.into(),
        Ok(()) => std::process::Command::new(program).args(arguments).exec(),
    }
}

/// Whether what is typed goes to this process's group.
fn has_terminal() -> bool {
    std::fs::File::open("/dev/tty").is_ok_and(|terminal| rustix::termios::tcgetpgrp(terminal) == Ok(getpgrp()))
}
