//! The command line: arguments, progress, tables and exit codes.
//!
//! A command returns its result as text, and that alone goes to standard output.

mod arguments;
mod commands;
mod console;
mod kind;
mod listing;
mod naming;
mod rows;
mod table;
mod terminal;
mod timeline;
mod tree;

use std::env;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use clap::Parser;
use clap::error::ErrorKind::InvalidSubcommand;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use self::commands::Command;
use self::console::Console;

use crate::host::Progress;
use crate::object;

/// Cluster API on your own Docker, in one binary
#[derive(Parser)]
#[command(name = "capdock", version, max_term_width = 80)]
#[command(after_help = "Start with `capdock up`. kind's commands, such as `create cluster`, work too.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print no progress
    #[arg(short, long, global = true, display_order = 900)]
    quiet: bool,
}

impl Cli {
    /// Exits on wrong usage. After a command of kind's, it also returns the one that it stands for.
    fn of_this_process() -> (Self, Option<String>) {
        let arguments: Vec<_> = env::args_os().skip(1).collect();
        let words: Vec<_> = arguments.iter().map(|word| word.to_str()).collect::<Option<_>>().unwrap_or_default();
        let name = env::var(kind::NAME_VARIABLE).ok().filter(|name| !name.is_empty());
        match kind::translate(&words, name.as_deref()) {
            Ok(None) => (Self::parse(), None),
            Ok(Some(words)) => {
                let line = [vec!["capdock".to_owned()], words].concat();
                (Self::parse_from(&line), Some(line.join(" ")))
            }
            Err(why) => clap::Error::raw(InvalidSubcommand, terminal::wrap(&(why + "\n"), terminal::stderr())).exit(),
        }
    }
}

/// Runs the command in this process's arguments. The exit code is 0, 1 for a failure, or 2 for wrong usage.
pub fn main() -> ExitCode {
    let (Cli { command, quiet }, translation) = Cli::of_this_process();
    allow_more_open_files();
    let console = match quiet {
        true => Console::quiet(),
        false if command.is_daemon() => Console::plain(),
        false => Console::detect(),
    };
    if let Some(line) = translation {
        console.note(&format!("That is `{line}`"));
    }
    let outcome = execute(command, &console);
    console.close(outcome.is_ok());
    match outcome.and_then(|result| print(&result)) {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) if let Some(&Exit(code)) = error.downcast_ref() => ExitCode::from(code),
        Err(error) => {
            console.say(&format!("error: {}", describe(&error)));
            ExitCode::FAILURE
        }
    }
}

/// The failure of another program that capdock ran, which has spoken for itself.
#[derive(Debug, thiserror::Error)]
#[error("the command exited with {0}")]
struct Exit(u8);

impl Exit {
    fn with(code: u8) -> Result<String> {
        if code == 0 { Ok(String::new()) } else { Err(Self(code).into()) }
    }
}

/// The most that macOS grants, though it calls its hard limit infinite.
const MACOS_OPEN_FILES: u64 = 10_240;

/// Raises the soft limit to the hard one, as Go's programs do. The daemon keeps several connections for each cluster.
fn allow_more_open_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(MACOS_OPEN_FILES);
    if current.is_some_and(|current| current < wanted) {
        // If this is refused, the old limit is enough for all but many clusters.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

/// A debug build keeps many copies of each future on the stack. Only what is used takes memory.
const STACK_BYTES: usize = 32 << 20;

/// Not on the main thread, whose stack is as small as the user's `ulimit` makes it.
fn execute(command: Command, console: &Console) -> Result<String> {
    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || block_on(command, console));
        thread.context("cannot start threads")?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn block_on(command: Command, console: &Console) -> Result<String> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build();
    let runtime = runtime.context("cannot start threads")?;
    let outcome = runtime.block_on(async {
        let answers_signals = command.is_daemon() || command.runs_a_command();
        let interrupted = match command.after_interruption() {
            Some(advice) => Err(anyhow!("interrupted{advice}")),
            None => Ok(String::new()),
        };
        let running = Box::pin(command.run(console));
        if answers_signals {
            return tokio::select! {
                outcome = running => outcome,
                never = console.explain_long_waits() => match never {},
            };
        }
        let mut interrupt = signal(SignalKind::interrupt()).context("cannot listen for signals")?;
        let mut terminate = signal(SignalKind::terminate()).context("cannot listen for signals")?;
        // A signal drops the command where it waits, which releases its locks.
        tokio::select! {
            outcome = running => outcome,
            _ = interrupt.recv() => interrupted,
            _ = terminate.recv() => interrupted,
            never = console.explain_long_waits() => match never {},
        }
    });
    // A read of standard input cannot be cancelled.
    runtime.shutdown_background();
    outcome
}

#[derive(PartialEq)]
enum Reader {
    Present,
    Gone,
}

fn print(result: &str) -> Result<Reader> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(result.as_bytes()).and_then(|()| stdout.flush()) {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(Reader::Gone),
        written => written.map(|()| Reader::Present).context("cannot write to standard output"),
    }
}

/// An error and its causes, but none that has been quoted already, and those of a client in plain words.
fn describe(error: &anyhow::Error) -> String {
    let mut text = String::new();
    for cause in error.chain() {
        let explained = object::is_from_client(cause).then(|| object::explain(cause));
        let said = explained.clone().unwrap_or_else(|| cause.to_string());
        if !text.contains(&said) {
            text = if text.is_empty() { said } else { format!("{text}: {said}") };
        }
        if explained.is_some() {
            break;
        }
    }
    text
}

#[cfg(test)]
mod tests;
