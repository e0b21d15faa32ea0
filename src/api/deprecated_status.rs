//! The part of each status that only v1beta1 clients read.

use jiff::Timestamp;

objects! {
    /// Fields of older API versions.
    struct Deprecated<S> {
        optional {
            /// Fields of v1beta1.
            v1beta1: S,
        }
    }

    /// A condition as v1beta1 has it.
    struct OldCondition {
        required {
            /// What the condition is about.
            type_: String where length(1, 256),
            /// True, False or Unknown.
            status: String,
            /// When the status last changed.
            last_transition_time: Timestamp,
        }
        optional {
            /// Error, Warning or Info, while the status is False.
            severity: Option<String> where max_length(32),
            /// Why, in one word for programs.
            reason: Option<String> where length(1, 256),
            /// Why, for people.
            message: Option<String> where length(1, 10240),
        }
    }
}

/// Declares a v1beta1 status: conditions, perhaps a failure, and perhaps replica counts.
macro_rules! old_statuses {
    ($($name:ident { $(failure: $reason:ident $(where $rule:ident($($arg:expr),*))?;)? $(counts: $($count:ident),+;)? })+) => {
        objects! {$(
            /// The status as v1beta1 has it.
            struct $name {
                optional {
                    /// The conditions, in their older form.
                    conditions: Vec<OldCondition>,
                    $(
                        /// A failure that will not mend by itself, in one word.
                        $reason: Option<String> $(where $rule($($arg),*))?,
                        /// The same failure, for people.
                        failure_message: Option<String> where length(1, 10240),
                    )?
                    $($(
                        /// A number of Machines, as v1beta1 counts them.
                        $count: Option<i32>,
                    )+)?
                }
            }
        )+}
    };
}

old_statuses! {
    OldConditions {}
    OldFailure { failure: failure_reason; }
    OldConfigStatus { failure: failure_reason where length(1, 256); }
    OldSetStatus { failure: failure_reason; counts: fully_labeled_replicas, ready_replicas, available_replicas; }
    OldDeploymentStatus { counts: updated_replicas, ready_replicas, available_replicas, unavailable_replicas; }
    OldPoolStatus { failure: failure_reason; counts: ready_replicas, available_replicas, unavailable_replicas; }
    OldControlPlaneStatus { failure: failure_reason; counts: updated_replicas, ready_replicas, unavailable_replicas; }
}
