//! Against a real OpenSearch, which is too heavy for every run. `docs/shipping.md` has the command.

use std::net::TcpListener;
use std::time::Duration;
use std::{env, thread};

use serde_json::{Value, json};

use super::{assert_proves, awkward_workspace, record, ship, tally};

fn client() -> reqwest::blocking::Client {
    wardfs::install_tls();
    reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

/// Empty if there is no answer.
pub fn get(url: &str) -> String {
    client().get(url).send().and_then(|reply| reply.text()).unwrap_or_default()
}

#[test]
#[ignore = "needs OpenSearch on the PATH"]
fn opensearch_takes_every_event_as_text() {
    let ward = awkward_workspace();
    ward.allow(Duration::from_secs(900));
    let dates =
        ["2027/01/04", "2027-01", "2027-01-04T10:00:00+01:00", "2027-1-4", "2027T10", "2027", "x"];
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let script = format!(
        "export OPENSEARCH_JAVA_OPTS='-Xms512m -Xmx512m -XX:TieredStopAtLevel=1' JAVA_HOME={:?}
        program=$(readlink -f \"$(command -v opensearch)\")
        cp -r \"${{program%/bin/*}}\" search; mkdir -p search/plugins; as=()
        if [ $UID = 0 ]; then chown -R 65534 search; as=(setpriv --reuid 65534 --regid 65534 --clear-groups); fi
        exec \"${{as[@]}}\" search/bin/opensearch -Ediscovery.type=single-node -Enetwork.host=127.0.0.1 \
            -Ehttp.port={} -Etransport.port=0 \
            -Ecluster.routing.allocation.disk.threshold_enabled=false > search.log 2>&1",
        env::var("JAVA_HOME").unwrap_or_default(),
        address.port()
    );
    let (server, base) = (ward.spawn_in(&ward.dir, &script), format!("http://{address}"));
    while !get(&format!("{base}/_cluster/health")).contains("green") {
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
        assert!(!status.contains("zombie"), "{}", ward.sh_in(&ward.dir, "cat search.log"));
        thread::sleep(Duration::from_secs(1));
    }
    let held = |index: &str, kind: &str| {
        get(&format!("{base}/{index}/_refresh"));
        let found = get(&format!(
            "{base}/{index}/_search?size=999&sort=event.sequence&q=event.kind:{kind}"
        ));
        let hits = serde_json::from_str::<Value>(&found).unwrap()["hits"]["hits"].take();
        let line = |hit: &Value| hit["_source"]["event"]["original"].as_str().unwrap().to_owned();
        Vec::from_iter(hits.as_array().unwrap().iter().map(line))
    };

    let url = format!("elasticsearch+{base}");
    ward.run(&["ship", &url]);
    // Each is a conflict.
    ward.run(&["ship", &url, "--again"]);
    assert_proves(
        &ward,
        &held("logs-wardfs-default", "event"),
        &held("logs-wardfs-default", "state"),
    );

    // Each of these is the first value of its field in an index of its own.
    for (number, date) in dates.into_iter().enumerate() {
        ward.sh_in(&ward.dir, &format!(
            "wardfs create w{number}; echo '{}' | wardfs -w w{number} record",
            json!({"type": "tool_call", "task_id": date, "payload": {"tool": date, "path": date}})
        ));
        ward.run(&["ship", "-w", &format!("w{number}"), &format!("{base}/w{number}/_bulk")]);
        let mapping = get(&format!("{base}/w{number}/_mapping"));
        assert_eq!(mapping.matches(r#""type":"date""#).count(), 1, "{date}: {mapping}");
        get(&format!("{base}/w{number}/_refresh"));
        let query = format!("wardfs.task_id.keyword:%22{}%22", date.replace('+', "%2B"));
        let found = get(&format!("{base}/w{number}/_count?q={query}"));
        assert!(found.starts_with(r#"{"count":1,"#), "{date}: {found}");
    }

    let strict = json!({"mappings": {"properties": {"file": {"properties": {"path": {"type": "keyword"}}}}}});
    let put = client().put(format!("{base}/strict")).header("content-type", "application/json");
    put.body(strict.to_string()).send().unwrap().error_for_status().unwrap();
    record(&ward, [json!({"type": "note", "payload": {"path": "x".repeat(40_000)}})]);
    assert_eq!(tally(&ship(&ward, &format!("{base}/strict/_bulk"), &[]), 1)["abridged"], 1);
    assert_eq!(held("strict", "event").len(), super::log(&ward, "demo").len());
    assert!(
        ship(&ward, &format!("{base}/_Bad/_bulk"), &[]).exits(3).contains("invalid_index_name")
    );
}
