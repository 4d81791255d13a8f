//! The files in `contracts/`.

use std::fs;

use crate::harness::Sandbox;

const CONTRACTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/contracts");

#[test]
fn every_example_is_green_and_runs_its_agent() {
    let sandbox = Sandbox::new();
    let script = format!(
        r#"cp -r '{CONTRACTS}/.' .; wardfs check --dry-run *.yaml > /dev/null
        for file in *.yaml; do
            name=$(sed -n 's/^  name: //p' "$file"); wardfs create -c "$file" > /dev/null
            wardfs -w "$name" run $(grep -q planner: "$file" && echo --agent planner) -- python3 search.py view
        done | uniq -c"#
    );
    assert_eq!(sandbox.sh_in(&sandbox.root, &script).trim(), "6 views");
}

#[test]
fn the_published_schema_is_current() {
    let published = fs::read_to_string(format!("{CONTRACTS}/wardfs.schema.json")).unwrap();
    assert!(
        published == Sandbox::new().run(&["schema"]),
        "run `wardfs schema > contracts/wardfs.schema.json`"
    );
}

/// With the system's Python, whose packages `scripts/test` installs.
#[test]
fn the_schema_accepts_the_examples_and_refuses_mistakes() {
    let sandbox = Sandbox::new();
    sandbox.run(&["init"]);
    let script = format!(
        r#"/usr/bin/python3 - '{CONTRACTS}'/*.yaml wardfs.yaml <<'PYTHON'
import json, sys, jsonschema, yaml
schema = json.load(open('{CONTRACTS}/wardfs.schema.json'))
jsonschema.Draft7Validator.check_schema(schema)
validator = jsonschema.Draft7Validator(schema)
for name in sys.argv[1:]:
    validator.validate(yaml.safe_load(open(name)))
validator.validate(yaml.safe_load('workspace: {{on_drift: warn, view: {{read-only: [a]}}}}'))
for keys in ['veiw: {{}}', 'on-drift: shrug', 'required-indexes: [{{path: a, min-entries: many}}]',
             'env-pinning: [{{key: K, value: v}}]', 'agents: {{a: {{limits: {{max_filez: 1}}}}}}']:
    assert not validator.is_valid(yaml.safe_load('workspace: {{' + keys + '}}')), keys
PYTHON"#
    );
    sandbox.sh_in(&sandbox.root, &script);
}
