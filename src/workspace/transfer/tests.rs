use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use libc::{S_IFDIR, S_IFLNK, S_IFREG};

use super::plant::plant;
use super::replay::Paths;
use super::*;
use crate::api::{Arrived, Emitted, Received};
use crate::audit::{Payload, Reader};
use crate::config::{SandboxMode, WorkspaceConfig};
use crate::error::Reason;
use crate::home::Home;
use crate::store::{CHUNK, Checker, Content, Ino, Inode, Time};
use crate::transfer::{Layer, Manifest, Node, Pieces, Row, Take, Trees};
use crate::workspace::Workspaces;
use crate::workspace::fixtures::open_demo;

#[derive(Clone, Default)]
struct Blobs(BTreeMap<Digest, Blob>);

impl Outlet for Blobs {
    fn blob(&mut self, blob: &Blob) -> Result<()> {
        self.0.insert(blob.digest(), blob.clone());
        Ok(())
    }

    fn expect(&mut self, _: u64) -> Result<()> {
        Ok(())
    }
}

impl Supply for Blobs {
    fn fetch(&mut self, digests: &[Digest], _: Need, take: Take) -> Result<()> {
        digests.iter().filter_map(|digest| self.0.get(digest).cloned()).try_for_each(take)
    }
}

impl Blobs {
    fn piece(&mut self, items: &[impl Serialize]) -> Digest {
        let mut pieces = Pieces::default();
        items.iter().for_each(|item| pieces.push(item).unwrap());
        let blob = pieces.cut().unwrap();
        self.blob(&blob).unwrap();
        blob.digest()
    }

    fn chunk(&mut self, bytes: &[u8]) -> Digest {
        self.blob(&Blob::of_chunk(&Digest::of(bytes), bytes, false)).unwrap();
        Digest::of(bytes)
    }
}

struct Machine {
    workspaces: Arc<Workspaces>,
    dir: tempfile::TempDir,
}

impl Machine {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { workspaces: Workspaces::open(&Home::new(dir.path())).unwrap(), dir }
    }

    fn with_workspace() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { workspaces: open_demo(dir.path(), WorkspaceConfig::default()).0, dir }
    }

    fn note(&self) {
        let workspace = self.workspaces.get(self.workspaces.list().unwrap()[0].tree).unwrap();
        workspace.record("note", Payload::default(), &Arc::default()).unwrap();
    }

    fn send(&self) -> (Manifest, Blobs) {
        let (listed, mut blobs) = (&self.workspaces.list().unwrap()[0], Blobs::default());
        match self.workspaces.send(listed, Sending::default(), &mut blobs).unwrap() {
            Emitted::Manifest(text) => (Manifest::from_hex(&text).unwrap(), blobs),
            other => panic!("{other:?}"),
        }
    }

    fn take(&self, manifest: &Manifest, blobs: &mut Blobs) -> Result<Received> {
        let manifest = Manifest::from_hex(&manifest.to_hex()?)?;
        self.workspaces.take_in(&manifest, None, true, blobs, &Arc::default())
    }

    #[track_caller]
    fn refuses(&self, manifest: &Manifest, blobs: &mut Blobs, why: &str) {
        let error = self.take(manifest, blobs).expect_err(why);
        assert!(
            error.reason() == Reason::BadTransfer && error.cause().contains(why),
            "{why}: {error}"
        );
        assert!(self.workspaces.list().unwrap().is_empty());
        assert_eq!(self.dir.path().join("records").read_dir().unwrap().count(), 0, "{why}");
    }
}

fn node(ino: u64, mode: u32) -> Node {
    Node { ino: Ino(ino), inode: Inode::new(mode | 0o755, 0, 0, Time::default()) }
}

fn file(size: u64, root: Digest) -> Node {
    let mut file = node(2, S_IFREG);
    file.inode.content = Content { size, root };
    file
}

fn with_tree(manifest: &Manifest, blobs: &mut Blobs, paths: &[(&str, Node)]) -> Manifest {
    let top = [("", node(1, S_IFDIR))];
    let set = |(path, node): &(&str, Node)| Row::Set {
        trees: Trees::Both,
        path: RawPath::from(*path),
        node: Some(node.clone()),
    };
    let rows = Vec::from_iter(top.iter().chain(paths).map(set).chain([Row::State(1)]));
    let mut manifest = manifest.clone();
    let files = manifest.files.as_mut().unwrap();
    (files.layers, files.next_ino) = (vec![Layer { blob: blobs.piece(&rows), after: 0 }], Ino(9));
    manifest
}

#[test]
fn a_tree_that_no_mount_could_have_made_is_refused() {
    let ((manifest, mut blobs), here) = (Machine::with_workspace().send(), Machine::new());
    let (hello, empty) = (blobs.chunk(b"hello"), node(2, S_IFREG));
    let long_branch = blobs.chunk(&hello.0.repeat(3));
    let lie = Blob::of_chunk(&Digest::of(b"claimed"), b"given", false);
    blobs.blob(&lie).unwrap();
    let (mut link, mut capable) = (node(3, S_IFLNK), empty.clone());
    link.inode.edit_extra(|extra| extra.target = "/etc".into());
    capable
        .inode
        .edit_extra(|extra| drop(extra.xattrs.insert("security.capability".into(), vec![])));

    let (long, deep) = ("x".repeat(256), ["d"; 2000].join("/"));
    let paths = ["../up", "/absolute", "a//b", ".", "a/", "nul\0", &long, &deep];
    let of_paths = paths.map(|path| ("not allowed", vec![(path, empty.clone())]));
    let others = [
        ("no directory", vec![("link", link), ("link/passwd", empty.clone())]),
        ("no directory", vec![("missing/file", empty.clone())]),
        ("two names", vec![("a", node(3, S_IFDIR)), ("a/loop", node(3, S_IFDIR))]),
        ("two types", vec![("a", node(2, S_IFDIR)), ("b", empty.clone())]),
        ("top", vec![("again", node(1, S_IFDIR))]),
        ("out of range", vec![("a", node(9, S_IFREG))]),
        ("impossible", vec![("a", capable)]),
        ("impossible", vec![("a", file(u64::MAX, hello))]),
        ("longer than its size", vec![("a", file(4, hello))]),
        ("malformed", vec![("a", file(2 * CHUNK as u64, long_branch))]),
        ("lacks 1", vec![("a", file(5, Digest::of(b"other")))]),
        ("its hash", vec![("a", file(5, lie.digest()))]),
    ];
    for (why, paths) in of_paths.into_iter().chain(others) {
        here.refuses(&with_tree(&manifest, &mut blobs, &paths), &mut blobs, why);
    }
    let sound = with_tree(&manifest, &mut blobs, &[("a", file(5, hello))]);
    assert_eq!(here.take(&sound, &mut blobs).unwrap().outcome, Arrived::Created);
}

#[test]
fn a_manifest_that_lies_is_refused() {
    let ((manifest, mut blobs), here) = (Machine::with_workspace().send(), Machine::new());
    let step = r#"{"number":1,"task_id":null,"agent":"a","began":0,"ended":null}"#;
    let [step, approval] = [("step", step), ("approval", "{}")]
        .map(|(kind, json)| blobs.piece(&[(kind, "00000000000000000000", Some(json))]));
    type Lie<'a> = &'a dyn Fn(&mut Manifest);
    let lies: [(&str, Lie); 8] = [
        ("id is malformed", &|it| it.identity.id = "../../../../etc/x".into()),
        ("name is malformed", &|it| it.identity.name = "../x".into()),
        ("match their hashes", &|it| it.identity.name = "renamed".into()),
        ("out of order", &|it| it.head.seq += 1),
        ("states is missing", &|it| it.files.as_mut().unwrap().layers.clear()),
        ("settings", &|it| it.files.as_mut().unwrap().config = r#"{"agent":"a b"}"#.into()),
        ("step is malformed", &|it| it.files.as_mut().unwrap().facts = vec![step]),
        ("unknown kind", &|it| it.files.as_mut().unwrap().facts = vec![approval]),
    ];
    for (why, lie) in lies {
        let mut manifest = manifest.clone();
        lie(&mut manifest);
        here.refuses(&manifest, &mut blobs, why);
    }
}

#[test]
fn a_sender_cannot_name_a_root_a_command_or_a_way_out_of_the_sandbox() {
    let ((mut manifest, mut blobs), here) = (Machine::with_workspace().send(), Machine::new());
    let sandbox = r#"{"mode":"trusted","writable":["/"],"readable":["/root"],"network":true}"#;
    manifest.files.as_mut().unwrap().config = format!(
        r#"{{"root":"/etc","sandbox":{sandbox},"agents":{{"a":{{"sandbox":{sandbox}}}}},
        "contract":{{"notify":"touch /x"}},"lifecycle":{{"on_task_end":"apply","retention_days":0}},
        "source":{{"file":"/tmp/x.yaml","name":null,"parents":[],"declaration":""}}}}"#
    );
    here.take(&manifest, &mut blobs).unwrap();
    let config = here.workspaces.list().unwrap().remove(0).config;
    let agents = [("a".to_owned(), Default::default())].into();
    assert_eq!(
        config,
        WorkspaceConfig { name: "demo".into(), agents, ..WorkspaceConfig::default() }
    );
    assert_eq!(config.agent_named(None).unwrap().sandbox.mode(), SandboxMode::Workspace);
}

#[test]
fn a_crash_between_extending_the_record_and_the_commit_takes_the_events_back() {
    let (there, here) = (Machine::with_workspace(), Machine::new());
    let (manifest, mut blobs) = there.send();
    here.take(&manifest, &mut blobs).unwrap();
    there.note();
    there.send();
    let (home, id) = (Home::new(here.dir.path()), &manifest.identity.id);
    here.workspaces.close().unwrap();
    std::fs::write(home.arriving(), id).unwrap();
    let theirs = there.workspaces.store.home().audit_db(id);
    crate::audit::extend_record(&home.audit_db(id), &theirs, 1).unwrap();

    let here = Machine { workspaces: Workspaces::open(&home).unwrap(), ..here };
    assert_eq!(Reader::open(&home.audit_db(id)).unwrap().last_seq().unwrap(), 1);
    here.note();
    let head = here.send().0.head;
    assert!(Reader::open(&home.audit_db(id)).unwrap().verify(Some(head)).unwrap().ok);
}

#[test]
fn any_paths_give_a_sound_tree_that_has_them_or_an_error() {
    let machine = Machine::new();
    let (store, mut rng) = (&machine.workspaces.store, Rng::with_seed(1));
    let tree = store.begin_staging(None).unwrap().tree;
    let mut paths = Paths::from([(RawPath::default(), Some(node(1, S_IFDIR)))]);
    let (mut seq, mut refused) = (1, 0);
    for _ in 0..3000 {
        match plant(store.frozen(tree, seq), paths.clone()) {
            Ok(planted) => {
                store.stage(tree, seq, planted.changes, 0).unwrap();
                let mut now = store.frozen(tree, seq);
                assert_eq!(Checker::new(store, false).structure(now).unwrap(), [], "{paths:?}");
                for (path, node) in &paths {
                    let found = crate::store::Tree::resolve(&mut now, path).unwrap();
                    assert_eq!(found, node.as_ref().map(|node| node.ino), "{path}: {paths:?}");
                }
                seq += 1;
            }
            Err(error) => refused += u32::from(error.reason() == Reason::BadTransfer),
        }
        paths = Paths::from_iter((0..rng.usize(1..4)).map(|_| {
            let names = Vec::from_iter((0..rng.usize(1..4)).map(|_| ["a", "b"][rng.usize(..2)]));
            let node = node(rng.u64(2..12), [S_IFDIR, S_IFDIR, S_IFREG][rng.usize(..3)]);
            (RawPath::from(&names.join("/")), (rng.u8(..4) > 0).then_some(node))
        }));
    }
    assert!(seq > 300 && u64::from(refused) + seq == 3001, "{seq} states, {refused} refused");
}
