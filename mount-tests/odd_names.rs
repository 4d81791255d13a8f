//! Names are bytes, and times may be before 1970, in every command.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStringExt;

use serde_json::Value;

use crate::harness::{Sandbox, Tree};

/// Each name, and its spelling in JSON.
fn odd_names() -> Vec<(OsString, String)> {
    let texts = ["报告 草稿.md", "two\nlines", "\x1b[2J\x07\r\u{9b}", "a\"'\\*:", &"长".repeat(85)];
    let mut names = Vec::from_iter(texts.map(|text| (text.into(), text.into())));
    names.push((OsString::from_vec(b"latin-\xE9\xFF".into()), "latin-%E9%FF".into()));
    names.push(("100%41".into(), "100%2541".into()));
    names
}

/// Each name holds `old` in the root, and `new` in the mount.
fn edited() -> Sandbox {
    let ward = Sandbox::new();
    odd_names().iter().for_each(|(name, _)| fs::write(ward.root.join(name), "old\n").unwrap());
    ward.create("");
    ward.mount();
    Tree::of(&ward.mnt).assert_eq(&Tree::of(&ward.root));
    odd_names().iter().for_each(|(name, _)| fs::write(ward.path(name), "new\n").unwrap());
    ward
}

#[test]
fn odd_names_are_taken_and_given_by_each_command() {
    let ward = edited();
    ward.snapshot("改过");
    ward.remount();
    for (name, spelt) in odd_names() {
        let json = |words: &str| -> Value {
            ward.json(&Vec::from_iter(words.split(' ').map(OsStr::new).chain([&*name])))
        };
        assert_eq!(json("explain")["path"], spelt);
        assert_eq!(json("diff --")["path"], spelt);
        assert_eq!(json("log --type write --path")["payload"]["path"], spelt);
        assert_eq!(json("rollback base")["changes"][0]["path"], spelt);
        assert_eq!(ward.read(&name), "old\n");
        assert_eq!(ward.read(ward.path(".snapshots/改过").join(&name)), "new\n");
        let shown = OsString::from_iter([OsStr::new("改过:"), &name]);
        assert_eq!(ward.run(&[OsStr::new("show"), &shown]), "new\n");
    }
    ward.assert_sound();
}

#[test]
fn odd_names_pass_through_patches_and_exports() {
    let ward = edited();
    ward.sh(r#"mkdir dir; for name in *; do [[ -d $name ]] || ln -s "../$name" "dir/$name"; done"#);
    ward.sh_in(&ward.root, "wardfs diff | git apply; wardfs export ../out");
    Tree::of(ward.dir.join("out")).assert_eq(&Tree::of(&ward.mnt));
    Tree::of(&ward.root).without_times().assert_eq(&Tree::of(&ward.mnt).without_times());
}

#[test]
fn the_root_the_store_and_the_mount_point_may_have_odd_names() {
    let ward = Sandbox::with_store(OsString::from_vec([b"\xFF\n", &[b's'; 200][..]].concat()));
    let read = ward.sh_in(
        &ward.dir,
        r#"root=$'根 \xff\n%41' mnt=$'挂载 \xfe\n\\040,'
        mkdir "$root" "$mnt"; echo one > "$root/a"
        { wardfs create 项目 --from "$root"; cd "$root"; wardfs mount "../$mnt"; } > /dev/null
        cd "../$mnt"; cat a; wardfs show base:./a"#,
    );
    assert_eq!(read, "one\none\n");
}

#[test]
fn control_characters_never_reach_a_terminal() {
    let ward = edited();
    ward.sh(r"printf '\e[2J\a\r\302\233' > content; ln -s $'\e[2J' link; mkdir $'../\e[2J'
        wardfs mount $'../\e[2J'");
    for command in [
        "log",
        "log --json",
        "status",
        "list",
        "diff",
        "diff --json",
        "diff --stat",
        "diff --name-status",
        "rollback base --dry-run",
        "show base:.",
        "show $(wardfs snapshot):content",
        "show $(wardfs snapshot):link",
        r"explain $'\e[2J'",
        r"show $'base:\e[2J'",
        r"snapshot $'\e[2J'",
        r"status -w $'\e[2J'",
        r"create --from $'\e[2J'",
        r"$'--\e[2J'",
    ] {
        let mut terminal = ward.command("script");
        terminal.args(["-qc", &format!("wardfs {command}"), "/dev/null"]).current_dir(&ward.root);
        let shown = ward.finish(terminal.env("SHELL", "/bin/bash").env("NO_COLOR", "1")).stdout;
        let shown = String::from_utf8(shown).unwrap().replace("\r\n", "\n");
        let is_raw = |c: char| c.is_control() && !"\n\t".contains(c);
        assert!(!shown.is_empty() && !shown.contains(is_raw), "`{command}` shows {shown:?}");
        assert!(!shown.contains("two\nlines"), "`{command}` shows {shown:?}");
    }
}

#[test]
fn times_before_1970_are_imported_set_restored_and_exported() {
    let ward = Sandbox::mounted("touch -d '1969-12-31 23:59:59.25' imported");
    ward.sh(
        "touch -d '1931-05-06 07:08:09.000000001' set; wardfs snapshot old; touch imported set",
    );
    ward.sh("wardfs rollback old; wardfs export ../out; wardfs diff; wardfs verify");
    ward.remount();
    for dir in [".", ".snapshots/old", "../out"] {
        assert_eq!(
            ward.sh(&format!("cd {dir}; stat -c %y imported set")),
            "1969-12-31 23:59:59.250000000 +0000\n1931-05-06 07:08:09.000000001 +0000\n"
        );
    }
    let set = &ward.events(&["--type", "setattr"])[0];
    assert_eq!(set.text("mtime"), "1931-05-06T07:08:09.000000001Z");
}
