//! Reads each kind of item in a contract.

use std::time::Duration;

use super::SandboxMode;
use super::contract::*;
use super::contract_paths::without_dots;
use super::keys::{self, Field, Keys, Section};
use super::schema::from_text;
use super::values::{check_name, parse_duration, parse_size};
use super::version::VersionRange;
use super::yaml::Value;
use crate::error::Result;
use crate::path::RawPath;

const MAX_WAIT: Duration = Duration::from_hours(1);

/// Gives an item's name, and what it needs.
pub type Reader = fn(&Entry) -> Result<(String, Need)>;

/// Each list, the keys of its items, the key that a lone text stands for, and its reader.
pub const LISTS: [(&str, &Keys, Option<&str>, Reader); 6] = [
    ("host", &keys::HOST, None, host),
    ("required_files", &keys::FILE, Some("path"), file),
    ("required_indexes", &keys::INDEX, Some("path"), index),
    ("cache_policy", &keys::CACHE, Some("name"), cache),
    ("env_pinning", &keys::PIN, None, pin),
    ("required_toolchains", &keys::TOOLCHAIN, Some("name"), toolchain),
];

pub struct Entry<'a> {
    pub field: Field<'a>,
    pub keys: Section<'a>,
}

impl Entry<'_> {
    pub fn item(&self, (name, need): (String, Need), allow_symlink: bool) -> Result<Item> {
        let name = self.keys.read("name", text)?.unwrap_or(name);
        let list = self.field.key;
        let tiers = [("required", false), ("optional", true)];
        Ok(Item {
            key: if name.is_empty() { list.to_owned() } else { format!("{list}[{name}]") },
            is_optional: self.keys.read("tier", |field| field.choice(&tiers))?.unwrap_or(false),
            allow_symlink: self.keys.read("allow_symlink", Field::flag)?.unwrap_or(allow_symlink),
            health: self.keys.read("health", |field| health(field, &need))?,
            rebuild: self.keys.read("rebuild", text)?,
            need,
        })
    }

    fn required<T>(&self, key: &str, read: fn(Field) -> Result<T>) -> Result<T> {
        self.keys.read(key, read)?.ok_or_else(|| {
            let cause = format!("an item of `{}` has no `{key}`", self.field.key);
            self.field.place.error(cause).hint("add it").detail("key", key)
        })
    }

    /// The path, and the name that it gives an item.
    fn named_path(&self) -> Result<(String, RawPath)> {
        let path = self.required("path", path)?;
        let plain = without_dots(path.as_path()).map_or(path.clone(), |plain| (&plain).into());
        Ok((plain.to_string(), path))
    }

    fn refuse(&self, key: &str, cause: &str, hint: &str) -> Result<()> {
        self.keys.get(key).map_or(Ok(()), |field| Err(field.place.error(cause).hint(hint)))
    }
}

fn index(entry: &Entry) -> Result<(String, Need)> {
    let (name, path) = entry.named_path()?;
    let version = entry.keys.read("version", |field| {
        let range = |text: &str| VersionRange::has_operator(text).then(|| text.parse()).transpose();
        from_text::<Option<VersionRange>>(field, range).and_then(|_| text(field))
    })?;
    if version.is_none() {
        entry.refuse(
            "version_file",
            "`version-file` has no `version` to match",
            "add `version`",
        )?;
    }
    let default_file = || version.as_ref().map(|_| path.join(b"VERSION"));
    let index = Index {
        min_entries: entry.keys.read("min_entries", |field| field.number(0..=u64::MAX))?,
        count: entry.keys.read("count", count)?.unwrap_or(Count::Files),
        version_file: entry.keys.read("version_file", self::path)?.or_else(default_file),
        version,
        path,
    };
    Ok((name, Need::Index(index)))
}

fn count(field: Field) -> Result<Count> {
    let text = field.text()?;
    let (how, table) = text.split_once(':').unwrap_or((text, ""));
    match (how.to_lowercase().as_str(), table.trim()) {
        ("files", "") => Ok(Count::Files),
        ("lines", "") => Ok(Count::Lines),
        ("sqlite", table) if !table.is_empty() => Ok(Count::Rows(table.to_owned())),
        _ => Err(field.wrong("`files`, `lines` or `sqlite:TABLE`")),
    }
}

fn toolchain(entry: &Entry) -> Result<(String, Need)> {
    let name = entry.required("name", text)?;
    let binaries = entry.keys.read("binaries", texts)?.filter(|all| !all.is_empty());
    let toolchain = Toolchain {
        binaries: binaries.unwrap_or_else(|| vec![name.clone()]),
        version: entry.keys.read("version", |field| from_text(field, str::parse))?,
        version_command: entry.keys.read("version_command", text)?,
    };
    Ok((name, Need::Toolchain(toolchain)))
}

/// No error here repeats a value, which may be the secret itself.
fn pin(entry: &Entry) -> Result<(String, Need)> {
    entry.keys.get("value").map_or(Ok(()), |value| Err(inline(value)))?;
    let key = entry.required("key", |field| match field.text()? {
        key if is_variable(key) => Ok(key.to_owned()),
        _ => Err(inline(field)),
    })?;
    let source = entry.required("source", |field| {
        let text = field.text()?;
        let is_name = |name| check_name("store", name).is_ok();
        match (text.strip_prefix("file:"), text.split_once('/')) {
            _ if text.eq_ignore_ascii_case("env") => Ok(SecretSource::Env),
            (Some(path), _) => Ok(SecretSource::File(path.trim().into())),
            (_, Some((store, profile))) if is_name(store) && is_name(profile) => {
                Ok(SecretSource::Profile(text.to_owned()))
            }
            _ => Err(inline(field)),
        }
    })?;
    Ok((key.clone(), Need::Pin(Pin { key, source })))
}

fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub fn inline(field: Field) -> crate::Error {
    let cause = "`env-pinning` takes a variable's name and its source, never an inline value";
    let hint = "write `key: NAME`, and as its `source` `env`, `file:PATH` or `STORE/PROFILE`";
    field.place.error(cause).hint(hint).detail("key", field.key)
}

fn cache(entry: &Entry) -> Result<(String, Need)> {
    let (name, path) = match entry.keys.get("path") {
        Some(_) => entry.named_path()?,
        None => {
            let name = entry.required("name", text)?;
            (name.clone(), RawPath::from(&format!("var/cache/{name}")))
        }
    };
    let lives = [("cross-session", false), ("session", true)];
    let is_per_session = entry.keys.read("persistence", |f| f.choice(&lives))?.unwrap_or(false);
    if is_per_session {
        let cause =
            "a `session` cache is emptied before each task, so `min-free-blocks` cannot hold";
        entry.refuse("min_free_blocks", cause, "remove it, or use `persistence: cross-session`")?;
    }
    let min_files = entry.keys.read("min_free_blocks", |f| f.number(0..=u64::MAX))?.unwrap_or(0);
    let max_size = entry.keys.read("max_size", size)?;
    Ok((name, Need::Cache(Cache { path, min_files, max_size, is_per_session })))
}

fn file(entry: &Entry) -> Result<(String, Need)> {
    use FileKind::*;
    let (name, path) = entry.named_path()?;
    let kinds = [
        ("file", File),
        ("directory", Directory),
        ("dir", Directory),
        ("symlink", Symlink),
        ("socket", Socket),
        ("fifo", Fifo),
        ("device", Device),
    ];
    let digest = |field: Field| match field.text()?.trim_start_matches("sha256:") {
        hex if hex.len() == 64 && hex::decode(hex).is_ok() => Ok(hex.to_lowercase()),
        _ => Err(field.wrong("the 64 hex digits that `sha256sum` prints")),
    };
    let file = RequiredFile {
        path,
        kind: entry.keys.read("type", |field| field.choice(&kinds))?,
        min_size: entry.keys.read("min_size", size)?,
        sha256: entry.keys.read("sha256", digest)?,
        writable: entry.keys.read("writable", Field::flag)?,
    };
    Ok((name, Need::File(file)))
}

fn host(entry: &Entry) -> Result<(String, Need)> {
    let host = Host {
        os: entry.keys.read("os", texts)?.unwrap_or_default(),
        arch: entry.keys.read("arch", texts)?.unwrap_or_default(),
        container: entry.keys.read("container", Field::flag)?,
        virtualenv: entry.keys.read("virtualenv", Field::flag)?,
        sandbox: entry.keys.read("sandbox", |field| field.choice(&SandboxMode::NAMED))?,
        min_tmp_space: entry.keys.read("min_tmp_space", size)?,
    };
    Ok((String::new(), Need::Host(host)))
}

fn health(field: Field, need: &Need) -> Result<Health> {
    let keys = field.section(&keys::HEALTH)?;
    let url = |field: Field| match field.text()? {
        url if url.starts_with("http://") || url.starts_with("https://") => Ok(url.to_owned()),
        _ => Err(field.wrong("a URL that starts with `http://` or `https://`")),
    };
    let probes = [
        keys.read("mountpoint", Field::flag)?.and_then(|is| is.then_some(Probe::Mountpoint)),
        keys.read("command", text)?.map(Probe::Command),
        keys.read("url", url)?.map(Probe::Url),
    ];
    let mut probes = probes.into_iter().flatten();
    match (probes.next(), probes.next()) {
        (Some(Probe::Mountpoint), None) if need.path().is_none() => {
            let error = field.place.error("`mountpoint` needs an item with a `path`");
            Err(error.hint("put it under `required-files`"))
        }
        (Some(probe), None) => {
            Ok(Health { probe, timeout: keys.read("timeout", wait)?.unwrap_or(DEFAULT_TIMEOUT) })
        }
        _ => Err(field
            .place
            .error("`health` takes exactly one probe")
            .hint("give `mountpoint: true`, a `command` or a `url`")),
    }
}

/// A list, of which a lone item needs no `- `.
pub fn one_or_more(field: Field) -> Result<Vec<Field>> {
    match field.value {
        Value::Map(_) | Value::Text(_) => Ok(vec![field]),
        _ => Ok(field.list()?.collect()),
    }
}

pub fn text(field: Field) -> Result<String> {
    let text = field.text()?;
    if text.contains('\0') { Err(field.wrong("text without NUL")) } else { Ok(text.to_owned()) }
}

fn texts(field: Field) -> Result<Vec<String>> {
    one_or_more(field)?.into_iter().map(text).collect()
}

fn path(field: Field) -> Result<RawPath> {
    field.path().map(RawPath::from)
}

fn size(field: Field) -> Result<u64> {
    from_text(field, parse_size)
}

/// A bare number is seconds.
pub fn wait(field: Field) -> Result<Duration> {
    let seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
    match from_text(field, |text| seconds(text).map_or_else(|| parse_duration(text), Ok))? {
        time if time.is_zero() || time > MAX_WAIT => Err(field.wrong("a time from `1ms` to `1h`")),
        time => Ok(time),
    }
}
