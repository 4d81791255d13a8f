//! Keeps from an agent what a contract says of paths that its view hides.

use crate::api::{Finding, Verdict};
use crate::audit::{Field, Payload};
use crate::config::Contract;
use crate::path::RawPath;
use crate::view::View;

const HIDDEN: &str = "hidden";

/// The keys of the items that are about hidden paths. A key such as `required-files[a]` has the path.
pub struct HiddenKeys(Vec<String>);

fn is_hidden(path: &RawPath, view: &View) -> bool {
    path.as_path().is_relative() && !view.shows(path)
}

impl Contract {
    /// Each with its item's key.
    pub fn item_paths(&self) -> Vec<(String, RawPath)> {
        let items = self.items.iter();
        items.filter_map(|item| Some((item.key.clone(), item.need.path()?.clone()))).collect()
    }
}

impl HiddenKeys {
    pub fn among(item_paths: &[(String, RawPath)], view: &View) -> Self {
        let hidden = item_paths.iter().filter(|(_, path)| is_hidden(path, view));
        Self(hidden.map(|(key, _)| key.clone()).collect())
    }

    fn are_in(&self, text: &str) -> bool {
        self.0.iter().any(|key| text.contains(key))
    }

    pub fn censor(&self, text: &mut String) {
        self.0.iter().for_each(|key| *text = text.replace(key, HIDDEN));
    }

    pub fn censor_payload(&self, payload: &mut Payload) {
        for (_, field) in &mut payload.more {
            match field {
                Field::Text(text) => self.censor(text.to_mut()),
                Field::Texts(texts) => texts.iter_mut().for_each(|text| self.censor(text)),
                _ => {}
            }
        }
    }
}

impl Verdict {
    /// Leaves out what is about hidden paths. The status stays true.
    pub fn seen_through(mut self, view: &View) -> Self {
        let keys = HiddenKeys::among(&self.item_paths, view);
        let about_hidden =
            |finding: &mut Finding| finding.path.as_ref().is_some_and(|it| is_hidden(it, view));
        let violations = Vec::from_iter(self.violations.extract_if(.., about_hidden));
        let warnings = Vec::from_iter(self.warnings.extract_if(.., about_hidden));
        self.checked
            .retain(|item| violations.iter().chain(&warnings).all(|finding| finding.item != *item));
        self.restored.retain(|path| !is_hidden(path, view));
        self.drifts.retain(|_| violations.is_empty() && warnings.is_empty());
        for texts in [&mut self.checked, &mut self.rebuilt, &mut self.drifts] {
            texts.retain(|text| !keys.are_in(text));
        }
        self.violations.extend((!violations.is_empty()).then(|| Finding {
            key: HIDDEN.into(),
            item: HIDDEN.into(),
            expected: "the whole contract to hold".into(),
            found: "a violation outside this agent's view".into(),
            fix: "ask the workspace's owner to run `wardfs check`".into(),
            path: None,
        }));
        self
    }
}
