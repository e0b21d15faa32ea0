//! Reads what `runner.sh` says of a bootstrap.

use crate::backend::Bootstrap;
use crate::render::redact::redact;

const TAIL_LINES: usize = 15;
const TAIL_BYTES: usize = 2000;

/// `None` for a report in a format that this version does not know.
pub(super) fn parse(report: &str) -> Option<Bootstrap> {
    let mut parts = report.splitn(3, '\n');
    let state: Vec<_> = parts.next()?.split(' ').collect();
    let (step, output) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let failure = match state.as_slice() {
        ["1", "not-started"] => return Some(Bootstrap::NotStarted),
        ["1", "running"] => return Some(Bootstrap::Running),
        ["1", "exited", "0"] => return Some(Bootstrap::Completed),
        ["1", "exited", code] => format!("{step} failed with exit code {code}"),
        ["1", "timed-out", seconds] => format!("the bootstrapTimeout of {seconds}s ran out during {step}"),
        ["1", "stalled", seconds] => {
            format!("{step} printed nothing new for {seconds}s. Set a bootstrapTimeout if it needs longer")
        }
        ["1", "interrupted"] => format!("the bootstrap was killed, or the node restarted, during {step}"),
        _ => return None,
    };
    Some(Bootstrap::Failed(match tail(&redact(output)).as_str() {
        "" => format!("{failure}, with no output"),
        tail => format!("{failure}. Its output ends:\n{tail}"),
    }))
}

fn tail(output: &str) -> String {
    let lines: Vec<_> = output.trim_end().lines().collect();
    let text = lines.split_at(lines.len().saturating_sub(TAIL_LINES)).1.join("\n");
    let text = text.split_at(text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES))).1;
    text.chars().filter(|c| !c.is_control() || matches!(c, '\n' | '\t')).collect()
}
