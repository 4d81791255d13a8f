//! A mount handed to a container that runs as another user.

use crate::harness::Sandbox;

#[test]
fn a_container_under_another_uid_owns_the_files_and_uses_the_agent_socket() {
    let said = Sandbox::new().isolated(
        r#"mkdir -p root/src box; echo one > root/src/a; chmod 600 root/src/a; echo KEY=1 > root/.env
        install -D "$(type -p wardfs)" bin/wardfs
        export WARDFS_WORKSPACE=demo
        wardfs create demo --from root > /dev/null
        fails wardfs mount box --uid 4321
        socket=$(wardfs --json mount box --agent boxed --allow-other --uid 4321 --gid 8765 |
            sed 's/.*"socket":"\([^"]*\)".*/\1/')
        contained() {
            bwrap --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib \
                --symlink usr/lib64 /lib64 --proc /proc --dev /dev --unshare-pid \
                --perms 755 --dir /opt --ro-bind bin /opt/bin --bind box /work --chdir /work \
                --bind "$socket" /wardfs.sock --clearenv --setenv WARDFS_SOCKET /wardfs.sock \
                --setenv PATH /opt/bin:/usr/bin \
                setpriv --reuid="$1" --regid=8765 --clear-groups bash -euc "$2"
        }
        contained 4321 'ls -A; stat -c %u:%g . src/a; ls -ln src | grep -c "4321 8765"
            echo two >> src/a; mkdir out; cp -p src/a out/b; chown 4321:8765 out/b; cat out/b
            git init -q repo; git -C repo status --short
            wardfs snapshot inside > /dev/null'
        fails contained 1234 'cat src/a'
        mkdir plain; wardfs mount plain > /dev/null; stat -c %u:%g plain/out/b
        wardfs snapshots | grep -c inside
        wardfs log --json --type mkdir --path out | grep -c '"agent":"boxed".*"uid":4321'"#,
    );
    assert_eq!(said, "src\n4321:8765\n4321:8765\n1\none\ntwo\n0:0\n1\n1\n");
}
