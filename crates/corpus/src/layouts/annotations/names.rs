//! What the name of an annotation file says.

use std::path::{Path, PathBuf};

use crate::SourceKind;
use crate::file_names::{annotation_kind, name_of};
use crate::listing::Listing;

/// Any two letters are taken for a language, but three could be `old` or `ref`.
const THREE_LETTER_CODES: &str = "ara ben ces chi cmn cze dan deu dut ell eng fas fil fin fra fre ger gre haw heb hin \
    hun ind ita jpn kor nld nor per pol por ron rum rus spa swe tam tha tur ukr urd vie yue zho";

/// A file of cues.
pub struct AnnotationFile {
    pub path: PathBuf,
    pub kind: SourceKind,
    /// Its directory, as a [`Listing::prefix`].
    pub prefix: String,
    /// Whether it is for audio in its own directory only, since there is some.
    pub stays_beside: bool,
}

impl AnnotationFile {
    /// A file that the user has named, whose audio may be anywhere.
    pub fn named(path: &Path, kind: SourceKind) -> Self {
        Self { path: path.to_owned(), kind, prefix: String::new(), stays_beside: false }
    }

    /// The annotation files in a directory below `root`.
    pub fn among(root: &Path, listing: &Listing) -> Vec<Self> {
        let mut has_audio = None;
        let file = |name: &String| {
            let (_, kind) = annotation_kind(name)?;
            let stays_beside = *has_audio.get_or_insert_with(|| listing.has_audio())
                && !crate::formats::cues::names_recordings(kind);
            Some(Self {
                path: root.join(listing.path(name)),
                kind,
                prefix: listing.prefix.clone(),
                stays_beside,
            })
        };
        listing.files.iter().filter_map(file).collect()
    }

    /// `talk.en` of `talk.en.vtt`, and of `talk.en.sdh.vtt`, whose captions also describe sounds.
    pub fn stem(&self) -> &str {
        let name = name_of(&self.path);
        let stem = annotation_kind(name).map(|(stem, _)| stem).or_else(|| Some(name.rsplit_once('.')?.0));
        let stem = stem.unwrap_or(name);
        [".sdh", ".cc"].iter().find_map(|mark| stem.strip_suffix(mark)).unwrap_or(stem)
    }

    /// `talk` and `pt-BR` of `talk.pt-BR.vtt`. yt-dlp adds `-orig` to the language that is spoken.
    pub fn language(&self) -> Option<(&str, &str)> {
        let (stem, tag) = self.stem().rsplit_once('.')?;
        let code = tag.split(['-', '_']).next()?;
        let is_language = code.len() == 2 && code.bytes().all(|byte| byte.is_ascii_lowercase())
            || THREE_LETTER_CODES.split_whitespace().any(|known| known == code);
        is_language.then(|| (stem, tag.strip_suffix("-orig").unwrap_or(tag)))
    }

    /// The names that its audio may have, less any extension.
    pub fn audio_names(&self) -> impl Iterator<Item = &str> {
        [self.stem()].into_iter().chain(self.language().map(|(stem, _)| stem))
    }

    /// Words come before speakers alone, a recording's own file before one for many, and a file with no
    /// language in its name before those that may be translations.
    pub(super) fn rank(&self, is_shared: bool, has_language: bool) -> (u8, bool, bool, u8) {
        let class = match self.kind {
            SourceKind::Srt | SourceKind::Vtt => 0,
            SourceKind::Textgrid => 1,
            SourceKind::Stm => 2,
            SourceKind::Rttm => 3,
            _ => 4,
        };
        (class, is_shared, has_language, u8::from(self.kind == SourceKind::Vtt))
    }
}
