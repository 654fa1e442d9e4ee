//! What the name of a file says it is.

use std::path::Path;

use crate::SourceKind;

/// Of two files with one stem, the one whose extension is first here is taken.
#[rustfmt::skip]
pub const AUDIO_EXTENSIONS: [&str; 27] = [
    "flac", "wav", "sph", "opus", "ogg", "mp3", "m4a", "mp4", "aac", "oga", "webm", "wave", "rf64", "gsm",
    "aiff", "aif", "aifc", "au", "mp2", "m4b", "mka", "weba", "mov", "3gp", "3g2", "m4v", "mkv",
];

/// The last component of `path`; empty if there is none, or if it is not UTF-8.
pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The stem of a name of audio, and the place of its extension in [`AUDIO_EXTENSIONS`].
pub fn audio_rank(name: &str) -> Option<(&str, usize)> {
    let (stem, extension) = name.rsplit_once('.')?;
    Some((stem, AUDIO_EXTENSIONS.iter().position(|known| known.eq_ignore_ascii_case(extension))?))
}

/// `name` without its extension, if that is one of audio.
pub fn audio_stem(name: &str) -> Option<&str> {
    audio_rank(name).map(|(stem, _)| stem)
}

/// The extension for a file of these bytes, which was called `name`.
pub fn audio_extension(bytes: &[u8], name: &str) -> &'static str {
    match bytes.first_chunk() {
        Some(b"fLaC") => "flac",
        Some(b"RIFF" | b"RF64") => "wav",
        _ => audio_rank(name).map_or("audio", |(_, rank)| AUDIO_EXTENSIONS[rank]),
    }
}

/// Whether a file is named like a description of the corpus, which nobody misses among its rows.
pub fn is_about_corpus(name: &str) -> bool {
    let starts_with =
        |word: &&str| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    ["readme", "licen", "copying", "notes", "dataset_info"].iter().any(starts_with)
}

/// `name` without its extension, if that is one of a transcript.
pub fn transcript_stem(name: &str) -> Option<&str> {
    let (stem, extension) = name.rsplit_once('.')?;
    ["txt", "lab"].iter().any(|known| known.eq_ignore_ascii_case(extension)).then_some(stem)
}

/// The stem and the kind of a file that is named like subtitles or annotations.
pub fn annotation_kind(name: &str) -> Option<(&str, SourceKind)> {
    use SourceKind::{Ctm, Rttm, Srt, Stm, Textgrid, Vtt};
    let (stem, extension) = name.strip_suffix(".gz").unwrap_or(name).rsplit_once('.')?;
    let kinds =
        [("srt", Srt), ("vtt", Vtt), ("textgrid", Textgrid), ("stm", Stm), ("rttm", Rttm), ("ctm", Ctm)];
    kinds.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(extension)).map(|(_, kind)| (stem, kind))
}

/// The extensions of tar members that hold a number or a few words, and become fields of that name.
pub const FIELD_MEMBERS: [&str; 11] =
    ["cls", "cls2", "class", "count", "index", "inx", "id", "label", "lab", "text", "transcript"];
