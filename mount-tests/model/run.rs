//! Takes a driver and the reference through the same steps.

use std::time::{SystemTime, UNIX_EPOCH};

use nix::errno::Errno;

use super::driver::Driver;
use super::events;
use super::reference::{Expected, Reference};
use super::rollback::Rollback;
use super::rules::Rules;
use super::step::{Step, Target};
use super::syscalls::Syscalls;
use super::tree::{Listing, Tree};

/// How far the clock of the root's filesystem may lag.
const TICK: i64 = 1_000_000_000;

fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as i64
}

/// A state that a rollback can go to.
struct Past {
    name: String,
    tree: Tree,
    may_be_reclaimed: bool,
}

pub struct Run<D> {
    driver: D,
    pub reference: Reference,
    pasts: Vec<Past>,
    /// How many operations the view has refused.
    refusals: usize,
}

impl<D: Driver> Run<D> {
    pub fn start(view: &Rules, root: &[Step]) -> Self {
        let began = now() - TICK;
        let mut reference = Reference::new(&(0..=0));
        let driver = D::start(view, |top| {
            let mut host = Syscalls::new(top);
            for step in root {
                if reference.judge(step).is_some_and(|errors| errors.is_empty()) {
                    host.perform(step).unwrap();
                    reference.apply(step, &(0..=0));
                }
            }
        });
        for node in &mut reference.tree.nodes {
            [node.atime, node.mtime, node.ctime] = [(); 3].map(|()| began..=now());
        }
        reference.view = view.clone();
        reference.seal_all();
        reference.handles.clear();
        reference.events.clear();
        reference.may_give_away = !D::HAS_KERNEL || super::own_ids().0 == 0;
        let mut run = Self { driver, reference, pasts: Vec::new(), refusals: 0 };
        run.compare();
        run.remember("base".into(), run.reference.tree.clone());
        run
    }

    pub fn step(&mut self, step: &Step) {
        match step {
            Step::Snapshot => {
                let id = self.driver.snapshot();
                self.reference.seal_all();
                self.expect("snapshot");
                self.remember(id, self.reference.tree.clone());
            }
            Step::Mark => self.mark(),
            Step::Rollback { back, paths, touch } => self.rollback(*back, paths, *touch),
            Step::Checkpoint => self.driver.checkpoint(),
            Step::Gc => {
                self.driver.gc();
                let marks = self.pasts.iter_mut().filter(|past| past.name.starts_with('@'));
                marks.for_each(|mark| mark.may_be_reclaimed = true);
            }
            Step::Restart => {
                self.close_all();
                self.driver.restart(false);
            }
            Step::Crash => {
                self.driver.restart(true);
                self.reference.merge_writers();
                self.reference.seal_all();
                self.reference.handles.clear();
                self.compare();
            }
            Step::Compare => self.compare(),
            _ => self.perform(step),
        }
    }

    pub fn finish(mut self) {
        self.compare();
        self.close_all();
        for Past { name, tree, .. } in self.pasts.iter().filter(|p| !p.name.starts_with('@')) {
            let listing = self.driver.walk(&format!(".snapshots/{name}"));
            tree.compare(&self.reference.view, &listing, name);
        }
        let found = self.driver.finish();
        events::compare(&found, &self.reference.events, self.refusals, D::HAS_KERNEL);
    }

    fn perform(&mut self, step: &Step) {
        let Some(errors) = self.reference.judge(step) else { return };
        let began = now();
        let result = match step {
            Step::Look(target) => self.driver.look(target).map(|seen| {
                ensure!(errors.is_empty(), "it was found: {seen:?}");
                self.reference.tree.compare_node(self.reference.id(target), &seen, "the file");
                Vec::new()
            }),
            _ => self.driver.perform(step),
        };
        let read = match result {
            Ok(read) => read,
            Err(errno) => {
                ensure!(errors.contains(&errno), "it gave {errno:?}, not one of {errors:?}");
                self.refusals += usize::from(matches!(errno, Errno::EROFS | Errno::EACCES));
                return;
            }
        };
        ensure!(errors.is_empty(), "it succeeded, and should have given one of {errors:?}");
        self.reference.apply(step, &(began..=now()));
        let named = match *step {
            Step::Read(slot, offset, length) => {
                let node = &self.reference.tree.nodes[self.reference.handles[&slot].id];
                return ensure!(read == node.body.bytes.read(offset, length), "wrong bytes");
            }
            Step::Make(ref path, _) => Target::Path(path.clone()),
            Step::Create(slot, _) | Step::Unnamed(slot, _) | Step::Open(slot, ..) => {
                Target::Handle(slot)
            }
            _ => return,
        };
        self.reference.learn_number(self.reference.id(&named), self.driver.number(&named));
    }

    fn close_all(&mut self) {
        for slot in Vec::from_iter(self.reference.handles.keys().copied()) {
            self.perform(&Step::Close(slot));
        }
    }

    fn compare(&mut self) {
        let listing = self.driver.walk("");
        self.compare_with(&listing);
    }

    fn compare_with(&mut self, listing: &Listing) {
        self.reference.tree.compare(&self.reference.view, listing, "the live tree");
        for (path, seen) in listing {
            self.reference.learn_number(self.reference.tree.names[path], seen.number);
        }
        for slot in Vec::from_iter(self.reference.handles.keys().copied()) {
            self.perform(&Step::Look(Target::Handle(slot)));
        }
    }

    fn expect(&mut self, kind: &'static str) {
        self.reference.events.push(Expected { kind, ..Expected::default() });
    }

    fn remember(&mut self, name: String, tree: Tree) {
        self.pasts.push(Past { name, tree, may_be_reclaimed: false });
    }

    /// `@SEQ` shows each file as of its last `write` event.
    fn mark(&mut self) {
        let name = format!("@{}", self.driver.head());
        if D::HAS_KERNEL {
            self.reference.seal_all();
        }
        let mut tree = self.reference.tree.clone();
        for node in tree.nodes.iter_mut().filter(|node| !node.unsealed.is_empty()) {
            node.body.bytes = node.sealed.clone();
            node.mtime = i64::MIN..=i64::MAX;
            node.unsealed.clear();
        }
        self.remember(name, tree);
    }

    fn rollback(&mut self, back: usize, paths: &[String], touch: bool) {
        let past = self.pasts.iter().rev().cycle().nth(back).unwrap();
        let began = now();
        let result = self.driver.rollback(&past.name, paths, touch);
        let span = began..=now();
        if past.may_be_reclaimed && result.as_ref().is_err_and(|why| why.contains("reclaimed")) {
            return;
        }
        self.reference.seal_all();
        let before = self.reference.tree.clone();
        let rollback = Rollback { before, then: &past.tree, paths, touch };
        let listing = self.driver.walk("");
        match result {
            Ok(undo) => {
                ensure!(!rollback.names_nothing(), "it restored a path that never was");
                rollback.apply(&mut self.reference, &listing, &span);
                self.remember(undo, rollback.before);
                self.expect("snapshot");
                self.expect("rollback");
            }
            Err(why) => ensure!(
                (why.contains("neither") && rollback.names_nothing())
                    || (why.contains("protected")
                        && rollback.splits_protected_links(&self.reference)),
                "it was refused: {why}"
            ),
        }
        self.compare_with(&listing);
    }
}
