//! Who wrote each line of a file. A line is followed back for as long as older versions have it.

mod lineage;

use std::ops::RangeInclusive;
use std::rc::Rc;

use similar::{Algorithm, DiffOp};

use self::lineage::{Left, Lineage, Point, Revision};
use crate::api::{Author, BlamedLine, BlamedLines};
use crate::audit::{ContentId, Encoder, Linked, Origin, Reader, kind};
use crate::error::Result;
use crate::path::RawPath;
use crate::sha256::Sha256;

/// How many of a file's events are listed where its contents cannot be read.
const MOST_WRITES: usize = 1000;

/// The records and the versions of a store's workspaces, by id.
pub trait Past {
    fn record(&self, workspace: &str) -> Result<Reader>;

    /// What the file held during one of its stays, if that is still stored. No file holds nothing.
    fn contents(&self, stays: &[Stay], id: Option<ContentId>) -> Result<Option<Vec<u8>>>;

    /// What it held in the last of those states that is stored.
    fn last_kept(&self, stays: &[Stay]) -> Result<Option<ContentId>>;
}

/// The events after each of which a path had the same contents.
pub struct Stay {
    pub workspace: String,
    pub path: RawPath,
    pub seqs: RangeInclusive<u64>,
}

impl Revision {
    fn author(&self) -> Author {
        let (Linked { event, origin, .. }, identity) = (&self.linked, self.at.record.identity());
        let by_user = [kind::IMPORT, kind::SYNC].contains(&&*event.kind);
        let origin = if by_user { &Origin::default() } else { &**origin };
        Author {
            workspace: identity.name.clone(),
            seq: event.seq,
            event_id: Encoder::new(identity).event_id(event.seq).to_string(),
            ts: event.time(),
            kind: event.kind.to_string(),
            path: self.at.path.clone(),
            task_id: origin.task_id.clone(),
            step: origin.step,
            agent: if by_user { "user".into() } else { origin.actor.agent.clone() },
            by_user,
            command: origin.actor.command.clone(),
        }
    }

    /// Emptying or removing a file is part of writing it anew, when one process or step does both.
    fn only_prepares(&self, next: &Self) -> bool {
        let (own, next) = (&self.linked.origin, &next.linked.origin);
        let in_one_step =
            own.step.is_some() && (own.step, &own.task_id) == (next.step, &next.task_id);
        self.left == Left::Nothing && (in_one_step || own.actor.pid == next.actor.pid)
    }

    /// Writers whose bytes were sealed together each have an event, with the same contents.
    fn is_sealed_with(&self, next: &Self) -> bool {
        matches!(self.left, Left::Content(_))
            && self.left == next.left
            && self.at.seq + 1 == next.at.seq
    }
}

/// The events that wrote the file, newest first. It needs only the records, which do not say
/// whether the import had the file.
pub fn writes(past: &dyn Past, workspace: &str, path: RawPath, seq: u64) -> Result<Vec<Author>> {
    let mut lineage =
        Lineage::new(past, Point { record: Rc::new(past.record(workspace)?), path, seq });
    let mut writes = Vec::new();
    while let Some(revision) = lineage.next()?.filter(|_| writes.len() < MOST_WRITES) {
        if revision.left != Left::Nothing && revision.at.seq > 1 {
            writes.push(revision.author());
        }
    }
    Ok(writes)
}

/// `text` is what the file held after event `seq`.
pub fn blame(
    past: &dyn Past,
    workspace: &str,
    path: RawPath,
    seq: u64,
    text: Vec<u8>,
) -> Result<BlamedLines> {
    let line = |bytes: &[u8]| {
        let text = String::from_utf8_lossy(bytes);
        BlamedLine { text: text.trim_end_matches(['\n', '\r']).to_owned(), source: 0 }
    };
    let lines = Vec::from_iter(lines(&text).into_iter().map(line));
    let open =
        Open { text: text.into(), lines: (0..lines.len()).map(|index| (index, index)).collect() };
    let from = Point { record: Rc::new(past.record(workspace)?), path, seq };
    let blame = BlamedLines { lines, sources: Vec::new() };
    let mut walker = Walker { past, blame, walks: vec![(from, open, Vec::new())] };
    while let Some((from, open, suspects)) = walker.walks.pop() {
        walker.walk(from, open, suspects)?;
    }
    Ok(walker.blame)
}

fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|&byte| byte == b'\n').collect()
}

/// Lines whose author is not found yet.
struct Open {
    text: Rc<[u8]>,
    /// Where each is in that text, and where in the file that was asked about.
    lines: Vec<(usize, usize)>,
}

impl Open {
    /// Takes out the lines that an older version has too, with their places there.
    fn take_found_in(&mut self, older: &[u8]) -> Vec<(usize, usize)> {
        let (old, new) = (lines(older), lines(&self.text));
        let mut places = vec![None; new.len()];
        for op in similar::capture_diff_slices(Algorithm::Myers, &old, &new) {
            if let DiffOp::Equal { old_index, new_index, len } = op {
                let same = places.iter_mut().skip(new_index).zip(old_index..old_index + len);
                same.for_each(|(place, index)| *place = Some(index));
            }
        }
        let mut found = Vec::new();
        self.lines.retain(|&(index, asked)| {
            let place = places.get(index).copied().flatten();
            found.extend(place.map(|place| (place, asked)));
            place.is_none()
        });
        found
    }
}

struct Walker<'a> {
    past: &'a dyn Past,
    blame: BlamedLines,
    /// Each merge leads into the history of a fork, and a sync may lead to what was applied.
    walks: Vec<(Point, Open, Vec<Author>)>,
}

impl Walker<'_> {
    /// `suspects` are the events since the last version that could be read.
    fn walk(&mut self, from: Point, mut open: Open, mut suspects: Vec<Author>) -> Result<()> {
        let (mut lineage, mut newer) = (Lineage::new(self.past, from), None::<Revision>);
        // Lines that an event brought back, and that event, for those that no older version has.
        let mut restored = Vec::<(Open, Vec<Author>)>::new();
        // Whether the file has changed, since that version, by no event of its own.
        let mut has_strayed = false;
        while !(open.lines.is_empty() && restored.is_empty()) {
            let Some(revision) = lineage.next()? else { break };
            let older = match (&newer, revision.left) {
                (Some(newer), _) if revision.only_prepares(newer) => continue,
                (Some(newer), _) if revision.is_sealed_with(newer) => None,
                (_, Left::Nothing) => Some(Vec::new()),
                (_, Left::Content(id)) => self.past.contents(&revision.stays, Some(id))?,
                (_, Left::Unnamed) => self.past.contents(&revision.stays, None)?,
            };
            let stray = self.stray(&revision, older.as_deref())?;
            let versions = stray.map(|text| (text, true)).into_iter().chain([(older, false)]);
            for (older, is_stray) in versions {
                let Some(older) = older else {
                    has_strayed |= is_stray;
                    continue;
                };
                if std::mem::replace(&mut has_strayed, is_stray) {
                    suspects.clear();
                }
                let mut lines = open.take_found_in(&older);
                lines.extend(restored.iter_mut().flat_map(|(open, _)| open.take_found_in(&older)));
                let made = std::mem::replace(&mut open, Open { text: older.into(), lines });
                let only = newer.as_ref().filter(|_| suspects.len() == 1);
                restored.extend(self.settle(made, std::mem::take(&mut suspects), only)?);
                restored.retain(|(open, _)| !open.lines.is_empty());
            }
            suspects.push(revision.author());
            newer = Some(revision);
        }
        if has_strayed {
            suspects.clear();
        }
        restored.into_iter().chain([(open, suspects)]).for_each(|(open, by)| self.assign(open, by));
        Ok(())
    }

    /// Some if the file was later found with other contents than the event `left`, as after a write
    /// through another hard link. It holds those, if they are still stored.
    fn stray(&self, revision: &Revision, left: Option<&[u8]>) -> Result<Option<Option<Vec<u8>>>> {
        let differs = |seen: &ContentId| match (revision.left, left) {
            (Left::Content(id), _) => id != *seen,
            (_, Some(left)) => ContentId::Sha256(Sha256::digest(left)) != *seen,
            (_, None) => false,
        };
        let mut seen = self.past.last_kept(&revision.stays)?.into_iter().chain(revision.opened);
        let Some(seen) = seen.find(differs) else { return Ok(None) };
        // The id of a file of several chunks is no hash of its bytes.
        let found = self.past.contents(&revision.stays, Some(seen))?;
        Ok((found.is_none() || found.as_deref() != left).then_some(found))
    }

    /// Puts new lines down to the suspects, unless the only one took them from elsewhere.
    /// Those that it brought back are returned.
    fn settle(
        &mut self,
        made: Open,
        suspects: Vec<Author>,
        only: Option<&Revision>,
    ) -> Result<Option<(Open, Vec<Author>)>> {
        if let Some(Revision { at, linked: Linked { event, .. }, .. }) =
            only.filter(|_| !made.lines.is_empty())
        {
            let (id, seq) = (event.payload.text("fork_id"), event.payload.number("fork_seq"));
            let source = match &*event.kind {
                kind::SYNC => at.applied_and_rolled_back()?,
                _ => at.in_other(self.past, id, seq),
            };
            if let Some(source) = source {
                self.walks.push((source, made, suspects));
                return Ok(None);
            }
            if kind::REWRITES.contains(&&*event.kind)
                && ![kind::SYNC, kind::MERGE].contains(&&*event.kind)
            {
                return Ok(Some((made, suspects)));
            }
        }
        self.assign(made, suspects);
        Ok(None)
    }

    fn assign(&mut self, open: Open, authors: Vec<Author>) {
        let BlamedLines { lines, sources } = &mut self.blame;
        for &(_, asked) in &open.lines {
            lines.get_mut(asked).into_iter().for_each(|line| line.source = sources.len());
        }
        sources.extend((!open.lines.is_empty()).then_some(authors));
    }
}
