//! The temporary files of editors under an `ask` rule.
//!
//! Their names are random, so no approval could be given for one. Instead such a file has no name
//! in the workspace: only its own mount can find it, until an approved rename puts it in place.

use std::collections::VecDeque;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::Session;
use super::operation::{Operation, Slot};
use crate::error::Result;
use crate::store::{Ino, Link, Tree};
use crate::workspace::state::State;
use crate::workspace::watch::{SessionId, Stale};

/// In one mount. Past it the oldest goes.
const MOST_SCRATCH_FILES: usize = 64;

/// Oldest first.
#[derive(Default)]
pub struct ScratchFiles(VecDeque<(SessionId, Link, Ino)>);

impl ScratchFiles {
    pub fn find(&self, session: SessionId, dir: Ino, name: &[u8]) -> Option<Ino> {
        let mut own = self.0.iter().filter(|(id, ..)| *id == session);
        own.find(|(_, link, _)| link.dir == dir && *link.name == *name).map(|(.., ino)| *ino)
    }

    /// The member that marks the events of a file without a name in the workspace.
    pub fn mark_of(&self, nameless: Ino) -> &'static str {
        if self.holds(nameless) { "temporary" } else { "unlinked" }
    }

    pub fn holds(&self, ino: Ino) -> bool {
        self.0.iter().any(|(.., held)| *held == ino)
    }
}

impl State {
    /// Forgets those of a mount's scratch names that `goes` picks, and returns them.
    fn drop_scratch(&mut self, session: SessionId, goes: impl Fn(&Link) -> bool) -> Vec<Link> {
        let all = std::mem::take(&mut self.scratch.0).into_iter();
        let (gone, kept): (VecDeque<_>, _) =
            all.partition(|(id, link, _)| *id == session && goes(link));
        self.scratch.0 = kept;
        gone.iter().for_each(|(.., ino)| self.drop_uses(*ino, 1));
        gone.into_iter().map(|(_, link, _)| link).collect()
    }

    /// Also tells the mount's kernel.
    pub fn withdraw_scratch(&mut self, session: SessionId, goes: impl Fn(&Link) -> bool) {
        for link in self.drop_scratch(session, goes) {
            self.watchers.tell(session, Stale::Entry(link));
        }
    }
}

impl Session {
    pub(super) fn forget_scratch(&self, state: &mut State, names: &[Link]) {
        if !names.is_empty() {
            state.drop_scratch(self.id, |link| names.contains(link));
        }
    }
}

/// Whether the name alone says that a file is temporary. A mistake here would lose a real file, so
/// this knows only the names that programs make up.
pub fn is_temporary(name: &[u8]) -> bool {
    static NAMES: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let names = [
            r"\.te?mp([._-].*|[0-9]*)$",
            r"^(sed|\.tmp|XX)[[:alnum:]]{6}$",
            r"^tmp[a-z0-9_]{8}$",
            r"^\.goutputstream-",
            r"^\..+\.sw([a-px]|px)$",
            r"^4913$|^#.+#$|~$|___jb_tmp___$",
        ];
        Regex::new(&format!("(?s-u){}", names.join("|"))).ok()
    });
    NAMES.as_ref().is_some_and(|names| names.is_match(name))
}

/// Whether it reads as no word, number or word with a number.
fn looks_random(text: &[u8]) -> bool {
    let after_word = text.iter().skip(1).skip_while(|byte| byte.is_ascii_lowercase());
    text.len() >= 6
        && text.iter().all(u8::is_ascii_alphanumeric)
        && after_word.copied().any(|byte| !byte.is_ascii_digit())
}

impl Operation<'_> {
    /// Also knows what is made beside a file by `mkstemp`, as `NAME.xY12aB` or `.NAME.xY12aB`, and
    /// by `patch`, as `NAME.oxY12aB`.
    pub fn is_for_scratch(&mut self, slot: &Slot, mode: u32, flags: i32) -> Result<bool> {
        let name = &*slot.link.name;
        if is_temporary(name) {
            return Ok(true);
        }
        let Some(dot) = name.iter().rposition(|&byte| byte == b'.') else { return Ok(false) };
        let (stem, [_, random @ ..]) = name.split_at(dot) else { return Ok(false) };
        let is_made_up = mode & 0o077 == 0 || (random.len() == 7 && random.starts_with(b"o"));
        if !is_made_up || !looks_random(random) || flags & libc::O_EXCL == 0 {
            return Ok(false);
        }
        let mut exists = |name| self.state.tree.child(slot.dir.ino, name).map(|ino| ino.is_some());
        Ok(exists(stem)? || stem.strip_prefix(b".").map_or(Ok(false), exists)?)
    }

    pub fn name_scratch(&mut self, link: Link, ino: Ino) {
        let session = self.session.id;
        let mut own = self.state.scratch.0.iter().filter(|(id, ..)| *id == session);
        if let Some((_, oldest, _)) = own.next().cloned()
            && own.count() + 1 >= MOST_SCRATCH_FILES
        {
            self.state.withdraw_scratch(session, |link| *link == oldest);
        }
        self.state.tree.add_use(ino);
        self.state.scratch.0.push_back((session, link, ino));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_made_up_names_are_temporary() {
        let temporary =
            "sedA1b2C3 .tmpXy12ab tmp_8c2kq0z a.txt.tmp a.md.tmp.412.17 .a.swp a~ 4913 #a#";
        assert!(temporary.split(' ').all(|name| super::is_temporary(name.as_bytes())));
        assert!(["xY12aB", "oI7R8kA"].iter().all(|text| super::looks_random(text.as_bytes())));
        let words = ["Windows", "config", "python311", "20270104", "xY1", "linux-ARM"];
        assert!(!words.iter().any(|text| super::looks_random(text.as_bytes())));
        let real = "a.txt page.tmpl a.template sed.sh tmp tmpfiles.conf a.new a.bak .swp 49131";
        assert!(!real.split(' ').any(|name| super::is_temporary(name.as_bytes())));
    }
}
