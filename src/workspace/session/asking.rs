//! Changes under an `ask` rule: refused and filed, or let through by an approval.
//!
//! Saving a file takes several requests. The first uses a one-time approval up, and begins a
//! `Save` in which the same process may take the steps that are left, each once.

use std::time::{Duration, Instant};

use nix::errno::Errno;

use super::access::{self, Placed, deny, require_visible};
use super::fault::FsResult;
use super::operation::Operation;
use crate::api::{Approval, ApprovalStatus};
use crate::audit::kind;
use crate::path::RawPath;
use crate::view::{Class, Standing};
use crate::workspace::approvals::MOST_PENDING;
use crate::workspace::facts::Fact;

const MOST_PENDING_OF_AN_AGENT: usize = 100;
const SAVE_WITHIN: Duration = Duration::from_secs(30);
/// Besides `~`, what editors add to the name of the old file while they write the new one.
const BACKUP_SUFFIXES: [&[u8]; 3] = [b".bak", b".orig", b"___jb_old___"];

/// What an operation needs approved.
pub struct Asked {
    rule: Standing,
    paths: Vec<RawPath>,
}

/// The part that a request plays in saving a file.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    /// Removes the old file, or moves it to its backup's name.
    Clear,
    /// Puts the new contents there.
    Fill,
    /// Sets the mode, owner or times.
    Finish,
}

#[derive(Clone)]
pub struct Save {
    approval: String,
    pid: u32,
    paths: Vec<RawPath>,
    backup: Option<RawPath>,
    is_filled: bool,
    until: Instant,
}

impl Save {
    /// What is left of it after this step, if the step belongs to it.
    fn after(&self, step: Step, paths: &[RawPath]) -> Option<Self> {
        let is_own = paths.iter().all(|path| self.paths.contains(path));
        match step {
            Step::Clear if paths == self.backup.as_slice() => {
                Some(Self { backup: None, ..self.clone() })
            }
            Step::Fill if is_own && !self.is_filled => {
                Some(Self { is_filled: true, ..self.clone() })
            }
            Step::Finish if is_own && self.is_filled => Some(self.clone()),
            _ => None,
        }
    }
}

impl Operation<'_> {
    /// For changing a file that exists. One without a name is no part of the workspace, so nobody
    /// is asked about it.
    pub fn require_writable(&mut self, file: &Placed) -> FsResult<()> {
        require_visible(self.view, file.standing)?;
        match file.standing.class() {
            Class::Ask if file.inode.nlink == 0 => Ok(()),
            _ => self.require_creatable(&file.path, file.standing),
        }
    }

    /// For putting something at a name.
    pub fn require_creatable(&mut self, path: &RawPath, standing: Standing) -> FsResult<()> {
        match standing.class() {
            Class::Ask => self.ask(standing, &[path]),
            _ => access::require_creatable(self.view, standing)?,
        }
        Ok(())
    }

    /// The question waits for the commit, so that nobody is asked about what would fail anyway.
    pub fn ask(&mut self, rule: Standing, paths: &[&RawPath]) {
        let asked = self.asked.get_or_insert_with(|| Asked { rule, paths: Vec::new() });
        for &path in paths {
            if !asked.paths.contains(path) {
                asked.paths.push(path.clone());
            }
        }
    }

    /// Stages the use of an approval, or the filing of one. Returns the save that goes on.
    pub(super) fn obtain_approval(&mut self, asked: Asked) -> FsResult<Option<Save>> {
        let Asked { rule, mut paths } = asked;
        let backup =
            self.backup_being_made().filter(|backup| paths.len() > 1 && paths.contains(backup));
        paths.retain(|path| Some(path) != backup.as_ref());
        let step = match self.kind {
            kind::SETATTR => Step::Finish,
            kind::UNLINK => Step::Clear,
            _ if backup.is_some() => Step::Clear,
            _ => Step::Fill,
        };

        let (now, pid) = (Instant::now(), self.caller.origin.actor.pid);
        let mut saves = self.session.saves.lock();
        saves.retain(|save| now < save.until);
        let mut own = saves.iter().filter(|save| save.pid == pid);
        if let Some(save) = own.find_map(|save| save.after(step, &paths)) {
            self.note("approval", save.approval.clone());
            return Ok(Some(save));
        }
        drop(saves);

        let (approvals, borrowed) =
            (self.state.approvals()?, self.state.approvals.borrowed.clone());
        let own = approvals
            .iter()
            .chain(&*borrowed)
            .filter(|approval| approval.agent == self.session.agent);
        let fitting = own.filter(|filed| paths.iter().all(|path| filed.paths().any(|p| p == path)));
        let Some(approval) = fitting.max_by_key(|approval| approval.status as u8) else {
            return self.file_approval(&approvals, rule, paths);
        };
        self.note("approval", approval.id.clone());
        match approval.status {
            ApprovalStatus::Always => Ok(None),
            ApprovalStatus::Once => {
                self.effects.facts.push(Approval::remove(&approval.id));
                let (approval, is_filled) = (approval.id.clone(), step == Step::Fill);
                let save =
                    Save { approval, pid, paths, backup, is_filled, until: now + SAVE_WITHIN };
                Ok((step != Step::Finish).then_some(save))
            }
            _ => Err(deny(self.view, rule, Errno::EACCES, Some("it awaits approval"))),
        }
    }

    /// Called once the step has been committed.
    pub(super) fn continue_save(&self, save: Save) {
        let mut saves = self.session.saves.lock();
        saves.retain(|other| other.approval != save.approval);
        saves.push(save);
    }

    fn backup_being_made(&mut self) -> Option<RawPath> {
        let is_file = self.state.tree.loaded(self.effects.entries.last()?.1?)?.inode.is_file();
        let (from, to) = (self.payload.path.as_ref()?, self.payload.to.as_ref()?);
        // Vim varies the name before the `~` until it is free.
        let is_backup = (to.ends_with(b"~") && to.as_path().parent() == from.as_path().parent())
            || to.strip_prefix(&**from).is_some_and(|added| BACKUP_SUFFIXES.contains(&added));
        let is_plain = self.kind == kind::RENAME && self.payload.get("exchange").is_none();
        (is_backup && is_plain && is_file).then(|| to.clone())
    }

    fn file_approval<T>(
        &mut self,
        approvals: &[Approval],
        rule: Standing,
        paths: Vec<RawPath>,
    ) -> FsResult<T> {
        let pending = approvals.iter().filter(|filed| filed.status == ApprovalStatus::Pending);
        let own = pending.clone().filter(|filed| filed.agent == self.session.agent);
        if own.count() >= MOST_PENDING_OF_AN_AGENT || pending.count() >= MOST_PENDING {
            let reason = Some("too many approvals are pending to file another");
            return Err(deny(self.view, rule, Errno::EACCES, reason));
        }
        let (id, mut paths) = (self.state.approval_id(self.state.head + 1), paths.into_iter());
        let approval = Approval {
            id: id.clone(),
            ts: self.now.timestamp(),
            agent: self.session.agent.clone(),
            operation: self.kind.to_owned(),
            path: paths.next().unwrap_or_default(),
            to: paths.next(),
            rule: self.view.rule(rule).to_owned(),
            command: self.caller.origin.actor.command.clone(),
            task_id: self.caller.origin.task_id.clone(),
            status: ApprovalStatus::Pending,
            decided_by: None,
        };
        self.filed = Some(approval.put(&id)?);
        self.note("approval", id);
        Err(deny(self.view, rule, Errno::EACCES, Some("it needs approval")))
    }
}
