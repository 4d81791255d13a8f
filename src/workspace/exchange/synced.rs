//! What a fork has agreed with the root. In a `merge` it must not pass for the fork's own work, or
//! it would be applied again after the user had dropped it.

use std::collections::BTreeSet;

use super::{differs, sides};
use crate::api::Side;
use crate::error::Result;
use crate::merge::{Edit, Merge, Outcome, Rules, Source, Stored, Terms, repository_of, same};
use crate::path::{RawPath, Subtrees};
use crate::store::{Change, Frozen, changes};
use crate::view::Patterns;
use crate::workspace::graft::Scion;

pub struct Synced<'a> {
    shared: Frozen<'a>,
    theirs: Frozen<'a>,
    ours: Frozen<'a>,
    /// The changes of the fork's base, each with whether the parent's base is still as it was.
    changes: Vec<(Change, bool)>,
}

fn base_of(tree: Frozen) -> Frozen {
    Frozen { tree: tree.tree.base(), ..tree }
}

fn has_name(path: &RawPath, names: &[&str]) -> bool {
    path.components().any(|own| names.iter().any(|name| name.as_bytes() == own))
}

/// Of the paths in a repository, those that only follow its refs.
fn follows_refs(path: &RawPath) -> bool {
    has_name(&in_repository(path), &["logs", "index"])
}

fn holds_refs(path: &RawPath) -> bool {
    has_name(&in_repository(path), &["HEAD", "refs", "packed-refs", "reftable"])
        && !follows_refs(path)
}

fn in_repository(path: &RawPath) -> RawPath {
    let rest = repository_of(path).and_then(|git_dir| path.strip_prefix(&git_dir[..]));
    RawPath(rest.unwrap_or_default().to_vec())
}

impl<'a> Synced<'a> {
    pub fn between(shared: Frozen<'a>, theirs: Frozen<'a>, ours: Frozen<'a>) -> Result<Self> {
        let (mut our_base, mut found) = (Stored::new(base_of(ours)), Vec::new());
        for change in changes(base_of(shared), base_of(theirs), &[])?.into_iter().filter(differs) {
            let is_news = same(our_base.get(&change.path)?.as_ref(), sides(&change)[0]);
            found.push((change, is_news));
        }
        Ok(Self { shared, theirs, ours, changes: found })
    }

    /// Where the parent has heard from the root itself, only the fork's own edits are wanted. These
    /// turn the shared state into the one that those edits start from.
    pub fn superseded(&self, terms: Terms) -> Result<Vec<Edit>> {
        let old = self.changes.iter().filter(|(_, is_news)| !is_news);
        let paths =
            old.map(|(change, _)| &change.path).filter(|path| repository_of(path).is_none());
        let [mut base, mut ours, mut theirs] =
            [base_of(self.shared), self.shared, base_of(self.theirs)].map(Stored::new);
        let rules = Rules {
            exclude: &Patterns::default(),
            ignored: None,
            knows_git: false,
            own_files: &[],
        };
        let terms = Terms { prefer: Some(Side::Ours), ..terms };
        let merge = Merge::new(&mut base, &mut ours, &mut theirs, terms);
        Ok(merge.run(paths.cloned().collect(), rules)?.edits)
    }

    /// The rest joins the parent's base, as far as the merge brings it. Base must never have a
    /// version that the workspace has not taken in, or the next apply would overwrite it.
    pub fn into_base(self, outcome: &Outcome, terms: Terms) -> Result<Vec<Scion>> {
        let [mut shared, mut ours, mut theirs] =
            [self.shared, self.ours, self.theirs].map(Stored::new);
        // A repository's refs mean something only together.
        let mut diverged = BTreeSet::new();
        for (Change { path, .. }, is_news) in
            self.changes.iter().filter(|it| holds_refs(&it.0.path))
        {
            if !is_news || !same(ours.get(path)?.as_ref(), shared.get(path)?.as_ref()) {
                diverged.extend(repository_of(path));
            }
        }
        let left = Subtrees::new(outcome.left.iter().chain(&diverged));
        let edited = BTreeSet::from_iter(outcome.edits.iter().map(|edit| &edit.path));
        let mut scions = Vec::new();
        for (Change { path, after, .. }, is_news) in self.changes {
            let may_have_lost = terms.prefer == Some(Side::Ours)
                && (repository_of(&path).is_some()
                    || !edited.contains(&path)
                        && !same(ours.get(&path)?.as_ref(), theirs.get(&path)?.as_ref()));
            if (is_news || follows_refs(&path)) && !may_have_lost && !left.contain(&path) {
                scions.push(Scion::of(path, after));
            }
        }
        Ok(scions)
    }
}
