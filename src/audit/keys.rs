//! The store's Ed25519 key, and public keys spelled as C2SP signed notes spell them.

use std::fmt;
use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};

use crate::durable;
use crate::error::{Context, Error, Reason, Result};
use crate::path::RawPath;
use crate::sha256::Sha256;

pub(super) const KEY_NAME: &str = "wardfs";
const ED25519: u8 = 1;
const SECRET_FILE: &str = "signing.key";
const PUBLIC_FILE: &str = "signing.pub";

pub struct Key(SigningKey);

impl Key {
    /// Loads the key in `dir`, after making one if there is none.
    pub fn load_or_create(dir: &Path) -> Result<Self> {
        if !dir.join(SECRET_FILE).try_exists()? {
            Self::create(dir).context(|| "cannot make the store's signing key")?;
        }
        Self::load(dir)
    }

    pub fn load(dir: &Path) -> Result<Self> {
        let path = dir.join(SECRET_FILE);
        let doing = || format!("cannot read the signing key {}", RawPath::from(&path));
        let seed = fs::read(&path).context(doing)?.try_into().map_err(|_| {
            Error::new(Reason::Damaged, "it is not 32 bytes long")
                .hint("restore it from a backup, or remove it to get a new one")
        });
        Ok(Self::from_seed(&seed.context(doing)?))
    }

    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(SigningKey::from_bytes(seed))
    }

    /// The public keys of earlier secret ones stay, so that what those signed still verifies.
    fn create(dir: &Path) -> Result<()> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(std::io::Error::other)?;
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        let mut public =
            File::options().create(true).append(true).mode(0o600).open(dir.join(PUBLIC_FILE))?;
        public.write_all(format!("{}\n", Self::from_seed(&seed).public()).as_bytes())?;
        public.sync_all()?;
        durable::replace(&dir.join(SECRET_FILE), &dir.join("new"), &seed)?;
        Ok(durable::sync_dir(dir)?)
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    pub(super) fn sign(&self, text: &str) -> [u8; 64] {
        self.0.sign(text.as_bytes()).to_bytes()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PublicKey([u8; 32]);

impl PublicKey {
    /// The keys whose signatures the store in whose `dir` they are accepts.
    pub fn trusted(dir: &Path) -> Result<Vec<Self>> {
        match fs::read(dir.join(PUBLIC_FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            text => Ok(Self::all_in(&String::from_utf8_lossy(&text?))),
        }
    }

    /// Every key that a text mentions, such as a key file or a checkpoint.
    pub fn all_in(text: &str) -> Vec<Self> {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"+/".contains(c));
        words.filter_map(Self::parse).collect()
    }

    pub fn parse(text: &str) -> Option<Self> {
        let typed = BASE64_STANDARD.decode(text.splitn(3, '+').nth(2)?).ok()?;
        let key = Self(typed.strip_prefix(&[ED25519])?.try_into().ok()?);
        (key.to_string() == text).then_some(key)
    }

    pub(super) fn id(&self) -> [u8; 4] {
        let named = Sha256::new().chain_update(KEY_NAME).chain_update([b'\n', ED25519]);
        let [a, b, c, d, ..] = named.chain_update(self.0).finalize();
        [a, b, c, d]
    }

    pub(super) fn has_signed(&self, text: &str, signature: &[u8]) -> bool {
        let signed = VerifyingKey::from_bytes(&self.0)
            .and_then(|key| key.verify_strict(text.as_bytes(), &Signature::from_slice(signature)?));
        signed.is_ok()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let typed = BASE64_STANDARD.encode([&[ED25519][..], &self.0].concat());
        write!(f, "{KEY_NAME}+{}+{typed}", hex::encode(self.id()))
    }
}
