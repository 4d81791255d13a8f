//! Lays a child's keys over its parent's.

use std::path::Path;

use super::keys::Field;
use super::values::quoted;
use super::yaml::{Node, Value};
use super::yaml_edit::same_key;
use crate::error::Result;
use crate::view::pattern::Pattern;

/// A child may add to these lists, and take nothing from them.
const ACCUMULATING: [&str; 2] = ["hidden", "read_only"];
/// What tells the items of a list apart.
const IDENTITIES: [&str; 3] = ["name", "key", "path"];

/// Maps merge, scalars replace, lists merge by their items' identities, and `remove: true` deletes.
pub fn merge(parent: Node, child: Node) -> Result<Node> {
    merge_under("", parent, child)
}

fn merge_under(key: &str, parent: Node, child: Node) -> Result<Node> {
    let place = child.place.clone();
    let value = match (parent.value, child.value) {
        (Value::Map(old), Value::Map(new)) if !is_item_list(key) || key == "host" => {
            Value::Map(merge_maps(key, old, new)?)
        }
        (old @ (Value::Map(_) | Value::List(_)), Value::Null(_)) => old,
        (old, new)
            if is_item_list(key) || matches!((&old, &new), (Value::List(_), Value::List(_))) =>
        {
            let (old, new) = (Node { value: old, ..parent }, Node { value: new, ..child });
            Value::List(merge_lists(key, items(old), items(new))?)
        }
        (_, new) => new,
    };
    Ok(Node { place, value })
}

/// In these, a lone item needs no `- `.
fn is_item_list(key: &str) -> bool {
    let lists = "host required_files required_indexes required_toolchains cache_policy env_pinning";
    lists.split(' ').any(|list| same_key(list, key))
}

fn items(node: Node) -> Vec<Node> {
    match node.value {
        Value::List(items) => items,
        Value::Null(_) => Vec::new(),
        _ => vec![node],
    }
}

type Entries = Vec<(Node, Node)>;

fn merge_maps(under: &str, mut merged: Entries, child: Entries) -> Result<Entries> {
    for (key, mut value) in child {
        let name = key.text().unwrap_or_default();
        // An agent's name is no key: `a-b` and `a_b` are two agents.
        let is_same = |old: &str| if under == "agents" { old == name } else { same_key(old, name) };
        let at = merged.iter().position(|(old, _)| old.text().is_some_and(is_same));
        let old = at.map(|at| merged.remove(at).1);
        // Beside an identity, `remove` is about that one item.
        let is_whole = !is_item_list(name) || identity(&value).is_none();
        if is_whole && asks_removal(&mut value)? {
            check_removal(name, old.as_ref(), &value)?;
            continue;
        }
        let value = match old {
            Some(old) => merge_under(if under == "agents" { "" } else { name }, old, value)?,
            None => value,
        };
        merged.insert(at.unwrap_or(merged.len()), (key, value));
    }
    Ok(merged)
}

fn merge_lists(key: &str, mut merged: Vec<Node>, child: Vec<Node>) -> Result<Vec<Node>> {
    let accumulates = ACCUMULATING.iter().any(|list| same_key(list, key));
    let mut inherited = merged.len();
    for mut item in child {
        let at = merged.iter().take(inherited).position(|old| is_same_item(old, &item));
        if asks_removal(&mut item)? {
            check_removal(key, at.and_then(|at| merged.get(at)), &item)?;
            at.map(|at| merged.remove(at));
            inherited -= 1;
            continue;
        } else if accumulates {
            check_exception(key, &item, merged.iter().take(inherited))?;
        }
        match at {
            // A later pattern has the last word, so one that is repeated counts.
            Some(at) if !accumulates => {
                let old = merged.remove(at);
                merged.insert(at, merge_item(old, item)?);
            }
            _ => merged.push(item),
        }
    }
    Ok(merged)
}

/// A lone text only names an item, so the other side's keys stay.
fn merge_item(old: Node, new: Node) -> Result<Node> {
    if new.text().is_some() { Ok(old) } else { merge(old, new) }
}

fn identity(item: &Node) -> Option<&str> {
    item.text().or_else(|| IDENTITIES.iter().find_map(|key| item.get(key)?.text()))
}

fn is_same_item(old: &Node, new: &Node) -> bool {
    let same = |a: &str, b: &str| {
        Path::new(a.trim_start_matches("./")) == Path::new(b.trim_start_matches("./"))
    };
    let by_key =
        IDENTITIES.iter().find_map(|key| Some(same(old.get(key)?.text()?, new.get(key)?.text()?)));
    by_key.unwrap_or_else(|| match (identity(old), identity(new)) {
        (Some(old), Some(new)) => same(old, new),
        (old, new) => old == new,
    })
}

fn asks_removal(node: &mut Node) -> Result<bool> {
    node.take("remove").map_or(Ok(false), |flag| Field::new("remove", &flag).flag())
}

fn check_removal(key: &str, old: Option<&Node>, request: &Node) -> Result<()> {
    let protects =
        |list: &&str| same_key(list, key) || old.is_some_and(|old| old.get(list).is_some());
    if ACCUMULATING.iter().any(protects) {
        return Err(loosens(request, "removes"));
    } else if old.is_none() {
        let cause =
            format!("the parent has no {} to remove", quoted(identity(request).unwrap_or(key)));
        return Err(request.place.error(cause).hint("spell it as the parent does"));
    }
    Ok(())
}

fn check_exception<'a>(
    key: &str,
    rule: &Node,
    inherited: impl Iterator<Item = &'a Node> + Clone,
) -> Result<()> {
    let pattern = |node: &Node| Pattern::parse(node.text()?).ok();
    let Some(exception) = pattern(rule).filter(|pattern| pattern.negated) else { return Ok(()) };
    if inherited.clone().last().is_some_and(|last| last.text() == rule.text()) {
        return Ok(());
    }
    // Nothing shows beneath a hidden directory, so there only a match of the same path lifts.
    let lifts = |old: Pattern| match key {
        _ if old.negated => false,
        "hidden" => old.may_coincide(&exception),
        _ => old.may_touch(&exception.parts),
    };
    if inherited.filter_map(pattern).any(lifts) { Err(loosens(rule, "could lift")) } else { Ok(()) }
}

fn loosens(node: &Node, how: &str) -> crate::Error {
    let cause =
        format!("this {how} a parent's hidden or read-only rule, and those only accumulate");
    node.place.error(cause).hint("change the parent instead")
}
