//! The formats of manifests: a module for each, with its reader and its writer.

pub mod arrow;
pub mod audio_columns;
pub mod cues;
pub mod delimited;
mod document;
pub mod embedded;
mod fairseq;
pub mod formula;
pub mod gigaspeech;
pub mod header;
pub mod hub_features;
pub mod joined;
pub mod jsonl;
pub mod kaldi;
pub mod keyed;
pub mod lhotse;
pub mod list;
pub mod nemo;
#[cfg_attr(not(feature = "parquet"), path = "no_parquet.rs")]
pub mod parquet;
mod recognise;
pub mod records;
pub mod speechbrain;
pub mod tables;
pub mod write;
mod writer;

use std::path::Path;

use foldhash::HashSet;
use voxmill_base::text_file::{Block, TextReader};
use voxmill_base::{Error, Result, ResultExt, atomic, option_name};

pub use self::recognise::recognise;
use self::recognise::{Head, Shape};
use crate::builder::Builder;
use crate::fields::{Dialect, JSON_LINES, NEMO, PADDLE, RowMaker, USUAL, VOXMILL};
use crate::paths::Roots;
use crate::{Dataset, ReadOptions, SourceKind};

const MAX_EXPANSION: u64 = 200;

pub fn read(kind: SourceKind, path: &Path, roots: &Roots, builder: &mut Builder<'_>) -> Result<()> {
    let options = builder.options;
    let maker = |dialect| RowMaker { dialect, options, roots };
    match kind {
        SourceKind::Kaldi if path.is_dir() => kaldi::read(path, roots, builder),
        _ if path.is_dir() => {
            Err(Error::usage(format!("this is a folder, but {} names a kind of file", option_name("from"))))
        }
        SourceKind::Csv | SourceKind::Tsv | SourceKind::SpeechbrainCsv | SourceKind::CommonVoice => {
            delimited::read(path, maker(&USUAL), builder, |row| roots.complete(row))
        }
        SourceKind::Parquet => tables::read(path, maker(&USUAL), builder, |row| roots.complete(row)),
        SourceKind::Gigaspeech | SourceKind::Wenetspeech => gigaspeech::read(path, kind, builder),
        SourceKind::Fairseq => fairseq::read(path, builder),
        SourceKind::Lhotse => lhotse::read(path, maker(&VOXMILL), builder),
        SourceKind::Jsonl | SourceKind::Nemo | SourceKind::Paddle | SourceKind::SpeechbrainJson => {
            let head = Head::of(path, options)?;
            let dialect = if is_prepared(path) { &VOXMILL } else { dialect(kind, &head, options) };
            head.require(dialect, options)?;
            // NeMo has no ids, and lets several rows be of the same audio, as when each has another task.
            builder.rows_may_repeat = kind == SourceKind::Nemo;
            match head.shape {
                Shape::Array if kind == SourceKind::Nemo => nemo::read_array(path, maker(dialect), builder),
                Shape::Array | Shape::Keyed => document::read(path, maker(dialect), builder),
                _ if kind == SourceKind::Nemo => nemo::read(path, maker(dialect), builder, |_| Ok(true)),
                _ => jsonl::read(path, maker(dialect), builder, |_| ()),
            }
        }
        _ => Err(Error::usage(format!("this is a file, but {} names a kind of folder", option_name("from")))),
    }
}

/// JSON that has no `audio` field is from some other tool, whatever it is called.
fn dialect(kind: SourceKind, head: &Head, options: &ReadOptions) -> &'static Dialect {
    let own = head.has("audio") || options.columns.contains_key("audio") || head.keys.is_empty();
    match kind {
        SourceKind::Nemo => &NEMO,
        SourceKind::Paddle => &PADDLE,
        SourceKind::Jsonl
            if head.shape != Shape::Keyed && (own || head.has("features") || head.has(crate::TRACKS)) =>
        {
            &JSON_LINES
        }
        _ => &USUAL,
    }
}

/// Whether this is voxmill's own manifest, whose paths never start at the working folder.
pub fn is_own(kind: SourceKind, path: &Path, options: &ReadOptions) -> bool {
    kind == SourceKind::Jsonl
        && Head::of(path, options).is_ok_and(|head| std::ptr::eq(dialect(kind, &head, options), &JSON_LINES))
}

/// Whether this is the manifest of a prepared dataset.
pub fn is_prepared(path: &Path) -> bool {
    path.ends_with(Dataset::MANIFEST) && Dataset::is_at(atomic::folder_of(path))
}

/// The blocks of a text file. Manifests shrink to a tenth or so; a file that unpacks to far more is
/// refused before it fills the memory.
pub fn blocks(path: &Path, options: &ReadOptions) -> Result<impl Iterator<Item = Result<Block>> + Send> {
    let mut room = path.metadata().in_file(path)?.len().saturating_mul(MAX_EXPANSION).max(64 << 20);
    Ok(TextReader::open(path, options.encoding.as_deref())?.map(move |block| {
        let block = block?;
        let too_big = || {
            Error::limit(format!("unpacks to over {MAX_EXPANSION} times its size"))
                .with_remedy("unpack it first")
                .in_file(path)
        };
        room = room.checked_sub(block.text.len() as u64).ok_or_else(too_big)?;
        Ok(block)
    }))
}

/// A name that is in `names` twice.
fn repeated(names: &[String]) -> Option<&String> {
    let mut seen = HashSet::default();
    names.iter().find(|name| !seen.insert(*name))
}
