//! `max_size`, `max_files`, a capped cache, `df` and `rate_limit`.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::statvfs::statvfs;
use serde_json::Value;

use super::{pair, set_view};
use crate::harness::{Sandbox, assert_errno};

fn fill(path: impl AsRef<Path>, kibibytes: usize) -> std::io::Result<()> {
    fs::write(path, vec![7; kibibytes << 10])
}

/// The total and free KiB, and the total and free files.
fn df(dir: &Path) -> [u64; 4] {
    let disk = statvfs(dir).unwrap();
    let [total, free] =
        [disk.blocks(), disk.blocks_available()].map(|n| (n * disk.fragment_size()) >> 10);
    [total, free, disk.files(), disk.files_free()]
}

/// Compares what `view` reports with what `find` sees beneath `dirs`.
#[track_caller]
fn assert_counted(ward: &Sandbox, used: &Value, dirs: &str) {
    let sum = r#"sort -u | awk '{ n++; if ($2 == "f") b += $3 } END { print b + 0, n + 0 }'"#;
    let found = ward.sh(&format!("find {dirs} -printf '%i %y %s\\n' | {sum}"));
    assert_eq!(format!("{} {}\n", used["bytes"], used["files"]), found);
}

#[test]
fn growth_past_a_limit_gets_edquot_and_df_says_how_much_is_left() {
    let ward = Sandbox::configured("limits: {max_size: 100KiB, max_files: 3}", "truncate -s 20K a");
    assert_eq!(df(&ward.mnt), [100, 80, 3, 2]);
    fill(ward.path("b"), 80).unwrap();
    let mut file = File::options().append(true).open(ward.path("b")).unwrap();
    assert_errno(file.write_all(b"x"), Errno::EDQUOT);
    assert_errno(file.set_len(81 << 10), Errno::EDQUOT);
    ward.sh("fails fallocate -l 21K a; ln a twin; mkdir dir; echo over | dd of=a conv=notrunc");
    assert_errno(File::create(ward.path("c")), Errno::EDQUOT);
    assert_eq!(df(&ward.mnt), [100, 0, 3, 0]);
    assert_eq!(ward.events(&["--denied"])[0].text("rule"), "max_size: 102400");

    fs::remove_file(ward.path("b")).unwrap();
    assert_errno(fill(ward.path("a"), 21), Errno::EDQUOT);
    drop(file);
    fill(ward.path("c"), 80).unwrap();
    set_view(&ward, "limits: {max_size: 1MiB}");
    fill(ward.path("d"), 500).unwrap();
    assert_eq!(df(&ward.mnt)[0], 1024);
}

#[test]
fn counts_stay_right_through_every_kind_of_change() {
    let settings = "limits: {max_size: 1GB}, \
        agents: {a: {}, b: {view: {read_write: [./out]}, limits: {max_files: 100}}}";
    let (ward, _) = pair(settings, "mkdir -p src/deep out; seq 999 > src/deep/a; seq 9 > out/b");
    for change in [
        "true",
        "mkdir -p new/sub; seq 500 > new/sub/c; ln new/sub/c new/twin; ln -s c new/link",
        "wardfs snapshot one; mv new out/new; seq 5 >> out/new/twin",
        "ln out/b src/b; truncate -s 5000 src/b; rm out/b",
        "mv out/new/sub src/sub; mv src/deep/a src/b",
        "mv out old; mkdir out",
        "wardfs rollback one",
        "seq 77 > ../root/out/synced; rm ../root/src/deep/a; wardfs sync",
        "wardfs rollback base out",
    ] {
        ward.sh(change);
        let view: Value = ward.json(&["view"]);
        assert_counted(&ward, &view["used"], ". -mindepth 1");
        assert_counted(&ward, &view["agents"]["b"]["used"], "out");
    }
    ward.run(&["fork", "child"]);
    assert_counted(&ward, &ward.json::<Value>(&["-w", "child", "view"])["used"], ". -mindepth 1");
}

#[test]
fn counts_survive_a_restart_and_a_crash() {
    let ward = Sandbox::configured("limits: {max_size: 100KiB}", "");
    fill(ward.path("a"), 40).unwrap();
    ward.remount();
    assert_eq!(df(&ward.mnt)[1], 60);
    let daemon = ward.status().daemon_pid;
    let mut unsealed = File::create(ward.path("b")).unwrap();
    unsealed.write_all(&[1; 20 << 10]).unwrap();
    ward.kill(daemon);
    drop(unsealed);
    ward.mount();
    assert_eq!(df(&ward.mnt)[1], 40);
}

#[test]
fn an_agents_limit_is_on_what_it_may_write_and_binds_only_it() {
    let settings = "agents: {a: {}, b: {view: {read_write: [./out]}, limits: {max_size: 40KiB}}}";
    let (ward, b) = pair(settings, "mkdir out; truncate -s 1M large");
    fill(b.join("out/one"), 32).unwrap();
    assert_errno(fill(b.join("out/two"), 9), Errno::EDQUOT);
    assert_eq!(df(&b)[..2], [40, 8]);
    fill(ward.path("out/three"), 100).unwrap();
    assert!(df(&ward.mnt)[0] > 1024);
}

#[test]
fn a_cache_is_capped_however_files_get_into_it() {
    let settings = "cache-policy: [{name: c, path: var/c, max-size: 40KiB}]";
    let ward = Sandbox::configured(settings, "mkdir -p var/c big/c; truncate -s 50K big/c/x");
    fill(ward.path("var/c/a"), 32).unwrap();
    assert_errno(fill(ward.path("var/c/b"), 9), Errno::EDQUOT);
    assert_errno(ward.rename("big/c/x", "var/c/x"), Errno::EDQUOT);
    assert_errno(ward.rename("big", "var/c/big"), Errno::EDQUOT);
    assert_errno(fs::hard_link(ward.path("big/c/x"), ward.path("var/c/x")), Errno::EDQUOT);
    fill(ward.path("next"), 36).unwrap();
    ward.rename("next", "var/c/a").unwrap();
    assert_eq!(df(&ward.path("var/c"))[..2], [40, 4]);
    ward.rename("var", "old").unwrap();
    assert_errno(ward.rename("big", "var"), Errno::EDQUOT);
    ward.rename("old", "var").unwrap();
}

#[test]
fn a_rate_limit_slows_that_agent_and_no_other_and_no_read() {
    let (ward, b) = pair("agents: {a: {limits: {rate_limit: 20}}, b: {}}", "mkdir d; echo x > f");
    let start = Instant::now();
    (0..40).for_each(|n| fs::create_dir(ward.path(format!("d/{n}"))).unwrap());
    assert!(start.elapsed() >= Duration::from_secs(1));

    // At this rate the flood would outlast the test, and so would whatever it held up.
    set_view(&ward, "agents: {a: {limits: {rate_limit: 2}}, b: {}}");
    let flood = "(for n in {1..999}; do test -e ../stop || mkdir d/x$n; done) & echo on; wait";
    let mut flood = ward.spawn(flood);
    flood.line();
    for n in 0..300 {
        fs::create_dir(b.join(format!("{n}"))).unwrap();
        assert_eq!(ward.read("f"), "x\n");
    }
    fs::write(ward.dir.join("stop"), "").unwrap();
    flood.finish();
    assert!(!ward.path("d/x999").exists());
}

#[test]
fn an_agent_cannot_restore_its_way_past_a_limit() {
    let ward = Sandbox::configured("limits: {max_size: 100KiB}", "truncate -s 60K a");
    let run = |script| ward.try_run(&["run", "--", "sh", "-c", script]);
    run("rm a").exits(0);
    run("truncate -s 60K b").exits(0);
    for restore in ["wardfs rollback base a", "wardfs undo --step 1"] {
        let refused = run(restore);
        assert!(refused.to_string().contains("max_size: 102400"), "{refused}");
    }
    run("rm b && wardfs rollback base a").exits(0);
}
