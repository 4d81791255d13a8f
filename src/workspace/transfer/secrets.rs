//! Finds the paths that must not leave unencrypted: those that no agent may see, and every other
//! name that their contents have in any state.
//!
//! A path is withheld from all states and from base, so that it never looks deleted.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::states::States;
use super::{is_covered, topmost};
use crate::error::Result;
use crate::path::RawPath;
use crate::store::{Digest, Seq};
use crate::transfer::{Node, Row, encode};
use crate::workspace::facts::Fact;
use crate::workspace::policy::Policy;

/// Kept between pushes, so that one reads only what has changed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Secrets {
    rules: Digest,
    /// The last states up to which it is known to hold.
    seqs: Vec<Seq>,
    /// The first bytes of each hidden file's digest.
    contents: BTreeSet<u64>,
    pub paths: Vec<RawPath>,
}

impl Fact for Secrets {
    const KIND: &'static str = "secrets";
}

fn short(digest: &Digest) -> u64 {
    u64::from_le_bytes(digest.0.first_chunk().copied().unwrap_or_default())
}

/// Visits each version with whether it is hidden, and its content unless that is empty.
fn for_each_version(
    states: States,
    after: Seq,
    policy: &Policy,
    mut visit: impl FnMut(RawPath, bool, Option<u64>),
) -> Result<()> {
    states.for_each_row(after, &mut |row, _| {
        if let Row::Set { path, node: Some(Node { inode, .. }), .. } = row {
            let is_hidden = policy.hides(&path, inode.is_dir());
            let root = Some(inode.content.root).filter(|root| *root != Digest::HOLE);
            visit(path, is_hidden, root.as_ref().map(short));
        }
        Ok(())
    })
}

impl Secrets {
    /// `after` is a state that is still held, or zero.
    pub fn find(states: States, policy: &Policy, known: Self, after: Seq) -> Result<Self> {
        if !policy.views().all(|view| view.hides_anything()) {
            return Ok(Self::default());
        }
        let views = Vec::from_iter(policy.config.agents.values().map(|agent| &agent.view));
        let rules = Digest::of(&encode(&(&policy.config.view, views))?);
        let head = states.tree.seq;
        if known.rules == rules
            && known.seqs.contains(&after)
            && known.holds_after(states, policy, after)?
        {
            return Ok(Self { seqs: vec![after, head], ..known });
        }
        let (mut contents, mut paths, mut others) = (BTreeSet::new(), Vec::new(), Vec::new());
        for_each_version(states, 0, policy, |path, is_hidden, content| match is_hidden {
            true => {
                contents.extend(content);
                paths.push(path);
            }
            false => others.extend(content.map(|content| (content, path))),
        })?;
        let copies = others.into_iter().filter(|(content, _)| contents.contains(content));
        paths.extend(copies.map(|(_, path)| path));
        Ok(Self { rules, seqs: vec![head], contents, paths: topmost(paths) })
    }

    fn holds_after(&self, states: States, policy: &Policy, after: Seq) -> Result<bool> {
        let mut holds = true;
        for_each_version(states, after, policy, |path, is_hidden, content| {
            let is_known = content.is_some_and(|content| self.contents.contains(&content));
            holds &= !(is_hidden || is_known) || is_covered(&self.paths, &path);
            holds &= !is_hidden || is_known || content.is_none();
        })?;
        Ok(holds)
    }
}
