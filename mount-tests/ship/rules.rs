//! What Loki, Elasticsearch and an OTLP collector accept, and how they refuse.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

type Checked<T = ()> = Result<T, Box<dyn Error>>;
type Reply = (&'static str, String);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Loki,
    Elasticsearch,
    Otlp,
}

pub const ALL: [Protocol; 3] = [Protocol::Loki, Protocol::Elasticsearch, Protocol::Otlp];

#[derive(Default)]
pub struct Held {
    /// Workspace, seq and line.
    pub events: BTreeSet<(String, u64, String)>,
    pub checkpoints: Vec<String>,
    /// How many events were stored, counting repeats.
    pub stored: usize,
    /// Loki's labels, an ECS document or an OTLP record, for each entry.
    pub wrappers: Vec<Value>,
    /// A line that holds this is refused.
    pub poison: Option<&'static str>,
    /// Loki refuses what is older.
    pub oldest: Option<Timestamp>,
    /// Elasticsearch answers the next items with these.
    pub item_statuses: Vec<u16>,
    ids: BTreeSet<String>,
    mapping: BTreeMap<String, &'static str>,
}

fn require(holds: bool, rule: &str) -> Checked {
    if holds { Ok(()) } else { Err(rule.into()) }
}

impl Held {
    fn is_poison(&self, line: &str) -> bool {
        self.poison.is_some_and(|poison| line.contains(poison))
    }

    fn keep(&mut self, line: &str, wrapper: Value) -> Checked {
        #[derive(Deserialize)]
        struct Line {
            workspace: String,
            seq: u64,
            signature: Option<String>,
        }
        let Line { workspace, seq, signature } = serde_json::from_str(line)?;
        self.wrappers.push(wrapper);
        if signature.is_some() {
            self.checkpoints.push(line.to_owned());
        } else {
            self.stored += 1;
            self.events.insert((workspace, seq, line.to_owned()));
        }
        Ok(())
    }

    /// As dynamic mapping does it, the first value fixes a field's type.
    fn map(&mut self, field: String, value: &Value) -> Checked {
        let kind = match value {
            Value::Array(items) => {
                return items.iter().try_for_each(|it| self.map(field.clone(), it));
            }
            Value::Object(members) => {
                members.iter().try_for_each(|(key, it)| self.map(format!("{field}.{key}"), it))?;
                "object"
            }
            Value::String(text)
                if text.contains('-') && text.parse::<jiff::civil::Date>().is_ok() =>
            {
                "date"
            }
            Value::String(_) => "text",
            _ => "long",
        };
        let mapped = *self.mapping.entry(field.clone()).or_insert(kind);
        require(kind != "date" || mapped == "text" || field == ".@timestamp", &field)?;
        require(mapped == kind || kind == "date", &format!("{field} is both {mapped} and {kind}"))?;
        require(self.mapping.len() < 50, "the mapping explodes")
    }
}

impl Protocol {
    pub fn path(self) -> &'static str {
        ["/loki/api/v1/push", "/_bulk", "/v1/logs"][self as usize]
    }

    pub fn take(self, request: &str, media: &str, body: &[u8], held: &mut Held) -> Checked<Reply> {
        require(request == format!("POST {} HTTP/1.1", self.path()), request)?;
        let wanted = if self == Self::Elasticsearch { "x-ndjson" } else { "json" };
        require(media == format!("application/{wanted}"), media)?;
        [loki, bulk, otlp][self as usize](str::from_utf8(body)?, held)
    }
}

/// Keeps the valid entries, and names only the last of the others.
fn loki(body: &str, held: &mut Held) -> Checked<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Push {
        streams: Vec<Stream>,
    }
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Stream {
        stream: BTreeMap<String, String>,
        values: Vec<(String, String)>,
    }
    let mut complaint = None;
    for Stream { stream, values } in serde_json::from_str::<Push>(body)?.streams {
        let is_name = |name: &String| name.chars().all(|c| c.is_ascii_lowercase() || c == '_');
        require(!stream.is_empty() && stream.keys().all(is_name), "a label's name")?;
        require(values.is_sorted_by_key(|(time, _)| time), "a stream's order")?;
        for (time, line) in values {
            let time = Timestamp::from_nanosecond(time.parse::<i64>()?.into())?;
            require(time <= Timestamp::now() + jiff::SignedDuration::from_mins(10), "too new")?;
            if let Some(oldest) = held.oldest.filter(|oldest| time < *oldest) {
                complaint = Some(format!(
                    "entry has timestamp too old: {time}, oldest acceptable timestamp is: {oldest:.0}\n"
                ));
            } else if line.len() > 256 << 10 || held.is_poison(&line) {
                complaint = Some("Max entry size '262144' bytes exceeded".into());
            } else {
                held.keep(&line, json!(stream))?;
            }
        }
    }
    Ok(complaint.map_or(("204 No Content", String::new()), |text| ("400 Bad Request", text)))
}

fn bulk(body: &str, held: &mut Held) -> Checked<Reply> {
    let lines = Vec::from_iter(body.strip_suffix('\n').ok_or("no last newline")?.split('\n'));
    let (pairs, []) = lines.as_chunks() else { return Err("an action without a document".into()) };
    let mut items = Vec::new();
    for [action, document] in pairs {
        let (action, document): (Value, Value) =
            (serde_json::from_str(action)?, serde_json::from_str(document)?);
        let id = action["create"]["_id"].as_str().ok_or("no create with an id")?;
        require(id.len() <= 512 && action["create"]["_index"].is_string(), "an id or an index")?;
        document["@timestamp"].as_str().ok_or("no @timestamp")?.parse::<Timestamp>()?;
        held.map(String::new(), &document)?;
        if document["event"]["kind"] == "enrichment" {
            require(pairs.len() == 1, "shards may map the other items first")?;
            let status = if held.ids.insert(id.to_owned()) { 201 } else { 409 };
            items.push(json!({"create": {"_id": id, "status": status}}));
            continue;
        }
        let line = document["event"]["original"].as_str().ok_or("no event.original")?;
        let status = match held.item_statuses.pop() {
            Some(status) if status != 201 => status,
            _ if held.is_poison(line) => 400,
            _ if !held.ids.insert(id.to_owned()) => 409,
            _ => held.keep(line, document.clone()).map(|()| 201)?,
        };
        let error = json!({"type": format!("exception_{status}"), "reason": "as asked"});
        items.push(match status {
            201 => json!({"create": {"_id": id, "status": status}}),
            _ => json!({"create": {"_id": id, "status": status, "error": error}}),
        });
    }
    let errors = items.iter().any(|item| item["create"]["status"] != 201);
    Ok(("200 OK", json!({"took": 1, "errors": errors, "items": items}).to_string()))
}

/// Takes a request whole or not at all.
fn otlp(body: &str, held: &mut Held) -> Checked<Reply> {
    fn list(value: &Value) -> Checked<&Vec<Value>> {
        Ok(value.as_array().filter(|it| !it.is_empty()).ok_or("an empty envelope")?)
    }
    fn check_attributes(holder: &Value) -> Checked {
        list(&holder["attributes"])?.iter().try_for_each(|attribute| {
            let value = &attribute["value"];
            let is_integer = value["intValue"].as_str().is_some_and(|it| it.parse::<i64>().is_ok());
            let is_typed = is_integer != value["stringValue"].is_string();
            require(attribute["key"].is_string() && is_typed, "an attribute")
        })
    }
    if held.is_poison(body) {
        return Ok(("400 Bad Request", json!({"message": "bad data"}).to_string()));
    }
    for resource in list(&serde_json::from_str::<Value>(body)?["resourceLogs"])? {
        check_attributes(&resource["resource"])?;
        for scope in list(&resource["scopeLogs"])? {
            for record in list(&scope["logRecords"])? {
                check_attributes(record)?;
                record["timeUnixNano"]
                    .as_str()
                    .ok_or("a time that is no string")?
                    .parse::<u64>()?;
                require(record["severityNumber"].is_u64(), "an enum that is no number")?;
                held.keep(
                    record["body"]["stringValue"].as_str().ok_or("no body")?,
                    record.clone(),
                )?;
            }
        }
    }
    Ok(("200 OK", json!({"partialSuccess": {}}).to_string()))
}
