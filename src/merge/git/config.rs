//! The few settings of a repository that wardfs needs. No include is followed.

use super::dir::{Dir, lines};
use crate::error::Result;

/// What `git init` writes and no program can come of.
const INERT: [&str; 8] = [
    "core.repositoryformatversion",
    "core.filemode",
    "core.bare",
    "core.logallrefupdates",
    "core.ignorecase",
    "core.symlinks",
    "extensions.objectformat",
    "extensions.refstorage",
];

/// Each key is `section.name` in lower case; a subsection is left out.
pub struct Config(Vec<(String, Vec<u8>)>);

impl Config {
    pub fn read(git_dir: &mut Dir, name: &[u8]) -> Result<Self> {
        Ok(Self::parse(&git_dir.read(name)?.unwrap_or_default()))
    }

    fn parse(text: &[u8]) -> Self {
        let (mut section, mut settings) = (String::new(), Vec::new());
        let word = |text: &[u8]| {
            let letters = text.iter().take_while(|c| c.is_ascii_alphanumeric() || **c == b'-');
            String::from_iter(letters.map(|c| char::from(c.to_ascii_lowercase())))
        };
        for mut line in lines(text.trim_prefix(b"\xEF\xBB\xBF")) {
            if let Some(header) = line.trim_ascii().strip_prefix(b"[") {
                section = word(header);
                line = header.splitn(2, |&byte| byte == b']').nth(1).unwrap_or_default();
            }
            let name = word(line.trim_ascii());
            if !name.is_empty() {
                let value = line.splitn(2, |&byte| byte == b'=').nth(1).unwrap_or(b"true");
                settings.push((format!("{section}.{name}"), unquote(value)));
            }
        }
        Self(settings)
    }

    pub fn values(&self, key: &str) -> impl Iterator<Item = &[u8]> {
        self.0.iter().filter(move |(name, _)| name == key).map(|(_, value)| &value[..])
    }
}

fn unquote(text: &[u8]) -> Vec<u8> {
    let (mut value, mut is_quoted, mut bytes) = (Vec::new(), false, text.trim_ascii().iter());
    while let Some(&byte) = bytes.next() {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'#' | b';' if !is_quoted => break,
            b'\\' => value.extend(bytes.next()),
            _ => value.push(byte),
        }
    }
    value.trim_ascii().to_vec()
}

/// Whether a file has nothing but inert settings, spelled so plainly that git reads them alike.
pub fn is_inert(text: &[u8]) -> bool {
    let is_plain = |line: &[u8]| match line {
        b"[core]" | b"[extensions]" => true,
        _ => line.iter().all(|byte| byte.is_ascii_alphanumeric() || b"\t =".contains(byte)),
    };
    lines(text).all(is_plain)
        && Config::parse(text).0.iter().all(|(key, _)| INERT.contains(&&**key))
}

/// How a repository names its objects and keeps its refs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Format {
    pub sha256: bool,
    pub reftable: bool,
}

impl Format {
    pub fn of(git_dir: &mut Dir) -> Result<Self> {
        let config = Config::read(git_dir, b"config")?;
        let is = |key, value: &[u8]| config.values(key).last() == Some(value);
        Ok(Self {
            sha256: is("extensions.objectformat", b"sha256"),
            reftable: is("extensions.refstorage", b"reftable"),
        })
    }

    /// Bytes in an object's id.
    pub fn id_length(self) -> usize {
        if self.sha256 { 32 } else { 20 }
    }

    /// The least configuration of a repository in this format.
    pub fn config(self) -> String {
        let version = u8::from(self.sha256 || self.reftable);
        let mut text = format!("[core]\n\trepositoryformatversion = {version}\n\tbare = false\n");
        for (is_set, setting) in
            [(self.sha256, "objectformat = sha256"), (self.reftable, "refstorage = reftable")]
        {
            text.extend(is_set.then(|| format!("[extensions]\n\t{setting}\n")));
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_read_as_people_write_them() {
        let text = "\u{FEFF}[Core]\r\n  HooksPath = \"my #hooks\" ; why\r\n# hookspath = no\n\
            [includeIf \"onbranch:a\"] path=../more\n";
        let config = Config::parse(text.as_bytes());
        assert_eq!(Vec::from_iter(config.values("core.hookspath")), [b"my #hooks"]);
        assert_eq!(Vec::from_iter(config.values("includeif.path")), [b"../more"]);
    }

    #[test]
    fn only_plain_known_settings_are_inert() {
        assert!(is_inert(Format { sha256: true, reftable: true }.config().as_bytes()));
        for text in ["[core]\n\tpager = x\n", "[core] bare = a \\\n", "[alias]\n\tbare = x\n"] {
            assert!(!is_inert(text.as_bytes()), "{text}");
        }
    }
}
