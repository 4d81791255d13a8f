//! The file that `wardfs init` writes.

use std::path::Path;

use super::values::name_after;

/// A commented `wardfs.yaml` for `dir`. It leaves every default as it is, but for the items of two
/// lists, which are given as lines of YAML.
pub fn template(dir: &Path, hidden: &str, toolchains: &str) -> String {
    let name = name_after(dir.canonicalize().as_deref().unwrap_or(dir));
    let line = |line: &str| match line
        .trim_start()
        .strip_prefix("# ")
        .and_then(|it| it.split_once(": "))
    {
        Some(("hidden", _)) if !hidden.is_empty() => format!("    hidden:\n{hidden}"),
        Some(("required-toolchains", _)) if !toolchains.is_empty() => {
            format!("  required-toolchains:\n{toolchains}")
        }
        _ => line.replace("{name}", &name) + "\n",
    };
    include_str!("template.yaml").lines().map(line).collect()
}
