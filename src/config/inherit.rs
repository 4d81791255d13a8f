//! `inherits`: finds a declaration's parents, in its file, beside it or in the store.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::inherit_merge::merge;
use super::keys::{self, Field};
use super::values::quoted;
use super::yaml::{self, Node, Place, Value};
use super::{FILE_NAME, WorkspaceConfig};
use crate::error::Result;
use crate::path::RawPath;

const MAX_GENERATIONS: usize = 32;
const MAX_SIBLINGS: usize = 1000;

/// Where a stored configuration came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// Absolute.
    pub file: RawPath,
    /// Its name in that file, which the command line may have replaced.
    pub name: Option<String>,
    /// Nearest first.
    pub parents: Vec<Parent>,
    /// The keys with those of its parents merged in, as YAML. A child inherits this.
    pub declaration: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parent {
    pub name: String,
    /// None for a workspace in the store.
    pub file: Option<RawPath>,
}

/// Finds the configuration of a workspace in the store, by its name or id.
pub type Stored<'a> = &'a dyn Fn(&str) -> Result<Option<WorkspaceConfig>>;

/// The places where one file's parents are looked for.
pub struct Elders<'a> {
    stored: Stored<'a>,
    /// Those of the last reading. A file that appears later cannot take the place of one.
    known: Vec<Parent>,
    /// The declarations of each file that has been read.
    files: BTreeMap<PathBuf, Result<Vec<Node>>>,
    siblings: Option<Vec<PathBuf>>,
}

impl<'a> Elders<'a> {
    pub fn new(stored: Stored<'a>, known: &[Parent]) -> Self {
        Self { stored, known: known.to_vec(), files: BTreeMap::new(), siblings: None }
    }

    fn declared(&mut self, name: &str, files: &[PathBuf]) -> Vec<(Node, Option<PathBuf>)> {
        let mut found = Vec::new();
        for file in files {
            let all = self.files.entry(file.clone()).or_insert_with(|| declarations(file));
            let named = all.iter().flatten().filter(|node| name_of(node) == Some(name));
            found.extend(named.map(|node| (node.clone(), Some(file.clone()))));
        }
        found
    }
}

pub struct Heir {
    /// Without `inherits` and `overrides`.
    pub node: Node,
    pub parents: Vec<Parent>,
}

/// The declaration at `field` of `file`, with all that it inherits.
pub fn resolve(field: Field, file: &Path, elders: &mut Elders) -> Result<Heir> {
    let node = Node { place: field.place.clone(), value: field.value.clone() };
    let mut parents = Vec::new();
    let own = name_of(&node).map(|name| Parent { name: name.into(), file: Some(absolute(file)) });
    parents.extend(own.clone());
    let node = with_parents(node, file, elders, &mut parents)?;
    Ok(Heir { node, parents: parents.split_off(usize::from(own.is_some())) })
}

fn with_parents(
    mut node: Node,
    file: &Path,
    elders: &mut Elders,
    line: &mut Vec<Parent>,
) -> Result<Node> {
    Field::new("workspace", &node).section(&keys::WORKSPACE)?;
    let (inherits, overrides) = (node.take("inherits"), node.take("overrides"));
    let Some(inherits) = inherits else {
        return overrides.map_or(Ok(node), |overrides| {
            let error = overrides.place.error("`overrides` has no parent to override");
            Err(error.hint("add `inherits`, or move its keys up a level"))
        });
    };
    let (name, place) = (Field::new("inherits", &inherits).text()?, &inherits.place);
    let (mut parent, parent_file) = find(name, file, elders, place)?;
    let found = Parent { name: name.to_owned(), file: parent_file.as_deref().map(absolute) };
    let is_cycle = line.contains(&found);
    line.push(found);
    if is_cycle {
        let names = Vec::from_iter(line.iter().map(|parent| quoted(&parent.name)));
        let cause = format!("the parents form a cycle: {}", names.join(" inherits "));
        return Err(place.error(cause).hint("remove one `inherits`"));
    } else if line.len() > MAX_GENERATIONS {
        let cause = format!("there are more than {MAX_GENERATIONS} generations of parents");
        return Err(place.error(cause).hint("join some of them"));
    }
    match &parent_file {
        Some(parent_file) => {
            parent = with_parents(parent, parent_file, elders, line)?;
            if parent_file.ends_with(FILE_NAME) && !has_root(&parent) {
                parent.set("root", ".");
            }
        }
        // A directory's own file is about that directory.
        None if file.ends_with(FILE_NAME) => remove_root(&mut parent),
        None => {}
    }
    drop((parent.take("name"), parent.take("id")));
    parent.mark_inherited();
    for layer in [node].into_iter().chain(overrides) {
        let keys = Field::new("overrides", &layer).section(&keys::WORKSPACE)?;
        if let Some(field) = keys.get("inherits").or(keys.get("overrides")) {
            let error = field.place.error(format!("`{}` cannot be overridden", field.key));
            return Err(error.hint("it belongs directly under a workspace"));
        } else if has_root(&layer) {
            remove_root(&mut parent);
        }
        parent = merge(parent, layer)?;
    }
    Ok(parent)
}

/// The parent's declaration, and its file unless it is in the store.
fn find(
    name: &str,
    file: &Path,
    elders: &mut Elders,
    place: &Place,
) -> Result<(Node, Option<PathBuf>)> {
    let known = elders.known.iter().find(|parent| parent.name == name);
    let known_file = known.map(|known| known.file.as_ref().map(|file| file.as_path().to_owned()));
    let mut found = elders.declared(name, &[file.to_owned()]);
    if found.is_empty() {
        let others = match (known_file.clone(), &elders.siblings) {
            (Some(known), _) => Vec::from_iter(known),
            (None, Some(siblings)) => siblings.clone(),
            (None, None) => elders.siblings.insert(siblings(file, place)?).clone(),
        };
        found = elders.declared(name, &others);
    }
    let known_file = known_file.flatten();
    if let [(one, _), (other, _), ..] = &found[..] {
        let (name, one, other) = (quoted(name), &one.place, &other.place);
        let cause = format!("the parent {name} is ambiguous: it is in {one} and in {other}");
        return Err(place.error(cause).hint("rename one of them"));
    } else if let Some(found) = found.pop() {
        return Ok(found);
    } else if known_file.is_none()
        && let Some(stored) = (elders.stored)(name)?
    {
        return Ok((stored_declaration(&stored)?, None));
    }
    let unreadable = elders.files.values().find_map(|read| read.as_ref().err());
    let hint = match (unreadable, known_file.as_ref().map(RawPath::from)) {
        (Some(error), _) => {
            format!("it may be in a file that could not be read ({})", error.cause())
        }
        (None, Some(file)) => format!("declare it again in {file}"),
        (None, None) => "declare it in this file or one beside it, or create it first".to_owned(),
    };
    let error = place.error(format!("there is no parent named {}", quoted(name)));
    Err(error.hint(hint).detail("key", "inherits"))
}

fn stored_declaration(stored: &WorkspaceConfig) -> Result<Node> {
    let Source { file, declaration, .. } = stored.source.clone().unwrap_or_default();
    // Its relative paths start where they did.
    let file = RawPath([&file[..], b" (as stored)"].concat());
    let text = if declaration.is_empty() { "{}" } else { &declaration };
    let mut node = yaml::parse(text, file.as_path())?;
    remove_root(&mut node);
    if let Some(root) = &stored.root {
        node.set("root", &root.as_path().to_string_lossy());
    }
    Ok(node)
}

fn siblings(file: &Path, place: &Place) -> Result<Vec<PathBuf>> {
    let file = absolute(file);
    let entries = fs::read_dir(file.as_path().parent().unwrap_or(Path::new("/")));
    let paths = entries.into_iter().flatten().flatten().map(|entry| entry.path());
    let is_yaml = |path: &PathBuf| {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        (extension == "yaml" || extension == "yml") && path.is_file() && path != file.as_path()
    };
    let mut found = Vec::from_iter(paths.filter(is_yaml).take(MAX_SIBLINGS + 1));
    if found.len() > MAX_SIBLINGS {
        let cause =
            format!("more than {MAX_SIBLINGS} YAML files beside this one could hold its parent");
        return Err(place.error(cause).hint("declare the parent in this file"));
    }
    // A symlink to another of them declares nothing new.
    found.sort_by_cached_key(|path| (path.canonicalize().ok(), path.is_symlink()));
    found.dedup_by_key(|path| path.canonicalize().ok());
    Ok(found)
}

/// None in a YAML file that is about something else.
fn declarations(file: &Path) -> Result<Vec<Node>> {
    let mut top = yaml::read(file)?;
    Ok(match (top.take("workspace"), top.take("workspaces")) {
        (Some(one), _) => vec![one],
        (_, Some(Node { value: Value::List(all), .. })) => all,
        _ => Vec::new(),
    })
}

fn name_of(declaration: &Node) -> Option<&str> {
    declaration.get("name").or(declaration.get("id"))?.text()
}

fn has_root(declaration: &Node) -> bool {
    declaration.get("root").or(declaration.get("physical").and_then(|p| p.get("root"))).is_some()
}

fn remove_root(declaration: &mut Node) {
    declaration.take("root");
    declaration.get_mut("physical").map(|physical| physical.take("root"));
}

/// With its directory free of symlinks, as roots are.
pub fn absolute(file: &Path) -> RawPath {
    let file = std::path::absolute(file).unwrap_or(file.to_owned());
    let real = file.parent().and_then(|dir| Some(dir.canonicalize().ok()?.join(file.file_name()?)));
    RawPath::from(&real.unwrap_or(file))
}
