//! A count that is kept from what changed must be what `find` would count.

use wardfs::api::Verdict;

use super::INDEX;
use crate::harness::Sandbox;

const CHANGES: [&str; 14] = [
    "mkdir -p index/$A; echo x > index/$A/$B",
    "echo x > index/$A.txt",
    "touch index/$B.txt",
    "truncate -s 0 index/$A/$B",
    "rm -r index/$A",
    "mv index/$A index/$B",
    "mv index/$A outside-$B",
    "mv outside-$A index/$B",
    "ln index/$A.txt link-$B; ln index/$A.txt index/link-$B",
    "truncate -s $((A % 2)) link-$B",
    "mv index old-$B; cp -r old-$B index",
    "wardfs rollback start",
    "wardfs gc",
    "wardfs snapshot start",
];

#[test]
fn the_count_follows_every_kind_of_change() {
    let sandbox = Sandbox::under_contract(
        "required-indexes: [{path: index, min-entries: 9999, tier: optional}]",
        INDEX,
    );
    sandbox.run(&["create"]);
    sandbox.mount();
    sandbox.snapshot("start");
    let mut random = fastrand::Rng::with_seed(7);
    let agrees = |workspace: &str| {
        let counted = sandbox.json::<Verdict>(&["-w", workspace, "check"]).warnings.remove(0).found;
        assert_eq!(counted, sandbox.sh("find index -type f -size +0 | wc -l").trim());
    };
    for round in 0..40 {
        let mut change = || {
            format!(
                "A={} B={}; ({}) || true",
                random.u8(..3),
                random.u8(..3),
                CHANGES[random.usize(..CHANGES.len())]
            )
        };
        sandbox.sh(&[change(), change(), change(), "mkdir -p index".into()].join("\n"));
        if round % 16 == 15 {
            sandbox.remount();
        }
        agrees("demo");
    }
    sandbox.sh("echo > index/last; wardfs fork copy");
    agrees("copy");
}
