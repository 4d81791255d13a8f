//! Nothing hangs and nothing piles up: under load, in races, and with clients that stall.

mod clients;
mod leaks;
mod load;
mod races;
mod usage;

/// A number from the environment, for running a test at length.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}
