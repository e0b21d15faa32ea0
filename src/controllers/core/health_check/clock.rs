//! Notices that the computer has slept.

use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

/// More than a clock is ever nudged by.
const JUMP: SignedDuration = SignedDuration::from_secs(10);

/// Compares the wall clock with the monotonic one, which stands still during sleep.
pub(super) struct Awake(Mutex<Reading>);

#[derive(Clone, Copy)]
struct Reading {
    monotonic: Instant,
    wall: Timestamp,
    awake_since: Timestamp,
}

impl Awake {
    pub(super) fn new() -> Self {
        let wall = Timestamp::now();
        Self(Mutex::new(Reading { monotonic: Instant::now(), wall, awake_since: wall }))
    }

    /// The daemon's start, or the first call after the wall clock last jumped.
    pub(super) fn since(&self) -> Timestamp {
        let mut last = self.0.lock();
        *last = last.followed_by(Instant::now(), Timestamp::now());
        last.awake_since
    }
}

impl Reading {
    fn followed_by(self, monotonic: Instant, wall: Timestamp) -> Self {
        let lived = SignedDuration::try_from(monotonic.duration_since(self.monotonic)).unwrap_or_default();
        let jumped = wall.duration_since(self.wall).saturating_sub(lived).abs() > JUMP;
        Self { monotonic, wall, awake_since: if jumped { wall } else { self.awake_since } }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_time_that_the_process_did_not_live_through_counts_as_sleep() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let start = Reading { monotonic: Instant::now(), wall: at(1000), awake_since: at(1000) };
        let after = |lived, wall| start.followed_by(start.monotonic + Duration::from_secs(lived), at(wall)).awake_since;

        assert_eq!(after(600, 1601), at(1000), "ten minutes without a pass");
        assert_eq!(after(5, 1600), at(1600), "ten minutes of sleep");
        assert_eq!(after(5, 400), at(400), "the clock was set back");
    }
}
