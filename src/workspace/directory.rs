//! A loaded directory's entries, in an order that stays put while others come and go.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::LazyLock;

use foldhash::quality::RandomState;

use crate::store::{Ino, Name};

/// Where a listing resumes. The lowest are left for `.` and `..`.
pub type Cookie = u64;
pub const FIRST_COOKIE: Cookie = 3;

/// Keyed by a hash of the name, as on ext4, so a listing neither repeats nor misses a name that
/// stays, and ends even if the reader renames each entry.
#[derive(Default)]
pub struct Directory(BTreeMap<(Cookie, Ino), Name>);

fn cookie(name: &[u8]) -> Cookie {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    (HASHER.hash_one(name) >> 2) + FIRST_COOKIE
}

impl Directory {
    pub fn get(&self, name: &[u8]) -> Option<Ino> {
        let cookie = cookie(name);
        let mut candidates = self.0.range((cookie, Ino(0))..(cookie + 1, Ino(0)));
        candidates.find(|(_, found)| ***found == *name).map(|((_, ino), _)| *ino)
    }

    /// Returns what the name led to before.
    pub fn set(&mut self, name: &Name, ino: Option<Ino>) -> Option<Ino> {
        let (cookie, old) = (cookie(name), self.get(name));
        old.map(|old| self.0.remove(&(cookie, old)));
        ino.map(|ino| self.0.insert((cookie, ino), name.clone()));
        old
    }

    pub fn after(&self, cookie: Cookie) -> impl Iterator<Item = (Cookie, &Name, Ino)> {
        let rest = self.0.range((cookie.saturating_add(1), Ino(0))..);
        rest.map(|((cookie, ino), name)| (*cookie, name, *ino))
    }
}

impl FromIterator<(Name, Ino)> for Directory {
    fn from_iter<I: IntoIterator<Item = (Name, Ino)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(name, ino)| ((cookie(&name), ino), name)).collect())
    }
}
