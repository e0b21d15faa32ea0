//! `prune`.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, bail};
use clap::Args;

use crate::cli::arguments::Output;
use crate::cli::console::Console;
use crate::cli::table;
use crate::cli::terminal::prose;
use crate::client::leftovers::{Leftover, Pruning, Stranger, Survey};
use crate::home::Home;
use crate::host::Progress;

#[derive(Args)]
#[command(after_help = "Without --yes it asks first or, where there is no terminal, only lists.")]
pub(crate) struct Prune {
    /// Remove the leftovers without asking
    #[arg(short, long)]
    yes: bool,
    /// Include all leftovers of the home with this ID, running clusters too; may be repeated
    #[arg(long, value_name = "ID")]
    home: Vec<String>,
    #[command(flatten)]
    output: Output,
}

impl Prune {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let pruning = Pruning { home: &Home::locate()?, also: &self.home };
        let survey = pruning.find(console).await?;
        let is_doubtful = survey.is_doubtful();
        let Survey { mut leftovers, strangers, .. } = survey;
        for Stranger { home, directory, running, .. } in strangers {
            let (directory, advice) =
                (directory.display(), format!("`capdock prune --home {home}` lists its leftovers"));
            console.note(&match running {
                Some(running) => format!(
                    "The home in {directory} seems gone, but Docker still runs {running}. If it was moved, run `capdock \
                     init` in its new place. If it was deleted, {advice}"
                ),
                None => format!("The home in {directory} seems gone. {advice}"),
            });
        }
        if leftovers.is_empty() {
            console.say(if is_doubtful { "Nothing else is left over." } else { "Nothing is left over." });
            return self.output.render(&leftovers, |_| String::new());
        }

        let can_ask = io::stdin().is_terminal() && io::stderr().is_terminal();
        if !self.yes && !can_ask {
            console.say("Nothing was removed. With --yes these are.");
            return self.output.render(&leftovers, |leftovers| listing(leftovers));
        }
        if self.yes || confirm(&leftovers).await? {
            let failures: String = pruning.remove(&mut leftovers).await?.iter().map(|it| format!("\n{it}")).collect();
            if !failures.is_empty() {
                removals(&leftovers).lines().for_each(|line| console.note(line));
                bail!("could not remove all leftovers{failures}");
            }
        }
        self.output.render(&leftovers, |leftovers| prose(removals(leftovers)))
    }
}

async fn confirm(leftovers: &[Leftover]) -> Result<bool> {
    write!(io::stderr(), "{}\nRemove them, with all their data? [y/N] ", listing(leftovers))?;
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next().transpose()).await?;
    let answer = answer.context("cannot read the answer")?.unwrap_or_default();
    Ok(["y", "yes"].iter().any(|yes| answer.trim().eq_ignore_ascii_case(yes)))
}

fn listing(leftovers: &[Leftover]) -> String {
    let rows = leftovers.iter().map(|it| [it.kind.to_string(), it.name.clone(), it.reason.clone()]);
    table::render(["KIND", "NAME", "REASON"], rows)
}

fn removals(leftovers: &[Leftover]) -> String {
    let removed = leftovers.iter().filter(|it| it.removed);
    removed.map(|Leftover { kind, name, reason, .. }| format!("Removed the {kind} {name}: {reason}.\n")).collect()
}
