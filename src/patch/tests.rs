use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use fastrand::Rng;

use super::*;
use crate::path::RawPath;

const FILE: u32 = libc::S_IFREG | 0o644;
const PROGRAM: u32 = libc::S_IFREG | 0o755;
const LINK: u32 = libc::S_IFLNK | 0o777;

type Tree = BTreeMap<RawPath, (u32, Vec<u8>)>;

const NAME_PIECES: &[&[u8]] = &[
    b"a",
    b" ",
    b" b/",
    b"\"",
    b"\\",
    b"\t",
    b"\n",
    b"\r",
    b"\x1b",
    b"\x7f",
    b"\xFF",
    b"-",
    b"'",
    "文".as_bytes(),
    "\u{202e}".as_bytes(),
    b" 2027-01-02 08:30:00",
];
const TEXT_PIECES: &[&[u8]] = &[
    b"one\n",
    b"two\n",
    b"three\n",
    b"}\n",
    b"\n",
    b"dos\r\n",
    b"\r",
    b"caf\xE9\n",
    b"tail",
    b" \t",
    b"-- a/x\n",
    b"++ b/x\n",
    b"@@ -1 +1 @@\n",
    b"\\ No newline at end of file\n",
    b"\xEF\xBB\xBF",
];

fn pieces(rng: &mut Rng, from: &[&[u8]], most: usize) -> Vec<u8> {
    (0..rng.usize(..=most)).flat_map(|_| from[rng.usize(..from.len())].to_vec()).collect()
}

fn random_file(rng: &mut Rng) -> Option<(u32, Vec<u8>)> {
    let mode = if rng.bool() { FILE } else { PROGRAM };
    Some(match rng.u8(..8) {
        0 => return None,
        1 => (mode, Vec::new()),
        2 => (LINK, [b"t".to_vec(), pieces(rng, NAME_PIECES, 3)].concat()),
        3 => (mode, (0..rng.usize(..300)).map(|_| rng.u8(..)).chain([0]).collect()),
        _ => (mode, pieces(rng, TEXT_PIECES, 80)),
    })
}

fn edit(rng: &mut Rng, (mode, mut bytes): (u32, Vec<u8>)) -> (u32, Vec<u8>) {
    for _ in 0..rng.u8(..4) {
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + rng.usize(..12));
        bytes.splice(start..end, pieces(rng, TEXT_PIECES, 2));
    }
    (if rng.u8(..4) == 0 { mode ^ 0o111 } else { mode }, bytes)
}

fn random_trees(rng: &mut Rng) -> (Tree, Tree) {
    let (mut old, mut new) = (Tree::new(), Tree::new());
    for index in 0..100 {
        let [start, end] = [(); 2].map(|()| pieces(rng, NAME_PIECES, 2));
        let mut path = RawPath([start, format!("<{index}>").into_bytes(), end].concat());
        path.0.pop_if(|last| *last == b'/');
        let before = random_file(rng);
        let after = match before.clone() {
            Some(file) if file.0 != LINK && rng.bool() => Some(edit(rng, file)),
            _ => random_file(rng),
        };
        old.extend(before.map(|file| (path.clone(), file)));
        new.extend(after.map(|file| (path, file)));
    }
    (old, new)
}

fn patch_between(old: &Tree, new: &Tree) -> Vec<u8> {
    let mut patch = Vec::new();
    for path in old.keys().chain(new.keys().filter(|path| !old.contains_key(path))) {
        let [old, new] =
            [old, new].map(|tree| tree.get(path).map(|(mode, bytes)| Side { mode: *mode, bytes }));
        write(path, None, old, new, &mut patch).unwrap();
    }
    patch
}

fn plant(top: &Path, tree: &Tree) {
    for (path, (mode, bytes)) in tree {
        let path = top.join(path.as_path());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if *mode == LINK {
            symlink(OsStr::from_bytes(bytes), &path).unwrap();
        } else {
            fs::write(&path, bytes).unwrap();
            fs::set_permissions(&path, Permissions::from_mode(*mode)).unwrap();
        }
    }
}

fn read_tree(top: &Path, dir: &RawPath) -> Tree {
    let mut tree = Tree::new();
    for entry in fs::read_dir(top.join(dir.as_path())).unwrap().map(Result::unwrap) {
        let (path, metadata) = (dir.join(entry.file_name().as_bytes()), entry.metadata().unwrap());
        if metadata.is_dir() {
            tree.extend(read_tree(top, &path));
        } else if metadata.is_symlink() {
            let target = fs::read_link(entry.path()).unwrap();
            tree.insert(path, (LINK, target.into_os_string().into_vec()));
        } else {
            let mode = if metadata.mode() & 0o100 == 0 { FILE } else { PROGRAM };
            tree.insert(path, (mode, fs::read(entry.path()).unwrap()));
        }
    }
    tree
}

/// Has git turn `from` into `to`.
fn assert_applies(patch: &[u8], flags: &[&str], from: &Tree, to: &Tree) {
    let scratch = tempfile::tempdir().unwrap();
    let top = scratch.path().join("tree");
    plant(&top, from);
    fs::write(scratch.path().join("patch"), patch).unwrap();
    let output = Command::new("git")
        .args(["apply", "--whitespace=nowarn", "../patch"])
        .args(flags)
        .current_dir(&top)
        .envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")])
        .env("GIT_CEILING_DIRECTORIES", scratch.path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let found = read_tree(&top, &RawPath::default());
    for path in to.keys().chain(found.keys()) {
        assert_eq!(found.get(path), to.get(path), "{path}");
    }
}

#[test]
fn git_applies_random_patches() {
    for seed in 0..20 {
        println!("seed {seed}");
        let (old, new) = random_trees(&mut Rng::with_seed(seed));
        assert_applies(&patch_between(&old, &new), &[], &old, &new);
    }
}

#[test]
fn git_applies_random_renames() {
    let mut rng = Rng::with_seed(7);
    let (old, mut new, mut patch) = (random_trees(&mut rng).0, Tree::new(), Vec::new());
    for (from, before) in &old {
        let to = RawPath([&pieces(&mut rng, NAME_PIECES, 2), &b"to"[..], from].concat());
        let after = if before.0 == LINK { before.clone() } else { edit(&mut rng, before.clone()) };
        let [a, b] = [before, &after].map(|(mode, bytes)| Some(Side { mode: *mode, bytes }));
        write(&to, Some(Renamed { from, similarity: 60 }), a, b, &mut patch).unwrap();
        new.insert(to, after);
    }
    assert_applies(&patch, &[], &old, &new);
}

#[test]
fn git_reverses_a_binary_patch() {
    let [old, new] =
        [b"\0old", b"\0new"].map(|bytes| Tree::from([("f".into(), (FILE, bytes.to_vec()))]));
    assert_applies(&patch_between(&old, &new), &["--reverse"], &new, &old);
}

#[test]
fn git_applies_the_patch_between_two_long_shuffles() {
    let mut rng = Rng::with_seed(1);
    let [old, new] = [(); 2].map(|()| {
        let text: String = (0..50_000).map(|_| format!("{}\n", rng.u8(..))).collect();
        Tree::from([("f".into(), (FILE, text.into_bytes()))])
    });
    assert_applies(&patch_between(&old, &new), &[], &old, &new);
}

#[test]
fn a_patch_reads_as_gits_own() {
    let old = Tree::from([("a b".into(), (FILE, b"hello\n".to_vec()))]);
    let new = Tree::from([("a b".into(), (FILE, b"hello\nworld".to_vec()))]);
    let expected = "diff --git a/a b b/a b\nindex ce013625030b..9db7df02b602 100644\n\
        --- a/a b\t\n+++ b/a b\t\n@@ -1 +1,2 @@\n hello\n+world\n\\ No newline at end of file\n";
    assert_eq!(String::from_utf8(patch_between(&old, &new)).unwrap(), expected);
    assert_eq!(patch_between(&old, &old), b"");
}

#[test]
fn only_text_has_line_counts() {
    assert_eq!(count(b"a\nb\rc\n", b"a\nx\ny\n"), Some(LineCounts { added: 2, removed: 1 }));
    assert_eq!(count(b"a\n", b"a\0\n"), None);
}
