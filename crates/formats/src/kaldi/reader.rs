//! Reads a table from start to end, in chunks that threads can decode side by side.

use std::collections::{HashMap, VecDeque};
use std::io::BufRead;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use voxmill_base::text_file::{self, TextReader};
use voxmill_base::{Context, Error, Result, ResultExt};

use super::raw::{Header, Raw};
use super::specifier::{Specifier, input_files, open_input};
use super::{Object, Position};

const CHUNK_BYTES: usize = 1 << 17;
const MAX_KEY_BYTES: usize = 4096;

#[derive(Debug)]
struct Entry {
    key: String,
    header: Header,
    body: Range<usize>,
    /// The line of the scp file, and what it names.
    listed: Option<(u64, Position)>,
}

/// Consecutive entries of one file, not yet decoded.
#[derive(Debug)]
pub struct Chunk {
    file: Arc<Path>,
    entries: Vec<Entry>,
    bytes: Vec<u8>,
}

impl Chunk {
    /// Calls `visit` with each key and object, and adds their place to its error.
    pub fn for_each(&self, mut visit: impl FnMut(&str, Raw<'_>) -> Result<()>) -> Result<()> {
        for entry in &self.entries {
            let raw = Raw { header: entry.header, body: &self.bytes[entry.body.clone()] };
            let visited = match &entry.listed {
                None => visit(&entry.key, raw).in_file(&self.file),
                Some((line, position)) => cropped(position, raw, |raw| visit(&entry.key, raw))
                    .map_err(|error| error.in_file(position.name()).listed_in(&self.file, *line)),
            };
            visited.for_utterance(&entry.key)?;
        }
        Ok(())
    }
}

fn cropped(position: &Position, raw: Raw<'_>, visit: impl FnOnce(Raw<'_>) -> Result<()>) -> Result<()> {
    if position.is_whole() {
        return visit(raw);
    }
    let mut bytes = Vec::new();
    position.crop(raw.decode()?)?.write_binary(&mut bytes)?;
    let mut body = &bytes[..];
    let header = Header::read(&mut body)?;
    visit(Raw { header, body })
}

enum Source {
    Ark { stream: Box<dyn BufRead + Send>, last_key: Option<String> },
    Scp { blocks: Box<TextReader>, lines: VecDeque<(u64, String)> },
}

/// The entries of a table in order. As an iterator it yields `(key, object)`.
pub struct TableReader {
    scp: bool,
    waiting: VecDeque<PathBuf>,
    current: Option<(Arc<Path>, Source)>,
    /// Every file opened so far; for an archive in an scp file, by the name that it has there.
    opened: HashMap<(Arc<Path>, PathBuf), PathBuf>,
    /// Held back until the entries before it have been delivered.
    failure: Option<Error>,
    decoded: VecDeque<Result<(String, Object)>>,
}

impl TableReader {
    /// Opens `ark:FILE`, `scp:FILE` or a bare file name. `FILE` may be gzipped, `-`, a pattern
    /// such as `ali.*.gz`, or `gunzip -c FILES |`.
    pub fn open(specifier: &str) -> Result<Self> {
        let parsed = Specifier::parse(specifier)?;
        if parsed.ark && parsed.scp {
            return Err(Error::usage(format!("{specifier:?} names both ark and scp")).with_remedy("read one"));
        }
        let mut reader = Self { scp: parsed.scp, ..Self::archives(input_files(parsed.target)?) };
        reader.open_next()?;
        Ok(reader)
    }

    /// Reads these archives one after another.
    pub fn archives(files: Vec<PathBuf>) -> Self {
        let (waiting, opened, decoded) = (files.into(), HashMap::new(), VecDeque::new());
        Self { scp: false, waiting, current: None, opened, failure: None, decoded }
    }

    /// The files read so far, those that an scp file names included.
    pub fn files_read(&self) -> impl Iterator<Item = &Path> {
        self.opened.values().map(PathBuf::as_path)
    }

    fn open_next(&mut self) -> Result<()> {
        self.current = None;
        let Some(path) = self.waiting.pop_front() else { return Ok(()) };
        let stream = open_input(&path)?;
        let source = if self.scp {
            Source::Scp { blocks: Box::new(TextReader::new(stream, &path, None)?), lines: VecDeque::new() }
        } else {
            Source::Ark { stream, last_key: None }
        };
        let file: Arc<Path> = path.as_path().into();
        self.opened.insert((Arc::clone(&file), PathBuf::new()), path);
        self.current = Some((file, source));
        Ok(())
    }

    /// The next entries, or `None` at the end.
    pub fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        loop {
            if let Some(error) = self.failure.take() {
                (self.current, self.waiting) = (None, VecDeque::new());
                return Err(error);
            }
            if self.current.is_none() {
                self.open_next()?;
            }
            let Some((file, source)) = &mut self.current else { return Ok(None) };
            let bytes = Vec::with_capacity(2 * CHUNK_BYTES);
            let mut chunk = Chunk { file: Arc::clone(file), entries: Vec::new(), bytes };
            let mut more = Ok(true);
            while matches!(more, Ok(true)) && chunk.bytes.len() + 64 * chunk.entries.len() < CHUNK_BYTES {
                more = match source {
                    Source::Ark { stream, last_key } => read_archived(stream, last_key, &mut chunk),
                    Source::Scp { blocks, lines } => read_listed(blocks, lines, &mut self.opened, &mut chunk),
                };
            }
            match more.in_file(&chunk.file) {
                Ok(true) => {}
                Ok(false) => self.current = None,
                Err(error) => self.failure = Some(error),
            }
            if !chunk.entries.is_empty() {
                return Ok(Some(chunk));
            }
        }
    }

    /// Runs `work` on all chunks in parallel, and hands its results to `deliver` in order. Reading
    /// goes on meanwhile.
    pub fn process<T: Send>(
        &mut self,
        context: &Context,
        work: impl Fn(&Chunk) -> Result<T> + Sync,
        mut deliver: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        let count = 4 * context.threads();
        let mut read =
            || std::iter::from_fn(|| self.next_chunk().transpose()).take(count).collect::<Vec<_>>();
        context.install(|| {
            let mut chunks = read();
            while !chunks.is_empty() {
                let finish = || {
                    let results: Vec<Result<T>> = chunks
                        .into_par_iter()
                        .map(|chunk| {
                            let chunk = chunk?;
                            context.advance(chunk.entries.len() as u64)?;
                            work(&chunk)
                        })
                        .collect();
                    results.into_iter().try_for_each(|result| deliver(result?))
                };
                let (next, finished) = rayon::join(&mut read, finish);
                finished?;
                chunks = next;
            }
            Ok(())
        })
    }

    /// Every key in order, with what `decode` makes of its object.
    pub fn read_all<T: Send>(
        &mut self,
        context: &Context,
        decode: impl Fn(Raw<'_>) -> Result<T> + Sync,
    ) -> Result<Vec<(String, T)>> {
        let mut all = Vec::new();
        let work = |chunk: &Chunk| {
            let mut entries = Vec::new();
            chunk.for_each(|key, raw| decode(raw).map(|value| entries.push((key.to_owned(), value))))?;
            Ok(entries)
        };
        self.process(context, work, |entries| {
            all.extend(entries);
            Ok(())
        })?;
        Ok(all)
    }
}

impl Iterator for TableReader {
    type Item = Result<(String, Object)>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.decoded.is_empty() {
            let filled = self.next_chunk().transpose()?.and_then(|chunk| {
                chunk.for_each(|key, raw| {
                    raw.decode().map(|object| self.decoded.push_back(Ok((key.into(), object))))
                })
            });
            if let Err(error) = filled {
                (self.current, self.waiting, self.failure) = (None, VecDeque::new(), None);
                self.decoded.push_back(Err(error));
            }
        }
        self.decoded.pop_front()
    }
}

/// Every integer vector of a table, by key. A repeated key is an error.
pub fn read_alignments(specifier: &str, context: &Context) -> Result<HashMap<String, Vec<i32>>> {
    context.begin("reading alignments", None);
    let entries = TableReader::open(specifier)?.read_all(context, |raw| raw.ints())?;
    let mut alignments = HashMap::with_capacity(entries.len());
    for (key, alignment) in entries {
        if alignments.contains_key(&key) {
            return Err(Error::malformed("has two alignments").for_utterance(&key).in_file(specifier));
        }
        alignments.insert(key, alignment);
    }
    Ok(alignments)
}

/// Reads a key and the space after it. `None` at the end of the file.
fn read_key(stream: &mut impl BufRead) -> Result<Option<String>> {
    let mut key = Vec::new();
    let end = loop {
        let next = stream.fill_buf()?.first().copied();
        match next {
            Some(byte) if byte > b' ' && key.len() < MAX_KEY_BYTES => key.push(byte),
            Some(byte) if byte.is_ascii_whitespace() && key.is_empty() => {}
            None if key.is_empty() => return Ok(None),
            _ => break next,
        }
        stream.consume(1);
        if key == "\u{feff}".as_bytes() {
            key.clear();
        }
    };
    match (end, String::from_utf8(key)) {
        (None, _) => Err(Error::malformed("the file is cut short inside a key")),
        (Some(b'\n' | b'\r'), Ok(key)) => Ok(Some(key)),
        (Some(b' ' | b'\t'), Ok(key)) => {
            stream.consume(1);
            Ok(Some(key))
        }
        _ => Err(Error::malformed("expected a key in UTF-8, then a space")
            .with_remedy("check that this is an archive of vectors or matrices")),
    }
}

fn read_archived(
    stream: &mut impl BufRead,
    last_key: &mut Option<String>,
    chunk: &mut Chunk,
) -> Result<bool> {
    let key = read_key(stream).map_err(|error| match last_key {
        Some(last) => {
            let placed = Error::new(error.kind(), format!("after entry {last:?}: {}", error.message()));
            error.remedy().into_iter().fold(placed, Error::with_remedy)
        }
        None => error,
    })?;
    let Some(key) = key else { return Ok(false) };
    let start = chunk.bytes.len();
    let header = Header::read(stream).for_utterance(&key)?;
    header.read_body(stream, &mut chunk.bytes).for_utterance(&key)?;
    last_key.get_or_insert_default().clone_from(&key);
    chunk.entries.push(Entry { key, header, body: start..chunk.bytes.len(), listed: None });
    Ok(true)
}

fn read_listed(
    blocks: &mut TextReader,
    lines: &mut VecDeque<(u64, String)>,
    opened: &mut HashMap<(Arc<Path>, PathBuf), PathBuf>,
    chunk: &mut Chunk,
) -> Result<bool> {
    let (number, line) = loop {
        if let Some(line) = lines.pop_front() {
            break line;
        }
        let Some(block) = blocks.next().transpose()? else { return Ok(false) };
        let trimmed = block.lines().map(|(number, line)| (number, text_file::trim(line).to_owned()));
        lines.extend(trimmed.filter(|(_, line)| !line.is_empty()));
    };
    let (key, place) = line
        .split_once([' ', '\t'])
        .ok_or_else(|| Error::malformed(format!("expected KEY PATH:OFFSET, found {line:?}")))
        .at_line(number)?;
    let mut position = Position::parse(place.trim_start()).at_line(number)?;
    let name = (Arc::clone(&chunk.file), position.path);
    if !opened.contains_key(&name) {
        opened.insert(name.clone(), locate(&name.1, &chunk.file).at_line(number)?);
    }
    position.path = opened[&name].clone();
    let start = chunk.bytes.len();
    let header = position
        .fetch(&mut chunk.bytes)
        .map_err(|error| error.for_utterance(key).in_file(position.name()).listed_in(&chunk.file, number))?;
    let (body, listed) = (start..chunk.bytes.len(), Some((number, position)));
    chunk.entries.push(Entry { key: key.into(), header, body, listed });
    Ok(true)
}

/// A relative path starts at the working folder, as in Kaldi, or else beside the scp file.
fn locate(path: &Path, scp: &Path) -> Result<PathBuf> {
    let beside = scp.with_file_name("").join(path);
    match (path.canonicalize(), beside.canonicalize()) {
        (Ok(here), Ok(there)) if here != there => {
            Err(Error::malformed(format!("both {} and {} exist", here.display(), there.display()))
                .with_remedy("make the path absolute, or run from the scp file's folder"))
        }
        (Err(_), Ok(_)) => Ok(beside),
        _ => Ok(path.to_owned()),
    }
}
