//! Finds the recording that a name means.

use foldhash::HashMap;
use voxmill_base::{Error, Result, option};

use super::{AnnotationFile, Recordings};
use crate::file_names::audio_rank;

/// The parts of a recording's path.
#[derive(Clone, Copy)]
struct Parts<'a> {
    directory: &'a str,
    name: &'a str,
    stem: &'a str,
    /// Among files that differ only in their extensions, the one of lowest rank is taken.
    rank: usize,
}

pub struct Finder<'a> {
    parts: Vec<Parts<'a>>,
    /// By name and by stem, each with the last name of the directory and, for all directories, with `/`.
    by_name: HashMap<(&'a str, &'a str), Vec<usize>>,
    by_id: HashMap<&'a str, usize>,
}

fn last_name(directory: &str) -> &str {
    directory.split_terminator('/').next_back().unwrap_or_default()
}

impl<'a> Finder<'a> {
    pub fn new(recordings: &Recordings<'a>) -> Self {
        let split = |path: &&'a str| {
            let (directory, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
            let (stem, rank) = audio_rank(name).unwrap_or((name, 0));
            Parts { directory, name, stem, rank }
        };
        let parts: Vec<Parts<'a>> = recordings.paths.iter().map(split).collect();
        let mut by_name = HashMap::<_, Vec<usize>>::default();
        for (at, parts) in parts.iter().enumerate() {
            for name in [parts.stem].into_iter().chain((parts.name != parts.stem).then_some(parts.name)) {
                for directory in [last_name(parts.directory), "/"] {
                    by_name.entry((name, directory)).or_default().push(at);
                }
            }
        }
        Self { parts, by_name, by_id: recordings.ids.iter().enumerate().map(|(at, id)| (*id, at)).collect() }
    }

    /// The recording called `name` in the directory of `file`, or else in the one most like that.
    pub fn find(&self, name: &str, file: &AnnotationFile) -> Result<Option<usize>> {
        let with_id = self.by_id.get([&file.prefix, name].concat().as_str()).copied();
        let found =
            self.by_name.get(&(name, last_name(&file.prefix))).or_else(|| self.by_name.get(&(name, "/")));
        let Some(found) = found.filter(|_| with_id.is_none()) else {
            return Ok(with_id.or_else(|| self.by_id.get(name).copied()));
        };
        let likeness = |at: &usize| {
            let directory = self.parts[*at].directory;
            let shared = directory
                .split_terminator('/')
                .filter(|level| file.prefix.split('/').any(|own| own == *level));
            (directory == file.prefix, shared.count())
        };
        let most = found.iter().map(likeness).max().unwrap_or_default();
        let best = found.iter().copied().filter(|at| likeness(at) == most && (most.0 || !file.stays_beside));
        let Some(first) = best.clone().min_by_key(|at| self.parts[*at].rank) else { return Ok(None) };
        let path = |at: usize| [self.parts[at].directory, self.parts[at].name].concat();
        match best.into_iter().find(|at| self.parts[*at].directory != self.parts[first].directory) {
            Some(other) => {
                Err(Error::lookup(format!("{name:?} could be {} or {}", path(first), path(other)))
                    .with_remedy(format!(
                        "name one directory of audio, and give the cues as {}",
                        option("supervisions")
                    )))
            }
            None => Ok(Some(first)),
        }
    }

    /// The files that differ from this one only in their extensions, such as the video that it came from.
    pub fn twins(&self, at: usize) -> impl Iterator<Item = usize> {
        let own = self.parts[at];
        let namesakes = self.by_name[&(own.stem, last_name(own.directory))].iter().copied();
        namesakes.filter(move |other| {
            let other = self.parts[*other];
            (other.directory, other.stem) == (own.directory, own.stem) && other.name != own.name
        })
    }
}
