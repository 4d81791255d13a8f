//! Holds the modules to the order that `docs/architecture.md` gives them.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use regex::Regex;

const PAGE: &str = include_str!("../docs/architecture.md");

/// From the top down.
fn order() -> Vec<&'static str> {
    let table = PAGE.lines().skip_while(|line| !line.starts_with("| Layer |"));
    let rows = table.take_while(|line| line.starts_with('|'));
    rows.flat_map(|row| row.split('`').skip(1).step_by(2)).collect()
}

/// The first name of each path from the crate's root. A comment may link to anything.
fn named_from_root(source: &str) -> Vec<String> {
    let path = Regex::new(r"//[/!].*|crate::(?:([a-z_]+)|\{([^;]*)\})").unwrap();
    let lists = path.captures_iter(source).filter_map(|found| found.get(1).or(found.get(2)));
    let paths = lists.flat_map(|list| list.as_str().split(','));
    paths.filter_map(|path| path.trim().split("::").next()).map(str::to_owned).collect()
}

#[test]
fn a_module_uses_only_those_beneath_it() {
    let (src, order) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), order());
    let (mut modules, mut upward) = (BTreeSet::new(), BTreeSet::new());
    for entry in ignore::WalkBuilder::new(&src).standard_filters(false).build() {
        let file = entry.unwrap().into_path();
        let shown = file.strip_prefix(&src).unwrap().to_str().unwrap();
        let module = shown.split(['/', '.']).next().unwrap();
        if !shown.ends_with(".rs") || ["lib", "main", "layers"].contains(&module) {
            continue;
        }
        modules.insert(module.to_owned());
        let above = order.split(|other| *other == module).next().unwrap();
        let used = named_from_root(&fs::read_to_string(&file).unwrap());
        let wrong = used.iter().filter(|name| above.contains(&name.as_str()));
        upward.extend(wrong.map(|name| format!("{shown} uses {name}")));
    }
    let listed = BTreeSet::from_iter(order.iter().map(ToString::to_string));
    assert_eq!(listed, modules, "the table of layers must list every module");
    assert!(upward.is_empty(), "move what is needed down: {upward:#?}");
}

#[test]
fn each_form_of_import_is_seen() {
    let source =
        "/// [`crate::doc`]\nuse crate::{a,\n b::c};\nuse crate::d::{e, f};\ncrate::g::h();";
    assert_eq!(named_from_root(source), ["a", "b", "d", "g"]);
}
