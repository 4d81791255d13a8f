//! The JSON Schema with which editors complete and check a configuration file.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::tables::{Key, Keys, Shape, TOP, WORKSPACE};

pub fn json_schema() -> Value {
    let mut definitions = Definitions::default();
    let mut schema = definitions.describe(&TOP);
    // YAML reads `1.10` as a number, and wardfs as it is written.
    let text = json!({"anyOf": [{"type": ["string", "number", "boolean"]}, reference("removal")]});
    let removal = json!({"type": "object", "required": ["remove"]});
    definitions.0.extend([("text".into(), text), ("removal".into(), removal)]);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "wardfs configuration".into();
    schema["definitions"] = definitions.0.into();
    schema
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}

/// Each section once, by its table's name.
#[derive(Default)]
struct Definitions(Map<String, Value>);

impl Definitions {
    fn section(&mut self, keys: &Keys) -> Value {
        let name = keys.name.to_lowercase();
        if !self.0.contains_key(&name) {
            self.0.insert(name.clone(), Value::Null);
            let mut schema = self.describe(keys);
            schema["properties"]["remove"] =
                json!({"type": "boolean", "description": "Deletes what is inherited here"});
            self.0.insert(name.clone(), schema);
        }
        reference(&name)
    }

    /// Editors offer a key as the manual spells it, and accept its other spellings.
    fn describe(&mut self, keys: &Keys) -> Value {
        let (mut properties, mut spellings) = (Map::new(), Map::new());
        for Key { name, shape, about } in keys.keys {
            let Some(forms) = self.forms(*shape) else { continue };
            if name.contains(['-', '_']) {
                let pattern = Vec::from_iter(name.split(['-', '_'])).join("[-_]");
                spellings.insert(format!("^{pattern}$"), json!({"anyOf": forms}));
            }
            properties.insert((*name).into(), json!({"anyOf": forms, "description": about}));
        }
        json!({
            "type": ["object", "null"],
            "properties": properties,
            "patternProperties": spellings,
            "additionalProperties": false,
        })
    }

    fn forms(&mut self, shape: Shape) -> Option<Vec<Value>> {
        let list = |item| json!({"type": ["array", "null"], "items": item});
        let (text, removal) = (reference("text"), reference("removal"));
        Some(match shape {
            Shape::Text => vec![text],
            Shape::Flag => vec![json!({"enum": [true, false, "yes", "no", "on", "off"]}), removal],
            Shape::Number => vec![json!({"type": "integer", "minimum": 0}), removal],
            Shape::Choice(words) => {
                let spellings = |word: &&str| [word.replace('_', "-"), word.replace('-', "_")];
                vec![
                    json!({"enum": BTreeSet::from_iter(words.iter().flat_map(spellings))}),
                    removal,
                ]
            }
            Shape::Texts => vec![list(text), removal],
            Shape::OneOrMore => vec![list(text.clone()), text],
            Shape::Section(keys) => vec![self.section(keys)],
            Shape::Named(keys) => {
                vec![
                    json!({"type": ["object", "null"], "additionalProperties": self.section(keys)}),
                    removal,
                ]
            }
            Shape::Items(keys) => {
                let item = json!({"anyOf": [self.section(keys), {"type": "string"}]});
                vec![list(item.clone()), item]
            }
            Shape::Workspace => vec![self.section(&WORKSPACE)],
            Shape::Workspaces => vec![list(self.section(&WORKSPACE))],
            Shape::Refused => return None,
        })
    }
}
