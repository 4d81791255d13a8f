//! File names as a patch spells them.

use crate::path::steers_terminal;

/// The name as it is if that is safe, else in C's quotes. Other scripts stay readable, as they
/// do with git's `core.quotePath` off.
pub fn quote(prefix: &str, path: &[u8]) -> String {
    let octal = |byte: &u8| format!("\\{byte:03o}");
    let mut name = String::new();
    for chunk in path.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '"' | '\\' | '\t' | '\n' | '\r' => name.extend(c.escape_default()),
                _ if steers_terminal(c) => name.extend(c.to_string().as_bytes().iter().map(octal)),
                _ => name.push(c),
            }
        }
        name.extend(chunk.invalid().iter().map(octal));
    }
    if name.as_bytes() == path { format!("{prefix}{name}") } else { format!("\"{prefix}{name}\"") }
}

/// What follows `---` or `+++`. A tab marks the end of a name that has spaces.
pub fn label(prefix: &str, path: Option<&[u8]>) -> String {
    match path {
        None => "/dev/null".into(),
        Some(path) if path.contains(&b' ') => quote(prefix, path) + "\t",
        Some(path) => quote(prefix, path),
    }
}
