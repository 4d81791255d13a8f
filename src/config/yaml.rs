//! Reads a YAML file into a tree whose nodes know their line and keep their spelling.

use std::convert::Infallible;
use std::fmt::{self, Display};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::rc::Rc;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::ExternalMessageSource::Parser;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind::RecursionLimitExceeded;
use serde_saphyr::{MessageFormatter, Spanned, Tagged, UserMessageFormatter};

use super::values::quoted;
use crate::error::{Context, Error, Reason, Result};
use crate::path::{Printable, RawPath};

const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 16;
/// This and the next count an alias as what it stands for.
const MAX_NODES: usize = 50_000;
const MAX_TEXT_BYTES: usize = 4 << 20;

const QUOTE_PATTERNS: &str = "put quotes around a text that starts with `!`, `*`, `[`, `{` or `>`";

/// A line of a file.
#[derive(Clone, Debug)]
pub struct Place {
    file: Rc<RawPath>,
    pub line: u64,
    /// Whether what is here was written for a parent.
    pub is_inherited: bool,
}

impl Place {
    pub fn error(&self, cause: impl Into<String>) -> Error {
        self.mark(Error::new(Reason::BadConfig, cause))
    }

    /// Where the file's relative paths start.
    pub fn dir(&self) -> &Path {
        let parent = self.file.as_path().parent();
        parent.filter(|dir| *dir != Path::new("")).unwrap_or(Path::new("."))
    }

    /// Says that the error arose here.
    pub fn mark(&self, error: Error) -> Error {
        let error = error.detail("file", self.file.encoded()).detail("line", self.line);
        let Err(error) = Err::<Infallible, _>(error).context(|| self);
        error
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.file, self.line)
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub place: Place,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    /// With its spelling, since `~` is also the home directory.
    Null(String),
    /// Any other scalar, as written: `1.10` is not `1.1`.
    Text(String),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

pub fn read(path: &Path) -> Result<Node> {
    let file = RawPath::from(path);
    let refuse = |problem: &dyn Display, hint| {
        let cause = format!("cannot read {file}: {problem}");
        Error::new(Reason::BadConfig, cause).hint(hint).detail("file", file.encoded())
    };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| refuse(&error, "name a configuration file; `wardfs init` writes one"))?;
    if bytes.len() > MAX_FILE_BYTES {
        let problem = format!("it is larger than {MAX_FILE_BYTES} bytes");
        return Err(refuse(&problem, "split it into several files"));
    }
    let text = str::from_utf8(&bytes).map_err(|error| refuse(&error, "save it as UTF-8"))?;
    parse(text, path)
}

/// `path` names the text in errors.
pub fn parse(text: &str, path: &Path) -> Result<Node> {
    let file = Rc::new(RawPath::from(path));
    let text = text.trim_start_matches('\u{FEFF}');
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_total_scalar_bytes: MAX_TEXT_BYTES,
            enforce_alias_anchor_ratio: false,
        },
        emit_comments: false,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::PassThrough,
    };
    let raw = serde_saphyr::from_str_with_options(text, options);
    build(raw.map_err(|error| explain(&error, text, &file))?, text, &file)
}

fn explain(error: &serde_saphyr::Error, text: &str, file: &Rc<RawPath>) -> Error {
    use serde_saphyr::Error::{DuplicateMappingKey, MultipleDocuments};
    let line = error.location().map_or(1, |location| location.line().max(1));
    let place = Place { file: file.clone(), line, is_inherited: false };
    let too_much = |cause| place.error(cause).hint("simplify the file, or split it into several");
    match (error.budget_breach(), error.original_error()) {
        _ if is_too_deep(error) => too_much(format!("nested more than {MAX_DEPTH} levels deep")),
        (Some(_), _) => too_much(format!(
            "more than {MAX_NODES} keys and values or {MAX_TEXT_BYTES} bytes, with aliases expanded"
        )),
        (_, DuplicateMappingKey { key, .. }) => {
            let key = key.as_deref().map_or("a key".into(), quoted);
            place.error(format!("{key} is given twice")).hint("keep one of them")
        }
        (_, MultipleDocuments { .. }) => place
            .error("a second YAML document starts here")
            .hint("list several workspaces under `workspaces:`"),
        (_, error) => {
            let message = UserMessageFormatter.format_message(error);
            place
                .error(format!("not valid YAML: {}", Printable(message.as_bytes())))
                .hint(syntax_hint(text, line))
        }
    }
}

/// Text pasted from a web page or a chat has faults that the parser meets only a line later.
fn syntax_hint(text: &str, line: u64) -> String {
    let mut suspects = (1..=line).zip(text.lines()).skip(line.saturating_sub(2) as usize);
    let pasted = suspects.find_map(|(number, line)| match line {
        _ if line.starts_with("```") => Some(format!("remove the Markdown fence on line {number}")),
        _ if line.contains('\u{A0}') => {
            Some(format!("replace the no-break space on line {number} with a plain one"))
        }
        _ => None,
    });
    pasted.unwrap_or_else(|| format!("check the indentation, and {QUOTE_PATTERNS}"))
}

/// The scanner looks ahead through brackets, so its own limit may be met before the budget's.
fn is_too_deep(error: &serde_saphyr::Error) -> bool {
    match error.original_error() {
        serde_saphyr::Error::ExternalMessage { source, .. } => {
            matches!(&**source, Parser(scan) if *scan.kind() == RecursionLimitExceeded)
        }
        _ => matches!(error.budget_breach(), Some(BudgetBreach::Depth { .. })),
    }
}

fn build(Tagged(raw, tag): RawNode, source: &str, file: &Rc<RawPath>) -> Result<Node> {
    let place = Place { file: file.clone(), line: raw.defined.line().max(1), is_inherited: false };
    // Left alone, an unquoted exception such as `!.env` would vanish.
    if let Some(tag) = tag.filter(|tag| tag.starts_with('!') && tag != "!!str") {
        return Err(place
            .error(format!("YAML reads {} as a tag", quoted(&tag)))
            .hint(QUOTE_PATTERNS));
    }
    let span = raw.defined.span();
    let spelling = || {
        let start = span.byte_offset()? as usize;
        Some(source.get(start..start + span.byte_len()? as usize)?.to_owned())
    };
    let child = |raw| build(raw, source, file);
    let value = match raw.value {
        Raw::Null => Value::Null(spelling().unwrap_or_default()),
        Raw::Typed => Value::Text(spelling().unwrap_or_default()),
        Raw::Text(text) => Value::Text(text),
        Raw::List(items) => Value::List(items.into_iter().map(child).collect::<Result<_>>()?),
        Raw::Map(entries) => {
            let entries = entries.into_iter().map(|(key, value)| Ok((child(key)?, child(value)?)));
            Value::Map(entries.collect::<Result<_>>()?)
        }
    };
    Ok(Node { place, value })
}

type RawNode = Tagged<Spanned<Raw>>;

enum Raw {
    Null,
    /// A number or a boolean, whose spelling only the source has.
    Typed,
    Text(String),
    List(Vec<RawNode>),
    Map(Vec<(RawNode, RawNode)>),
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RawVisitor)
    }
}

struct RawVisitor;

macro_rules! visit_typed {
    ($($method:ident: $type:ty),*) => {
        $(fn $method<E>(self, _: $type) -> Result<Raw, E> {
            Ok(Raw::Typed)
        })*
    };
}

impl<'de> Visitor<'de> for RawVisitor {
    type Value = Raw;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a list or a map")
    }

    visit_typed!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_unit<E>(self) -> Result<Raw, E> {
        Ok(Raw::Null)
    }

    fn visit_str<E>(self, text: &str) -> Result<Raw, E> {
        Ok(Raw::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| seq.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Raw::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Raw::Map)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn faults_of_pasted_text_are_named() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (text, hint) in [
            ("```yaml\nworkspace:\n  name: a\n```\n", "Markdown fence on line 1"),
            ("workspace:\n  name:\u{A0}a\n  agent: b\n", "no-break space on line 2"),
            ("workspace:\n  name: a\n   agent: b\n", "check the indentation"),
        ] {
            std::fs::write(&file, text).unwrap();
            let error = super::read(file.path()).unwrap_err();
            assert!(error.to_string().contains(hint), "{error}");
        }
    }
}
