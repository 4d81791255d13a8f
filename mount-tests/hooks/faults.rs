//! A hook never stands in the agent's way.

use super::PRELUDE;
use crate::harness::Sandbox;

#[test]
fn outside_a_mount_it_does_nothing() {
    let ward = Sandbox::new();
    let script = format!("{PRELUDE}quiet tell SessionStart; quiet call c1 true");
    ward.sh_in(&ward.root, &script);
    assert!(!ward.store.exists());
    ward.create("");
    ward.mount();
    let frozen = ward.mount_at("frozen", &["--at", "@1"]);
    let outside = || [&ward.root, &frozen].map(|dir| ward.sh_in(dir, &script));
    assert_eq!(ward.events_of(outside), []);
}

#[test]
fn bad_input_and_a_missing_or_stuck_daemon_let_the_call_through() {
    let ward = Sandbox::mounted("");
    ward.harness(&format!(
        r#"for input in '' '{{' '[[[' $'\xff'; do wardfs hook claude <<< $input 2>&1 | has 'not JSON'; done
        quiet wardfs hook claude <<< '[]'; quiet tell Unheard
        status=0; wardfs hook nonesuch 2> /dev/null || status=$?; ((status == 1))
        WARDFS_SOCKET=$SANDBOX/gone begin c1 x 2>&1 | has 'the agent goes on'
        head -c 65M /dev/zero | wardfs hook claude 2>&1 | has 'over 64 MiB'
        wardfs hook claude <&- 2>&1 | has 'not JSON'
        mkfifo ~/open; wardfs hook claude <> ~/open 2> ~/said &
        cd /; trap 'kill -CONT {pid}' EXIT; kill -STOP {pid}; begin c2 x 2>&1 | has 'has not answered'
        wait $!; has 'has not ended' < ~/said"#,
        pid = ward.status().daemon_pid
    ));
}
