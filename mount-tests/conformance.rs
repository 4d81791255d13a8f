//! Outside suites, pjdfstest and fsx, and what a mount means to other users.
//!
//! `WARDFS_FSX_OPERATIONS` sets the length of the fsx run, and `WARDFS_FSX_SEED` its seed.

use std::time::Duration;
use std::{fs, thread};

use crate::harness::{Sandbox, Tree};
use crate::stress::setting;

/// Leaves an isolated script in an empty mount that every user can reach.
const SHARED_MOUNT: &str = r#"
    mkdir root mnt
    wardfs create demo --from root >&2
    wardfs -w demo mount mnt --allow-other >&2
    cd mnt
    as() { setpriv --reuid "$1" --regid "$(id -g "$1")" --clear-groups "${@:2}"; }
    refused() { fails "${@:2}" 2> ~/error; grep -q "$1" ~/error || { cat ~/error >&2; false; }; }
"#;

const PJDFSTEST: &str = r#"
    cat > ~/pjdfstest.toml <<END
[features]
posix_fallocate = {}
rename_ctime = {}
utime_now = {}
utimensat = {}
[settings]
naptime = 0.02
[dummy_auth]
entries = [["nobody", "$(id -gn nobody)"], ["daemon", "$(id -gn daemon)"]]
END
    mkdir ~/other
    NO_COLOR=1 pjdfstest -c ~/pjdfstest.toml -p "$PWD" -s ~/other
    wardfs verify >&2
    wardfs fsck --full >&2
"#;

/// fsx never unmaps what it maps for reading, so a longer run slows down and then runs out of maps.
const OPERATIONS_PER_RUN: u64 = 20_000;
/// Up to 64 chunks, with operations that span several.
const FSX: &str = "
    flen = 4194304
    [weights]
    read = 10
    write = 10
    mapread = 10
    mapwrite = 10
    truncate = 2
    punch_hole = 3
    posix_fallocate = 2
    copy_file_range = 3
    sendfile = 1
    close_open = 1
    invalidate = 1
    posix_fadvise = 1
    fsync = 0.2
    fdatasync = 0.2
";

#[test]
fn pjdfstest_passes() {
    let report = Sandbox::new().isolated(&format!("{SHARED_MOUNT}{PJDFSTEST}"));
    let summary = report.lines().rfind(|line| line.starts_with("Summary:")).expect(&report);
    println!("{summary}");
    let count = |what: &str| {
        let mut counts = summary.split([':', ',']).map(str::trim);
        counts.find_map(|count| count.strip_suffix(what)?.trim().parse::<u32>().ok())
    };
    assert_eq!((count("failed"), count("total")), (Some(0), Some(398)), "{report}");
    assert!(count("passed") >= Some(384), "{report}");
}

#[test]
fn fsx_passes_while_snapshots_are_taken() {
    let operations = setting("WARDFS_FSX_OPERATIONS", 2000);
    let seed = setting("WARDFS_FSX_SEED", 1);
    let sandbox = Sandbox::mounted("");
    sandbox.allow(Duration::from_millis(120_000 + 20 * operations));
    let largest = setting("WARDFS_FSX_BYTES", 200_000);
    // fsx takes it for a failure when `posix_fallocate` refuses a length of zero, as it must.
    fs::write(sandbox.dir.join("fsx.toml"), format!("{FSX}[opsize]\nmin = 1\nmax = {largest}\n"))
        .unwrap();
    let runs = operations.div_ceil(OPERATIONS_PER_RUN);
    let (each, last_seed) = (operations.div_ceil(runs), seed + runs - 1);
    let fsx = |file, seed| format!("fsx -f fsx.toml -N {each} -S {seed} -P . {file}");
    let all_runs = Vec::from_iter((seed..=last_seed).map(|seed| fsx("mnt/file", seed))).join("\n");

    let mut snapshots = 0;
    thread::scope(|scope| {
        let run = scope.spawn(|| sandbox.sh_in(&sandbox.dir, &all_runs));
        while !run.is_finished() {
            sandbox.run(&["snapshot"]);
            snapshots += 1;
            // Bounds the disk that a long run takes.
            if snapshots % 50 == 0 {
                sandbox.run(&["gc"]);
            }
            thread::sleep(Duration::from_millis(50 + operations / 2000));
        }
    });
    println!("{operations} operations under {snapshots} snapshots");
    assert!(snapshots > 1);

    let written = Tree::of(&sandbox.mnt);
    sandbox.remount();
    Tree::of(&sandbox.mnt).assert_eq(&written);
    sandbox.assert_sound();
    // The kernel's cache answers many of fsx's reads, so compare with a run on a plain file too.
    sandbox.sh_in(&sandbox.dir, &format!("{}; cmp plain mnt/file", fsx("plain", last_seed)));
}

#[test]
fn other_users_get_ordinary_permission_checks() {
    let script = r#"
        echo public > public; echo secret > secret; chmod 600 secret
        echo team > team; chown "root:$(id -g daemon)" team; chmod 660 team
        mkdir -m 700 closed; echo inside > closed/file
        mkdir -m 1777 sticky
        wardfs snapshot before >&2

        as nobody cat public
        as daemon cat team
        for file in secret team closed/file .snapshots/before/{secret,closed/file}; do
            refused 'Permission denied' as nobody cat $file
        done
        refused 'Permission denied' as nobody ls closed
        refused 'Permission denied' as nobody truncate -s 0 public
        refused 'Permission denied' as nobody touch new
        refused 'Permission denied' as nobody rm -f public
        refused 'Permission denied' as nobody setfattr -n user.a -v b public
        refused 'not permitted' as nobody chmod 666 public
        as nobody touch sticky/own
        stat -c %U sticky/own
        refused 'not permitted' as daemon rm -f sticky/own
        refused 'not permitted' as nobody chown daemon sticky/own

        mkdir ~/private; wardfs mount ~/private >&2
        refused 'Permission denied' as nobody cat ~/private/public
    "#;
    let output = Sandbox::new().isolated(&format!("{SHARED_MOUNT}{script}"));
    assert_eq!(output, "public\nteam\nnobody\n");
}

#[test]
fn devices_and_setuid_bits_are_stored_but_have_no_effect() {
    let script = r#"
        mknod -m 666 zero c 1 5
        cp "$(command -v id)" id; chmod 6755 id
        cd; wardfs unmount mnt >&2; wardfs stop >&2
        wardfs -w demo mount mnt --allow-other >&2; cd mnt

        stat -c '%F %t %T' zero
        stat -c '%a %U' id
        refused 'Permission denied' head -c 1 zero
        as nobody ./id -un
        test "$(as nobody ./id -g)" = "$(id -g nobody)"
    "#;
    let output = Sandbox::new().isolated(&format!("{SHARED_MOUNT}{script}"));
    assert_eq!(output, "character special file 1 5\n6755 root\nnobody\n");
}
