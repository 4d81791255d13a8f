//! Users other than root: mounting without privileges, and being let in or kept out.

use crate::harness::Sandbox;

/// Runs a script as root, where `nobody CMD…` drops every privilege and has a home at `~/nobody`.
pub fn with_nobody(script: &str) -> String {
    // The host's `/dev/fuse` may be root's alone, and the build may be in a private directory.
    Sandbox::new().isolated(&format!(
        r#"mknod -m 666 fuse c 10 229; mount --bind fuse /dev/fuse
        install -D "$(type -p wardfs)" bin/wardfs
        install -d -o nobody nobody
        nobody() {{
            setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups \
                env -i -C ~/nobody HOME=~/nobody PATH=~/bin:/usr/bin:/bin "$@"
        }}
        {script}"#
    ))
}

#[test]
fn an_unprivileged_user_does_the_whole_job() {
    let said = with_nobody(
        r#"nobody bash -euo pipefail <<'END'
        quietly() { "$@" > /dev/null; }
        export WARDFS_WORKSPACE=demo
        mkdir root mnt; echo one > root/a; echo secret > root/.env
        quietly wardfs doctor
        quietly wardfs create demo --from root
        quietly wardfs mount mnt
        ls -A mnt
        echo two > mnt/a; quietly wardfs snapshot edited; rm mnt/a
        quietly wardfs rollback base; cat mnt/a mnt/.snapshots/edited/a

        quietly wardfs unmount mnt; quietly wardfs stop; quietly wardfs mount mnt
        echo three >> mnt/a
        kill -9 "$(wardfs status | awk '$1 == "daemon" { print $3 }')"
        while ls mnt &> /dev/null; do sleep 0.01; done
        quietly wardfs list; test ! -w mnt
        quietly wardfs mount mnt; cat mnt/a

        stat -c '%U %a' mnt/a .local/share/wardfs
        wardfs log --json --type write | grep -c "\"uid\":$UID,"
        mkdir audit; quietly wardfs browse audit; cmp mnt/a audit/demo/current/a
        quietly wardfs unmount audit
        quietly wardfs verify; quietly wardfs fsck --full
        quietly wardfs unmount mnt; test -w mnt; quietly wardfs stop
END
        fails grep "$HOME/nobody" /proc/self/mounts"#,
    );
    assert_eq!(said, "a\none\ntwo\none\nthree\nnobody 644\nnobody 700\n2\n");
}

#[test]
fn a_new_mount_lets_its_user_in_while_another_mount_changes_the_top() {
    let entered = with_nobody(
        r#"nobody bash -euo pipefail <<'END'
        export WARDFS_WORKSPACE=demo
        mkdir busy new; { wardfs create demo; wardfs mount busy; } > /dev/null
        perl -e 'utime undef, undef, "busy" while 1' > /dev/null &
        for _ in {1..50}; do
            wardfs mount new > /dev/null
            if test -x new; then echo entered; fi
            wardfs unmount new > /dev/null
        done
        kill $!
END"#,
    );
    assert_eq!(entered.lines().count(), 50);
}

#[test]
fn other_users_are_kept_out_unless_allowed_and_then_modes_hold() {
    let said = with_nobody(
        r#"mkdir -p root/shared closed open; chmod 1777 root/shared
        echo public > root/public; echo private > root/private; chmod 600 root/private
        { wardfs create demo --from root
          wardfs -w demo mount closed; wardfs -w demo mount open --allow-other; } > /dev/null
        fails nobody cat ~/closed/public
        nobody cat ~/open/public
        fails nobody cat ~/open/private
        fails nobody cat ~/open/.snapshots/base/private
        fails nobody touch ~/open/public
        nobody mkdir ~/open/shared/mine; stat -c %U open/shared/mine
        wardfs -w demo log --json --type mkdir | grep -c "\"uid\":$(id -u nobody),""#,
    );
    assert_eq!(said, "public\nnobody\n1\n");
}
