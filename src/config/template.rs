//! The file that `wardfs init` writes.

use std::path::Path;

use super::values::name_after;

/// A commented `wardfs.yaml` for `dir` that leaves every default as it is.
pub fn template(dir: &Path) -> String {
    let name = name_after(dir.canonicalize().as_deref().unwrap_or(dir));
    include_str!("template.yaml").replace("{name}", &name)
}
