//! `env-pinning`: finds each pinned value, and sees to it that it is masked from then on.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use parking_lot::Mutex;

use super::locate::Locator;
use super::{Check, Files, Plain, dotenv};
use crate::api::Environment;
use crate::audit::mask_from_now_on;
use crate::config::Contract;
use crate::config::contract::{FileKind, Need, Pin, SecretSource};
use crate::error::{Context, Result};
use crate::home::Home;
use crate::path::RawPath;
use crate::sha256::Sha256;

/// Linux takes no variable much longer than this.
const MAX_VALUE_BYTES: usize = 120 << 10;
const MAX_FILE_BYTES: u64 = 1 << 20;
const KEY_BYTES: usize = 32;

/// By variable, its value or why there is none.
#[derive(Default)]
pub struct Secrets(BTreeMap<String, Result<String, Lack>>);

struct Lack {
    found: String,
    fix: String,
}

impl Secrets {
    pub fn read(
        contract: &Contract,
        root: Option<&RawPath>,
        env: &Environment,
        host: &mut Plain,
    ) -> Self {
        let mut secrets = BTreeMap::new();
        for item in &contract.items {
            let Need::Pin(Pin { key, source }) = &item.need else { continue };
            let value = match source {
                SecretSource::Env => env
                    .get(key)
                    .filter(|value| !value.trim().is_empty())
                    .map(String::from)
                    .ok_or_else(|| Lack {
                        found: "no value in the environment".into(),
                        fix: format!("export {key}"),
                    }),
                SecretSource::File(path) => {
                    let path = root
                        .map_or(path.clone(), |root| (&root.as_path().join(path.as_path())).into());
                    from_file(host, &path, key, item.allow_symlink, false)
                }
                SecretSource::Profile(name) => {
                    let path = profile(env, name, host);
                    from_file(host, &path, key, true, true)
                }
            };
            value.iter().for_each(|value| mask_from_now_on(value));
            secrets.insert(key.clone(), value);
        }
        Self(secrets)
    }

    pub fn values(&self) -> Environment {
        Environment(self.found().map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    /// Without the store's key, a fingerprint does not help to guess its value.
    pub fn fingerprints(&self, home: &Home) -> Result<BTreeMap<String, String>> {
        let fingerprint = |(name, value): (&String, &String)| {
            let digest =
                Sha256::digest([&key_of(home)?, name.as_bytes(), b"=", value.as_bytes()].concat());
            Ok((name.clone(), hex::encode(&digest[..8])))
        };
        self.found().map(fingerprint).collect()
    }

    fn found(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter().filter_map(|(key, value)| Some((key, value.as_ref().ok()?)))
    }
}

impl Check<'_, '_> {
    pub(super) fn pin(&mut self, pin: &Pin, secrets: &Secrets) {
        if let Some(Err(Lack { found, fix })) = secrets.0.get(&pin.key)
            && self.item.health.is_none()
        {
            self.violation("", "a value", found, fix);
        }
    }
}

/// `STORE/PROFILE`, or that with `.env` after it if only that is there.
fn profile(env: &Environment, name: &str, host: &mut Plain) -> RawPath {
    let home = || PathBuf::from("/").join(env.get("HOME").unwrap_or_default()).join(".config");
    let config = env.get("XDG_CONFIG_HOME").filter(|dir| dir.starts_with('/'));
    let dir = config.map_or_else(home, PathBuf::from).join("wardfs/secrets");
    let [plain, suffixed] =
        [name, &format!("{name}.env")].map(|name| RawPath::from(&dir.join(name)));
    let mut locator = Locator { workspace: None, host, follows: [true; 2] };
    let mut exists = |path| locator.locate(path).is_ok_and(|found| found.entry.is_some());
    if !exists(&plain) && exists(&suffixed) { suffixed } else { plain }
}

fn from_file(
    host: &mut Plain,
    path: &RawPath,
    key: &str,
    follows: bool,
    is_profile: bool,
) -> Result<String, Lack> {
    let lack = |found: String| Lack { found, fix: format!("give {key} a value in {path}") };
    let located = Locator { workspace: None, host, follows: [follows; 2] }.locate(path);
    let located = located.map_err(|error| lack(error.cause().into()))?;
    let entry = located.entry.ok_or_else(|| lack(format!("no file {path}")))?;
    match entry.kind() {
        FileKind::Symlink => {
            let fix = "name its target, or set `allow-symlink: true`".into();
            return Err(Lack { found: format!("a symlink at {}", located.path), fix });
        }
        FileKind::File if is_profile && entry.mode & 0o077 != 0 => {
            let found = format!("a file that others can reach (mode {:04o})", entry.mode & 0o777);
            return Err(Lack { found, fix: format!("chmod 600 {path}") });
        }
        FileKind::File if entry.size > MAX_FILE_BYTES => {
            return Err(lack(format!("a file of more than {MAX_FILE_BYTES} bytes")));
        }
        FileKind::File => {}
        kind => return Err(lack(format!("{kind} at {path}"))),
    }
    let text = host
        .open(&located.path)
        .and_then(|file| Ok(std::io::read_to_string(file.take(MAX_FILE_BYTES))?));
    let text = text.map_err(|error| Lack {
        found: error.cause().into(),
        fix: format!("make {path} readable UTF-8 text"),
    })?;
    let value = dotenv::value(&text, key).map_err(|fault| lack(fault.into()))?;
    match value.or_else(|| dotenv::lone_value(&text).filter(|_| !is_profile)) {
        None => Err(lack(format!("no {key} in the file"))),
        Some(value) if value.trim().is_empty() => Err(lack("an empty value".into())),
        Some(value) if value.len() > MAX_VALUE_BYTES || value.contains('\0') => {
            Err(lack("a value that no variable can hold".into()))
        }
        Some(value) => Ok(value),
    }
}

/// Made on first use.
fn key_of(home: &Home) -> Result<Vec<u8>> {
    static MAKING: Mutex<()> = Mutex::new(());
    let (_alone, path) = (MAKING.lock(), home.dir().join("fingerprint.key"));
    match fs::read(&path) {
        Ok(key) if key.len() == KEY_BYTES => return Ok(key),
        Err(error) if error.kind() != ErrorKind::NotFound => {
            return Err(error).context(|| path.display());
        }
        _ => {}
    }
    let mut key = vec![0; KEY_BYTES];
    getrandom::fill(&mut key).map_err(std::io::Error::other)?;
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(&path)?;
    file.write_all(&key).and_then(|()| file.sync_all()).context(|| path.display())?;
    Ok(key)
}
