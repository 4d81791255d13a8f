//! Verdicts as JUnit XML, which CI systems show as tests.

use crate::api::{Finding, Verdict};
use crate::escape::markup;

/// A suite for each workspace, and a case for each item.
pub fn report(verdicts: &[Verdict]) -> String {
    let suites = String::from_iter(verdicts.iter().map(suite));
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"wardfs\">\n{suites}</testsuites>\n"
    )
}

fn suite(verdict: &Verdict) -> String {
    let (name, mut cases, mut failures) = (escape(&verdict.workspace), String::new(), 0);
    for item in &verdict.checked {
        let lines = |findings: &[Finding]| {
            let own = findings.iter().filter(|finding| finding.item == *item);
            Vec::from_iter(own.map(|finding| escape(&format!("{finding}; fix: {}", finding.fix))))
        };
        let (violations, warnings) = (lines(&verdict.violations), lines(&verdict.warnings));
        cases += &format!("    <testcase classname=\"{name}\" name=\"{}\">", escape(item));
        if let Some(first) = violations.first() {
            failures += 1;
            cases += &format!("<failure message=\"{first}\">{}</failure>", violations.join("\n"));
        }
        if !warnings.is_empty() {
            cases += &format!("<system-out>{}</system-out>", warnings.join("\n"));
        }
        cases += "</testcase>\n";
    }
    let tests = verdict.checked.len();
    format!(
        "  <testsuite name=\"{name}\" tests=\"{tests}\" failures=\"{failures}\">\n{cases}  </testsuite>\n"
    )
}

/// XML can hold neither control characters nor the last two code points of the first plane.
fn escape(text: &str) -> String {
    markup(text).replace(['\u{FFFE}', '\u{FFFF}'], "\u{FFFD}").replace('"', "&quot;")
}
