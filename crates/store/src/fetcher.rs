//! Fetches a list of locations in order: neighbours in one read, and remote ones ahead of need.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use voxmill_base::{Error, Result};

use crate::cache::Cache;
use crate::range::{self, Piece};
use crate::remote::{Object, Pending};
use crate::{Location, is_remote};

/// Ranges share a read if no more than this lies between them.
const MAX_GAP: u64 = 32 << 10;
/// The most that neighbours make up. A local read is kept small enough to stay in the CPU's cache.
const MAX_REMOTE_SPAN: u64 = 8 << 20;
const MAX_LOCAL_SPAN: u64 = 512 << 10;
/// A whole object is fetched if it is smaller than this. Others are read as they are needed.
const SMALL_OBJECT: u64 = 2 << 20;
/// How much one fetcher asks for ahead of need.
const MAX_AHEAD: u64 = 32 << 20;

/// Yields each location again, as bytes in memory where fetching them beforehand pays: remote
/// ones, and cells and ranges with a checksum, which is verified.
pub struct Fetcher {
    wanted: VecDeque<(Location, Way)>,
    /// The reads that `Way::InSpan` locations are in, in their order.
    spans: VecDeque<Span>,
    /// How many of `spans` have been begun, and their remote bytes.
    begun: usize,
    ahead: u64,
    cache: Result<Option<Cache>>,
    /// An error that will end the job, so that the remaining locations need not be waited for.
    fatal: Option<Error>,
}

enum Way {
    AsItIs,
    Cached,
    InSpan,
}

struct Span {
    path: PathBuf,
    range: Range<u64>,
    /// The locations in it that have not been yielded.
    members: usize,
    request: Option<Result<Pending<Piece>>>,
    bytes: Option<Result<Bytes>>,
}

impl Span {
    fn remote_bytes(&self) -> u64 {
        if is_remote(&self.path) { self.range.end - self.range.start } else { 0 }
    }

    fn absorb(&mut self, path: &Path, range: &Range<u64>) -> bool {
        let limit = if is_remote(path) { MAX_REMOTE_SPAN } else { MAX_LOCAL_SPAN };
        let fits = self.path.as_os_str() == path.as_os_str()
            && (self.range.start..=self.range.end.saturating_add(MAX_GAP)).contains(&range.start)
            && range.end - self.range.start <= limit;
        if fits {
            (self.range.end, self.members) = (self.range.end.max(range.end), self.members + 1);
        }
        fits
    }

    /// What there is of `range`, which lies in the span.
    fn slice(&mut self, range: Range<u64>) -> Result<Bytes> {
        let bytes = self.bytes.get_or_insert_with(|| match self.request.take() {
            Some(request) => Ok(request?.wait()?.bytes),
            None => range::read(&self.path, self.range.clone()),
        });
        let bytes = bytes.clone()?;
        let place = |offset: u64| (offset - self.range.start).min(bytes.len() as u64) as usize;
        Ok(bytes.slice(place(range.start)..place(range.end)))
    }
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
    /// Plans the reads, and begins the first remote ones. It does not wait for any.
    pub fn new(locations: impl IntoIterator<Item = Location>) -> Self {
        let cache = Cache::from_environment();
        let mut fetcher =
            Self { wanted: VecDeque::new(), spans: VecDeque::new(), begun: 0, ahead: 0, cache, fatal: None };
        for location in locations {
            let way = fetcher.plan(&location);
            fetcher.wanted.push_back((location, way));
        }
        fetcher.begin_more();
        fetcher
    }

    /// How many bytes have been asked for and not yet yielded.
    pub fn bytes_ahead(&self) -> u64 {
        self.ahead
    }

    fn plan(&mut self, location: &Location) -> Way {
        let Some((path, range)) = extent(location) else { return Way::AsItIs };
        if let (Ok(Some(cache)), Some((checksum, len))) = (&self.cache, cache_key(location))
            && cache.has(checksum, len)
        {
            return Way::Cached;
        }
        if !self.spans.back_mut().is_some_and(|span| span.absorb(path, &range)) {
            self.spans.push_back(Span {
                path: path.to_owned(),
                range,
                members: 1,
                request: None,
                bytes: None,
            });
        }
        Way::InSpan
    }

    fn begin_more(&mut self) {
        while let Some(span) = self.spans.get_mut(self.begun).filter(|_| self.ahead < MAX_AHEAD) {
            if is_remote(&span.path) {
                span.request =
                    Some(Object::at(&span.path).map(|object| object.get(Some(span.range.clone()))));
            }
            (self.begun, self.ahead) = (self.begun + 1, self.ahead + span.remote_bytes());
        }
    }

    fn take_from_span(&mut self, range: Range<u64>) -> Result<Bytes> {
        let span = &mut self.spans[0];
        let bytes = span.slice(range);
        span.members -= 1;
        if span.members == 0 {
            (self.begun, self.ahead) = (self.begun - 1, self.ahead - span.remote_bytes());
            self.spans.pop_front();
            self.begin_more();
        }
        bytes
    }

    /// The location's bytes, or `None` if it is left for whoever opens it.
    fn fetch(&mut self, location: &Location, way: &Way) -> Result<Option<Bytes>> {
        let Some((path, range)) = extent(location) else {
            return if let Location::Cell(cell) = location { cell.read().map(Some) } else { Ok(None) };
        };
        let spanned = matches!(way, Way::InSpan).then(|| self.take_from_span(range.clone())).transpose()?;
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
