//! A repository's refs as one table, whether they are loose, packed or in a reftable.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::config::Format;
use super::dir::lines;
use super::objects::Oid;
use super::repository::{Replica, Repository};
use crate::error::Result;
use crate::path::{Printable, RawPath};

pub const HEAD: &[u8] = b"HEAD";
pub const STASH: &[u8] = b"refs/stash";
/// As in git.
const MAX_SYMBOLIC_DEPTH: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Object(Oid),
    Ref(RawPath),
}

impl Target {
    pub fn parse(text: &[u8], format: Format) -> Option<Self> {
        match text.strip_prefix(b"ref:").map(<[u8]>::trim_ascii) {
            Some(name) => is_valid(name).then(|| Self::Ref(RawPath(name.to_vec()))),
            None => Oid::parse(text.trim_ascii(), format).map(Self::Object),
        }
    }

    pub fn id(&self) -> Option<&Oid> {
        if let Self::Object(id) = self { Some(id) } else { None }
    }

    fn text(&self) -> Vec<u8> {
        match self {
            Self::Object(id) => format!("{id}\n").into_bytes(),
            Self::Ref(name) => [b"ref: ", &name[..], b"\n"].concat(),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(id) => f.write_str(&id.short()),
            Self::Ref(name) => Printable(short_name(name)).fmt(f),
        }
    }
}

/// New targets by name; none deletes the ref.
pub type Updates = BTreeMap<RawPath, Option<Target>>;

#[derive(Clone, Default)]
pub struct Refs {
    /// With `HEAD`.
    pub targets: BTreeMap<RawPath, Target>,
    /// Files under `refs` that git would pass over.
    pub broken: BTreeSet<RawPath>,
}

impl Refs {
    pub fn get(&self, name: &[u8]) -> Option<&Target> {
        self.targets.get(&RawPath(name.to_vec()))
    }

    pub fn resolve(&self, name: &[u8]) -> Option<&Oid> {
        let follow = |target: &&Target| match target {
            Target::Ref(name) => self.get(name),
            Target::Object(_) => None,
        };
        std::iter::successors(self.get(name), follow).take(MAX_SYMBOLIC_DEPTH).find_map(Target::id)
    }

    pub fn ids(&self) -> impl Iterator<Item = &Oid> {
        self.targets.values().filter_map(Target::id)
    }

    pub fn set(&mut self, name: &[u8], target: Option<&Target>) {
        match target {
            Some(target) => self.targets.insert(RawPath(name.to_vec()), target.clone()),
            None => self.targets.remove(&RawPath(name.to_vec())),
        };
    }

    /// What turns this into `other`.
    pub fn updates_to(&self, other: &Self) -> Updates {
        let names = self.targets.keys().chain(other.targets.keys());
        let differing = names.filter(|name| self.targets.get(name) != other.targets.get(name));
        differing.map(|name| (name.clone(), other.targets.get(name).cloned())).collect()
    }

    /// A ref that is a directory of `name`, or that lies in it. Git cannot have both.
    pub fn in_the_way_of(&self, name: &RawPath) -> Option<RawPath> {
        let mut dirs = name.as_path().ancestors().skip(1).map(RawPath::from);
        let beneath = self.targets.range(name.join(b"")..).next().map(|(other, _)| other);
        dirs.find(|dir| self.targets.contains_key(dir))
            .or(beneath.filter(|other| other.is_within(name)).cloned())
    }
}

pub fn short_name(name: &[u8]) -> &[u8] {
    name.strip_prefix(b"refs/heads/").or(name.strip_prefix(b"refs/")).unwrap_or(name)
}

/// The rules of `git check-ref-format`, for names under `refs/`.
pub fn is_valid(name: &[u8]) -> bool {
    let is_part =
        |part: &[u8]| part.first().is_some_and(|&c| c != b'.') && !part.ends_with(b".lock");
    name.starts_with(b"refs/")
        && name.split(|&byte| byte == b'/').all(is_part)
        && !name.ends_with(b".")
        && !name.iter().any(|byte| byte.is_ascii_control() || b" ~^:?*[\\".contains(byte))
        && !name.windows(2).any(|pair| pair == b".." || pair == b"@{")
}

/// The text of `packed-refs` without some refs, and the lines that peel them.
pub fn packed_without(text: &[u8], is_dropped: impl Fn(&RawPath) -> bool) -> Vec<u8> {
    let mut is_kept = true;
    let kept = text.split_inclusive(|&byte| byte == b'\n').filter(|line| {
        if let Some(name) = line.trim_ascii().splitn(2, |&byte| byte == b' ').nth(1) {
            is_kept = !is_dropped(&RawPath(name.to_vec()));
        }
        is_kept
    });
    kept.flatten().copied().collect()
}

impl Repository<'_, '_> {
    pub fn refs(&mut self, copy: Replica) -> Result<Refs> {
        let (mut refs, format) = (Refs::default(), self.format);
        if !self.dir(copy).is_repository()? {
            return Ok(refs);
        }
        if Format::of(&mut self.dir(copy))?.reftable {
            return self.reftable_refs(copy);
        }
        let packed = self.dir(copy).read(b"packed-refs")?.unwrap_or_default();
        for line in lines(&packed).filter(|line| !matches!(line, [b'#' | b'^', ..])) {
            let (id, name) = line.split_at_checked(2 * format.id_length()).unwrap_or_default();
            let Some((id, name)) = Oid::parse(id, format).zip(name.strip_prefix(b" ")) else {
                return Err(self.damaged(copy, "packed-refs has a line that is no ref"));
            };
            if is_valid(name) {
                refs.set(name, Some(&Target::Object(id)));
            }
        }
        let mut dir = self.dir(copy);
        for (name, inode) in dir.walk(b"refs")?.into_iter().chain(dir.walk(HEAD)?) {
            if !inode.is_dir() && (is_valid(&name) || *name == *HEAD) {
                let text = dir.read(&name)?.unwrap_or_default();
                let target = Target::parse(&text, format);
                refs.set(&name, target.as_ref());
                refs.broken.extend(target.is_none().then_some(name));
            }
        }
        Ok(refs)
    }

    /// The file that a ref of theirs has changed in, by which the user can name it.
    pub fn file_of(&mut self, name: &RawPath) -> Result<RawPath> {
        Ok(match self.versions(name)? {
            [None, _, None] if self.format.reftable => "reftable".into(),
            [None, _, None] => "packed-refs".into(),
            _ => name.clone(),
        })
    }

    pub fn write_refs(&mut self, updates: &Updates) -> Result<()> {
        for (name, target) in updates {
            match target {
                Some(target) => self.put(name, &target.text())?,
                None => self.remove(name)?,
            }
        }
        let packed = self.dir(Replica::Ours).read(b"packed-refs")?;
        let rest =
            packed.as_ref().map(|text| packed_without(text, |n| updates.get(n) == Some(&None)));
        // In the root it is an edit even if it stays the same. That keeps `git pack-refs` out while
        // the refs move, and lets `apply --undo` see them as they were, however they are packed later.
        let is_pinned = self.is_guarded() && updates.keys().any(|name| **name != *HEAD);
        match rest {
            _ if rest == packed && !is_pinned => Ok(()),
            Some(rest) => self.put(b"packed-refs", &rest),
            None => {
                self.plan.files.insert("packed-refs".into(), None);
                Ok(())
            }
        }
    }
}
