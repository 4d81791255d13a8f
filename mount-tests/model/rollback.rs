//! What a rollback must leave. Which files keep their inode is partly the product's choice, so the
//! reference checks the choice that it sees and goes on from there.

use std::collections::BTreeMap;

use super::reference::Reference;
use super::rules::Class;
use super::step::{is_within, prefixes, split};
use super::tree::{Id, Listing, Node, Seen, Span, Tree};

pub struct Rollback<'a> {
    pub before: Tree,
    pub then: &'a Tree,
    /// None means the whole tree.
    pub paths: &'a [String],
    pub touch: bool,
}

impl Rollback<'_> {
    fn is_chosen(&self, path: &str) -> bool {
        self.paths.is_empty() || self.paths.iter().any(|chosen| is_within(path, chosen))
    }

    pub fn names_nothing(&self) -> bool {
        self.paths.iter().any(|path| self.before.at(path).or(self.then.at(path)).is_none())
    }

    /// Whether it takes some names of a protected file and leaves others.
    pub fn splits_protected_links(&self, reference: &Reference) -> bool {
        [&self.before, self.then].into_iter().any(|tree| {
            tree.names.iter().any(|(path, &id)| {
                reference.view.class(path) < tree.class(&reference.view, path)
                    && tree
                        .names_of(id)
                        .any(|name| self.is_restored(name) != self.is_restored(path))
            })
        })
    }

    /// The directories that lead to a chosen path come back with it.
    fn is_restored(&self, path: &str) -> bool {
        let is_needed = |chosen: &String| {
            self.then.at(chosen).is_some() && prefixes(chosen).any(|dir| dir == path)
        };
        self.is_chosen(path) || (!self.before.is_dir(path) && self.paths.iter().any(is_needed))
    }

    fn source(&self, path: &str) -> &Tree {
        if self.is_restored(path) { self.then } else { &self.before }
    }

    /// Makes the reference's tree the one after the rollback.
    pub fn apply(&self, reference: &mut Reference, listing: &Listing, now: &Span) {
        let restored = self.then.names.keys().filter(|path| self.is_restored(path));
        let kept = self.before.names.keys().filter(|path| !self.is_restored(path));
        reference.tree.names.clear();
        let (mut by_number, mut by_source) = (BTreeMap::new(), BTreeMap::new());
        for path in restored.chain(kept) {
            let source = self.source(path);
            let (source_id, class) = (source.names[path], source.class(&reference.view, path));
            let id = match listing.get(path) {
                // What is hidden never changes, so it can stay the same node.
                None => source_id,
                Some(seen) => {
                    ensure!(class != Class::Hidden, "the hidden {path} has come to light");
                    self.check_number(path, seen);
                    let adopt = || self.adopt(reference, path, seen, now);
                    let id = *by_number.entry(seen.number).or_insert_with(adopt);
                    let part = by_source.entry((self.is_restored(path), source_id)).or_insert(id);
                    ensure!(*part == id, "{path} is no longer linked to its other names");
                    id
                }
            };
            reference.tree.names.insert(path.clone(), id);
        }
        let restored = Vec::from_iter(by_source.iter().filter(|part| part.0.0).map(|part| part.1));
        let distinct = std::collections::BTreeSet::from_iter(&restored);
        ensure!(distinct.len() == restored.len(), "two files have become one");
        for path in listing.keys().filter(|path| reference.tree.at(path).is_some()) {
            let class = self.source(path).class(&reference.view, path);
            ensure!(reference.class(path) >= class, "{path} has lost its protection");
        }
        for &id in self.before.names.values() {
            if reference.tree.names_of(id).next().is_none() {
                reference.tree.nodes[id].ctime = now.clone();
            }
        }
    }

    fn check_number(&self, path: &str, seen: &Seen) {
        let Some(had) = self.before.at(path) else { return };
        let is_same_dir = self.before.is_dir(path)
            && self.then.is_dir(path)
            && (!self.paths.is_empty() || self.then.at(path).unwrap().number == had.number);
        let survives = is_same_dir || !self.is_restored(path);
        ensure!(!survives || had.number == Some(seen.number), "{path} has a new inode number");
    }

    /// The node that plays the part of `path`, with the times that it was given.
    fn adopt(&self, reference: &mut Reference, path: &str, seen: &Seen, now: &Span) -> Id {
        let wanted = self.source(path).at(path).unwrap();
        let is_seen = |id: &Id| self.before.nodes[*id].number == Some(seen.number);
        let survivor = self.before.names.values().copied().find(is_seen);
        let had = survivor.map(|id| &self.before.nodes[id]);
        let keeps_data = had.is_none_or(|had| had.body.same_data(&wanted.body));
        ensure!(keeps_data, "{path} was replaced and kept its inode number");

        let stamps = self.touch || !self.paths.is_empty();
        let is_dir = wanted.body.is(libc::S_IFDIR);
        let is_same = self.before.at(path).is_some_and(|old| old.body.same_data(&wanted.body));
        let holds_restored = |tree: &Tree| {
            tree.names.keys().any(|child| split(child).0 == path && self.is_restored(child))
        };
        let may_stamp = self.is_restored(path)
            || (is_dir && (holds_restored(self.then) || holds_restored(&self.before)));
        let may_keep = is_same || is_dir || seen.links > 1;
        let mtimes = match stamps {
            true => [had.filter(|_| may_keep).map(|had| &had.mtime), may_stamp.then_some(now)],
            false => [Some(&wanted.mtime), None],
        };
        let atimes = [Some(&wanted.atime), had.filter(|_| stamps).map(|had| &had.atime)];
        let ctimes = [Some(now), had.map(|had| &had.ctime)];
        let pick = |which, time: i64, spans: [Option<&Span>; 2]| {
            let fits = spans.iter().flatten().any(|span| span.contains(&time));
            ensure!(fits, "the {which} of {path} is {time}, not in {spans:?}");
            time..=time
        };
        let node = Node {
            number: had.and_then(|had| had.number),
            atime: pick("atime", seen.atime, atimes),
            mtime: pick("mtime", seen.mtime, mtimes),
            ctime: pick("ctime", seen.ctime, ctimes),
            ..wanted.clone()
        };
        let id = survivor.unwrap_or_else(|| reference.tree.add(node.clone()));
        reference.tree.nodes[id] = node;
        reference.learn_number(id, seen.number);
        id
    }
}
