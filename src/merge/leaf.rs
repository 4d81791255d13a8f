//! Merges one path that is a directory on neither side.

use super::{Merge, same};
use crate::api::Side;
use crate::error::Result;
use crate::path::RawPath;
use crate::store::{Content, Inode, Time};

/// Larger files are not combined line by line.
const MAX_TEXT: u64 = 16 << 20;

impl Merge<'_> {
    /// Merges a file or a symlink in the ordinary way, and settles it unless it conflicts.
    pub fn leaf(&mut self, path: &RawPath) -> Result<()> {
        let (base, theirs) = (self.base.get(path)?, self.theirs.get(path)?);
        if same(base.as_ref(), theirs.as_ref()) {
            return self.agree(path);
        }
        let ours = self.ours.get(path)?;
        let wanted = if same(ours.as_ref(), theirs.as_ref()) {
            ours.clone()
        } else if same(base.as_ref(), ours.as_ref()) {
            theirs
        } else {
            match (self.combine(&base, &ours, &theirs)?, self.terms.prefer) {
                (Some(combined), _) => Some(combined),
                (None, Some(Side::Ours)) => ours.clone(),
                (None, Some(Side::Theirs)) => theirs,
                (None, None) => {
                    self.conflict(path, self.describe_clash(&base, &ours, &theirs));
                    return Ok(());
                }
            }
        };
        if !same(ours.as_ref(), wanted.as_ref()) {
            self.write(path, wanted)?;
        }
        self.agree(path)
    }

    pub(super) fn describe_clash(
        &self,
        base: &Option<Inode>,
        ours: &Option<Inode>,
        theirs: &Option<Inode>,
    ) -> String {
        let did = |side: &Option<Inode>| match (base, side) {
            (_, None) => "deletes it".to_owned(),
            (None, Some(new)) => format!("adds a {}", new.noun()),
            (Some(old), Some(new)) if old.file_type() == new.file_type() => "changes it".to_owned(),
            (_, Some(new)) => format!("makes it a {}", new.noun()),
        };
        let ([we, they], [ours, theirs]) = (self.terms.direction.sides(), [ours, theirs].map(did));
        match ours == theirs {
            true => format!("{we} {ours}, and so does {they}, differently"),
            false => format!("{we} {ours}, and {they} {theirs}"),
        }
    }

    /// Whether it is no binary file.
    pub(super) fn is_text(&self, side: &Option<Inode>) -> Result<bool> {
        let Some(file) = side.as_ref().filter(|side| side.is_file()) else { return Ok(true) };
        Ok(!file.content.start(self.terms.chunks)?.contains(&0))
    }

    /// Both sides' changes to one file, unless they overlap.
    fn combine(
        &self,
        base: &Option<Inode>,
        ours: &Option<Inode>,
        theirs: &Option<Inode>,
    ) -> Result<Option<Inode>> {
        let sides = [base, ours, theirs].map(|side| side.as_ref().filter(|side| side.is_file()));
        let [Some(base), Some(ours), Some(theirs)] = sides else { return Ok(None) };
        let sides = [base, ours, theirs];
        let (Some(mode), Some(extra)) =
            (pick(sides.map(|s| s.mode)), pick(sides.map(|s| &s.extra)))
        else {
            return Ok(None);
        };
        let contents = sides.map(|side| side.content);
        let content = match pick(contents) {
            None => self.combine_lines(contents)?,
            picked => picked,
        };
        let (now, extra) = (Time::now(), extra.clone());
        Ok(content.map(|content| Inode {
            content,
            allocated: content.size,
            extra,
            ..Inode::new(mode, ours.uid, ours.gid, now)
        }))
    }

    fn combine_lines(&self, contents: [Content; 3]) -> Result<Option<Content>> {
        if contents.iter().any(|content| content.size > MAX_TEXT) {
            return Ok(None);
        }
        let [base, ours, theirs] = contents.map(|content| content.read_all(self.terms.chunks));
        let combined = crate::patch::combine(&base?, &ours?, &theirs?);
        combined.map(|bytes| Content::put(self.terms.chunks, &bytes)).transpose()
    }
}

/// Of base, ours and theirs, the one that has changed, unless both have.
pub(super) fn pick<T: PartialEq>([base, ours, theirs]: [T; 3]) -> Option<T> {
    if base == ours { Some(theirs) } else { (base == theirs || ours == theirs).then_some(ours) }
}
