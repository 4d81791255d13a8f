//! The log as CSV, in which no cell is a formula.

use serde_json::to_string;

use crate::audit::{Encoder, Stored};
use crate::path::{Printable, RawPath};

pub const HEADING: &str = "seq,event_id,ts,workspace,task_id,step,type,outcome,agent,pid,uid,exe,\
                           command,path,to,payload,parent_event_id,metadata,hash";

pub fn row(encoder: &Encoder, workspace: &str, Stored { linked, .. }: &Stored) -> String {
    let (event, origin, actor) = (&linked.event, &linked.origin, &linked.origin.actor);
    let text = |text: &Option<String>| text.clone().unwrap_or_default();
    let path = |path: &Option<RawPath>| {
        path.as_ref().map(|p| p.encoded().into_owned()).unwrap_or_default()
    };
    let cells = [
        event.seq.to_string(),
        encoder.event_id(event.seq).to_string(),
        format!("{:.6}", event.time()),
        workspace.to_owned(),
        text(&origin.task_id),
        text(&origin.step.map(|step| step.to_string())),
        event.kind.to_string(),
        event.outcome.name().to_owned(),
        actor.agent.clone(),
        actor.pid.to_string(),
        actor.uid.to_string(),
        text(&actor.exe),
        text(&actor.command),
        path(&event.payload.path),
        path(&event.payload.to),
        to_string(&event.payload.printed()).unwrap_or_default(),
        text(&origin.parent_event_id),
        event.metadata().to_string(),
        hex::encode(linked.hash),
    ];
    cells.map(|text| cell(&text)).join(",")
}

/// Where the list separator is a semicolon, a spreadsheet starts a new cell after each of those.
fn cell(text: &str) -> String {
    let is_formula = |part: &str| {
        let part = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        part.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    };
    let defuse = |part| if is_formula(part) { format!("'{part}") } else { part.to_owned() };
    let text = Printable(text.as_bytes()).to_string();
    let text = Vec::from_iter(text.split(';').map(defuse)).join(";");
    if text.contains([',', '"', ';']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_text_on_one_line() {
        for (text, expected) in [
            ("a b", "a b"),
            ("=1+1", "'=1+1"),
            ("  @SUM(A1)", "'  @SUM(A1)"),
            ("\t-1", "\\t-1"),
            ("a;=b", "\"a;'=b\""),
            ("say \"a,b\"\n", "\"say \"\"a,b\"\"\\n\""),
        ] {
            assert_eq!(cell(text), expected);
        }
    }
}
