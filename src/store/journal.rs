//! The journal's files. A segment is a header and then frames: length, checksum, record, data.

use std::io::{BufReader, ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::content::CHUNK;
use super::draft::Source;
use super::files::{Appender, DataFile, Series, Unsynced};
use super::inode::TreeId;
use super::packs::{Medium, PackWriter, Packs};
use super::record::{Edit, Record};
use crate::audit::Origin;
use crate::error::{Error, Reason, Result};
use crate::home::Home;

const MAGIC: &[u8; 16] = b"wardfs journal 1";
const HEADER_LENGTH: u64 = 28;
const FRAME_HEADER: usize = 8;
/// A checkpoint starts a new segment once the last is this long, and deletes the old ones.
const ROTATE_AT: u64 = 256 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub segment: u32,
    pub offset: u64,
}

/// It names the end of the segment before, so that replay never steps over a lost tail.
fn header(previous_end: Position) -> Vec<u8> {
    [&MAGIC[..], &previous_end.segment.to_le_bytes(), &previous_end.offset.to_le_bytes()].concat()
}

/// It covers the frame's place too, so that a file's data never passes for a frame.
fn checksum(offset: u64, body: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(offset as u32);
    hasher.update(body);
    hasher.finalize()
}

#[derive(Serialize, Deserialize)]
struct Frame<O, R> {
    /// Left out while it is the same as the frame before's.
    origin: Option<O>,
    data: Data,
    record: R,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Data {
    None,
    /// The rest of the frame.
    Inline,
    /// Large writes go straight to a pack, where their chunks can stay. So do all in memory.
    Packed {
        pack: u32,
        offset: u64,
        crc: u32,
    },
}

/// Whole pages added to a large file lie side by side in a pack, like one large write.
fn is_streaming(edit: &Edit) -> bool {
    edit.range.start >= 1 << 20
        && edit.range.end == edit.size
        && edit.size - edit.range.start >= 4096
}

pub fn segments(home: &Home) -> Series {
    Series::new(home.journal(), "log")
}

/// Deletes the segments before a checkpointed place. Two threads may do it at once.
pub fn trim(home: &Home, checkpointed: Position) -> Result<()> {
    let segments = segments(home);
    for number in segments.numbers()?.into_iter().filter(|&number| number < checkpointed.segment) {
        match segments.remove(number) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            removed => removed?,
        }
    }
    Ok(())
}

pub struct JournalWriter {
    series: Series,
    segment: Appender,
    /// By medium.
    pub large_writes: [PackWriter; 2],
    must_rotate: bool,
    last_origin: Option<Arc<Origin>>,
    frame: Vec<u8>,
    record: Range<usize>,
}

impl JournalWriter {
    pub fn start(series: Series, after: Position, unsynced: &Unsynced) -> Result<Self> {
        let number = series.numbers()?.pop().unwrap_or(0).max(after.segment) + 1;
        let segment = series.create(number, &header(after), unsynced)?;
        let (must_rotate, last_origin, frame, record) = Default::default();
        let large_writes = Medium::ALL.map(PackWriter::new);
        Ok(Self { series, segment, large_writes, must_rotate, last_origin, frame, record })
    }

    /// Returns where the data now is.
    pub fn append(
        &mut self,
        record: &Record,
        origin: &Arc<Origin>,
        (data, medium): (&[u8], Medium),
        packs: &Packs,
        unsynced: &Unsynced,
    ) -> Result<Source> {
        let (place, inline, packed) = match data.len() {
            0 => (Data::None, data, Some(Source::Zeros)),
            1..CHUNK
                if medium == Medium::Disk && !record.edit.as_ref().is_some_and(is_streaming) =>
            {
                (Data::Inline, data, None)
            }
            _ => {
                let (pack, offset) =
                    self.large_writes[medium as usize].append(packs, data, unsynced)?;
                let place = Data::Packed { pack: pack.number, offset, crc: crc32fast::hash(data) };
                (place, &[][..], Some(Source::Pack(pack, offset)))
            }
        };
        let is_same = self.last_origin.as_ref().is_some_and(|last| Arc::ptr_eq(last, origin));
        let lead = Frame { origin: (!is_same).then_some(&**origin), data: place, record: () };

        self.frame.clear();
        self.frame.shrink_to(4 * CHUNK);
        self.frame.resize(FRAME_HEADER, 0);
        postcard::to_extend(&lead, &mut self.frame).map_err(std::io::Error::other)?;
        let record_at = self.frame.len();
        postcard::to_extend(record, &mut self.frame).map_err(std::io::Error::other)?;
        self.record = record_at..self.frame.len();
        self.frame.extend_from_slice(inline);
        let (head, body) = self.frame.split_at_mut(FRAME_HEADER);
        let length = u32::try_from(body.len())
            .map_err(|_| Error::new(Reason::BadUsage, "the change is over 4 GiB of metadata"))?;
        head[..4].copy_from_slice(&length.to_le_bytes());
        head[4..].copy_from_slice(&checksum(self.segment.length, body).to_le_bytes());
        self.segment.append(&self.frame, unsynced)?;

        if !is_same {
            self.last_origin = Some(origin.clone());
        }
        let inline_at = self.segment.length - inline.len() as u64;
        Ok(packed.unwrap_or_else(|| Source::Journal(self.segment.file.clone(), inline_at)))
    }

    /// The last record, encoded.
    pub fn last_record(&self) -> &[u8] {
        &self.frame[self.record.clone()]
    }

    /// Returns a place at which replay can begin.
    pub fn cut(&mut self, unsynced: &Unsynced) -> Position {
        self.last_origin = None;
        let end = self.position();
        if std::mem::take(&mut self.must_rotate) || end.offset >= ROTATE_AT {
            // On a full disk the old segment serves on.
            if let Ok(next) = self.series.create(end.segment + 1, &header(end), unsynced) {
                self.segment = next;
            }
        }
        self.position()
    }

    /// Has the next cut start a new segment, and returns the present one's number.
    pub fn end_segment(&mut self) -> u32 {
        self.must_rotate = true;
        self.segment.file.number
    }

    fn position(&self) -> Position {
        Position { segment: self.segment.file.number, offset: self.segment.length }
    }
}

/// Hands over each whole record after `from` but those of `lost` trees, and returns where they end.
pub fn replay(
    series: &Series,
    from: Position,
    lost: &[TreeId],
    packs: &Packs,
    unsynced: &Unsynced,
    mut apply: impl FnMut(Record, Arc<Origin>, Source) -> Result<()>,
) -> Result<Position> {
    let mut end = from;
    let mut origin = None;
    for number in series.numbers()?.into_iter().filter(|&number| number >= from.segment) {
        let segment = series.open(number)?;
        if number != from.segment {
            let mut found = [0; HEADER_LENGTH as usize];
            if segment.file.read_exact_at(&mut found, 0).is_err() || found[..] != header(end) {
                continue;
            }
            end = Position { segment: number, offset: HEADER_LENGTH };
        }
        // After a kill these bytes are only in memory, and events must not outlast their records.
        unsynced.add(&segment);
        let mut reader = FrameReader::new(&segment, end.offset)?;
        while let Some((frame, inline)) = reader.next()? {
            origin = frame.origin.map(Arc::new).or(origin);
            if lost.contains(&frame.record.tree) {
                end.offset = reader.offset;
                continue;
            }
            let length =
                frame.record.edit.as_ref().map(|e| e.range.end.saturating_sub(e.range.start));
            let source = match frame.data {
                Data::None => Some(Source::Zeros),
                Data::Inline => (length == Some(inline))
                    .then(|| Source::Journal(segment.clone(), reader.offset - inline)),
                Data::Packed { pack, offset, crc } => {
                    let pack = packed_data(packs, pack, offset, length.unwrap_or(0), crc)?;
                    pack.inspect(|pack| unsynced.add(pack)).map(|pack| Source::Pack(pack, offset))
                }
            };
            let (Some(origin), Some(source)) = (&origin, source) else { break };
            apply(frame.record, origin.clone(), source)?;
            end.offset = reader.offset;
        }
    }
    Ok(end)
}

/// The pack, if it has all of a large write.
fn packed_data(
    packs: &Packs,
    pack: u32,
    offset: u64,
    length: u64,
    crc: u32,
) -> Result<Option<Arc<DataFile>>> {
    let read = packs.get(pack).and_then(|pack| {
        let mut data = vec![0; length.min(pack.file.metadata()?.len()) as usize];
        pack.read(offset, &mut data)?;
        Ok((crc32fast::hash(&data) == crc).then_some(pack))
    });
    read.or_else(|error| if error.reason() == Reason::Damaged { Ok(None) } else { Err(error) })
}

struct FrameReader<'a> {
    input: BufReader<&'a std::fs::File>,
    offset: u64,
    body: Vec<u8>,
}

impl<'a> FrameReader<'a> {
    fn new(segment: &'a DataFile, offset: u64) -> Result<Self> {
        let mut input = BufReader::with_capacity(4 * CHUNK, &segment.file);
        input.seek_relative(offset as i64)?;
        Ok(Self { input, offset, body: Vec::new() })
    }

    /// The next frame and the length of its inline data; `None` at the first that is not whole.
    fn next(&mut self) -> Result<Option<(Frame<Origin, Record>, u64)>> {
        let Some(&[a, b, c, d, e, f, g, h]) = self.take(FRAME_HEADER as u64)? else {
            return Ok(None);
        };
        let (length, crc) = (u32::from_le_bytes([a, b, c, d]), u32::from_le_bytes([e, f, g, h]));
        let offset = self.offset;
        let is_whole = |body: &&[u8]| !body.is_empty() && checksum(offset, body) == crc;
        let Some(body) = self.take(length.into())?.filter(is_whole) else { return Ok(None) };
        // It was acknowledged, so it must not pass for a torn tail.
        let (frame, inline) = postcard::take_from_bytes(body).map_err(|error| {
            Error::new(
                Reason::StoreFormat,
                format!("a record of the journal is unreadable: {error}"),
            )
            .hint("open the store with the wardfs that wrote it")
        })?;
        let inline = inline.len() as u64;
        self.offset += FRAME_HEADER as u64 + u64::from(length);
        Ok(Some((frame, inline)))
    }

    fn take(&mut self, length: u64) -> Result<Option<&[u8]>> {
        self.body.clear();
        let read = self.input.by_ref().take(length).read_to_end(&mut self.body)?;
        Ok((read as u64 == length).then_some(&self.body))
    }
}

#[cfg(test)]
mod tests;
