//! Reads a manifest's layers into the states that a receiver wants. The others fold into the next.

use std::collections::BTreeMap;

use nix::unistd::{getegid, geteuid};

use super::{fetch_piece, is_covered};
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::store::{Content, Frozen, IMPORT_SEQ, Ino, Inode, Seq};
use crate::transfer::{Files, Need, Node, Row, Supply, Trees, items, require};

/// Of all rows together, as they lie in memory.
const MAX_BYTES: usize = 8 << 30;
const ROW_BYTES: usize = 256;

/// What each path is to hold.
pub type Paths = BTreeMap<RawPath, Option<Node>>;

#[derive(Default)]
pub struct State {
    pub seq: Seq,
    /// It lists every path, and not only those that differ from the state before.
    pub is_whole: bool,
    pub own: Paths,
    pub base: Paths,
}

impl State {
    pub fn contents(&self) -> impl Iterator<Item = Content> {
        self.own.values().chain(self.base.values()).flatten().map(|node| node.inode.content)
    }
}

#[derive(Clone, Copy)]
pub struct Wanted {
    pub head: Seq,
    /// The snapshots later than this come before the head. With zero, the import comes first.
    pub after: Seq,
    /// The receiver has that state. Unless a push also went on from it, the first one is whole.
    pub has_after: bool,
    /// One before them all, if the layers pass through it.
    pub also: Option<Seq>,
}

pub fn replay(files: &Files, wanted: Wanted, supply: &mut dyn Supply) -> Result<Vec<State>> {
    let Wanted { head, after, has_after, also } = wanted;
    let start = files.layers.iter().position(|layer| has_after && layer.after == after);
    let layers = Vec::from_iter(files.layers.iter().skip(start.unwrap_or(0)).map(|it| it.blob));
    supply.fetch(&[&layers[..], &files.facts].concat(), Need::Soon, &mut |_| Ok(()))?;

    let snapshots = files.snapshots.iter().map(|snapshot| snapshot.seq);
    let mut wanted = Vec::from_iter([IMPORT_SEQ].into_iter().chain(snapshots).chain([head]));
    wanted.dedup();
    wanted.retain(|&seq| seq > after);
    let mut wanted = wanted.into_iter().peekable();
    let (mut states, mut bytes) = (Vec::new(), 0);
    let mut next = State { is_whole: start.is_none(), ..State::default() };
    for layer in layers {
        let piece = fetch_piece(supply, layer)?;
        bytes += piece.len();
        for row in items::<Row>(&piece) {
            let row = row?;
            row.check(files.next_ino)?;
            bytes += ROW_BYTES;
            check_size(bytes)?;
            match row {
                Row::Set { trees, path, node } => next.set(trees, path, node.map(owned_here)),
                Row::State(seq) => {
                    let is_also = states.is_empty() && also == Some(seq);
                    if is_also || wanted.next_if_eq(&seq).is_some() {
                        states.push(State { seq, ..std::mem::take(&mut next) });
                    }
                }
            }
        }
    }
    require(wanted.peek().is_none(), "one of its states is missing")?;
    Ok(states)
}

fn check_size(bytes: usize) -> Result<()> {
    if bytes <= MAX_BYTES {
        return Ok(());
    }
    let cause = format!("its list of files is over the limit of {} GiB", MAX_BYTES >> 30);
    Err(Error::new(Reason::BadTransfer, cause).hint("send it with fewer files or snapshots"))
}

impl State {
    fn set(&mut self, trees: Trees, path: RawPath, node: Option<Node>) {
        if trees != Trees::Own {
            self.base.insert(path.clone(), node.clone());
        }
        if trees != Trees::Base {
            self.own.insert(path, node);
        }
    }
}

/// As with `tar`, only root keeps another machine's owners. No program arrives that runs as one.
fn owned_here(mut node: Node) -> Node {
    static USER: std::sync::LazyLock<(u32, u32)> =
        std::sync::LazyLock::new(|| (geteuid().as_raw(), getegid().as_raw()));
    let inode = &mut node.inode;
    if USER.0 != 0 {
        (inode.uid, inode.gid) = *USER;
    }
    if inode.is_file() {
        inode.mode &= !(libc::S_ISUID | libc::S_ISGID);
    }
    node
}

/// Turns a whole listing into what differs from a tree. What was withheld stays as it is.
pub fn subtract(
    listing: &mut Paths,
    mut tree: Frozen,
    withheld: &[RawPath],
    is_alike: impl Fn(&Node, Ino, &Inode) -> bool,
) -> Result<()> {
    listing.retain(|_, node| node.is_some());
    require(listing.contains_key(&RawPath::default()), "it has no top directory")?;
    if tree.find(Ino::TOP)?.is_none() {
        return Ok(());
    }
    tree.walk(|path, ino, inode| {
        match listing.get(path) {
            Some(Some(node)) if is_alike(node, ino, inode) => drop(listing.remove(path)),
            None if !is_covered(withheld, path) => drop(listing.insert(path.clone(), None)),
            _ => {}
        }
        Ok(())
    })
}
