//! Whether so many Machines are unhealthy that replacing them is unlikely to help.

use crate::api::common::{Round, scaled};
use crate::api::core::MachineHealthCheckTrigger;

#[derive(Debug, PartialEq)]
pub(super) enum Allowance {
    /// `spare` more may turn unhealthy.
    Within {
        spare: i32,
    },
    Outside(String),
}

/// `unhealthy` is all that are not known to be healthy, so it includes Machines that are starting.
pub(super) fn allowance(trigger: &MachineHealthCheckTrigger, total: i32, unhealthy: i32) -> Allowance {
    let (least, most) = match (&trigger.unhealthy_in_range, &trigger.unhealthy_less_than_or_equal_to) {
        (Some(range), _) => bounds(range),
        (None, Some(limit)) => (0, scaled(limit, total, Round::Down).unwrap_or(0)),
        (None, None) => (0, total),
    };
    if (least..=most).contains(&unhealthy) {
        return Allowance::Within { spare: most - unhealthy };
    }
    let wanted = if least == 0 { format!("at most {most}") } else { format!("{least} to {most}") };
    Allowance::Outside(format!(
        "{unhealthy} of {total} Machines are unhealthy or starting, and spec.remediation.triggerIf asks for {wanted}"
    ))
}

/// The schema has checked the form `[a-b]`, so a number can only be too large.
fn bounds(range: &str) -> (i32, i32) {
    let (least, most) = range.trim_matches(['[', ']']).split_once('-').unwrap_or_default();
    (least.parse().unwrap_or(i32::MAX), most.parse().unwrap_or(i32::MAX))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn remediation_goes_ahead_only_within_the_trigger() {
        let cases = [
            (json!({}), 5, Some(0)),
            (json!({"unhealthyLessThanOrEqualTo": 2}), 1, Some(1)),
            (json!({"unhealthyLessThanOrEqualTo": 2}), 3, None),
            (json!({"unhealthyLessThanOrEqualTo": "50%"}), 2, Some(0)),
            (json!({"unhealthyLessThanOrEqualTo": "50%"}), 3, None),
            (json!({"unhealthyLessThanOrEqualTo": "-50%"}), 0, None),
            (json!({"unhealthyInRange": "[2-4]"}), 1, None),
            (json!({"unhealthyInRange": "[2-4]", "unhealthyLessThanOrEqualTo": 0}), 4, Some(0)),
            (json!({"unhealthyInRange": "[1-99999999999]"}), 1, Some(i32::MAX - 1)),
        ];
        for (trigger, unhealthy, want) in cases {
            let spare = match allowance(&serde_json::from_value(trigger.clone()).unwrap(), 5, unhealthy) {
                Allowance::Within { spare } => Some(spare),
                Allowance::Outside(_) => None,
            };
            assert_eq!(spare, want, "{unhealthy} of 5 under {trigger}");
        }
    }
}
