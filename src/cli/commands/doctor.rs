//! `doctor`.

use anyhow::{Result, bail};
use clap::Args;

use crate::cli::arguments::Output;
use crate::cli::console::Console;
use crate::cli::{print, table};
use crate::client::doctor::{Finding, Status};
use crate::commands::doctor;
use crate::home::Home;

#[derive(Args)]
#[command(after_help = "It changes nothing. It exits with 1 if a check fails, and with 0 if there are only warnings.")]
pub(crate) struct Doctor {
    #[command(flatten)]
    output: Output,
}

impl Doctor {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let findings = doctor::examine(&Home::locate()?, console).await;
        let text = self.output.render(&findings, |findings| report(findings))?;
        let failed: Vec<_> = findings.iter().filter(|it| it.status == Status::Failure).map(|it| it.check).collect();
        if !failed.is_empty() {
            print(&text)?;
            bail!("failed checks: {}", failed.join(", "));
        }
        Ok(text)
    }
}

/// The commands stand apart from the table, so that each can be copied whole.
fn report(findings: &[Finding]) -> String {
    let row = |it: &Finding| [it.check.to_owned(), format!("{:?}", it.status).to_lowercase(), it.message.clone()];
    let fixes = findings.iter().filter_map(|it| Some(format!("\nTo fix {}:\n  {}\n", it.check, it.fix.as_ref()?)));
    table::render(["CHECK", "STATUS", "FINDING"], findings.iter().map(row)) + &fixes.collect::<String>()
}
