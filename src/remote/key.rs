//! `age` identities, and what a remote derives from one.

use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use age::secrecy::ExposeSecret;
use age::stream::{StreamReader, StreamWriter};
use age::{DecryptError, Decryptor, Encryptor, IdentityFile, NoCallbacks};
use ring::hmac;

use crate::error::{Context, Error, Reason, Result};
use crate::path::RawPath;
use crate::transfer::unsound;

const SECRET_PREFIX: &str = "AGE-SECRET-KEY-";
const MAX_FILE: u64 = 1 << 20;

pub type Recipient = Box<dyn age::Recipient + Send>;

/// An identity file, as `age-keygen` writes it.
pub struct Key {
    text: String,
    /// From the first identity. Unlike the recipient, it is known only to the key's holders.
    mac: hmac::Key,
}

fn not_a_key() -> Error {
    Error::new(Reason::BadUsage, "it is not an age identity file")
        .hint("make one with `wardfs keygen FILE`")
}

#[expect(deprecated, reason = "most of the keys that people have are classic ones")]
pub fn parse_recipient(text: &str) -> Result<Recipient> {
    let classic = text.parse::<age::x25519::Recipient>().map(|it| Box::new(it) as Recipient);
    classic
        .or_else(|_| text.parse::<age::pq::Recipient>().map(|it| Box::new(it) as Recipient))
        .map_err(|_| {
            Error::new(Reason::BadUsage, "--recipient is not an age public key")
                .hint("give the `age1…` that `wardfs keygen` or `age-keygen` printed")
        })
}

pub fn encrypt_to<W: Write>(recipients: &[Recipient], out: W) -> Result<StreamWriter<W>> {
    let encryptor = Encryptor::with_recipients(recipients.iter().map(|it| &**it as _));
    Ok(encryptor
        .map_err(|error| Error::new(Reason::BadUsage, error.to_string()))?
        .wrap_output(out)?)
}

impl Key {
    /// Writes a new key to a file that must not exist, and returns its recipient.
    pub fn generate(path: &Path) -> Result<String> {
        let identity = age::pq::Identity::generate();
        let (public, secret) = (identity.to_public().to_string(), identity.to_string());
        let write = || {
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
            writeln!(file, "# public key: {public}\n{}", secret.expose_secret())?;
            file.sync_all()
        };
        let written = write().map_err(|error: io::Error| match error.kind() {
            io::ErrorKind::AlreadyExists => {
                Error::from(error).hint("name a new file; a key is never replaced")
            }
            _ => error.into(),
        });
        written.context(|| format!("cannot create {}", RawPath::from(path))).map(|()| public)
    }

    pub fn read(path: &Path) -> Result<Self> {
        if path.to_string_lossy().to_uppercase().contains(SECRET_PREFIX) {
            let cause = "a key was given where the name of its file belongs";
            return Err(Error::new(Reason::BadUsage, cause).hint("put it in a file, and name that"));
        }
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_FILE).read_to_end(&mut bytes));
        read.map_err(|error| Error::new(Reason::BadUsage, error.to_string()))
            .and_then(|_| Self::parse(&String::from_utf8_lossy(&bytes)))
            .context(|| format!("cannot use the key {}", RawPath::from(path)))
    }

    fn parse(text: &str) -> Result<Self> {
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        let secrets = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
        let text = Vec::from_iter(secrets).join("\n").to_uppercase();
        let first = text.lines().next().ok_or_else(not_a_key)?;
        let key = Self { mac: hmac::Key::new(hmac::HMAC_SHA256, first.as_bytes()), text };
        key.identities().map(drop).map(|()| key)
    }

    fn identities(&self) -> Result<IdentityFile<NoCallbacks>> {
        IdentityFile::from_buffer(self.text.as_bytes()).map_err(|_| not_a_key())
    }

    pub fn recipients(&self) -> Result<Vec<Recipient>> {
        self.identities()?.to_recipients().map_err(|_| not_a_key())
    }

    pub fn decrypt<R: BufRead>(&self, input: R) -> Result<StreamReader<R>> {
        let identities = self.identities()?.into_identities().map_err(|_| not_a_key())?;
        let decryptor = Decryptor::new_buffered(input);
        let opened = decryptor.and_then(|it| it.decrypt(identities.iter().map(|it| &**it as _)));
        opened.map_err(|error| match error {
            DecryptError::NoMatchingKeys => wrong_key(),
            DecryptError::Io(error) => damage(error),
            _ => unsound("its encryption's header is malformed"),
        })
    }

    /// What only the key's holders can work out. No two purposes share a value.
    pub fn mac(&self, purpose: &str, bytes: &[u8]) -> hmac::Tag {
        hmac::sign(&self.mac, &message(purpose, bytes))
    }

    pub fn has_made(&self, purpose: &str, bytes: &[u8], mac: &[u8]) -> bool {
        hmac::verify(&self.mac, &message(purpose, bytes), mac).is_ok()
    }
}

fn message(purpose: &str, bytes: &[u8]) -> Vec<u8> {
    [b"wardfs ", purpose.as_bytes(), b"\0", bytes].concat()
}

pub fn wrong_key() -> Error {
    Error::new(Reason::WrongKey, "it is encrypted with another key")
        .hint("give that key's file with --key or WARDFS_KEY_FILE")
}

pub fn needs_key() -> Error {
    Error::new(Reason::WrongKey, "it is encrypted")
        .hint("give its key's file with --key or WARDFS_KEY_FILE")
}

/// Tells a stream that is cut or altered from a disk that fails.
pub fn damage(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => unsound("it is cut short"),
        io::ErrorKind::InvalidData => unsound("it was cut or altered after it was encrypted"),
        _ => error.into(),
    }
}
