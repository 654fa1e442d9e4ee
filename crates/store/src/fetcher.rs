//! Fetches a list of locations in order: neighbours in one read, and ahead of need if they are in a
//! store or on a slow disk.

mod read;

use std::collections::VecDeque;
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use voxmill_base::{Error, Result};

use self::read::{MAX_REMOTE_SPAN, Read, Request};
use crate::cache::Cache;
use crate::disk::{self, OpenFiles};
use crate::{Location, is_remote, range};

/// A whole object is fetched if it is smaller than this. Others are read as they are needed.
const SMALL_OBJECT: u64 = 2 << 20;
/// How much one fetcher asks for ahead of need.
const MAX_AHEAD: u64 = 32 << 20;

/// Yields each location again, in the form that is quickest to open. Remote ones, cells and ranges with
/// a checksum, which is verified, come as bytes in memory. Other local ones may come opened.
pub struct Fetcher {
    wanted: VecDeque<(Location, Way)>,
    /// The reads that `Way::InSpan` and `Way::Opened` locations are in, in their order.
    spans: VecDeque<Span>,
    /// How many of `spans` are within [`MAX_AHEAD`], and their bytes.
    begun: usize,
    ahead: u64,
    /// Whether the local ones among those have been asked for. The remote ones always have.
    reads_disk_ahead: bool,
    files: OpenFiles,
    cache: Result<Option<Cache>>,
    /// An error that will end the job, so that the remaining locations need not be waited for.
    fatal: Option<Error>,
}

enum Way {
    AsItIs,
    Cached,
    InSpan,
    Opened,
}

/// One read, for one location or for several that follow each other.
struct Span {
    read: Read,
    /// The locations in it that have not been yielded.
    members: usize,
    /// Its part of [`Fetcher::ahead`].
    reckoned: u64,
}

/// What to read for a location that is worth fetching beforehand.
fn extent(location: &Location) -> Option<(&Path, Range<u64>)> {
    match location {
        Location::File(path) if is_remote(path) => Some((path, 0..SMALL_OBJECT)),
        Location::Range { path, offset, len, checksum }
            if checksum.is_some() || is_remote(path) && *len <= MAX_REMOTE_SPAN =>
        {
            Some((path, *offset..offset.saturating_add(*len)))
        }
        Location::Cell(cell) if cell.block().is_none() => Some((cell.path(), cell.stored())),
        _ => None,
    }
}

/// The checksum and length of a location that the cache may hold.
fn cache_key(location: &Location) -> Option<(u64, u64)> {
    match location {
        Location::Range { path, len, checksum, .. } if is_remote(path) => Some(((*checksum)?, *len)),
        Location::Cell(cell) if is_remote(cell.path()) => cell.cache_key(),
        _ => None,
    }
}

impl Fetcher {
    /// Plans the reads, and begins the first of those that are slow. It does not wait for any.
    pub fn new(locations: impl IntoIterator<Item = Location>) -> Self {
        Self::sharing(&OpenFiles::default()).of(locations)
    }

    /// A fetcher of nothing yet, which reads shards through `files`.
    pub fn sharing(files: &OpenFiles) -> Self {
        Self {
            wanted: VecDeque::new(),
            spans: VecDeque::new(),
            begun: 0,
            ahead: 0,
            reads_disk_ahead: false,
            files: files.clone(),
            cache: Cache::from_environment(),
            fatal: None,
        }
    }

    /// Does as [`Fetcher::new`], unless it has been given its locations already.
    #[must_use]
    pub fn of(mut self, locations: impl IntoIterator<Item = Location>) -> Self {
        if self.wanted.is_empty() {
            for location in locations {
                let way = self.plan(&location);
                self.wanted.push_back((location, way));
            }
            self.begin_more();
        }
        self
    }

    /// About how many bytes have been asked for and not yet yielded.
    pub fn bytes_ahead(&self) -> u64 {
        self.ahead
    }

    fn plan(&mut self, location: &Location) -> Way {
        let Some((path, range)) = extent(location) else {
            return match location {
                Location::File(path) | Location::Range { path, .. } if !is_remote(path) => {
                    let is_same =
                        |last: &mut Read| matches!(last, Read::Opening(last, _) if last == location);
                    self.add(is_same, || Read::Opening(location.clone(), Request::NONE));
                    Way::Opened
                }
                _ => Way::AsItIs,
            };
        };
        if let (Ok(Some(cache)), Some((checksum, len))) = (&self.cache, cache_key(location))
            && cache.has(checksum, len)
        {
            return Way::Cached;
        }
        let new = || match is_remote(path) {
            true => Read::Remote(path.to_owned(), range.clone(), Request::NONE),
            false => Read::Local(path.to_owned(), range.clone(), Request::NONE),
        };
        self.add(|last| last.absorb(path, &range), new);
        Way::InSpan
    }

    /// Adds a member to the last span, if `joins` says so of its read, or else to a `new` one.
    fn add(&mut self, joins: impl FnOnce(&mut Read) -> bool, new: impl FnOnce() -> Read) {
        if self.spans.back_mut().is_some_and(|last| joins(&mut last.read)) {
            self.spans.back_mut().into_iter().for_each(|last| last.members += 1);
        } else {
            self.spans.push_back(Span { read: new(), members: 1, reckoned: 0 });
        }
    }

    fn begin_more(&mut self) {
        let was_reading_ahead = std::mem::replace(&mut self.reads_disk_ahead, disk::is_slow());
        let first_new = if self.reads_disk_ahead && !was_reading_ahead { 0 } else { self.begun };
        while let Some(span) = self.spans.get_mut(self.begun).filter(|_| self.ahead < MAX_AHEAD) {
            span.reckoned = span.read.bytes(&self.files);
            (self.begun, self.ahead) = (self.begun + 1, self.ahead.saturating_add(span.reckoned));
        }
        for span in self.spans.range_mut(first_new..self.begun) {
            span.read.begin(&self.files, self.reads_disk_ahead);
        }
    }

    /// What `take` makes of the first span's read, for its next member.
    fn take_from_span<T>(&mut self, take: impl FnOnce(&mut Read, &OpenFiles) -> T) -> T {
        let span = &mut self.spans[0];
        let taken = take(&mut span.read, &self.files);
        span.members -= 1;
        if span.members == 0 {
            (self.begun, self.ahead) = (self.begun - 1, self.ahead.saturating_sub(span.reckoned));
            self.spans.pop_front();
            self.begin_more();
        }
        taken
    }

    /// The location's bytes, or `None` if it is left for whoever opens it.
    fn fetch(&mut self, location: &Location, way: &Way) -> Result<Option<Bytes>> {
        let Some((path, range)) = extent(location) else {
            return if let Location::Cell(cell) = location { cell.read().map(Some) } else { Ok(None) };
        };
        let slice = |read: &mut Read, files: &OpenFiles| read.slice(range.clone(), files);
        let spanned = matches!(way, Way::InSpan).then(|| self.take_from_span(slice)).transpose()?;
        let checksum = match location {
            Location::Range { checksum, .. } => *checksum,
            Location::Cell(_) => None,
            _ => return Ok(spanned.filter(|bytes| (bytes.len() as u64) < SMALL_OBJECT)),
        };
        let cache = match cache_key(location) {
            Some(key) => self
                .cache
                .as_ref()
                .map_err(|error| error.clone().never_skipped())?
                .as_ref()
                .map(|cache| (cache, key)),
            None => None,
        };
        if let (Way::Cached, Some((cache, (checksum, len)))) = (way, cache)
            && let Some(bytes) = cache.get(checksum, len)
        {
            return Ok(Some(bytes));
        }
        let verify = |bytes| match location {
            Location::Cell(cell) => cell.decode(bytes),
            _ => range::verified(bytes, range.clone(), checksum),
        };
        // The damage may have been done on the way, so the bytes get a second reading.
        let bytes = match spanned.map(verify) {
            Some(Ok(bytes)) => bytes,
            _ => verify(range::read(path, range.clone())?)?,
        };
        if let Some((cache, (checksum, _))) = cache {
            // A cache that cannot be written, as on a full disk, is no reason to stop training.
            let _ = cache.put(checksum, &bytes);
        }
        Ok(Some(bytes))
    }
}

impl Iterator for Fetcher {
    type Item = Result<Location>;

    fn next(&mut self) -> Option<Self::Item> {
        let (location, way) = self.wanted.pop_front()?;
        if let Some(error) = &self.fatal {
            return Some(Err(error.clone()));
        }
        if let Way::Opened = way {
            let opened = self.take_from_span(|read, files| read.opened(location, files));
            self.fatal = opened.as_ref().err().cloned();
            return Some(opened);
        }
        Some(match self.fetch(&location, &way) {
            Ok(Some(bytes)) => Ok(Location::Memory { name: location.name().into_owned(), bytes }),
            Ok(None) => Ok(location),
            Err(error) => {
                let error = error.in_file(location.name());
                self.fatal = (!error.is_skippable()).then(|| error.clone());
                Err(error)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use voxmill_base::random::Rng;

    use super::*;

    #[test]
    fn any_list_of_ranges_comes_back_in_order_and_only_damage_fails() {
        let (mut rng, folder) = (Rng::new(&[7]), tempfile::tempdir().unwrap());
        let (path, size) = (folder.path().join("shard"), 1 << 20);
        let valid: Vec<u8> = (0..size).map(|_| rng.bits() as u8).collect();
        let (flipped, cut) = (size / 2, size - 5000);
        let mut damaged = valid[..cut].to_vec();
        damaged[flipped] ^= 1;
        std::fs::write(&path, damaged).unwrap();
        let (mut ranges, mut start) = (Vec::new(), 0);
        for _ in 0..500 {
            start = if rng.below(4) == 0 { rng.below(size as u64) as usize } else { start % size };
            let end = size.min(start + 1 + rng.below(40_000) as usize);
            ranges.push(start..end);
            start = end + rng.below(2000) as usize;
        }
        let fetcher = Fetcher::new(ranges.iter().map(|range| Location::Range {
            path: path.clone(),
            offset: range.start as u64,
            len: range.len() as u64,
            checksum: Some(range::checksum(&valid[range.clone()])),
        }));
        assert!(fetcher.spans.len() < ranges.len() / 2);
        for (range, fetched) in ranges.into_iter().zip(fetcher) {
            assert_eq!(fetched.is_err(), range.contains(&flipped) || range.end > cut);
            fetched
                .iter()
                .for_each(|location| assert_eq!(location.open().unwrap().head(), &valid[range.clone()]));
        }
    }
}
