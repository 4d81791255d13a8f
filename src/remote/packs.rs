//! A family's blobs on a remote: packs of frames, each with an index of its digests. The index is
//! written second, so the packs of a push that was cut short serve the next.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufWriter, Seek, SeekFrom, Write};
use std::thread;

use foldhash::{HashMap, HashSet};

use super::Remote;
use super::shelf::{FRAME_HEADER, Shelf, read_frame, write_frame};
use crate::error::{Context, Error, Reason, Result};
use crate::home::Home;
use crate::store::Digest;
use crate::transfer::{Blob, MAX_BLOB, Need, Supply, Take, require};

const FULL_PACK: usize = 4 << 20;
const MAX_PACK: usize = FULL_PACK + MAX_BLOB + FRAME_HEADER as usize;
/// Sending this much again costs less than reading the indexes would.
const SMALL_PUSH: usize = 768 << 10;
const PACKS_AT_ONCE: usize = 4;
const INDEXES_AT_ONCE: usize = 16;

pub struct Pool<'a> {
    remote: &'a Remote,
    prefix: String,
}

/// Works on the jobs with several threads, and passes on each result. An error stops it.
fn in_parallel<J: Sync, R: Send>(
    jobs: &[J],
    threads: usize,
    work: impl Fn(&J) -> Result<R> + Sync,
    mut take: impl FnMut(&J, R) -> Result<()>,
) -> Result<()> {
    let (next, work) = (&parking_lot::Mutex::new(jobs.iter()), &work);
    thread::scope(|scope| {
        let (done, results) = crossbeam::channel::bounded(0);
        for done in vec![done; threads.min(jobs.len())] {
            let jobs = std::iter::from_fn(|| next.lock().next());
            let run = move || jobs.into_iter().all(|job| done.send((job, work(job))).is_ok());
            thread::Builder::new().spawn_scoped(scope, run)?;
        }
        results.into_iter().try_for_each(|(job, result)| take(job, result?))
    })
}

impl<'a> Pool<'a> {
    pub fn new(remote: &'a Remote, family: &str) -> Self {
        Self { remote, prefix: format!("blobs/{}", remote.disguise("family", family)) }
    }

    /// Visits each pack's name and digests.
    fn for_each_index(&self, mut visit: impl FnMut(&str, &[[u8; 32]])) -> Result<()> {
        let mut names = self.remote.storage.objects(&format!("{}/index", self.prefix))?;
        names.retain(|name| name.len() == 32 && name.bytes().all(|c| c.is_ascii_hexdigit()));
        let read = |name: &String| {
            let name = format!("{}/index/{name}", self.prefix);
            let index = self.remote.read(&name, MAX_PACK)?;
            let (digests, checksum) =
                index.split_at(index.len().saturating_sub(size_of::<Digest>()));
            require(Digest::of(digests).0 == checksum, "it fails its checksum")
                .context(|| &name)?;
            Ok(digests.to_vec())
        };
        // Without its index a pack counts as absent, so the next push sends its blobs again.
        let if_sound = |name: &String| match read(name) {
            Err::<_, Error>(error) if error.reason() == Reason::BadTransfer => Ok(Vec::new()),
            index => index,
        };
        in_parallel(&names, INDEXES_AT_ONCE, if_sound, |name, index| {
            visit(name, index.as_chunks().0);
            Ok(())
        })
    }

    fn put(&self, blobs: Vec<Blob>) -> Result<()> {
        let size = blobs.iter().map(|blob| blob.as_bytes().len() + FRAME_HEADER as usize).sum();
        let (mut pack, mut index) = (Vec::with_capacity(size), Vec::new());
        for blob in blobs {
            write_frame(&mut pack, blob.as_bytes())?;
            index.extend(blob.digest().0);
        }
        index.extend(Digest::of(&index).0);
        let (name, remote) = (uuid::Uuid::new_v4().simple(), self.remote);
        remote.storage.put(&format!("{}/packs/{name}", self.prefix), remote.seal(pack)?)?;
        remote.storage.put(&format!("{}/index/{name}", self.prefix), remote.seal(index)?)
    }

    /// Stores the blobs that `produce` passes on, unless they are there. All are durable on return.
    pub fn upload<T>(&self, produce: impl FnOnce(Take) -> Result<T>) -> Result<T> {
        let failure = parking_lot::Mutex::new(None);
        let check = || failure.lock().clone().map_or(Ok(()), Err::<(), Error>);
        let produced = thread::scope(|scope| {
            let (full, packs) = crossbeam::channel::bounded(0);
            for packs in vec![packs; PACKS_AT_ONCE] {
                let failure = &failure;
                let put =
                    move |blobs| self.put(blobs).map_err(|e| *failure.lock() = Some(e)).is_ok();
                thread::Builder::new().spawn_scoped(scope, move || packs.into_iter().all(put))?;
            }
            let hand_over = |blobs: Vec<Blob>| {
                let stopped = |_| Error::new(Reason::Internal, "the uploads have stopped");
                let sent =
                    if blobs.is_empty() { Ok(()) } else { full.send(blobs).map_err(stopped) };
                check().and(sent)
            };
            let mut filling = Filling::default();
            let produced = produce(&mut |blob| filling.add(self, blob)?.map_or(Ok(()), hand_over))?;
            hand_over(filling.blobs).map(|()| produced)
        });
        check().and(produced)
    }
}

#[derive(Default)]
struct Filling {
    blobs: Vec<Blob>,
    bytes: usize,
    /// None while the push is small.
    known: Option<HashSet<Digest>>,
}

impl Filling {
    /// Returns a pack once it is full.
    fn add(&mut self, pool: &Pool, blob: Blob) -> Result<Option<Vec<Blob>>> {
        if self.known.as_ref().is_some_and(|known| known.contains(&blob.digest())) {
            return Ok(None);
        }
        let size = |blob: &Blob| blob.as_bytes().len() + FRAME_HEADER as usize;
        self.bytes += size(&blob);
        self.blobs.push(blob);
        if self.known.is_none() && self.bytes > SMALL_PUSH {
            let known = self.known.insert(HashSet::default());
            pool.for_each_index(|_, digests| known.extend(digests.iter().copied().map(Digest)))?;
            self.blobs.retain(|blob| !known.contains(&blob.digest()));
            self.bytes = self.blobs.iter().map(size).sum();
        }
        if self.bytes < FULL_PACK {
            return Ok(None);
        }
        self.bytes = 0;
        Ok(Some(std::mem::take(&mut self.blobs)))
    }
}

/// Fetches each pack at most once.
pub struct Download<'a> {
    pool: Pool<'a>,
    /// None until a blob is asked for.
    index: Option<Index>,
    /// The packs that a later request may need more of. It has no name, so it goes with a crash.
    spool: File,
    spooled: Shelf,
}

#[derive(Default)]
struct Index {
    packs: Vec<String>,
    places: HashMap<Digest, usize>,
}

impl<'a> Download<'a> {
    pub fn new(pool: Pool<'a>, home: &Home) -> Result<Self> {
        let spool = tempfile::tempfile_in(home.dir())?;
        Ok(Self { pool, index: None, spool, spooled: Shelf::default() })
    }

    fn packs_with(&mut self, digests: &HashSet<Digest>) -> Result<Vec<String>> {
        if self.index.is_none() && !digests.is_empty() {
            let index = self.index.insert(Index::default());
            self.pool.for_each_index(|name, digests| {
                index.places.extend(digests.iter().map(|it| (Digest(*it), index.packs.len())));
                index.packs.push(format!("{}/packs/{name}", self.pool.prefix));
            })?;
        }
        let Some(Index { packs, places }) = &self.index else { return Ok(Vec::new()) };
        let needed = BTreeSet::from_iter(digests.iter().filter_map(|digest| places.get(digest)));
        Ok(needed.into_iter().filter_map(|&at| packs.get(at).cloned()).collect())
    }
}

impl Supply for Download<'_> {
    fn fetch(&mut self, digests: &[Digest], need: Need, take: Take) -> Result<()> {
        let mut missing =
            HashSet::from_iter(digests.iter().filter(|it| !self.spooled.has(it)).copied());
        let (packs, remote) = (self.packs_with(&missing)?, self.pool.remote);
        let mut offset = self.spool.seek(SeekFrom::End(0))?;
        let mut spool = BufWriter::with_capacity(256 << 10, &self.spool);
        in_parallel(
            &packs,
            PACKS_AT_ONCE,
            |name| remote.read(name, MAX_PACK),
            |name, pack| {
                let mut rest = &pack[..];
                while !rest.is_empty() {
                    let blob = read_frame(&mut rest).and_then(Blob::parse).context(|| name)?;
                    if need != Need::Last {
                        write_frame(&mut spool, blob.as_bytes())?;
                        self.spooled.note(&blob, offset);
                        offset += FRAME_HEADER + blob.as_bytes().len() as u64;
                    } else if missing.remove(&blob.digest()) {
                        take(blob)?;
                    }
                }
                Ok(())
            },
        )?;
        spool.flush()?;
        if need == Need::Soon { Ok(()) } else { self.spooled.read(&self.spool, digests, take) }
    }
}
