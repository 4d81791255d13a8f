//! The facts that travel: tasks, steps and checkpoints. Approvals, applies and what a contract has
//! found hold only where they were made.

use std::collections::BTreeSet;

use super::{Outlet, fetch_piece};
use crate::error::Result;
use crate::store::facts::FactChange;
use crate::store::{Digest, Seq};
use crate::transfer::{Pieces, Supply, items, require, unsound};
use crate::workspace::checkpoints::Mark;
use crate::workspace::facts::{Fact, Facts};
use crate::workspace::tasks::{Progress, Step, Task};

/// A page ends where a key's hash says so, which leaves the other pages alike when one changes.
const FACTS_IN_A_PAGE: u8 = 128;
const MAX_BYTES: usize = 1 << 30;

pub trait Travels: Fact {
    /// Whether a workspace with this head could have it under this key.
    fn is_sound(&self, key: &str, head: Seq) -> bool;
}

struct Kind {
    name: &'static str,
    keys: fn(&Facts, usize) -> Result<Vec<String>>,
    read: fn(&Facts, &str) -> Result<Option<FactChange>>,
    admit: fn(&str, &str, Seq) -> Result<FactChange>,
}

const fn kind<F: Travels>() -> Kind {
    Kind {
        name: F::KIND,
        keys: Facts::keys::<F>,
        read: |facts, key| facts.get::<F>(key)?.map(|fact| fact.put(key)).transpose(),
        admit: |key, json, head| {
            let fact = serde_json::from_str::<F>(json).ok().filter(|it| it.is_sound(key, head));
            fact.ok_or_else(|| unsound(format_args!("a {} is malformed", F::KIND)))?.put(key)
        },
    }
}

const KINDS: &[Kind] = &[kind::<Task>(), kind::<Step>(), kind::<Progress>(), kind::<Mark>()];

pub fn read(facts: &Facts) -> Result<Vec<FactChange>> {
    let mut all = Vec::new();
    for kind in KINDS {
        for key in (kind.keys)(facts, usize::MAX)? {
            all.extend((kind.read)(facts, &key)?);
        }
    }
    Ok(all)
}

/// Sends the pages that are not among the `known`. Returns all pages, and passes on each fact with
/// whether the destination has it.
pub fn send(
    facts: &[FactChange],
    known: &[Digest],
    outlet: &mut dyn Outlet,
    mut visit: impl FnMut(&FactChange, bool) -> Result<()>,
) -> Result<Vec<Digest>> {
    let (known, mut pages) = (BTreeSet::from_iter(known), Vec::new());
    let ends_page =
        |fact: &FactChange| Digest::of(fact.key.as_bytes()).0[0].is_multiple_of(FACTS_IN_A_PAGE);
    for page in facts.split_inclusive(ends_page) {
        let mut pieces = Pieces::default();
        page.iter().try_for_each(|fact| pieces.push(&(&fact.kind, &fact.key, &fact.json)))?;
        let Some(blob) = pieces.cut() else { continue };
        let is_there = known.contains(&blob.digest());
        if !is_there {
            outlet.blob(&blob)?;
        }
        page.iter().try_for_each(|fact| visit(fact, is_there))?;
        pages.push(blob.digest());
    }
    Ok(pages)
}

pub fn fetch(pages: &[Digest], head: Seq, supply: &mut dyn Supply) -> Result<Vec<FactChange>> {
    let (mut facts, mut bytes) = (Vec::new(), 0);
    for page in pages {
        let page = fetch_piece(supply, *page)?;
        bytes += page.len();
        require(bytes <= MAX_BYTES, "its tasks and steps take over 1 GiB")?;
        for item in items::<(String, String, Option<String>)>(&page) {
            let (name, key, json) = item?;
            let kind = KINDS.iter().find(|kind| kind.name == name);
            let kind = kind.ok_or_else(|| unsound("it holds a note of an unknown kind"))?;
            facts.push((kind.admit)(&key, &json.unwrap_or_default(), head)?);
        }
    }
    Ok(facts)
}

pub fn find<F: Fact>(fetched: &[FactChange], key: &str) -> Option<F> {
    let fact = fetched.iter().find(|fact| fact.kind == F::KIND && fact.key == key)?;
    serde_json::from_str(fact.json.as_ref()?).ok()
}

/// What turns the `old` facts into the `new`.
pub fn replace(old: Vec<FactChange>, new: Vec<FactChange>) -> Vec<FactChange> {
    let removal = |fact| FactChange { json: None, contents: Vec::new(), ..fact };
    old.into_iter().map(removal).chain(new).collect()
}
