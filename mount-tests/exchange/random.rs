//! Random edits on both sides. Every line is written once, so each can be followed.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use wardfs::api::Merged;

use crate::harness::{Sandbox, Tree};

const CASES: u64 = 6;
const STEPS: usize = 70;

type Lines = BTreeSet<String>;

/// Every line of every file, and every symlink's target.
fn lines(path: &Path) -> Lines {
    match fs::read_link(path) {
        Ok(target) => [target.display().to_string()].into(),
        _ if path.is_dir() => {
            fs::read_dir(path).unwrap().flat_map(|e| lines(&e.unwrap().path())).collect()
        }
        _ => fs::read_to_string(path).unwrap().lines().map(str::to_owned).collect(),
    }
}

fn remove(path: &Path) {
    drop(fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)));
}

struct Case {
    ward: Sandbox,
    rng: Rng,
    written: usize,
    /// What each side has seen and removed.
    agent_removed: Lines,
    user_removed: Lines,
    snapshots: Vec<(String, Lines)>,
}

impl Case {
    fn line(&mut self, author: &str) -> String {
        self.written += 1;
        format!("{author}-{}", self.written)
    }

    /// Returns the lines that it removes.
    fn edit(&mut self, top: PathBuf, author: &str) -> Lines {
        let (before, mut path) = (lines(&top), top.clone());
        for _ in 0..self.rng.usize(..3) {
            path.push(["d", "e"][self.rng.usize(..2)]);
            if !path.is_dir() {
                remove(&path);
                fs::create_dir(&path).unwrap();
            }
        }
        path.push(["a", "a", "a", "b", "b", "d"][self.rng.usize(..6)]);
        match (self.rng.u8(..10), fs::read_to_string(&path)) {
            (0, _) => remove(&path),
            (1, _) => {
                remove(&path);
                symlink(self.line(author), &path).unwrap();
            }
            (_, Ok(text)) => {
                let mut all = Vec::from_iter(text.lines().map(|line| format!("{line}\n")));
                let at = self.rng.usize(..all.len());
                all[at] = self.line(author) + "\n";
                fs::write(&path, all.concat()).unwrap();
            }
            (_, Err(_)) => {
                remove(&path);
                fs::write(&path, String::from_iter((0..12).map(|_| self.line(author) + "\n")))
                    .unwrap();
            }
        }
        &before - &lines(&top)
    }

    /// On a conflict it checks that nothing changed, and settles it for the user.
    fn exchange(&self, command: &str, for_the_user: &str) {
        let ward = &self.ward;
        let (root, mount) = (lines(&ward.root), lines(&ward.mnt));
        let has_conflict = ward.try_run(&[command, "--dry-run"]).code == Some(1);
        if has_conflict {
            ward.conflicts(&[command]);
            ward.run(&[command, for_the_user]);
        } else {
            ward.run(&[command]);
        }
        assert!(ward.json::<Merged>(&[command]).changes.is_empty());
        let after = lines(&ward.root);
        let lost = &(&root - &after) - &self.agent_removed;
        assert!(lost.is_empty(), "{command} took {lost:?} from the root");
        let mut revived = &(&after - &root) & &self.user_removed;
        revived.retain(|line| line.starts_with("user"));
        assert!(revived.is_empty(), "{command} brought {revived:?} back");
        let mut lost = &(&mount - &lines(&ward.mnt)) - &self.user_removed;
        lost.retain(|line| {
            line.starts_with("agent") && !has_conflict && !self.agent_removed.contains(line)
        });
        assert!(lost.is_empty(), "{command} took {lost:?} from the workspace");
    }

    fn step(&mut self) {
        match self.rng.u8(..20) {
            0..6 => {
                let removed = self.edit(self.ward.root.clone(), "user");
                self.user_removed.extend(removed);
            }
            6..12 => {
                let removed = self.edit(self.ward.mnt.clone(), "agent");
                self.agent_removed.extend(removed);
            }
            12..14 => self.exchange("sync", "--theirs"),
            14..16 => {
                let before = lines(&self.ward.mnt);
                self.exchange("apply", "--ours");
                // What lost a conflict, or was applied and then replaced, is the user's to drop.
                self.user_removed.extend(
                    (&before - &lines(&self.ward.root))
                        .into_iter()
                        .filter(|l| l.starts_with("agent")),
                );
            }
            16 => self.snapshots.push((self.ward.snapshot("here"), self.agent_removed.clone())),
            17 if !self.snapshots.is_empty() => {
                let (id, removed) = &self.snapshots[self.rng.usize(..self.snapshots.len())];
                self.ward.run(&["rollback", id]);
                self.agent_removed = removed.clone();
            }
            18 => drop(self.ward.run(&["gc"])),
            _ => {}
        }
    }
}

#[test]
fn nothing_that_the_user_wrote_is_lost_or_comes_back() {
    for seed in crate::faults::rounds("WARDFS_MERGE_CASES", CASES) {
        eprintln!("seed {seed}");
        let (agent_removed, user_removed, snapshots) = Default::default();
        let (ward, rng) = (Sandbox::mounted(""), Rng::with_seed(seed));
        let mut case = Case { ward, rng, written: 0, agent_removed, user_removed, snapshots };
        (0..STEPS).for_each(|_| case.step());
        case.exchange("sync", "--theirs");
        case.exchange("apply", "--ours");
        case.ward.assert_sides_are_equal();
        let base = case.ward.mnt.join(".snapshots/base");
        Tree::of(base).without_times().assert_eq(&Tree::of(&case.ward.root).without_times());
        case.ward.assert_sound();
    }
}
