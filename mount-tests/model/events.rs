//! Compares the record with the events that the reference expects.

use super::reference::Expected;
use crate::harness::Event;

const UNMODELLED: [&str; 4] = ["import", "mount", "unmount", "list"];

/// Behind a kernel, `open` and `write` events have no fixed place, so only bytes are summed.
pub fn compare(found: &[Event], expected: &[Expected], refusals: usize, has_kernel: bool) {
    ensure!(found.iter().map(|e| e.seq).eq(1..=found.len() as u64), "the record has a gap");
    let is_refusal =
        |e: &&Event| e.outcome == "denied" && matches!(e.text("errno"), "EROFS" | "EACCES");
    let recorded = found.iter().filter(is_refusal).count();
    ensure!(recorded == refusals, "{recorded} of {refusals} refusals are recorded");

    let done = found.iter().filter(|event| event.outcome == "ok");
    let writes = done.clone().filter(|event| event.kind == "write");
    let bytes: u64 = writes.filter_map(|event| event.payload["bytes"].as_u64()).sum();
    let written: u64 = expected.iter().filter_map(|event| event.bytes).sum();
    ensure!(bytes == written, "{bytes} of {written} written bytes are recorded");

    let has_place = |kind: &str| {
        !(UNMODELLED.contains(&kind) || has_kernel && matches!(kind, "open" | "write"))
    };
    let mut done = done.filter(|event| has_place(&event.kind));
    for expected in expected.iter().filter(|event| has_place(event.kind)) {
        let event = done.next();
        let is_right = event.is_some_and(|event| fits(event, expected));
        ensure!(is_right, "the record has\n  {event:?}\nin place of\n  {expected:?}");
    }
    let surplus = done.next();
    ensure!(surplus.is_none(), "the record also has {surplus:?}");
}

fn fits(event: &Event, expected: &Expected) -> bool {
    let Expected { kind, paths, to, bytes, content } = expected;
    let path = Some(event.text("path")).filter(|path| *path != ".").unwrap_or("");
    event.kind == *kind
        && (paths.is_empty() || paths.iter().any(|name| name == path))
        && event.payload["to"].as_str() == to.as_deref()
        && event.payload["bytes"].as_u64() == *bytes
        && content.as_ref().is_none_or(|content| event.text("content") == content)
}
