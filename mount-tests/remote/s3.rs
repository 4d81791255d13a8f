//! Pushing to a real S3 server, which is slow to start, so one test takes it through every case.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::seaweed::{Seaweed, variables};
use super::{Machine, proxy, sandboxes};
use crate::harness::{Sandbox, wait_until};

const MIB: u64 = 1 << 20;

#[test]
fn a_task_moves_through_s3_despite_a_killed_push_and_a_race() {
    let sandboxes = sandboxes();
    sandboxes.iter().for_each(|sandbox| sandbox.allow(Duration::from_secs(300)));
    let (server, shared) = (Seaweed::start(&sandboxes[0]), sandboxes[0].mkdir("shared"));
    let setup = format!(
        "{} URL=s3://bucket/team WARDFS_KEY_FILE={}/key",
        variables(server.port),
        shared.display()
    );
    let [a, b] = sandboxes.each_ref().map(|sandbox| Machine::new(sandbox, &shared, &setup));
    a.sandbox
        .create("head -c 20M /dev/urandom > large; for n in $(seq 500); do seq $n 900 > f$n; done");
    a.sh("wardfs keygen $SHARED/key");

    only_one_conditional_write_wins(&a);
    a_killed_push_is_taken_up_again(&a, &b, server.port);
    ten_edits_send_little(&a, server.port);
    a_task_is_resumed_elsewhere(&a, &b);
    the_loser_of_a_race_loses_nothing(&a, &b, server.port);
    a.fails("push s3://bucket/team --key /dev/null", 2, "not an age identity");
    let wrong = Machine { setup: format!("{}AWS_SECRET_ACCESS_KEY=wrong; ", a.setup), ..a };
    wrong.fails("push $URL", 3, "check AWS_ACCESS_KEY_ID");
    b.fails("pull s3://missing/team", 2, "its bucket exists");
}

/// Under such contention the server may answer 500, which wardfs retries too.
fn only_one_conditional_write_wins(a: &Machine) {
    let script = r#"s3() {
        curl -s --retry 5 --aws-sigv4 aws:amz:us-east-1:s3 -u $AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY \
            -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' $AWS_ENDPOINT_URL/bucket/contested "$@"
    }
    for n in $(seq 8); do
        s3 -o $HOME/$n -w "%{http_code} $n\n" -X PUT -d $n -H 'If-None-Match: *' &
    done | sort
    s3"#;
    let output = a.sh(script);
    let lines = Vec::from_iter(output.lines());
    assert_eq!(lines[0], format!("200 {}", lines[8]), "{output}");
    assert!(lines[1..8].iter().all(|line| line.starts_with("412 ")), "{output}");
}

fn a_killed_push_is_taken_up_again(a: &Machine, b: &Machine, server: u16) {
    let (port, traffic) = proxy::start(server, "/packs/", 2);
    let push = a
        .sandbox
        .spawn_in(&a.sandbox.root, &format!("{}{} wardfs push $URL", a.setup, variables(port)));
    wait_until("two packs are stored", || traffic.indexes.load(SeqCst) == 2);
    drop(push);
    traffic.is_released.store(true, SeqCst);
    b.fails("pull $URL", 2, "no push to it has finished");
    b.assert_is_empty();
    let bytes = a.json("push $URL")["bytes"].as_u64().unwrap();
    assert!((10 * MIB..15 * MIB).contains(&bytes), "{bytes}");
}

fn ten_edits_send_little(a: &Machine, server: u16) {
    a.work("for n in $(seq 9); do echo edit >> f$n; done; echo edit | dd of=large seek=9999 conv=notrunc");
    let (port, traffic) = proxy::start(server, "/nothing/", 0);
    a.sh(&format!("{} wardfs push $URL", variables(port)));
    let bytes = traffic.bytes.load(SeqCst);
    assert!((64 << 10..160 << 10).contains(&bytes), "{bytes}");
}

fn a_task_is_resumed_elsewhere(a: &Machine, b: &Machine) {
    a.sh(r#"wardfs run --task port -- sh -c 'echo half > work; echo "{\"next\":2}" > /tmp/state
        wardfs snapshot halfway --state /tmp/state; echo spoiled > work'; wardfs push $URL"#);
    b.sh("wardfs pull $URL");
    b.assert_same_as(a);
    assert_eq!(b.sh("wardfs report --task port --json"), a.sh("wardfs report --task port --json"));
    assert_eq!(b.json("resume")["state"]["next"], 2);
    b.sh("wardfs run --task port -- sh -c 'echo rest >> work'; wardfs push $URL");
    a.sh("wardfs pull $URL");
    a.assert_same_as(b);
    assert_eq!(a.sh("wardfs undo >&2; wardfs apply >&2; cat work"), "half\n");
}

fn the_loser_of_a_race_loses_nothing(a: &Machine, b: &Machine, server: u16) {
    a.work("echo a > from-a");
    b.work("echo b > from-b");
    let (port, traffic) = proxy::start(server, "/heads/", 0);
    let script = format!("{}{} wardfs push $URL 2>&1 || echo $?", b.setup, variables(port));
    let mut loser = b.sandbox.spawn_in(&b.sandbox.root, &script);
    wait_until("one push is about to move the head", || traffic.held.load(SeqCst) == 1);
    a.sh("wardfs push $URL");
    traffic.is_released.store(true, SeqCst);
    assert!(loser.line().contains("another push got there first"));
    assert!(loser.line().contains("wardfs pull"));
    assert_eq!(loser.line(), "1");

    assert_eq!(a.json("pull $URL")["outcome"], "up_to_date");
    b.sh("wardfs pull $URL; wardfs merge demo-pulled; wardfs push $URL");
    assert_eq!(b.work("cat from-a from-b"), "a\nb\n");
    b.assert_sound();
}

#[test]
fn a_server_that_ignores_conditional_writes_gets_no_workspace() {
    let sandbox = Sandbox::new();
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let port = server.server_addr().to_ip().unwrap().port();
    let a = Machine::new(&sandbox, &sandbox.dir, &variables(port));
    sandbox.create("echo text > file");
    let answer = |request: tiny_http::Request| {
        let status = if *request.method() == tiny_http::Method::Put { 200 } else { 404 };
        let (url, tag) = (request.url().to_owned(), "ETag: \"1\"".parse::<tiny_http::Header>());
        request.respond(tiny_http::Response::empty(status).with_header(tag.unwrap())).unwrap();
        url
    };
    let urls = std::thread::scope(|scope| {
        let urls = scope.spawn(|| Vec::from_iter(server.incoming_requests().map(answer)));
        let outcomes =
            ["wardfs push s3://bucket/x", "AWS_ACCESS_KEY_ID= wardfs push s3://bucket/y"]
                .map(|script| a.attempt(script).stderr);
        server.unblock();
        assert!(outcomes[0].contains("ignores conditional writes"), "{outcomes:?}");
        assert!(outcomes[1].contains("no S3 credentials"), "{outcomes:?}");
        urls.join().unwrap()
    });
    assert_eq!(urls, ["/bucket/x/wardfs.json"; 3]);
}
