//! Random cases. Each step is drawn with an eye on the reference, so that most of them succeed.

use fastrand::Rng;

use super::reference::Reference;
use super::rules::Rules;
use super::step::*;
use super::tree::Tree;

const NAMES: [&str; 11] = ["a", "a", "a", "b", "b", "b", "c", "d", "x.hid", "x.ro", "x.txt"];
const SLOTS: usize = 4;
const CHUNK: u64 = 64 << 10;
/// What one branch of a file's tree of chunks covers.
const BRANCH: u64 = 16 << 20;

pub struct Generator(Rng);

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self(Rng::with_seed(seed))
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())].clone()
    }

    fn one_in(&mut self, chances: u32) -> bool {
        self.0.u32(..chances) == 0
    }

    /// No rule shadows another, which a configuration file would be refused for.
    pub fn view(&mut self) -> Rules {
        if self.one_in(4) {
            return Rules::default();
        }
        let has_list = self.one_in(4);
        let mut some = |groups: &[&[&str]]| {
            let chosen = groups.iter().filter(|_| self.0.bool());
            Vec::from_iter(chosen.flat_map(|group| group.iter().map(|rule| rule.to_string())))
        };
        Rules {
            hidden: some(&[&["*.hid"], &["/a/b"], &["/c/c"]]),
            read_only: some(&[&["*.ro", "!/a/x.ro"], &["/b/a"], &["d"]]),
            read_write: has_list.then(|| some(&[&["/a"], &["/b/b"], &["/c/a/a"], &["*.txt"]])),
        }
    }

    /// A few steps that add to the root.
    pub fn root_steps(&mut self, tree: &Tree) -> Vec<Step> {
        let path = self.new_path(tree);
        match self.0.u8(..10) {
            0..3 => vec![Step::Make(path, Kind::Dir)],
            3 => vec![Step::Make(path, self.kind())],
            4..7 => vec![Step::Link(Target::Path(self.file(tree)), path)],
            _ => vec![Step::Create(0, path), self.write(0), Step::Close(0)],
        }
    }

    pub fn step(&mut self, reference: &Reference) -> Step {
        let tree = &reference.tree;
        let (open, free): (Vec<_>, Vec<_>) =
            (0..SLOTS).partition(|slot| reference.handles.contains_key(slot));
        let [open, free] = [open, free].map(|slots| self.0.choice(slots).unwrap_or(0));
        let target = match self.0.u8(..3) {
            0 => Target::Handle(open),
            1 => Target::Path(self.file(tree)),
            _ => Target::Path(self.old_path(tree)),
        };
        match self.0.u8(..109) {
            0..6 => Step::Make(self.new_path(tree), Kind::Dir),
            6..9 => Step::Make(self.new_path(tree), self.kind()),
            9..15 => Step::Create(free, self.new_path(tree)),
            15..17 => Step::Unnamed(free, split(&self.new_path(tree)).0.into()),
            17..25 => {
                let accesses = [Access::Read, Access::ReadWrite, Access::Truncate, Access::Append];
                Step::Open(free, self.file(tree), self.pick(&accesses))
            }
            25..31 => Step::Close(open),
            31 => Step::Sync(open),
            32..46 => self.write(open),
            46..49 => Step::Read(open, self.offset(), 2 * CHUNK),
            49..53 => {
                let extends = self.0.bool();
                let ways =
                    [Allocate::Reserve { extends }, Allocate::Zero { extends }, Allocate::Punch];
                let length = self.offset().clamp(1, BRANCH);
                Step::Allocate(open, self.offset(), length, self.pick(&ways))
            }
            53..64 => Step::Change(target, self.change()),
            64..66 => Step::Look(target),
            66 => Step::Look(Target::Path(self.new_path(tree))),
            67..72 => Step::Link(target, self.new_path(tree)),
            72..76 => Step::Unlink(self.old_path(tree)),
            76..79 => Step::Rmdir(self.old_path(tree)),
            79..85 => {
                let how = self.pick(&[Rename::Replace, Rename::Replace, Rename::NoReplace]);
                Step::Rename(self.old_path(tree), self.new_path(tree), how)
            }
            85..90 => {
                let how = self.pick(&[Rename::Replace, Rename::Exchange]);
                Step::Rename(self.old_path(tree), self.old_path(tree), how)
            }
            90..92 => Step::Snapshot,
            92..95 => Step::Mark,
            95..102 => {
                let paths = (0..self.pick(&[0, 0, 0, 1, 1, 2, 3])).map(|_| match self.one_in(3) {
                    true => self.pick(&NAMES).into(),
                    false => self.old_path(tree),
                });
                let paths = paths.collect();
                let back = if self.one_in(3) { 0 } else { self.0.usize(..12) };
                Step::Rollback { back, paths, touch: self.one_in(5) }
            }
            102..104 => Step::Checkpoint,
            104 => Step::Gc,
            105 => Step::Restart,
            106 => Step::Crash,
            _ => Step::Compare,
        }
    }

    fn new_path(&mut self, tree: &Tree) -> String {
        let is_astray = self.one_in(15);
        let dirs = tree.names.keys().filter(|path| is_astray || tree.is_dir(path));
        join(self.0.choice(Vec::from_iter(dirs)).unwrap(), self.pick(&NAMES))
    }

    fn old_path(&mut self, tree: &Tree) -> String {
        let old = self.0.choice(tree.names.keys().skip(1)).filter(|_| !self.one_in(15));
        old.cloned().unwrap_or_else(|| self.new_path(tree))
    }

    fn file(&mut self, tree: &Tree) -> String {
        let files = tree.names.iter().filter(|(_, id)| tree.nodes[**id].body.is(libc::S_IFREG));
        let file = self.0.choice(Vec::from_iter(files));
        file.map_or_else(|| self.old_path(tree), |(path, _)| path.clone())
    }

    fn kind(&mut self) -> Kind {
        let target = format!("nowhere-{}", self.0.u8(..2));
        self.pick(&[Kind::File, Kind::Fifo, Kind::Symlink(target)])
    }

    fn offset(&mut self) -> u64 {
        let near = self.pick(&[0, 0, 0, 0, 0, 4096, CHUNK, CHUNK, 2 * CHUNK, BRANCH, 256 * BRANCH]);
        let distance = self.pick(&[0, 1, 20, 5000]);
        near.saturating_add_signed(self.0.i64(-distance..=distance))
    }

    fn write(&mut self, slot: Slot) -> Step {
        let length = self.pick(&[1, 7, 7, 100, 5000, CHUNK - 1, CHUNK, 2 * CHUNK + 1]);
        // Few seeds, so that files share chunks and deleted ones come back.
        Step::Write(slot, self.offset(), Data(self.0.u64(..6), length as usize))
    }

    fn change(&mut self) -> Change {
        let name = self.pick(&["user.a", "user.b"]).to_owned();
        let [atime, mtime] = [(); 2].map(|()| self.0.i64(-(1 << 60)..1 << 61));
        match self.0.u8(..11) {
            0..4 => Change::Size(self.offset()),
            4 => Change::Mode(0o700 | self.0.u32(..0o100)),
            5 => Change::Owner(self.0.u32(..3), self.0.u32(..3)),
            6 => Change::Times(atime, mtime),
            7 => Change::RemoveXattr(name),
            _ => {
                let how = self.pick(&[Xattr::Set, Xattr::Create, Xattr::Replace]);
                Change::SetXattr(name, Data(self.0.u64(..3), self.0.usize(..9)), how)
            }
        }
    }
}
