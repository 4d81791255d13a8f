//! One Bloom filter for each block of events, in place of indexes that would triple the cost of
//! an insert.
//!
//! A key pairs a *subject* (a path or an ancestor, an agent, a step and so on) with an *action* (a type, a
//! bad outcome, both or neither). So "writes under `src`" skips a block in which `src` is only
//! read while something else is written. The hashing is part of the stored format.

use std::ops::RangeInclusive;

use smallvec::SmallVec;

use super::chain::Linked;
use super::event::Outcome;
use super::filter::Filter;
use crate::path::RawPath;

pub(super) const BLOCK_EVENTS: u64 = 1024;
/// Fills one database page.
const BYTES: usize = 4000;
const PROBES: u32 = 5;
/// Asking a filter about more keys than this takes longer than it saves.
const MOST_CHOICES: usize = 1024;

/// The seqs that share a filter with `seq`.
pub(super) fn block_of(seq: u64) -> RangeInclusive<u64> {
    let first = seq.saturating_sub(1) / BLOCK_EVENTS * BLOCK_EVENTS + 1;
    first..=first.saturating_add(BLOCK_EVENTS - 1)
}

pub(super) struct Bloom(pub [u8; BYTES]);

impl Bloom {
    pub const EMPTY: Self = Self([0; BYTES]);

    pub fn add(&mut self, linked: &Linked) {
        for_each_key(linked, |key| bits(key).for_each(|(byte, bit)| self.0[byte] |= bit));
    }

    /// Whether every filter that matches the event would look into this block.
    pub fn covers(&self, linked: &Linked) -> bool {
        let mut covered = true;
        for_each_key(linked, |key| covered &= has(&self.0, key));
        covered
    }
}

pub(super) fn may_match(bloom: &[u8; BYTES], query: &Query) -> bool {
    query.0.iter().all(|choices| choices.iter().any(|&key| has(bloom, key)))
}

fn has(bloom: &[u8; BYTES], key: u64) -> bool {
    bits(key).all(|(byte, bit)| bloom[byte] & bit != 0)
}

/// A block with a match holds one key of each list.
pub(super) struct Query(Vec<Vec<u64>>);

impl Query {
    pub fn new(filter: &Filter) -> Self {
        let mut actions: Vec<_> = filter.kinds.iter().map(|kind| Term::kind(kind)).collect();
        if actions.is_empty() {
            actions.push(Term::ANY_ACTION);
        }
        if !filter.outcomes.is_empty() {
            let outcomes = |action: &Term| {
                filter.outcomes.iter().map(|&outcome| action.ending(outcome)).collect::<Vec<_>>()
            };
            actions = actions.iter().flat_map(outcomes).collect();
        }
        let ancestors = |path| [Term::TOP].into_iter().chain(Term::along(path));
        let calls = filter.calls.iter().map(|&call| Term::parent(call));
        let subjects: [Vec<Term>; 7] = [
            vec![Term::TOP],
            filter.paths.iter().map(Term::path).collect(),
            filter.covered.iter().flat_map(ancestors).map(Term::subtree).collect(),
            filter.agents.iter().map(|agent| Term::agent(agent)).collect(),
            filter.tasks.iter().map(|task| Term::task(task)).collect(),
            filter.steps.iter().map(|&step| Term::step(step)).collect(),
            filter.tools.iter().map(|tool| Term::tool(tool)).chain(calls).collect(),
        ];
        let keys = |subjects: &Vec<Term>| {
            subjects.iter().flat_map(|subject| actions.iter().map(|a| subject.key(*a))).collect()
        };
        let helps = |subjects: &&Vec<Term>| (1..=MOST_CHOICES).contains(&subjects.len());
        Self(subjects.iter().filter(helps).map(keys).collect())
    }
}

fn for_each_key(Linked { event, origin, .. }: &Linked, mut visit: impl FnMut(u64)) {
    let kind = Term::kind(&event.kind);
    let mut actions = SmallVec::<Term, 4>::inline([Term::ANY_ACTION, kind]);
    if event.outcome != Outcome::Ok {
        actions.extend([Term::ANY_ACTION.ending(event.outcome), kind.ending(event.outcome)]);
    }
    let mut add = |subject: Term| actions.iter().for_each(|&action| visit(subject.key(action)));
    [Term::TOP, Term::agent(&origin.actor.agent)]
        .into_iter()
        .chain(origin.task_id.as_deref().map(Term::task))
        .chain(origin.step.map(Term::step))
        .chain(origin.parent_seq().map(Term::parent))
        .chain(event.payload.text("tool").map(Term::tool))
        .chain(event.payload.paths().flat_map(Term::along))
        .for_each(&mut add);
    event.payload.listed().for_each(|path| Term::along(&path).for_each(&mut add));
    event.subtrees().iter().for_each(|top| add(Term::path(top).subtree()));
}

/// A running FNV-1a hash of a subject or an action.
#[derive(Clone, Copy)]
struct Term(u64);

impl Term {
    const TOP: Self = Self(0xcbf2_9ce4_8422_2325);
    const ANY_ACTION: Self = Self(0);

    fn then(self, tag: u8, text: &[u8]) -> Self {
        let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
        Self(text.iter().fold(step(self.0, &tag), step))
    }

    fn agent(name: &str) -> Self {
        Self::TOP.then(b'a', name.as_bytes())
    }

    fn task(id: &str) -> Self {
        Self::TOP.then(b't', id.as_bytes())
    }

    /// Each ancestor beneath the top, then the path itself.
    fn along(path: &RawPath) -> impl Iterator<Item = Self> {
        path.components().scan(Self::TOP, |term, name| {
            *term = term.then(b'/', name);
            Some(*term)
        })
    }

    fn path(path: &RawPath) -> Self {
        Self::along(path).last().unwrap_or(Self::TOP)
    }

    fn subtree(self) -> Self {
        self.then(b'*', b"")
    }

    fn step(number: u64) -> Self {
        Self::TOP.then(b's', &number.to_le_bytes())
    }

    fn parent(seq: u64) -> Self {
        Self::TOP.then(b'p', &seq.to_le_bytes())
    }

    fn tool(name: &str) -> Self {
        Self::TOP.then(b'c', name.as_bytes())
    }

    fn kind(kind: &str) -> Self {
        Self::ANY_ACTION.then(b'k', kind.as_bytes())
    }

    /// Nearly every block has an `ok`, so that gets no keys of its own.
    fn ending(self, outcome: Outcome) -> Self {
        match outcome {
            Outcome::Ok => self,
            _ => self.then(b'o', outcome.name().as_bytes()),
        }
    }

    /// FNV's low bits are weak, so they go through SplitMix64's finaliser.
    fn key(self, action: Self) -> u64 {
        let mut key = self.0 ^ action.0.rotate_left(32);
        key = (key ^ (key >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        key = (key ^ (key >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        key ^ (key >> 31)
    }
}

/// The key's bits, each as an index below `BYTES` and a mask.
fn bits(key: u64) -> impl Iterator<Item = (usize, u8)> {
    (0..PROBES).map(move |probe| {
        let hash = (key as u32).wrapping_add(probe.wrapping_mul((key >> 32) as u32));
        let bit = ((u64::from(hash) * (BYTES as u64 * 8)) >> 32) as usize;
        (bit / 8, 1 << (bit % 8))
    })
}
