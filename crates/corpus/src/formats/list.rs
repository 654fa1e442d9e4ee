//! Tables with no header row, such as the `PATH|TEXT` lists of speech synthesis recipes.
//!
//! Tools disagree on what three fields mean: Tacotron has `PATH|TEXT|SPEAKER`, VITS has
//! `PATH|SPEAKER|TEXT` and LJSpeech `ID|TEXT|NORMALISED TEXT`. The fields are named only where their
//! contents leave no doubt, and otherwise the user is asked for `--header`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use foldhash::HashSet;
use voxmill_base::text_file::{lines, trim};
use voxmill_base::{Error, Result, option};

use super::keyed::cells;
use super::records::Syntax;
use crate::fields::{RowMaker, shorten};
use crate::file_names::{audio_stem, name_of};
use crate::paths::Roots;

/// The name for a transcript that a normalised one replaces.
pub const ORIGINAL_TEXT: &str = "original_text";
const FLEURS: [&str; 7] =
    ["sentence_id", "audio", "raw_transcription", "transcription", "characters", "num_samples", "gender"];
/// OpenSLR's list with speakers.
const UTT_SPK_TEXT: &str = "utt_spk_text.tsv";

type Cells<'a> = Vec<Cow<'a, str>>;

/// Whether this is the name that OpenSLR's corpora give their list.
pub fn is_openslr(name: &str) -> bool {
    name == UTT_SPK_TEXT || name.starts_with("line_index") && name.ends_with(".tsv")
}

/// Whether these are the cells of a row of FLEURS.
pub fn is_fleurs(cells: &[Cow<'_, str>]) -> bool {
    cells.len() == FLEURS.len()
        && audio_stem(&cells[1]).is_some()
        && is_number(&cells[0])
        && is_number(&cells[5])
}

fn is_number(cell: &str) -> bool {
    cell.starts_with(|c: char| c.is_ascii_digit()) && cell.parse::<f64>().is_ok()
}

fn is_word(cell: &str) -> bool {
    // From Thai on come the scripts that put no spaces in a sentence.
    cell.chars().all(|c| c != ' ' && c < '\u{e00}')
}

/// The delimiter of the list `path`, if `line` is one of its rows and not a header or a title.
pub fn delimiter_of(line: &str, path: &Path, maker: RowMaker<'_>) -> Option<u8> {
    b"\t|".iter().copied().find(|&delimiter| {
        let cells = cells(line, delimiter);
        let [first, _, ..] = &cells[..] else { return false };
        let is_known = match delimiter {
            b'|' => name_of(path) == "metadata.csv",
            _ => is_openslr(name_of(path)),
        };
        if audio_stem(first).is_some() || is_fleurs(&cells) {
            return true;
        }
        maker.dialect.require(&cells, maker.options).is_err()
            && (is_known && cells[1..].iter().any(|cell| !cell.is_empty())
                || directory_of(first, path, maker.roots).is_some())
    })
}

/// The directory, empty or ending in `/`, that holds the audio that the list `path` calls `name`.
pub fn directory_of(name: &str, path: &Path, roots: &Roots) -> Option<String> {
    let own_name = name_of(path).split('.').next().unwrap_or_default();
    let usual =
        [String::new(), "wavs/".into(), "wav/".into(), format!("audio/{own_name}/"), format!("{own_name}/")];
    let holds = |directory: &String| {
        let audio = [directory, name].concat();
        audio_stem(name).is_some() && roots.holds(&audio) || roots.with_extension(&audio).is_some()
    };
    usual.into_iter().filter(|_| !name.is_empty()).find(holds)
}

/// The first rows of a list.
pub struct Sample<'a> {
    pub rows: Vec<Cells<'a>>,
    /// The most usual number of cells in a row.
    width: usize,
}

impl<'a> Sample<'a> {
    pub fn of(text: &'a str, syntax: Syntax) -> Self {
        let cut = |line| {
            let mut cells = Vec::new();
            syntax.record(line, &mut cells).ok().map(|_| cells)
        };
        let rows: Vec<Cells<'a>> =
            lines(text).filter_map(cut).filter(|cells| cells.iter().any(|cell| !cell.is_empty())).collect();
        let mut counts = BTreeMap::new();
        for cells in &rows {
            *counts.entry(cells.len().min(crate::table::MAX_FIELDS)).or_insert(0) += 1;
        }
        let width = counts.into_iter().max_by_key(|&(_, count)| count).map_or(0, |(width, _)| width);
        Self { rows, width }
    }

    /// The columns from `first` on that are not empty in every row.
    pub fn filled_columns(&self, first: usize) -> impl Iterator<Item = usize> {
        (first..self.width).filter(|&column| self.values(column).next().is_some())
    }

    fn values(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        self.rows
            .iter()
            .filter_map(move |cells| Some(trim(cells.get(column)?)))
            .filter(|cell| !cell.is_empty())
    }

    /// The name of each column of the list `path`; empty for one that is only kept.
    pub fn names(&self, path: &Path) -> Result<Vec<String>> {
        if self.rows.first().is_some_and(|cells| is_fleurs(cells)) {
            return Ok(FLEURS.map(Into::into).into());
        }
        if name_of(path) == UTT_SPK_TEXT {
            return Ok(["audio", "speaker", "text"].map(Into::into).into());
        }
        let filled: Vec<usize> = self.filled_columns(1).collect();
        let known = match filled[..] {
            [] => Some(vec![(1, "text")]),
            [only] => {
                (self.may_be_text(only) || name_of(path) == "metadata.csv").then(|| vec![(only, "text")])
            }
            [second, third, ref rest @ ..] => self.name_pair(second, third, rest).map(Vec::from),
        };
        let known = known.ok_or_else(|| self.unclear())?;
        let name = |column| match known.iter().find(|(at, _)| *at == column) {
            Some((_, name)) => (*name).to_owned(),
            None if column == 0 => "audio".to_owned(),
            None if filled.contains(&column) => format!("column_{}", column + 1),
            None => String::new(),
        };
        Ok((0..self.width.max(2)).map(name).collect())
    }

    fn name_pair(&self, second: usize, third: usize, rest: &[usize]) -> Option<[(usize, &'static str); 2]> {
        let bytes = |column: usize| self.values(column).map(str::len).sum::<usize>();
        let is_text = |column: usize| {
            self.may_be_text(column) && rest.iter().all(|other| bytes(*other) < bytes(column))
        };
        if self.is_normalized(second, third) {
            Some([(second, ORIGINAL_TEXT), (third, "text")])
        } else if self.may_be_either(second, third) || self.may_be_either(third, second) {
            None
        } else if is_text(third) && self.is_speaker(second, third) {
            Some([(second, "speaker"), (third, "text")])
        } else if is_text(second) && (self.is_speaker(third, second) || self.is_one_word(third, second)) {
            Some([(second, "text"), (third, "speaker")])
        } else {
            None
        }
    }

    fn may_be_text(&self, column: usize) -> bool {
        !self.values(column).all(|cell| is_number(cell) || audio_stem(cell).is_some())
    }

    /// Whether, in most rows that have both, the two cells start or end alike.
    fn is_normalized(&self, original: usize, normalized: usize) -> bool {
        let letters = |cell: &str| {
            cell.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect::<Vec<_>>()
        };
        let pairs = self
            .rows
            .iter()
            .filter_map(|cells| Some((letters(cells.get(original)?), letters(cells.get(normalized)?))));
        let (mut alike, mut all) = (0, 0);
        for (one, other) in pairs.filter(|(one, other)| !one.is_empty() && !other.is_empty()) {
            let start = one.iter().zip(&other).take_while(|(a, b)| a == b).count();
            let end = one.iter().rev().zip(other.iter().rev()).take_while(|(a, b)| a == b).count();
            alike += usize::from(3 * (start + end) >= one.len().max(other.len()));
            all += 1;
        }
        2 * alike > all
    }

    /// Whether `column` has whole numbers, or a few values again and again where `text` does not.
    fn is_speaker(&self, column: usize, text: usize) -> bool {
        self.values(column).all(|cell| cell.parse::<u64>().is_ok())
            || self.repeats(column) && !self.repeats(text)
    }

    fn repeats(&self, column: usize) -> bool {
        2 * self.values(column).collect::<HashSet<_>>().len() <= self.values(column).count()
    }

    /// Whether `names` could be speakers who say `other`, however those look like speakers themselves:
    /// in a corpus of keywords or digits it is the transcripts that repeat.
    fn may_be_either(&self, names: usize, other: usize) -> bool {
        let is_name = |cell: &str| {
            let is_capitalised =
                |word: &str| word.starts_with(char::is_uppercase) && word.ends_with(char::is_lowercase);
            is_word(cell) && cell.ends_with(char::is_alphanumeric)
                || cell.split(' ').count() <= 3 && cell.split(' ').all(is_capitalised)
        };
        self.may_be_text(names)
            && self.values(names).all(is_name)
            && match self.may_be_text(other) {
                true => self.values(other).all(is_name) || self.repeats(other) && !self.repeats(names),
                false => self.repeats(names),
            }
    }

    /// Whether `column` has single words where `text` has sentences.
    fn is_one_word(&self, column: usize, text: usize) -> bool {
        self.may_be_text(column)
            && self.values(column).all(is_word)
            && self.values(text).any(|cell| cell.contains(' '))
    }

    fn unclear(&self) -> Error {
        let first = self.rows.iter().take(1).flatten().take(8).map(|cell| format!("{:?}", shorten(cell)));
        let message = format!(
            "the list has no header row, and it is not clear which field is the transcript: {}",
            first.collect::<Vec<_>>().join(", ")
        );
        Error::malformed(message).with_remedy(format!(
            "name every field, as in {}",
            option("header").set(["audio", "speaker", "text"])
        ))
    }
}
