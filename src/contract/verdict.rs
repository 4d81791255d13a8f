//! A check's verdict, and its forms for the record and for errors.

use super::Checked;
use crate::api::{Colour, Finding, Verdict};
use crate::audit::{Field, Payload};
use crate::config::{Contract, WorkspaceConfig};
use crate::error::{Error, Reason};
use crate::reference::snapshot_id;
use crate::sha256::Sha256;
use crate::store::Seq;

pub fn verdict<'a>(
    config: &WorkspaceConfig,
    results: impl IntoIterator<Item = &'a Checked>,
) -> Verdict {
    let mut verdict = Verdict {
        workspace: config.name.clone(),
        version: config.version.clone(),
        contract: config.contract.digest(),
        item_paths: config.contract.item_paths(),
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
}
