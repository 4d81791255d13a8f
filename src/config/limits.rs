//! The `limits` section, of a workspace or an agent.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::keys::{self, Field, Section};
use super::schema::from_text;
use super::values::{parse_duration, parse_size};
use crate::error::Result;

const MOST_CHANGES_A_SECOND: u32 = 1_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// In bytes.
    pub max_size: Option<u64>,
    pub max_files: Option<u64>,
    /// Of one `run`.
    pub time_limit_ms: Option<u64>,
    /// Changes a second.
    pub rate_limit: Option<u32>,
}

impl Limits {
    /// Reads the `limits` of a workspace or an agent.
    pub(super) fn read(owner: &Section) -> Result<Self> {
        let section = owner.section("limits", &keys::LIMITS)?;
        Ok(Self {
            max_size: section.read("max_size", |field| from_text(field, parse_size))?,
            max_files: section.read("max_files", |field| field.number(0..=u64::from(u32::MAX)))?,
            time_limit_ms: section.read("time_limit", milliseconds)?,
            rate_limit: section.read("rate_limit", rate)?,
        })
    }

    pub fn time_limit(&self) -> Option<Duration> {
        self.time_limit_ms.map(Duration::from_millis)
    }

    /// The lower of each limit.
    pub fn within(self, other: Self) -> Self {
        fn lower<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
            one.into_iter().chain(other).min()
        }
        Self {
            max_size: lower(self.max_size, other.max_size),
            max_files: lower(self.max_files, other.max_files),
            time_limit_ms: lower(self.time_limit_ms, other.time_limit_ms),
            rate_limit: lower(self.rate_limit, other.rate_limit),
        }
    }

    /// Each limit that is set, in the words that events use.
    pub fn rules(&self) -> impl Iterator<Item = String> {
        let rules = [
            self.max_size.map(|bytes| format!("max_size: {bytes}")),
            self.max_files.map(|files| format!("max_files: {files}")),
            self.time_limit().map(|time| format!("time_limit: {time:?}")),
            self.rate_limit.map(|rate| format!("rate_limit: {rate}")),
        ];
        rules.into_iter().flatten()
    }
}

/// A bare number is seconds.
fn milliseconds(field: Field) -> Result<u64> {
    let time = match field.text()?.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => from_text(field, parse_duration)?,
    };
    let milliseconds = u64::try_from(time.as_millis()).ok().filter(|&time| time > 0);
    milliseconds.ok_or_else(|| field.wrong("a length of time above zero, such as `30m`"))
}

fn rate(field: Field) -> Result<u32> {
    let text = field.text()?;
    let rate = text.trim_suffix("/s").trim_end().parse().ok();
    rate.filter(|rate| (1..=MOST_CHANGES_A_SECOND).contains(rate)).ok_or_else(|| {
        field.wrong(&format!("the changes a second, from 1 to {MOST_CHANGES_A_SECOND}"))
    })
}
