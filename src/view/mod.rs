//! Views: which paths an agent may change, only read, or not see at all.
//!
//! A view judges names alone and does no I/O. Paths are bytes, relative to the workspace's top.

mod declared;
mod layer;
pub(crate) mod pattern;
mod patterns;
pub mod secrets;
#[cfg(test)]
pub(crate) mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

pub use self::declared::{Class, FILE_NAME, ViewConfig};
use self::layer::{Layer, Verdict};
pub use self::patterns::Patterns;
use crate::error::Result;

/// Tells views apart in caches. The default is that of no view.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ViewId(u32);

/// The workspace's rules, and an agent's own on top of them. The stricter of the two decides.
#[derive(Debug)]
pub struct View {
    id: ViewId,
    shared: Arc<Layer>,
    own: Option<Layer>,
}

/// A path's class, and what it hands down to the paths beneath it. It belongs to one view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    shared: Verdict,
    own: Verdict,
}

impl Standing {
    pub fn class(self) -> Class {
        self.shared.class.max(self.own.class)
    }

    /// Whether a rule names the path, as opposed to its getting a default.
    pub fn is_listed(self) -> bool {
        if self.is_own() { self.own } else { self.shared }.is_listed()
    }

    /// Whether the agent's own rule is the one to name.
    fn is_own(self) -> bool {
        (self.own.class, self.own.is_listed()) > (self.shared.class, self.shared.is_listed())
    }
}

impl View {
    /// Compiles a workspace's rules and adds the built-in ones: the secret files are hidden and
    /// `wardfs.yaml` is read-only, unless a `!` pattern of that class matches them.
    pub fn new(config: &ViewConfig) -> Result<Self> {
        Ok(Self::of(Arc::new(Layer::new(config, None)?), None))
    }

    /// The workspace's rules with an agent's added.
    pub fn for_agent(&self, agent: &str, config: &ViewConfig) -> Result<Self> {
        Ok(Self::of(self.shared.clone(), Some(Layer::new(config, Some(agent))?)))
    }

    fn of(shared: Arc<Layer>, own: Option<Layer>) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        Self { id: ViewId(NEXT.fetch_add(1, Ordering::Relaxed)), shared, own }
    }

    pub fn id(&self) -> ViewId {
        self.id
    }

    fn layers(&self) -> impl Iterator<Item = &Layer> {
        std::iter::once(&*self.shared).chain(&self.own)
    }

    /// The standing of the top directory, which is never hidden.
    pub fn top(&self) -> Standing {
        let own = self.own.as_ref().map_or(Verdict::FREE, Layer::top);
        Standing { shared: self.shared.top(), own }
    }

    /// The standing of `path`, a child of the directory whose standing is `parent`.
    pub fn enter(&self, parent: Standing, path: &[u8], is_dir: bool) -> Standing {
        let own = self.own.as_ref().map_or(parent.own, |own| own.enter(parent.own, path, is_dir));
        Standing { shared: self.shared.enter(parent.shared, path, is_dir), own }
    }

    /// Whether a path is visible both as a file and as a directory, for when its kind is unknown.
    pub fn shows(&self, path: &[u8]) -> bool {
        [false, true].iter().all(|&is_dir| self.standing(path, is_dir).class() != Class::Hidden)
    }

    /// The standing of any path. The empty path is the top.
    pub fn standing(&self, path: &[u8], is_dir: bool) -> Standing {
        let own = self.own.as_ref().map_or(Verdict::FREE, |own| own.verdict(path, is_dir));
        Standing { shared: self.shared.verdict(path, is_dir), own }
    }

    /// The rule behind a standing, such as `hidden: ./private`. It is not escaped for a terminal.
    pub fn rule(&self, standing: Standing) -> &str {
        match &self.own {
            Some(own) if standing.is_own() => own.rule(standing.own),
            _ => self.shared.rule(standing.shared),
        }
    }

    /// Every rule in force, the workspace's first, in the words of [`rule`](Self::rule).
    pub fn rules(&self) -> impl Iterator<Item = &str> {
        self.layers().flat_map(Layer::rules)
    }

    /// Whether this missing directory is writable or leads to what a `read_write` rule names, and
    /// no stricter rule covers it.
    pub fn may_create_dir(&self, path: &[u8]) -> bool {
        self.layers().all(|layer| layer.may_create_dir(path))
    }

    /// The standing of an `ask`, `read_only` or `hidden` rule that names something beneath this path.
    pub fn protected_beneath(&self, path: &[u8]) -> Option<Standing> {
        let own = self.own.as_ref().and_then(|own| own.protected_beneath(path));
        let [shared, own] =
            [self.shared.protected_beneath(path), own].map(|found| found.unwrap_or(Verdict::FREE));
        Some(Standing { shared, own }).filter(|standing| standing.class() != Class::ReadWrite)
    }

    /// True only if renaming the directory cannot change the class of anything beneath it.
    pub fn moves_freely(&self, from: &[u8], to: &[u8]) -> bool {
        self.layers().all(|layer| layer.moves_freely(from, to))
    }

    pub fn hides_anything(&self) -> bool {
        self.layers().any(Layer::hides_anything)
    }

    /// Whether mounts have `.snapshots`.
    pub fn snapshots(&self) -> bool {
        self.layers().all(|layer| layer.snapshots)
    }
}
