//! What an old condition says, without its type and time.

use jiff::Timestamp;

use crate::api::condition::{Condition, Status};
use crate::api::deprecated_status::OldCondition;

/// An old condition's status and severity in one, ordered so that the least decides a summary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    Error,
    Warning,
    Info,
    True,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct OldState {
    pub(super) level: Level,
    pub(super) reason: String,
    pub(super) message: String,
}

impl OldState {
    pub(super) const TRUE: Self = Self { level: Level::True, reason: String::new(), message: String::new() };

    pub(super) fn new(level: Level, reason: &str, message: &str) -> Self {
        Self { level, reason: reason.to_owned(), message: message.to_owned() }
    }

    /// The same state as a current condition, at `severity` while that is False.
    pub(super) fn like(condition: &Condition, severity: Level) -> Self {
        match condition.status {
            Status::True => Self::TRUE,
            Status::False => Self::new(severity, &condition.reason, &condition.message),
            Status::Unknown => Self::new(Level::Unknown, &condition.reason, &condition.message),
        }
    }

    /// The first of the worst inputs. `None` if there is no input.
    pub(super) fn summary<'a>(inputs: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let worst = inputs.into_iter().min_by_key(|state| state.level)?;
        Some(if worst.level == Level::True { Self::TRUE } else { worst.clone() })
    }

    pub(super) fn of(condition: &OldCondition) -> Self {
        let level = match (condition.status.as_str(), condition.severity.as_deref()) {
            ("True", _) => Level::True,
            ("False", Some("Error")) => Level::Error,
            ("False", Some("Warning")) => Level::Warning,
            ("False", _) => Level::Info,
            _ => Level::Unknown,
        };
        let text = |text: &Option<String>| text.clone().unwrap_or_default();
        Self { level, reason: text(&condition.reason), message: text(&condition.message) }
    }

    pub(super) fn as_condition(&self, type_: &str, last_transition_time: Timestamp) -> OldCondition {
        let (status, severity) = match self.level {
            Level::Error => ("False", Some("Error")),
            Level::Warning => ("False", Some("Warning")),
            Level::Info => ("False", Some("Info")),
            Level::True => ("True", None),
            Level::Unknown => ("Unknown", None),
        };
        // The old schema refuses empty text, and has lower limits.
        let fitted = |text: &str, limit| (!text.is_empty()).then(|| text.chars().take(limit).collect());
        OldCondition {
            type_: type_.to_owned(),
            status: status.to_owned(),
            last_transition_time,
            severity: severity.map(str::to_owned),
            reason: fitted(&self.reason, 256),
            message: fitted(&self.message, 10240),
        }
    }
}
