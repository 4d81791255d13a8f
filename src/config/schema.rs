//! What a file declares, checked as far as is possible without looking at any root.

use std::path::Path;

use super::contract_declared::Declared;
use super::inherit::{self, Elders, Heir, Source};
use super::keys::{self, Field, Section};
use super::rules::Rules;
use super::values::{check_name, parse_duration};
use super::yaml::{self, Place};
use super::{Lifecycle, Limits, OnTaskEnd, SandboxConfig, WorkspaceConfig, agents};
use crate::error::{Error, Reason, Result};

pub struct Document {
    /// Whether the file has `workspace:` rather than `workspaces:`.
    pub is_single: bool,
    pub declarations: Vec<Declaration>,
}

pub struct Declaration {
    pub place: Place,
    pub name: Option<String>,
    /// As written.
    pub root: Option<(String, Place)>,
    pub rules: Rules,
    pub contract: Declared,
    /// Complete but for its name, root and contract.
    pub config: WorkspaceConfig,
}

pub fn read(file: &Path, mut elders: Elders) -> Result<Document> {
    let node = yaml::read(file)?;
    let top = Field::new("", &node).section(&keys::TOP)?;
    let (one, many) = (top.get("workspace"), top.get("workspaces"));
    let mut declaration = |field: Field| {
        let Heir { node, parents } = inherit::resolve(field, file, &mut elders)?;
        let mut declared = declaration(Field { value: &node.value, ..field })?;
        let (file, name) = (inherit::absolute(file), declared.name.clone());
        declared.config.source =
            Some(Source { file, name, parents, declaration: node.to_string() });
        Ok(declared)
    };
    let declarations = match Field::either(one, many, "`workspace` and `workspaces`")? {
        Some(field) if one.is_some() => vec![declaration(field)?],
        Some(field) => field.list()?.map(declaration).collect::<Result<_>>()?,
        None => vec![],
    };
    if declarations.is_empty() {
        let hint =
            "add `workspace:`, or a list under `workspaces:`; `wardfs init` writes an example";
        let mut place = node.place.clone();
        place.line = many.map_or(1, |list| list.place.line);
        return Err(place.error("no workspace is declared").hint(hint));
    }
    Ok(Document { is_single: one.is_some(), declarations })
}

fn declaration(field: Field) -> Result<Declaration> {
    let workspace = field.section(&keys::WORKSPACE)?;
    let physical = workspace.section("physical", &keys::PHYSICAL)?;
    let view = workspace.section("view", &keys::VIEW)?;
    let in_memory =
        physical.read("type", |field| field.choice(&[("local", false), ("memory", true)]))?;
    let name = Field::either(workspace.get("name"), workspace.get("id"), "`name` and `id`")?;
    let root =
        Field::either(workspace.get("root"), physical.get("root"), "`root` and `physical.root`")?;
    let mut rules = Rules::read(&view, &workspace)?;
    let config = WorkspaceConfig {
        name: String::new(),
        root: None,
        in_memory: in_memory.unwrap_or_default(),
        version: workspace.read("version", Field::text)?.map(str::to_owned),
        agent: workspace.read("agent", |field| valid_name("agent", field))?,
        exclude: rules.exclude.texts(),
        view: rules.shared.config.clone(),
        tracked_secrets: Default::default(),
        agents: agents::read(&workspace, &mut rules)?,
        sandbox: SandboxConfig::read(&workspace)?,
        limits: Limits::read(&workspace)?,
        lifecycle: lifecycle(&workspace.section("lifecycle", &keys::LIFECYCLE)?)?,
        contract: Default::default(),
        source: None,
    };
    Ok(Declaration {
        place: field.place.clone(),
        name: name.map(|field| valid_name("workspace", field)).transpose()?,
        root: root
            .map(|root| root.path().map(|path| (path.into(), root.place.clone())))
            .transpose()?,
        rules,
        contract: Declared::read(&workspace)?,
        config,
    })
}

fn lifecycle(section: &Section) -> Result<Lifecycle> {
    use OnTaskEnd::*;
    let endings = [
        ("keep", Keep),
        ("apply", Apply),
        ("snapshot", Snapshot),
        ("archive", Archive),
        ("destroy", Destroy),
    ];
    let count = |field: Field| field.number(0..=u32::MAX);
    let interval = |field: Field| field.number(1..=u64::from(u32::MAX));
    let seconds = |field| from_text(field, |text| Ok(parse_duration(text)?.as_secs()));
    Ok(Lifecycle {
        on_task_end: section
            .read("on_task_end", |field| field.choice(&endings))?
            .unwrap_or_default(),
        snapshot_interval: section.read("snapshot_interval", interval)?,
        snapshot_on_tool_call: section.read("snapshot_on_tool_call", Field::flag)?,
        retention_days: section.read("retention_days", count)?,
        keep_last: section.read("keep_last", count)?,
        keep_within_seconds: section.read("keep_within", seconds)?,
    })
}

pub fn valid_name(what: &str, field: Field) -> Result<String> {
    from_text(field, |name| check_name(what, name).map(|()| name.to_owned()))
}

/// Reads a value with a parser that the command line shares, and blames its error on the file.
pub fn from_text<T>(field: Field, parse: impl Fn(&str) -> Result<T>) -> Result<T> {
    parse(field.text()?).map_err(|usage| {
        let error = Error::new(Reason::BadConfig, usage.cause()).detail("key", field.key);
        field.place.mark(error.hint(usage.next_step().unwrap_or("correct it")))
    })
}
