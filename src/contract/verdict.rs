//! A check's verdict, and its forms for the record, for errors and for agents.

use sha2::{Digest, Sha256};

use super::Checked;
use crate::api::{Colour, Finding, Verdict};
use crate::audit::{Field, Payload};
use crate::config::{Class, Contract, WorkspaceConfig};
use crate::error::{Error, Reason};
use crate::path::RawPath;
use crate::reference::snapshot_id;
use crate::store::Seq;
use crate::view::View;

pub fn verdict<'a>(
    config: &WorkspaceConfig,
    results: impl IntoIterator<Item = &'a Checked>,
) -> Verdict {
    let mut verdict = Verdict {
        workspace: config.name.clone(),
        version: config.version.clone(),
        contract: config.contract.digest(),
        ..Verdict::default()
    };
    for result in results {
        verdict.checked.push(result.item.clone());
        verdict.violations.extend_from_slice(&result.violations);
        verdict.warnings.extend_from_slice(&result.warnings);
    }
    verdict.status = if verdict.violations.is_empty() { Colour::Green } else { Colour::Red };
    verdict
}

impl Contract {
    /// Tells contracts apart whose `version` is the same.
    pub fn digest(&self) -> String {
        hex::encode(&Sha256::digest(serde_json::to_vec(self).unwrap_or_default())[..8])
    }
}

impl Verdict {
    /// With a green snapshot, the workspace's paths can be recovered.
    pub fn with_green(mut self, green: Option<Seq>) -> Self {
        self.green = green.map(snapshot_id);
        let is_inside =
            |it: &&mut Finding| it.path.as_ref().is_some_and(|path| path.as_path().is_relative());
        for finding in self.violations.iter_mut().filter(is_inside).filter(|_| green.is_some()) {
            finding.fix += ", or run `wardfs check --recover`";
        }
        self
    }

    /// It has only the findings' keys, since an agent may read it whatever its view.
    pub fn payload(&self, when: &'static str) -> Payload {
        let keys =
            |all: &[Finding]| Field::Texts(all.iter().map(|finding| finding.key.clone()).collect());
        Payload::default()
            .with("when", when)
            .with("status", self.status.to_string())
            .with("contract", self.contract.clone())
            .with_some("version", self.version.clone())
            .with_some("green", self.green.clone())
            .with("checked", Field::Texts(self.checked.clone()))
            .with("violations", keys(&self.violations))
            .with("warnings", keys(&self.warnings))
            .with_some(
                "rebuilt",
                (!self.rebuilt.is_empty()).then(|| Field::Texts(self.rebuilt.clone())),
            )
    }

    /// What was restored or rebuilt, in sentences.
    pub fn mended(&self) -> Vec<String> {
        fn list(start: &str, items: &[impl ToString]) -> Option<String> {
            let items = Vec::from_iter(items.iter().map(ToString::to_string));
            (!items.is_empty()).then(|| format!("{start} {}.", items.join(", ")))
        }
        let lines = [
            list("Restored", &self.restored),
            list("Steps that ran on the damaged state:", &self.damaged_steps),
            list("Rebuilt", &self.rebuilt),
        ];
        lines.into_iter().flatten().collect()
    }

    /// The error for what a red verdict prevents.
    pub fn refusal(&self, cause: String) -> Error {
        let list = |findings| serde_json::to_value(findings).unwrap_or_default();
        (Error::new(Reason::RedContract, cause).detail("status", "red"))
            .detail("violations", list(&self.violations))
            .detail("warnings", list(&self.warnings))
    }

    /// Leaves out what is about hidden paths. The status stays true.
    pub fn seen_through(mut self, view: &View) -> Self {
        let is_hidden = |path: &RawPath| {
            path.as_path().is_relative()
                && [true, false]
                    .iter()
                    .any(|&is_dir| view.standing(path, is_dir).class() == Class::Hidden)
        };
        let about_hidden = |finding: &mut Finding| finding.path.as_ref().is_some_and(is_hidden);
        let violations = Vec::from_iter(self.violations.extract_if(.., about_hidden));
        let warnings = Vec::from_iter(self.warnings.extract_if(.., about_hidden));
        self.checked
            .retain(|item| violations.iter().chain(&warnings).all(|finding| finding.item != *item));
        self.restored.retain(|path| !is_hidden(path));
        self.drifts.retain(|_| violations.is_empty() && warnings.is_empty());
        self.violations.extend((!violations.is_empty()).then(|| Finding {
            key: "hidden".into(),
            item: "hidden".into(),
            expected: "the whole contract to hold".into(),
            found: "a violation outside this agent's view".into(),
            fix: "ask the workspace's owner to run `wardfs check`".into(),
            path: None,
        }));
        self
    }
}
