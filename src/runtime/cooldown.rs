//! Keeps the work of following many objects in proportion to their number.
//!
//! Whoever looks at all of N objects whenever one changes does N² work. With a pause after each look that grows with
//! N, the number of looks stays the same however many objects pass by, and so the work grows with N.

use std::time::Duration;

/// A cluster of a few machines never waits.
const FREE_OBJECTS: usize = 50;
const FOR_EACH_OBJECT: Duration = Duration::from_millis(1);
const LONGEST: Duration = Duration::from_secs(10);

/// For how long changes are left to gather after a look at this many objects.
pub(crate) fn cooldown(objects: usize) -> Duration {
    let counted = u32::try_from(objects.saturating_sub(FREE_OBJECTS)).unwrap_or(u32::MAX);
    FOR_EACH_OBJECT.saturating_mul(counted).min(LONGEST)
}
