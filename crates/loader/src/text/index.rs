//! The ids of every line of a text, encoded once and then memory-mapped.
//!
//! There are two cache files, so that neither is ever held in memory. The first is a stamp, each
//! line's ids followed by a terminator, and a hash of those. The second is that hash, then where
//! each line starts.

use std::io::Write;
use std::path::Path;

use rayon::prelude::*;
use voxmill_base::text_file::{Block, TextReader};
use voxmill_base::{Context, Error, Result, ResultExt};
use voxmill_corpus::{Buffer, Manifest, cache_for_file};
use voxmill_labels::{LabelEncoder, Labels, sample_texts};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

/// The version of the layout and of encoding, in the files' names.
const VERSION: u32 = 2;
const WORD: usize = size_of::<u64>();
const ROWS_PER_PART: usize = 2048;
/// Parts of the text encoded between one write and the next, for each thread.
const PARTS_PER_THREAD: usize = 8;

pub struct TokenIndex {
    ids: Buffer,
    /// Bytes per id. The terminator is that many bytes of 0xff.
    width: usize,
    /// `u64`s: the hash, each line's first byte in `ids`, and the end of the last line.
    starts: Buffer,
}

type Build<'a> = &'a dyn Fn(&mut dyn Write) -> Result<()>;

fn width_for(labels: &Labels) -> usize {
    if labels.tokenizer().is_some_and(|tokenizer| tokenizer.vocab_size() < 0xffff) { 2 } else { 4 }
}

/// Encodes lines into the cache's form.
struct LineWriter {
    encoder: LabelEncoder,
    width: usize,
    ids: Vec<i32>,
    bytes: Vec<u8>,
}

impl LineWriter {
    fn push(&mut self, line: &str) -> Result<()> {
        self.ids.clear();
        self.encoder.encode_any_length(line, None, &mut self.ids)?;
        if self.ids.iter().any(|&id| id < 0) {
            return Err(Error::usage("the tokenizer gave a negative id"));
        }
        let ids = self.ids.iter().chain(&[-1]);
        match self.width {
            2 => self.bytes.extend(ids.flat_map(|&id| (id as u16).to_le_bytes())),
            _ => self.bytes.extend(ids.flat_map(|id| id.to_le_bytes())),
        }
        Ok(())
    }
}

/// Writes the first file from `parts` of a text, which `encode` gives to a writer line by line.
fn write_ids<Part: Send>(
    file: &mut dyn Write,
    stamp: u64,
    mut parts: impl Iterator<Item = Result<Part>>,
    encode: impl Fn(Part, &mut LineWriter) -> Result<u64> + Sync,
    labels: &Labels,
    context: &Context,
) -> Result<()> {
    context.begin("encoding lines", None);
    file.write_all(&stamp.to_le_bytes())?;
    let encode_part = |part| {
        let (encoder, width) = (labels.encoder().expect("a text loader has units"), width_for(labels));
        let mut writer = LineWriter { encoder, width, ids: Vec::new(), bytes: Vec::new() };
        context.advance(encode(part, &mut writer)?).map(|()| writer.bytes)
    };
    let mut hash = Xxh3::new();
    loop {
        let round = parts.by_ref().take(PARTS_PER_THREAD * context.threads()).collect::<Result<Vec<_>>>()?;
        if round.is_empty() {
            return Ok(file.write_all(&hash.digest().to_le_bytes())?);
        }
        for bytes in context.install(|| round.into_par_iter().map(encode_part).collect::<Vec<_>>()) {
            let bytes = bytes?;
            hash.update(&bytes);
            file.write_all(&bytes)?;
        }
    }
}

impl TokenIndex {
    /// The lines of a text file. The caches are in the user's cache folder.
    pub fn of_file(path: &Path, encoding: Option<&str>, labels: &Labels, context: &Context) -> Result<Self> {
        let metadata = path.metadata().in_file(path)?;
        // A pipe can be read only once.
        if metadata.is_file()
            && let Some(first) = TextReader::open(path, encoding)?.next().transpose()?
        {
            labels.require_mostly_known(first.lines().map(|(_, line)| line)).in_file(path)?;
        }
        let stamp = xxh3_64(format!("{} {:?} {encoding:?}", metadata.len(), metadata.modified()?).as_bytes());
        let encode = |block: Block, writer: &mut LineWriter| {
            block.lines().try_fold(0, |count, (number, line)| {
                writer.push(&labels.normalize(line)).at_line(number).in_file(path).map(|()| count + 1)
            })
        };
        let write = |file: &mut dyn Write| {
            write_ids(file, stamp, TextReader::open(path, encoding)?, encode, labels, context)
        };
        let kept = labels.fingerprint().filter(|_| metadata.is_file());
        let cache =
            |name: &str, head: &[u8], build: Build<'_>| cache_for_file(path, name, head, context, build);
        Self::open(kept, stamp, &write, cache, width_for(labels))
    }

    /// The transcripts of a source. A prepared dataset keeps the caches.
    pub fn of_manifest(manifest: &Manifest, labels: &Labels, context: &Context) -> Result<Self> {
        labels.require_mostly_known(sample_texts(manifest)).in_file(manifest.source())?;
        let encode = |first: usize, writer: &mut LineWriter| {
            let rows = first..manifest.len().min(first + ROWS_PER_PART);
            rows.into_iter().try_fold(0, |count, row| {
                let text = manifest
                    .text(row)
                    .ok_or_else(|| Error::malformed("has no transcript").with_remedy("leave it out"));
                let pushed = text.and_then(|text| writer.push(&labels.normalize(text)));
                pushed.map(|()| count + 1).map_err(|error| manifest.locate(row, error))
            })
        };
        let parts = || (0..manifest.len()).step_by(ROWS_PER_PART).map(Ok);
        let write = |file: &mut dyn Write| write_ids(file, 0, parts(), encode, labels, context);
        let kept = labels.fingerprint();
        Self::open(kept, 0, &write, |name, _, build| manifest.cache(name, context, build), width_for(labels))
    }

    /// `cache(name, head, build)` gives a file that starts with `head`. With no `key`, nothing can
    /// tell one tokenizer from another, so all stays in memory.
    fn open(
        key: Option<u64>,
        stamp: u64,
        write: Build<'_>,
        cache: impl Fn(&str, &[u8], Build<'_>) -> Result<Buffer>,
        width: usize,
    ) -> Result<Self> {
        let get = |kind: &str, head: &[u8], build: Build<'_>| match key {
            Some(key) => cache(&format!("{kind}-{VERSION}-{key:016x}"), head, build),
            None => {
                let mut bytes = Vec::new();
                build(&mut bytes).map(|()| Buffer::from_slice_ref(bytes))
            }
        };
        let ids = get("ids", &stamp.to_le_bytes(), write)?;
        let (lines, hash) = ids[WORD..].split_at(ids.len() - 2 * WORD);
        let starts = get("starts", hash, &|file| {
            let mut starts = [hash, &(WORD as u64).to_ne_bytes()].concat();
            for (first, part) in (WORD..).step_by(1 << 20).zip(lines.chunks(1 << 20)) {
                let ends = (width..).step_by(width).zip(part.chunks_exact(width));
                for (end, _) in ends.filter(|(_, id)| id[width - 1] == 0xff && id[0] == 0xff) {
                    starts.extend(((first + end) as u64).to_ne_bytes());
                }
                file.write_all(&starts)?;
                starts.clear();
            }
            Ok(file.write_all(&starts)?)
        })?;
        Ok(Self { ids, width, starts })
    }

    /// The number of lines.
    pub fn len(&self) -> usize {
        self.starts.len() / WORD - 2
    }

    /// A hash of all the ids.
    pub fn fingerprint(&self) -> u64 {
        self.starts.typed_data()[0]
    }

    #[inline]
    fn bytes(&self, line: usize) -> std::ops::Range<usize> {
        let starts: &[u64] = self.starts.typed_data();
        starts[line + 1] as usize..starts[line + 2] as usize - self.width
    }

    /// How many ids a line has.
    #[inline]
    pub fn count(&self, line: usize) -> usize {
        self.bytes(line).len() >> self.width.trailing_zeros()
    }

    /// Appends a line's ids.
    pub fn read(&self, line: usize, ids: &mut Vec<i32>) {
        let bytes = &self.ids[self.bytes(line)];
        match self.width {
            2 => ids.extend(bytes.as_chunks().0.iter().map(|&id| i32::from(u16::from_le_bytes(id)))),
            _ => ids.extend(bytes.as_chunks().0.iter().map(|&id| i32::from_le_bytes(id))),
        }
    }
}
