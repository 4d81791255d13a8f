//! What each apply replaced, and `apply --undo`, which brings it back.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::MergeOptions;
use super::writing::{Conclusion, ToRoot};
use crate::api::{Merged, Side};
use crate::audit::{Origin, Payload};
use crate::error::{Error, Reason, Result};
use crate::merge::{Direction, Edit, Merge, Outcome, Overlay, Rules, Source, Stored, Terms, same};
use crate::root::Root;
use crate::store::facts::FactChange;
use crate::store::{Content, Frozen, Ino, Store, Time};
use crate::view::Patterns;
use crate::workspace::Workspace;
use crate::workspace::facts::{Fact, numbered};
use crate::workspace::graft::Scion;
use crate::workspace::state::State;

/// An apply can be taken back while it is among this many, or younger than `KEPT_MICROS`.
const ALWAYS_KEPT: usize = 5;
const KEPT_MICROS: i64 = 45 * 86_400 * 1_000_000;
const MOST_KEPT: usize = 1000;

/// Keyed by `numbered(seq)` of its event.
#[derive(Serialize, Deserialize)]
pub struct Applied {
    micros: i64,
    /// Holds its edits of the root and of base. In the latter, `link` is the old version's number.
    edits: Content,
    #[serde(skip)]
    contents: Vec<Content>,
}

impl Fact for Applied {
    const KIND: &'static str = "applied";

    fn contents(&self) -> Vec<Content> {
        self.contents.clone()
    }
}

impl Applied {
    pub fn store(store: &Store, root: &[Edit], base: &[Edit]) -> Result<Self> {
        let bytes = postcard::to_vec(&(root, base)).map_err(std::io::Error::other)?;
        store.space().claim(bytes.len() as u64, 0)?;
        let edits = Content::put(store.chunks(), &bytes)?;
        let versions = root.iter().chain(base).flat_map(|edit| [&edit.old, &edit.new]).flatten();
        let contents = versions.map(|inode| inode.content).chain([edits]);
        let contents = Vec::from_iter(foldhash::HashSet::from_iter(contents));
        Ok(Self { micros: Time::now().micros(), edits, contents })
    }

    /// Adds it as that of the next event, and drops those that are too old.
    pub fn add_to(&self, state: &State) -> Result<Vec<FactChange>> {
        let mut changes = vec![self.put(numbered(state.head + 1))?];
        let keys = state.facts.keys::<Self>(usize::MAX)?;
        for (newer, key) in keys.into_iter().enumerate().skip(ALWAYS_KEPT - 1).rev() {
            let is_young = |old: Self| self.micros - old.micros < KEPT_MICROS;
            if newer + 1 < MOST_KEPT && state.facts.get(&key)?.is_some_and(is_young) {
                break;
            }
            changes.push(Self::remove(key));
        }
        Ok(changes)
    }
}

struct Reversal<'a> {
    store: &'a Store,
    key: String,
    of_root: Vec<Edit>,
    of_base: Vec<Edit>,
    base: Frozen<'a>,
    exclude: Patterns,
    new_base: Vec<Scion>,
}

impl Workspace {
    /// Takes back the last apply that stands. Its changes are unapplied again.
    pub fn unapply(&self, options: MergeOptions, origin: &Arc<Origin>) -> Result<Merged> {
        self.root()?;
        let _alone = self.exchanging.lock();
        self.finish_writing()?;
        let last = {
            let facts = &self.state.lock().facts;
            let key = facts.keys::<Applied>(1)?.pop().unwrap_or_default();
            facts.get::<Applied>(&key)?.map(|applied| (key, applied))
        };
        let (key, applied) = last.ok_or_else(|| {
            Error::new(
                Reason::NothingToUndo,
                format!("no apply of {} is left to take back", self.identity.name),
            )
            .hint("`wardfs log --type apply` lists the applies")
        })?;
        let (of_root, of_base) = postcard::from_bytes(
            &applied.edits.read_all(self.store.chunks())?,
        )
        .map_err(|error| {
            Error::new(Reason::Damaged, format!("the last apply is unreadable: {error}"))
        })?;
        let ((before, base), exclude) = (self.present_base()?, Patterns::default());
        let mut reversal = Reversal {
            store: &self.store,
            key,
            of_root,
            of_base,
            base,
            exclude,
            new_base: Vec::new(),
        };
        let (merged, _) = self.write_root(&mut reversal, &[], options, origin)?;
        let in_base = Vec::from_iter(reversal.new_base.into_iter().map(|scion| scion.path));
        self.keep_clean_but_for(&in_base, before.edition);
        Ok(merged)
    }
}

impl Reversal<'_> {
    /// Merges the reverse of `edits` into `ours`. `under` is another reader of the same tree.
    fn reverse<S: Source>(
        &self,
        edits: &[Edit],
        under: impl Fn() -> Result<S>,
        ours: &mut dyn Source,
        terms: Terms,
        knows_git: bool,
    ) -> Result<Outcome> {
        let (mut after, mut before) = (Overlay::new(under()?), Overlay::new(under()?));
        let linked = self.of_base.iter().filter(|edit| edit.link.is_some());
        let linked = BTreeMap::from_iter(linked.map(|edit| (&edit.path, edit)));
        for Edit { path, old, new, .. } in edits {
            let in_base = linked.get(path).filter(|edit| same(edit.old.as_ref(), old.as_ref()));
            before.links.extend(in_base.and_then(|edit| Some((path.clone(), edit.link?))));
            after.set(path, new.clone());
            before.set(path, old.clone());
        }
        after.make_ways()?;
        before.make_ways()?;
        let changed = edits.iter().map(|edit| edit.path.clone()).collect();
        let rules = Rules { exclude: &self.exclude, ignored: None, knows_git, own_files: &[] };
        Merge::new(&mut after, ours, &mut before, terms).run(changed, rules)
    }
}

impl ToRoot for Reversal<'_> {
    const DIRECTION: Direction = Direction::Unapply;

    fn plan(&mut self, root: &mut Root, terms: Terms) -> Result<Outcome> {
        let (path, base) = (root.path, self.base);
        let outcome =
            self.reverse(&self.of_root, || Root::open(self.store, path, base), root, terms, true)?;
        // Base loses the applied changes too, and keeps what later syncs have brought. Where
        // those overlap, it goes with the root.
        let terms = Terms { prefer: terms.prefer.or(Some(Side::Theirs)), ..terms };
        let of_base = self.reverse(
            &self.of_base,
            || Ok(Stored::new(base)),
            &mut Stored::new(base),
            terms,
            false,
        )?;
        let scion =
            |edit: Edit| Scion { path: edit.path, inode: edit.new, ino: edit.link.map(Ino) };
        self.new_base = of_base.edits.into_iter().map(scion).collect();
        Ok(outcome)
    }

    fn conclude(&mut self, _: &Workspace, _: &Outcome) -> Result<Conclusion> {
        let payload = Payload::default().with_some("takes_back", self.key.parse::<u64>().ok());
        let (base, taken_back) = (self.new_base.clone(), Some(self.key.clone()));
        Ok(Conclusion { payload, base, applied: None, taken_back })
    }
}
