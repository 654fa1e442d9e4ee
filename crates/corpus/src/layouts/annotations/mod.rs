//! Pairs subtitle and annotation files with their recordings.
//!
//! SRT, WebVTT and TextGrid files go by their own names: `talk.srt`, `talk.en.vtt` and `talk.webm.srt`
//! all belong to `talk.webm`. STM, RTTM and CTM files name a recording on each line.

mod finder;
mod names;

use std::path::{Path, PathBuf};

use foldhash::HashMap;
use voxmill_base::{Error, Result, atomic, option};

use self::finder::Finder;
pub use self::names::AnnotationFile;
use crate::builder::Builder;
use crate::file_names::audio_stem;
use crate::formats::cues::{self, Cues, names_recordings};
use crate::listing::Listing;
use crate::paths::Roots;
use crate::{FaultKind, Row, SourceKind};

/// Where corpora keep their audio when it is not beside its annotations, as TED-LIUM has `sph/` and `stm/`.
const AUDIO_DIRECTORIES: [&str; 5] = ["sph", "wav", "wavs", "audio", "flac"];

/// What annotation files are looked up in.
#[derive(Default)]
pub struct Recordings<'a> {
    /// Each recording's path.
    pub paths: &'a [&'a str],
    /// The id of each, if they have ids; a file may name a recording by that too.
    pub ids: &'a [&'a str],
    /// Which of them have a transcript, and so take no cues. Empty if none has.
    pub transcribed: &'a [bool],
    /// Whether cues with no recording here are a fault, and not only counted.
    pub are_all: bool,
    /// Whether the one recording and the one file were named together, so that their names need not match.
    pub are_paired: bool,
}

/// An annotation file, or its part for one recording.
struct Choice {
    path: PathBuf,
    kind: SourceKind,
    language: Option<String>,
    /// Among a recording's files, the one of lowest rank is read.
    rank: (u8, bool, bool, u8),
    /// `None` until the file is read.
    cues: Option<Cues>,
}

/// The annotations of each recording that has some.
#[derive(Default)]
pub struct Annotations {
    /// `None` for a recording that is left out.
    chosen: HashMap<usize, Option<Choice>>,
}

impl Annotations {
    pub fn find(
        files: &[AnnotationFile],
        recordings: &Recordings<'_>,
        builder: &mut Builder<'_>,
    ) -> Result<Self> {
        let mut annotations = Self::default();
        if files.is_empty() {
            return Ok(annotations);
        }
        let finder = Finder::new(recordings);
        let mut choices = std::collections::BTreeMap::<usize, Vec<Choice>>::new();
        for file in files {
            builder.context.check()?;
            let parts: Vec<(String, Option<Cues>)> = if names_recordings(file.kind) {
                let parts = cues::read(&file.path, file.kind, builder)?;
                parts.into_iter().map(|(name, cues)| (name, Some(cues))).collect()
            } else {
                vec![(file.stem().to_owned(), None)]
            };
            let is_paired = recordings.are_paired && parts.len() == 1;
            for (name, cues) in parts {
                let (short, language) = file.language().filter(|_| cues.is_none()).unzip();
                let found = match finder.find(&name, file) {
                    Ok(None) => {
                        short.map_or(Ok(None), |short| finder.find(short, file)).map(|at| (at, language))
                    }
                    // `a.en.wav` has `a.en.srt`, whose language that need not be.
                    found => found.map(|at| (at, None)),
                };
                match found.map(|(at, language)| (at.or(is_paired.then_some(0)), language)) {
                    Ok((Some(at), language)) => {
                        let rank = file.rank(name != file.stem(), language.is_some());
                        let (path, language) = (file.path.clone(), language.map(Into::into));
                        choices.entry(at).or_default().push(Choice {
                            path,
                            kind: file.kind,
                            language,
                            rank,
                            cues,
                        });
                    }
                    Ok((None, _)) => report_missing(file, &name, cues.as_ref(), recordings, builder)?,
                    Err(error) => builder.fault(FaultKind::BadRow, error.in_file(&file.path))?,
                }
            }
        }
        for (at, choices) in choices {
            let has_transcript = |at: usize| recordings.transcribed.get(at) == Some(&true);
            if has_transcript(at) {
                choices.iter().for_each(|choice| count_passed_over(&choice.path, builder));
                continue;
            }
            for twin in finder.twins(at).filter(|twin| !has_transcript(*twin)) {
                builder
                    .tally
                    .count("audio files left out for having the name of another", recordings.paths[twin]);
                annotations.chosen.entry(twin).or_insert(None);
            }
            annotations.chosen.insert(at, choose(choices, recordings.paths[at], builder)?);
        }
        Ok(annotations)
    }

    /// The annotations among `files` that nobody has named. `audio` is each recording's path, and whether it
    /// has a transcript.
    pub fn beside(
        mut files: Vec<AnnotationFile>,
        audio: impl Iterator<Item = (String, bool)>,
        builder: &mut Builder<'_>,
    ) -> Result<Self> {
        // A CTM file is more often a recogniser's output than labels.
        for file in files.extract_if(.., |file| file.kind == SourceKind::Ctm) {
            count_passed_over(&file.path, builder);
        }
        let (audio, transcribed): (Vec<String>, Vec<bool>) = audio.take_while(|_| !files.is_empty()).unzip();
        let paths: Vec<&str> = audio.iter().map(String::as_str).collect();
        Self::find(
            &files,
            &Recordings { paths: &paths, transcribed: &transcribed, ..Recordings::default() },
            builder,
        )
    }

    pub fn is_empty(&self) -> bool {
        self.chosen.is_empty()
    }

    /// Whether the recording's rows, if it has any, are those of [`Annotations::push_rows`].
    pub fn cover(&self, recording: usize) -> bool {
        self.chosen.contains_key(&recording)
    }

    /// Adds a row for each cue of a recording, with the audio and the other fields of `fields`.
    pub fn push_rows(&self, recording: usize, mut fields: Row<'_>, builder: &mut Builder<'_>) -> Result<()> {
        let Some(Some(choice)) = self.chosen.get(&recording) else { return Ok(()) };
        fields.language = choice.language.clone().map(Into::into).or(fields.language);
        if fields.id.is_none() {
            let path = fields.audio.as_deref().unwrap_or_default();
            let name = if path.starts_with("../") { path.rsplit('/').next().unwrap_or(path) } else { path };
            fields.id = Some(audio_stem(name).unwrap_or(name).to_owned().into());
        }
        let own;
        let cues = match &choice.cues {
            Some(cues) => cues,
            None => match cues::read(&choice.path, choice.kind, builder) {
                Ok(mut parts) => {
                    own = parts.pop().unwrap_or_default().1;
                    &own
                }
                Err(error) if error.is_skippable() => return builder.fault(FaultKind::BadRow, error),
                Err(error) => return Err(error),
            },
        };
        if cues.cues.is_empty() {
            builder
                .tally
                .count("recordings left out for having no cues", fields.id.as_deref().unwrap_or_default());
        }
        cues.push_rows(&choice.path, &fields, builder)
    }
}

fn report_missing(
    file: &AnnotationFile,
    name: &str,
    cues: Option<&Cues>,
    recordings: &Recordings<'_>,
    builder: &mut Builder<'_>,
) -> Result<()> {
    let first = cues.and_then(|cues| cues.cues.first());
    let is_broken = cues.is_some_and(|cues| cues.cues.iter().all(|cue| cue.fault.is_some()));
    // A line that cannot be read need not start with the name of a recording.
    if let Some(cues) = cues.filter(|_| is_broken && first.is_some()) {
        return cues.push_rows(&file.path, &Row { id: Some(name.into()), ..Row::default() }, builder);
    }
    if !recordings.are_all {
        builder.tally.count("recordings that have cues, but no audio here", name);
        return Ok(());
    }
    let remedy = format!(
        "put the audio beside it, pass {}, or name the audio and give this file as {}",
        option("audio_root"),
        option("supervisions")
    );
    let error =
        Error::lookup(format!("no audio file is called {name:?}")).with_remedy(remedy).in_file(&file.path);
    builder.fault(FaultKind::MissingAudio, first.iter().fold(error, |error, cue| error.at_line(cue.line)))
}

/// The one file to read for `audio`. Two would give its speech twice.
fn choose(mut choices: Vec<Choice>, audio: &str, builder: &mut Builder<'_>) -> Result<Option<Choice>> {
    choices.sort_by_key(|choice| choice.rank);
    let name = |choice: &Choice| choice.path.file_name().unwrap_or_default().display().to_string();
    let (best, others) = (&choices[0], &choices[1..]);
    let is_rival = |other: &&Choice| match (&best.language, &other.language) {
        (Some(one), Some(another)) if one != another => true,
        (Some(_), _) => false,
        (None, _) => best.rank == other.rank,
    };
    let rivals: Vec<String> = others.iter().filter(is_rival).map(name).collect();
    if !rivals.is_empty() {
        let ending = name(best).rsplit('.').next().unwrap_or_default().to_owned();
        let example = best.language.as_ref().map_or(name(best), |language| format!("*.{language}.{ending}"));
        let error = Error::usage(format!("{audio} also has cues in {}", rivals.join(", ")));
        let remedy = format!(
            "name the file or the pattern to read with {}, such as {example}",
            option("supervisions")
        );
        return builder
            .fault(FaultKind::BadRow, error.with_remedy(remedy).in_file(&best.path))
            .map(|()| None);
    }
    others.iter().for_each(|other| count_passed_over(&other.path, builder));
    Ok(choices.into_iter().next())
}

/// Counts a file that is not read unless it is named: its audio has a transcript or a better file, say.
fn count_passed_over(path: &Path, builder: &mut Builder<'_>) {
    let reason = format!("subtitles and annotations left out ({} picks them)", option("supervisions"));
    builder.tally.count(reason, &path.file_name().unwrap_or_default().to_string_lossy());
}

/// Reads an annotation file that is the source itself. Its audio is anywhere below the root that the
/// options give, or else beside it or in a neighbouring directory of a usual name.
pub fn read_file(path: &Path, kind: SourceKind, roots: &Roots, builder: &mut Builder<'_>) -> Result<()> {
    let listings = if builder.options.audio_root.is_some() {
        Listing::walk(&roots.folder, "", builder.context)?
    } else {
        let near = AUDIO_DIRECTORIES.iter().flat_map(|name| [format!("{name}/"), format!("../{name}/")]);
        let near = near.filter_map(|prefix| Listing::of(&roots.folder, &prefix).ok());
        [Listing::of(atomic::folder_of(path), "")?].into_iter().chain(near).collect()
    };
    let audio: Vec<String> = listings.iter().flat_map(Listing::audio_paths).collect();
    let paths: Vec<&str> = audio.iter().map(String::as_str).collect();
    let recordings = Recordings { paths: &paths, are_all: true, ..Recordings::default() };
    let annotations = Annotations::find(&[AnnotationFile::named(path, kind)], &recordings, builder)?;
    paths.iter().enumerate().try_for_each(|(at, path)| {
        annotations.push_rows(at, Row { audio: Some((*path).into()), ..Row::default() }, builder)
    })
}
