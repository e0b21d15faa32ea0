//! The command line: arguments, progress, tables and exit codes.
//!
//! A command returns its result as text, and that alone goes to standard output.

mod arguments;
mod commands;
mod console;
mod table;
mod timeline;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

use self::commands::Command;
use self::console::Console;

/// Cluster API on your own Docker, in one binary
#[derive(Parser)]
#[command(name = "capdock", version, max_term_width = 110, after_help = "Start with `capdock up`.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

/// Runs the command in this process's arguments. The exit code is 0, 1 for a failure, or 2 for wrong usage.
pub fn main() -> ExitCode {
    let Cli { command } = Cli::parse();
    let console = if command.is_daemon() { Console::plain() } else { Console::detect() };
    let outcome = execute(command, &console);
    console.close(outcome.is_ok());
    match outcome.and_then(|result| print(&result)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console.say(&format!("error: {}", describe(&error)));
            ExitCode::FAILURE
        }
    }
}

/// A debug build keeps many copies of each future of a pass on the stack. Only what is used takes memory.
const STACK_BYTES: usize = 16 << 20;

fn execute(command: Command, console: &Console) -> Result<String> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build();
    let runtime = runtime.context("cannot start threads")?;
    let outcome = runtime.block_on(async {
        // The daemon answers signals itself.
        if command.is_daemon() {
            return command.run(console).await;
        }
        let mut interrupt = signal(SignalKind::interrupt()).context("cannot listen for signals")?;
        let mut terminate = signal(SignalKind::terminate()).context("cannot listen for signals")?;
        let interrupted = anyhow!("interrupted{}", command.after_interruption());
        // A signal drops the command where it waits, which releases its locks.
        tokio::select! {
            outcome = command.run(console) => outcome,
            _ = interrupt.recv() => Err(interrupted),
            _ = terminate.recv() => Err(interrupted),
            never = console.explain_long_waits() => match never {},
        }
    });
    // A read of standard input cannot be cancelled.
    runtime.shutdown_background();
    outcome
}

fn print(result: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(result.as_bytes()).and_then(|()| stdout.flush()) {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// An error and its causes, but none that has been quoted already.
fn describe(error: &anyhow::Error) -> String {
    error.chain().skip(1).fold(error.to_string(), |text, cause| {
        let cause = cause.to_string();
        if text.contains(&cause) { text } else { format!("{text}: {cause}") }
    })
}

#[cfg(test)]
mod tests;
