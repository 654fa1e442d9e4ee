//! Tells from a file's first bytes what it is, manifest or not.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use voxmill_base::text_file::{gunzip, lines, trim};
use voxmill_base::{Error, Result, ResultExt, option, option_name};

use crate::fields::Dialect;
use crate::{ReadOptions, SourceKind, TRACKS, json};

const HEAD_BYTES: u64 = 1 << 18;
const HEAD_RECORDS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Empty,
    /// A JSON object a line.
    Lines,
    /// One JSON array.
    Array,
    /// One JSON object of objects.
    Keyed,
    Other,
}

/// The beginning of a file. Its text may be cut or mangled: it is only for recognising.
pub struct Head {
    pub text: String,
    pub shape: Shape,
    /// The keys of the first JSON records.
    pub keys: Vec<String>,
    binary: Option<&'static str>,
}

/// Kinds of file by the bytes at an offset.
const MAGIC: [(usize, &[u8], &str); 14] = [
    (0, b"PAR1", PARQUET),
    (0, b"RIFF", "an audio file"),
    (0, b"RF64", "an audio file"),
    (0, b"fLaC", "an audio file"),
    (0, b"OggS", "an audio file"),
    (0, b"ID3\x03", "an audio file"),
    (0, b"ID3\x04", "an audio file"),
    (0, b"NIST_1A", "an audio file"),
    (0, b"PK\x03\x04", "a zip archive or an Excel workbook"),
    (0, b"\xd0\xcf\x11\xe0", "an Excel workbook"),
    (0, b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (0, b"\xfd7zXZ", "compressed with xz"),
    (0, b"\xff\xff\xff\xff", "an Arrow stream"),
    (257, b"ustar", "a tar archive"),
];
const PARQUET: &str = "Parquet";

impl Head {
    pub fn of(path: &Path, options: &ReadOptions) -> Result<Self> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(gunzip)
            .and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut bytes))
            .in_file(path)?;
        let magic =
            MAGIC.iter().find(|(at, magic, _)| bytes.get(*at..).is_some_and(|rest| rest.starts_with(magic)));
        let encoding = options.encoding.as_ref().and_then(|label| Encoding::for_label(label.as_bytes()));
        let text = encoding.unwrap_or(UTF_8).decode(&bytes).0.into_owned();
        let mut head = Self {
            shape: Shape::Other,
            keys: Vec::new(),
            binary: magic.map(|magic| magic.2),
            text: String::new(),
        };
        head.read_keys(trim(&text));
        Ok(Self { text, ..head })
    }

    fn read_keys(&mut self, text: &str) {
        let mut records: Vec<&str> = Vec::new();
        let element = text
            .strip_prefix('[')
            .map(trim)
            .filter(|rest| rest.is_empty() || rest.starts_with(['{', ']', '[', '"']));
        if text.is_empty() {
            self.shape = Shape::Empty;
        } else if let Some(element) = element {
            self.shape = Shape::Array;
            records.push(element);
        } else if !text.starts_with('{') {
            // Something stands above the records, for the reader to name.
            self.shape = if lines(text).take(3).any(|line| line.starts_with("{\"") || line == "{") {
                Shape::Lines
            } else {
                Shape::Other
            };
        } else {
            let mut all_objects = true;
            // The head ends where it ends, so an error says nothing.
            let outcome = json::entries(text, |key, value| {
                all_objects &= value.get().starts_with('{') && key != "audio";
                records.push(value.get());
            });
            let indented = lines(text).next().map(trim) == Some("{");
            self.shape = if all_objects && (!records.is_empty() || outcome.is_ok() || indented) {
                Shape::Keyed
            } else {
                Shape::Lines
            };
            if self.shape == Shape::Lines {
                records = lines(text).collect();
            }
        }
        for record in records.into_iter().take(HEAD_RECORDS) {
            let _ = json::entries(record, |key, _| {
                if self.keys.len() < crate::table::MAX_FIELDS && !self.has(&key) {
                    self.keys.push(key.into_owned());
                }
            });
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.keys.iter().any(|known| known == key)
    }

    /// Fails if the records are not JSON, or lack the fields that are needed.
    pub fn require(&self, dialect: &Dialect, options: &ReadOptions) -> Result<()> {
        match self.shape {
            Shape::Other if !self.text.contains('{') => Err(Error::malformed("this is not JSON")
                .with_remedy(format!("leave out {} to have its kind recognised", option_name("from")))),
            // A first record that is broken is reported with its line.
            _ if self.keys.is_empty() || self.has("input") || !self.is_sound() => Ok(()),
            _ => dialect.require(&self.keys, options),
        }
    }

    fn is_sound(&self) -> bool {
        self.shape != Shape::Lines
            || lines(trim(&self.text)).take(1).all(|line| json::entries(line, |_, _| ()).is_ok())
    }
}

pub fn recognise(path: &Path, options: &ReadOptions) -> Result<SourceKind> {
    if let Some((_, kind)) = path.to_str().and_then(crate::file_names::annotation_kind) {
        return Ok(kind);
    }
    let head = Head::of(path, options)?;
    if let Some(kind) = super::gigaspeech::recognise(&head.text) {
        return Ok(kind);
    }
    let refuse = |kind: &str, remedy: &str| {
        Err(Error::unsupported(format!("this is {kind}, not a manifest that voxmill reads"))
            .with_remedy(remedy)
            .in_file(path))
    };
    let any = |keys: &[&str]| keys.iter().any(|key| head.has(key));
    match (head.binary, head.shape) {
        (Some(PARQUET), _) => Ok(SourceKind::Parquet),
        _ if super::tables::is_arrow(path) => Ok(SourceKind::Parquet),
        (Some(kind), _) => refuse(kind, "name a corpus folder, or a manifest saved as CSV or JSON Lines"),
        (_, Shape::Empty) if path.extension().is_some_and(|extension| extension == "jsonl") => {
            Ok(SourceKind::Jsonl)
        }
        (_, Shape::Empty) => {
            Err(Error::malformed("the file is empty").with_remedy("write it again").in_file(path))
        }
        (_, Shape::Keyed) => Ok(SourceKind::SpeechbrainJson),
        (_, Shape::Other) if options.header.is_empty() && super::fairseq::fits(&head.text) => {
            Ok(SourceKind::Fairseq)
        }
        (_, Shape::Other) => match other_kind(path, &head.text) {
            Some((kind, remedy)) if options.header.is_empty() && options.columns.is_empty() => {
                refuse(kind, remedy)
            }
            _ if lines(&head.text).take(1).any(|line| line.contains('\t')) => Ok(SourceKind::Tsv),
            _ => Ok(SourceKind::Csv),
        },
        _ if head.has("audio")
            || options.columns.contains_key("audio") && !any(&["audio_filepath", "feat"]) =>
        {
            Ok(SourceKind::Jsonl)
        }
        _ if any(&["audio_filepath", "audio_filename"]) => Ok(SourceKind::Nemo),
        _ if any(&["feat", "feat_shape"]) || head.has("utt") && head.has("input") => Ok(SourceKind::Paddle),
        _ if any(&["sources", "supervisions", "storage_type", "feat_value"])
            || head.has(TRACKS) && head.has("type") =>
        {
            Ok(SourceKind::Lhotse)
        }
        _ if head.has("recording_id") && !any(&["wav", "path", "file"]) => Ok(SourceKind::Lhotse),
        _ if head.has("mixed_wav") && head.has("delays") => refuse(
            "a LibriSpeechMix list of mixtures",
            &format!("once they are mixed, pass {}", option("columns").entry("audio", "mixed_wav")),
        ),
        _ if head.has("mean_stat") => refuse("PaddleSpeech's CMVN statistics", "name the manifest beside it"),
        _ => Ok(SourceKind::Jsonl),
    }
}

/// Text files that lie beside manifests, and what to do instead.
fn other_kind(path: &Path, text: &str) -> Option<(&'static str, &'static str)> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    let name = name.trim_end_matches(".gz");
    let first = lines(text).map(trim).find(|line| !line.is_empty())?;
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    Some(match extension {
        "yaml" | "yml" => ("YAML", "save it as JSON Lines"),
        "ark" => ("a Kaldi archive", "name its data directory"),
        "scp" => ("a Kaldi script file", "name its data directory"),
        _ if ["text", "segments"].contains(&name)
            || ["utt2", "spk2", "reco2"].iter().any(|start| name.starts_with(start)) =>
        {
            ("one file of a Kaldi data directory", "name the directory")
        }
        _ if first.starts_with("<blank>")
            || first.starts_with("<blk>")
            || name.starts_with("vocab") && extension == "txt" =>
        {
            ("a vocabulary", "name the manifest beside it")
        }
        _ => return None,
    })
}
