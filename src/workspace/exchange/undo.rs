//! `undo` and `redo`: takes back the changes of one step or one agent, and keeps all others.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::receive::{Incoming, Plan, Reception};
use super::segments::{self, Kept, Segment};
use super::timeline::{Timeline, number, text};
use super::{MergeOptions, differs};
use crate::api::Merged;
use crate::audit::{Linked, Origin, Payload, kind};
use crate::error::{Error, Reason, Result};
use crate::merge::{
    Direction, Edit, Merge, Outcome, Overlay, Rules, Stored, Terms, repository_of, same,
};
use crate::path::{Printable, RawPath, Subtrees};
use crate::store::{Change, Frozen, IMPORT_SEQ, changes};
use crate::view::{Class, Patterns, View};
use crate::workspace::tasks::Step;
use crate::workspace::{Held, Workspace};

#[derive(Clone, Debug)]
pub enum Undoing {
    /// The last step that changed anything, of one agent if given.
    LastStep(Option<String>),
    Step(u64),
    Agent(String),
    /// A redo.
    LastUndo,
}

/// What one segment changed.
struct Part {
    before: Held,
    after: Held,
    changed: Vec<RawPath>,
}

struct Reverse<'a> {
    /// Newest first.
    parts: Vec<Part>,
    exclude: Patterns,
    view: Option<&'a View>,
}

impl Workspace {
    /// With a view, it refuses to change a path that the view may not write.
    pub fn undo(
        self: &Arc<Self>,
        what: &Undoing,
        view: Option<&View>,
        options: MergeOptions,
        origin: &Arc<Origin>,
    ) -> Result<Merged> {
        let _alone = self.exchanging.lock();
        let (parts, payload) = self.choose(what, &self.timeline()?).map_err(|error| {
            // The owner is told which path, and that may be a hidden one.
            match view.is_some() && error.reason() == Reason::UnknownRef {
                true => {
                    Error::new(Reason::UnknownRef, "the versions that this needs were reclaimed")
                        .hint("`wardfs rollback REF PATH…` restores chosen paths")
                }
                false => error,
            }
        })?;
        let (step, agent) = (number(&payload, "step"), text(&payload, "agent").map(str::to_owned));
        let kind = if matches!(what, Undoing::LastUndo) { kind::REDO } else { kind::UNDO };
        let mut reverse =
            Reverse { parts, exclude: Patterns::excluding(&self.config().exclude)?, view };
        let how = Reception { kind, payload, options, from: &self.identity.name, origin };
        Ok(Merged { step, agent, ..self.receive(&mut reverse, how)?.0 })
    }

    /// The changes to take back, and what the event says of them.
    fn choose(
        self: &Arc<Self>,
        what: &Undoing,
        timeline: &Timeline,
    ) -> Result<(Vec<Part>, Payload)> {
        let kept = Kept::of(&self.state.lock());
        let parts = |among, is_wanted: &dyn Fn(&Linked) -> bool| {
            self.parts(segments::find(timeline, &kept, among, is_wanted)?)
        };
        let is_standing =
            |linked: &Linked| kind::CHANGES.contains(&&*linked.event.kind) && timeline.has(linked);
        let nothing =
            |cause: String, hint| Err(Error::new(Reason::NothingToUndo, cause).hint(hint));
        match what {
            Undoing::LastUndo => {
                let Some(Linked { event, .. }) = timeline.undos.first() else {
                    return nothing(
                        "there is no undo to take back".into(),
                        "`wardfs undo` comes first",
                    );
                };
                let payload = Payload::default()
                    .with("takes_back", event.seq)
                    .with_some("step", number(&event.payload, "step"))
                    .with_some("agent", text(&event.payload, "agent").map(str::to_owned));
                Ok((parts(event.seq..=event.seq, &|_| true)?, payload))
            }
            Undoing::Agent(agent) => {
                let is_own =
                    |linked: &Linked| linked.origin.actor.agent == *agent && is_standing(linked);
                let parts = parts(IMPORT_SEQ..=timeline.head, &is_own)?;
                if parts.is_empty() {
                    let cause = format!(
                        "no change by an agent named `{}` stands",
                        Printable(agent.as_bytes())
                    );
                    return nothing(cause, "`wardfs log` shows who changed what");
                }
                Ok((parts, Payload::default().with("agent", agent.clone())))
            }
            Undoing::LastStep(_) | Undoing::Step(_) => {
                let keys = self.state.lock().facts.keys::<Step>(usize::MAX)?;
                for key in keys {
                    let Some(step) =
                        self.state.lock().facts.get::<Step>(&key)?.filter(|step| what.may_be(step))
                    else {
                        continue;
                    };
                    let is_own = |linked: &Linked| {
                        (linked.origin.step, &linked.origin.task_id)
                            == (Some(step.number), &step.task_id)
                            && is_standing(linked)
                    };
                    let parts = parts(
                        step.began..=step.ended.unwrap_or(timeline.head).min(timeline.head),
                        &is_own,
                    )?;
                    if parts.iter().flat_map(|part| &part.changed).any(|path| !is_git_index(path)) {
                        let payload =
                            Payload::default().with("step", step.number).with("began", step.began);
                        return Ok((
                            parts,
                            payload.with("agent", step.agent).with_some("task", step.task_id),
                        ));
                    } else if let Undoing::Step(number) = what {
                        let cause =
                            format!("step {number} changed nothing, or was taken back already");
                        return nothing(cause, "`wardfs log --step N` shows what a step did");
                    }
                }
                let cause = match what {
                    Undoing::Step(number) => format!("there is no step {number}, or it is too old"),
                    _ => "no step is left that changed anything".into(),
                };
                nothing(cause, "outside runs and tasks, use `undo --agent NAME` or `rollback`")
            }
        }
    }

    /// Those of the segments that changed anything, newest first.
    fn parts(self: &Arc<Self>, segments: Vec<Segment>) -> Result<Vec<Part>> {
        let mut parts = Vec::new();
        for Segment { from, to, paths } in segments.into_iter().rev() {
            let [before, after] = [from, to].map(|seq| self.at(Some(&format!("@{seq}"))));
            let (before, after) = (before?, after?);
            let tops = Subtrees::new(&paths);
            let is_wanted = |path: &RawPath| paths.is_empty() || tops.contain(path);
            let changed = before
                .changes_to(&after, &[])?
                .into_iter()
                .filter(differs)
                .map(|change| change.path);
            let changed = Vec::from_iter(changed.filter(is_wanted));
            parts.extend((!changed.is_empty()).then_some(Part { before, after, changed }));
        }
        Ok(parts)
    }
}

impl Undoing {
    fn may_be(&self, step: &Step) -> bool {
        match self {
            Self::Step(number) => step.number == *number,
            Self::LastStep(Some(agent)) => step.agent == *agent,
            _ => true,
        }
    }
}

/// Even `git status` rewrites it.
fn is_git_index(path: &RawPath) -> bool {
    repository_of(path).is_some() && path.as_path().ends_with("index")
}

impl Incoming for Reverse<'_> {
    const DIRECTION: Direction = Direction::Undo;

    fn is_an_agents(&self) -> bool {
        self.view.is_some()
    }

    fn plan(&mut self, now: Frozen, terms: Terms) -> Result<Plan> {
        let (mut ours, mut all) = (Overlay::new(Stored::new(now)), Outcome::default());
        let mut edits = BTreeMap::<RawPath, Edit>::new();
        for Part { before, after, changed } in &self.parts {
            let (base, theirs) = (&mut Stored::new(after.tree()), &mut Stored::new(before.tree()));
            let rules = Rules::into_workspace(&self.exclude, now, terms);
            let outcome = Merge::new(base, &mut ours, theirs, terms).run(changed.clone(), rules)?;
            for edit in outcome.edits {
                ours.set(&edit.path, edit.new.clone());
                let old = edits.get(&edit.path).map_or(edit.old.clone(), |later| later.old.clone());
                edits.insert(edit.path.clone(), Edit { old, ..edit });
            }
            all.conflicts.extend(outcome.conflicts);
            all.notes.extend(outcome.notes);
            all.left.extend(outcome.left);
        }
        all.conflicts.sort_by(|a, b| a.path.cmp(&b.path));
        all.conflicts.dedup_by(|a, b| a.path == b.path);
        all.left.sort();
        all.left.dedup();
        all.notes.dedup();
        let left = Subtrees::new(&all.left);
        all.edits = Vec::from_iter(edits.into_values().filter(|edit| {
            (edit.link.is_some() || !same(edit.old.as_ref(), edit.new.as_ref()))
                && !left.contain(&edit.path)
        }));
        self.check_is_allowed(now, &all.edits)?;
        Ok(Plan { outcome: all, ..Plan::default() })
    }

    fn unseen(&mut self, now: Frozen) -> Result<Vec<Change>> {
        self.parts.last().map_or(Ok(Vec::new()), |oldest| changes(oldest.after.tree(), now, &[]))
    }
}

impl Reverse<'_> {
    /// Names no path, since it might be a hidden one.
    fn check_is_allowed(&self, now: Frozen, edits: &[Edit]) -> Result<()> {
        let Some(view) = self.view else { return Ok(()) };
        let of_steps = self.parts.iter().flat_map(|Part { before, after, changed }| {
            let trees = [before.tree(), after.tree(), now].into_iter();
            trees.flat_map(move |tree| changed.iter().map(move |path| (tree, path)))
        });
        // With `--theirs`, the edits also remove what came later.
        for (tree, path) in of_steps.chain(edits.iter().map(|edit| (now, &edit.path))) {
            let class = crate::workspace::session::class_at(view, tree, path)?;
            if class.is_some_and(|class| class != Class::ReadWrite) {
                let cause = "that would change a path which this agent may not write";
                return Err(
                    Error::new(Reason::NotAllowed, cause).hint("ask the operator to run it")
                );
            }
        }
        Ok(())
    }
}
