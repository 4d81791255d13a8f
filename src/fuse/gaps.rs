//! How fast a caller's requests come, from which the cost of a round trip is judged.

use std::time::{Duration, Instant};

const KEPT: usize = 16;

/// The gaps between the last few requests.
#[derive(Default)]
pub struct Gaps {
    gaps: [Duration; KEPT],
    next: usize,
    last: Option<Instant>,
}

impl Gaps {
    pub fn note(&mut self, now: Instant) {
        self.gaps[self.next] = self.last.replace(now).map_or(Duration::MAX, |last| now - last);
        self.next = (self.next + 1) % KEPT;
    }

    /// The longer gaps hold the caller's own work, and the very shortest are luck.
    pub fn round_trip(&self) -> Duration {
        let mut gaps = self.gaps;
        *gaps.select_nth_unstable(KEPT / 4).1
    }

    /// By more than chance would make it.
    pub fn is_faster_than(&self, before: Duration) -> bool {
        self.round_trip() < before - before / 6
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(seen: &mut Gaps, micros: &[u64]) {
        let mut now = seen.last.unwrap_or_else(Instant::now);
        for gap in micros.iter().cycle().take(2 * KEPT) {
            now += Duration::from_micros(*gap);
            seen.note(now);
        }
    }

    #[test]
    fn only_a_clearly_shorter_round_trip_is_faster_whatever_the_caller_does_between() {
        let mut seen = Gaps::default();
        after(&mut seen, &[40, 900, 40, 4, 40, 40, 300, 40]);
        let before = seen.round_trip();
        assert_eq!(before, Duration::from_micros(40));
        for (gaps, is_faster) in [([12, 5000], true), ([38, 38], false), ([50, 50], false)] {
            after(&mut seen, &gaps);
            assert_eq!(seen.is_faster_than(before), is_faster, "{gaps:?}");
        }
    }
}
