//! Which snapshots stay, and why. It reads no clock and no store.

use foldhash::HashMap;

use crate::config::Lifecycle;
use crate::store::Seq;
use crate::store::catalog::{Cause, Snapshot};

/// In microseconds, as all times here.
pub const HOUR: i64 = 3_600_000_000;
pub const DAY: i64 = 24 * HOUR;
/// For the states that someone is likely to come back to.
pub const EVIDENCE: i64 = 45 * DAY;
pub const KEEP_LAST: usize = 5;
const KEEP_WITHIN: i64 = 14 * DAY;
/// Of automatic snapshots: how many stay in a row, and for how many days one a day does.
pub const MOST_IN_A_ROW: usize = 100;
const MOST_DAYS: usize = 100;

/// How far automatic snapshots give way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Squeeze {
    None,
    /// They stay only among the last few.
    Hard,
    /// They stay only if something needs them.
    Utmost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kept {
    pub why: &'static str,
    /// When this reason ends, if time ends it.
    pub until: Option<i64>,
}

impl Kept {
    pub fn always(why: &'static str) -> Self {
        Self { why, until: None }
    }

    pub fn until(why: &'static str, micros: i64) -> Self {
        Self { why, until: Some(micros) }
    }

    pub fn end(&self) -> i64 {
        self.until.unwrap_or(i64::MAX)
    }
}

/// The snapshots that something besides their age keeps.
pub type Claims = HashMap<Seq, Kept>;

/// Takes snapshots newest first, and gives each its reason to stay, or none.
pub fn judge<'a>(
    snapshots: impl Iterator<Item = &'a Snapshot>,
    claims: &Claims,
    rules: &Lifecycle,
    squeeze: Squeeze,
    now: i64,
) -> Vec<(&'a Snapshot, Option<Kept>)> {
    let last = rules.keep_last.map_or(KEEP_LAST, |count| count as usize);
    let within = rules.keep_within_seconds.map_or(KEEP_WITHIN, |seconds| {
        i64::try_from(seconds).unwrap_or(i64::MAX).saturating_mul(1_000_000)
    });
    let mut thinning = Thinning::default();
    let verdict = |(rank, snapshot): (usize, &'a Snapshot)| {
        let lasts = |why, time: i64| Kept::until(why, snapshot.micros.saturating_add(time));
        let by_age = match snapshot.cause {
            Cause::Checkpoint => Some(lasts("a checkpoint to resume from", EVIDENCE.max(within))),
            Cause::Rollback => Some(lasts("reverses a rollback", EVIDENCE.max(within))),
            Cause::Merge => Some(lasts("reverses a merge or an undo", EVIDENCE.max(within))),
            cause if !cause.is_automatic() => Some(lasts("taken on request", within)),
            _ if squeeze != Squeeze::None => None,
            _ => thinning.next(snapshot.micros).map(|(why, time)| lasts(why, time.min(within))),
        };
        let is_green = snapshot.cause == Cause::Green;
        let gives_way = squeeze == Squeeze::Utmost && snapshot.cause.is_automatic();
        let reasons = [
            snapshot.pinned.then(|| Kept::always(if is_green { "green" } else { "pinned" })),
            claims.get(&snapshot.seq).copied(),
            by_age,
            (rank < last && !gives_way).then(|| Kept::always("among the last")),
        ];
        (snapshot, reasons.into_iter().flatten().find(|kept| now < kept.end()))
    };
    snapshots.enumerate().map(verdict).collect()
}

/// Goes through the automatic snapshots from the newest.
#[derive(Default)]
struct Thinning {
    seen: usize,
    days: usize,
    hour: Option<i64>,
    day: Option<i64>,
}

impl Thinning {
    /// Why the next one stays, and for how long.
    fn next(&mut self, micros: i64) -> Option<(&'static str, i64)> {
        let (hour, day) = (Some(micros.div_euclid(HOUR)), Some(micros.div_euclid(DAY)));
        let ends_hour = std::mem::replace(&mut self.hour, hour) != hour;
        let ends_day = std::mem::replace(&mut self.day, day) != day;
        self.seen += 1;
        self.days += usize::from(ends_day);
        if ends_day && self.days <= MOST_DAYS {
            Some(("the last of its day", i64::MAX))
        } else if self.seen <= MOST_IN_A_ROW {
            Some(("recent", DAY))
        } else {
            ends_hour.then_some(("the last of its hour", DAY))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn snapshot(seq: Seq, micros: i64, cause: Cause) -> Snapshot {
        Snapshot { seq, micros, label: None, cause, pinned: false }
    }

    fn survivors(all: &[Snapshot], rules: &Lifecycle, squeeze: Squeeze, now: i64) -> Vec<Snapshot> {
        let claims = Claims::from_iter([(0, Kept::until("at a failure", EVIDENCE))]);
        let verdicts = judge(all.iter().rev(), &claims, rules, squeeze, now).into_iter().rev();
        verdicts.filter_map(|(snapshot, kept)| kept.map(|_| snapshot.clone())).collect()
    }

    #[test]
    fn each_kind_lasts_its_time() {
        use Cause::*;
        let causes = [Step, Rollback, Manual, Manual, Interval, Interval];
        let mut all = Vec::from_iter((0..).zip(causes).map(|(seq, c)| snapshot(seq, 0, c)));
        all[2].pinned = true;
        let left = |rules: &Lifecycle, squeeze, now| {
            Vec::from_iter(survivors(&all, rules, squeeze, now).iter().map(|kept| kept.seq))
        };
        let by_age = Lifecycle { keep_last: Some(0), ..Lifecycle::default() };
        assert_eq!(left(&by_age, Squeeze::None, DAY - 1), [0, 1, 2, 3, 4, 5]);
        assert_eq!(left(&by_age, Squeeze::None, DAY), [0, 1, 2, 3, 5]);
        assert_eq!(left(&by_age, Squeeze::None, 14 * DAY), [0, 1, 2]);
        assert_eq!(left(&by_age, Squeeze::None, 45 * DAY), [2]);
        assert_eq!(left(&Lifecycle::default(), Squeeze::None, 999 * DAY), [1, 2, 3, 4, 5]);

        let brief = Lifecycle { keep_last: Some(1), keep_within_seconds: Some(60), ..by_age };
        assert_eq!(left(&brief, Squeeze::None, HOUR), [0, 1, 2, 5]);
        assert_eq!(left(&brief, Squeeze::Hard, 0), [0, 1, 2, 3, 5]);
        assert_eq!(left(&brief, Squeeze::Utmost, 0), [0, 1, 2, 3]);
    }

    #[test]
    fn automatic_snapshots_level_off_and_expiring_them_often_loses_none() {
        let forever = Lifecycle { keep_within_seconds: Some(u64::MAX), ..Lifecycle::default() };
        for (rules, most) in [(Lifecycle::default(), 140), (forever, 225)] {
            let (mut all, mut kept, mut now) = (Vec::new(), Vec::new(), 0);
            let mut rng = fastrand::Rng::with_seed(1);
            for seq in 1..20_000 {
                now += rng.i64(0..HOUR / 3);
                all.push(snapshot(seq, now, Cause::Interval));
                kept.push(snapshot(seq, now, Cause::Interval));
                if seq % 50 == 0 {
                    kept = survivors(&kept, &rules, Squeeze::None, now);
                    assert!(kept.len() <= most, "{} after {seq}", kept.len());
                }
            }
            let at_once = survivors(&all, &rules, Squeeze::None, now);
            assert_eq!(survivors(&kept, &rules, Squeeze::None, now), at_once);
            assert!(at_once[0].micros < now - 13 * DAY + HOUR);
        }
    }
}
