//! A sparse file's bytes.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

const PAGE: u64 = 4096;
const ZEROS: [u8; PAGE as usize] = [0; PAGE as usize];

#[derive(Clone, Default, PartialEq)]
pub struct Bytes {
    pub size: u64,
    /// By offset. None is all zeros, so that equal bytes compare as equal.
    pages: BTreeMap<u64, Rc<[u8; PAGE as usize]>>,
}

impl Bytes {
    pub fn write(&mut self, mut offset: u64, mut data: &[u8]) {
        while !data.is_empty() {
            let (start, skip) = (offset / PAGE * PAGE, (offset % PAGE) as usize);
            let (part, rest) = data.split_at(data.len().min(ZEROS.len() - skip));
            let mut page = self.pages.remove(&start).map_or(ZEROS, |page| *page);
            page[skip..skip + part.len()].copy_from_slice(part);
            self.pages.extend((page != ZEROS).then(|| (start, Rc::new(page))));
            (offset, data) = (offset + part.len() as u64, rest);
            self.size = self.size.max(offset);
        }
    }

    pub fn zero(&mut self, from: u64, to: u64) {
        for start in Vec::from_iter(self.pages.range(from / PAGE * PAGE..to).map(|page| *page.0)) {
            let (from, to) = (from.max(start), to.min(start + PAGE).min(self.size));
            self.write(from, &ZEROS[..to.saturating_sub(from) as usize]);
        }
    }

    pub fn resize(&mut self, size: u64) {
        self.zero(size, u64::MAX);
        self.size = size;
    }

    pub fn read(&self, offset: u64, length: u64) -> Vec<u8> {
        let (first, end) = (offset / PAGE, self.size.min(offset + length).max(offset));
        let page = |index| self.pages.get(&(index * PAGE)).map_or(&ZEROS[..], |page| &page[..]);
        let pages = Vec::from_iter((first..end.div_ceil(PAGE)).map(page)).concat();
        pages[(offset % PAGE) as usize..][..(end - offset) as usize].to_vec()
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sums = self.pages.iter().map(|(start, page)| (start, crc32fast::hash(&page[..])));
        write!(f, "{} bytes, pages {:x?}", self.size, Vec::from_iter(sums))
    }
}
