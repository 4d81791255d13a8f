//! A workspace in one file: a stamp, blobs, an empty frame, the manifest and a checksum.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use super::key::{Key, Recipient, damage, encrypt_to, needs_key};
use super::shelf::{FRAME_HEADER, Shelf, read_frame, write_frame};
use super::{Departed, Progress, Sent, emit, receive};
use crate::api::{Emit, Emitted, Received, Target};
use crate::client::Client;
use crate::config::WorkspaceConfig;
use crate::error::{Context, Error, Reason, Result};
use crate::home::Home;
use crate::path::RawPath;
use crate::sha256::Sha256;
use crate::store::Digest;
use crate::transfer::{Blob, FORMAT, Manifest, Need, Supply, Take, check_format, require, unsound};

const STAMP: &str = "wardfs bundle ";
const AGE_STAMP: &str = "age-encryption.org/";

pub struct Bundling {
    pub target: Target,
    /// With any, the file is encrypted and has the secrets.
    pub recipients: Vec<Recipient>,
    pub with_secrets: bool,
    pub record_only: bool,
}

/// The file appears whole or not at all, and replaces only an earlier bundle.
pub fn bundle(client: &mut Client, path: &Path, how: Bundling, progress: Progress) -> Result<Sent> {
    let doing = || format!("cannot write the bundle {}", RawPath::from(path));
    if path == "-" {
        return Err(Error::new(Reason::BadUsage, "a bundle cannot go to standard output")
            .hint("name a file"));
    }
    let path = &std::path::absolute(path).context(doing)?;
    check_is_replaceable(path).context(doing)?;
    let dir = path.parent().unwrap_or(path);
    let directory = File::open(dir).context(doing)?;
    let draft = tempfile::Builder::new().prefix(".wardfs-bundle-").tempfile_in(dir);
    let draft = draft.context(doing)?;
    let Bundling { target, recipients, with_secrets, record_only } = how;
    let encrypted = !recipients.is_empty();
    let call = Emit {
        target,
        previous: None,
        earlier: None,
        with_secrets: with_secrets || encrypted,
        record_only,
    };

    let mut out = BufWriter::with_capacity(1 << 20, draft.as_file());
    let manifest = match encrypted {
        true => {
            let mut sealed = encrypt_to(&recipients, &mut out)?;
            let manifest = write(client, call, &mut sealed, progress).context(doing)?;
            sealed.finish().context(doing).map(|_| manifest)?
        }
        false => write(client, call, &mut out, progress).context(doing)?,
    };
    out.flush().context(doing)?;
    drop(out);
    draft.as_file().sync_all().context(doing)?;
    let file = draft.persist(path).map_err(std::io::Error::from).context(doing)?;
    directory.sync_all()?;
    Ok(Sent::of(&manifest, Departed::Sent, file.metadata()?.len(), encrypted))
}

fn check_is_replaceable(path: &Path) -> Result<()> {
    let Ok(found) = fs::symlink_metadata(path) else { return Ok(()) };
    if found.is_file() {
        let mut file = BufReader::new(File::open(path)?);
        let start = file.fill_buf()?;
        // An encrypted file may be anything, so its name must say that it is a bundle.
        let is_named = RawPath::from(path).components().next_back().is_some_and(|name| {
            name.split(|&byte| byte == b'.').skip(1).any(|end| matches!(end, b"bundle" | b"wardfs"))
        });
        let is_sealed = start.starts_with(AGE_STAMP.as_bytes()) && is_named;
        if start.is_empty() || start.starts_with(STAMP.as_bytes()) || is_sealed {
            return Ok(());
        }
    }
    Err(Error::new(Reason::BadUsage, "something else is there")
        .hint("remove it, or choose another name"))
}

fn write(
    client: &mut Client,
    call: Emit,
    out: &mut impl Write,
    progress: Progress,
) -> Result<Manifest> {
    writeln!(out, "{STAMP}{FORMAT}")?;
    let mut checksum = Sha256::new();
    let mut add = |body: &[u8]| {
        checksum.update(body);
        write_frame(out, body)
    };
    let Emitted::Manifest(manifest) = emit(client, call, progress, |blob| add(blob.as_bytes()))?
    else {
        return Err(Error::new(Reason::Internal, "the daemon sent no manifest"));
    };
    let manifest = Manifest::from_hex(&manifest)?;
    add(&[])?;
    add(&manifest.to_bytes()?)?;
    out.write_all(&checksum.finalize())?;
    Ok(manifest)
}

/// Reads the whole file before it makes or starts anything.
pub fn unbundle(
    home: &Home,
    path: &Path,
    key: Option<&Key>,
    name: Option<&str>,
    own: impl FnOnce(&str) -> Result<Option<WorkspaceConfig>>,
    progress: Progress,
) -> Result<Received> {
    let doing = || format!("cannot import {}", RawPath::from(path));
    let (manifest, mut opened) = open(path, key).context(doing)?;
    let held = &manifest.identity;
    if name.is_some_and(|name| name != held.name && name != held.id) {
        let cause = format!("it holds the workspace {}, whose record fixes its name", held.name);
        return Err(Error::new(Reason::BadUsage, cause).hint("leave out -w")).context(doing);
    }
    let own = own(&held.name)?;
    receive(&mut Client::connect(home)?, &manifest, own, true, &mut opened, progress).context(doing)
}

trait Input: Read + Seek {}

impl<T: Read + Seek> Input for T {}

struct Opened {
    input: Box<dyn Input>,
    shelf: Shelf,
}

impl Supply for Opened {
    fn fetch(&mut self, digests: &[Digest], need: Need, take: Take) -> Result<()> {
        if need == Need::Soon { Ok(()) } else { self.shelf.read(&mut self.input, digests, take) }
    }
}

fn open(path: &Path, key: Option<&Key>) -> Result<(Manifest, Opened)> {
    let unusable =
        |cause| Error::new(Reason::BadUsage, cause).hint("name a file that `wardfs bundle` wrote");
    if !fs::metadata(path).map_err(|error| unusable(error.to_string()))?.is_file() {
        return Err(unusable("it is not a regular file".into()));
    }
    let mut file = BufReader::with_capacity(1 << 20, File::open(path)?);
    let mut input: Box<dyn Input> = match file.fill_buf()?.starts_with(AGE_STAMP.as_bytes()) {
        true => Box::new(key.ok_or_else(needs_key)?.decrypt(file)?),
        false => Box::new(file),
    };
    let (mut reader, mut stamp) = (BufReader::new(&mut input), Vec::new());
    reader.by_ref().take(32).read_until(b'\n', &mut stamp).map_err(damage)?;
    let format =
        str::from_utf8(&stamp).ok().and_then(|it| it.strip_circumfix(STAMP, '\n')?.parse().ok());
    check_format(format.ok_or_else(|| unsound("it does not begin as a wardfs bundle does"))?)?;

    let (mut shelf, mut checksum, mut offset) =
        (Shelf::default(), Sha256::new(), stamp.len() as u64);
    while let Some(frame) = Some(read_frame(&mut reader)?).filter(|frame| !frame.is_empty()) {
        checksum.update(&frame);
        let length = FRAME_HEADER + frame.len() as u64;
        shelf.note(&Blob::parse(frame)?, offset);
        offset += length;
    }
    let (manifest, mut rest) = (read_frame(&mut reader)?, Vec::new());
    reader.take(64).read_to_end(&mut rest).map_err(damage)?;
    require(rest.len() >= size_of::<Digest>(), "it is cut short")?;
    require(rest == checksum.chain_update(&manifest).finalize()[..], "it fails its checksum")?;
    Ok((Manifest::from_bytes(&manifest)?, Opened { input, shelf }))
}
