//! Which split a file belongs to, by its path.
//!
//! A split is found wherever Hugging Face's `datasets` finds one: a word such as `train` or `dev`
//! in the name of a directory or, failing that, of the file. The split keeps the source's own
//! spelling from that word on, so that `dev-clean` and `dev-other` stay apart.
//!
//! | Path | Split |
//! |---|---|
//! | `data/train/a.wav`, `partial-train/0000.parquet` | `train` |
//! | `train-00000.tar`, `en_train.parquet`, `train_a.wav` | `train` |
//! | `libri_cuts_dev-clean.jsonl.gz` | `dev-clean` |
//! | `data/other-00000-of-00002.parquet` | `other` |

use std::ops::Range;
use std::path::Path;

use foldhash::HashSet;

use crate::ReadOptions;
use crate::file_names::audio_stem;

/// Those of `datasets`, and then the compounds that corpora such as VoiceBank use.
#[rustfmt::skip]
const KEYWORDS: [&str; 16] = [
    "train", "training", "validation", "valid", "dev", "val", "test", "testing", "eval", "evaluation",
    "trainset", "validset", "devset", "valset", "testset", "evalset",
];

/// The split of each of a source's files: audio files, shards or manifests. `paths` start at the
/// source's directory and have `/` between their parts. Pass them all at once, since a name is read
/// in the light of the others. `--column split=` turns every split off.
pub fn splits_of<'a>(paths: &'a [impl AsRef<str>], options: &ReadOptions) -> Vec<Option<&'a str>> {
    let paths = || paths.iter().map(AsRef::as_ref);
    if options.turns_off("split") {
        return paths().map(|_| None).collect();
    }
    let shared = shared_directories(paths());
    let found: Vec<Option<Found<'a>>> = paths().map(|path| find(path, shared)).collect();
    if found.iter().all(Option::is_none) {
        return splits_of_recordings(paths());
    }
    let numbered = || found.iter().flatten().filter(|found| found.may_be_numbered);
    // A number counts shards if it, or another in its place, is 0 or 1 or has a leading zero.
    let before_shard_numbers: HashSet<&str> = numbered()
        .flat_map(|found| numbers(found.name))
        .filter(|(_, digits)| digits.starts_with('0') || *digits == "1")
        .map(|(before, _)| before)
        .collect();
    let name = |found: Found<'a>| {
        let mut starts = numbers(found.name).map(|(before, _)| before);
        starts
            .find(|before| found.may_be_numbered && before_shard_numbers.contains(before))
            .unwrap_or(found.name)
    };
    found.iter().map(|found| found.map(name)).collect()
}

/// The split that a whole source is named after: `en_train.jsonl`, the directory `dev-clean`, or
/// `test/manifest.jsonl`. A directory above the source counts only if it is just a keyword.
pub fn split_of_source(source: &Path) -> Option<String> {
    let name = source.file_name()?.to_str()?;
    let path = [if source.is_dir() { format!("{name}/") } else { name.to_owned() }];
    let own = splits_of(&path, &ReadOptions::default())[0].filter(|split| keyword(split).is_some());
    let above = || source.parent()?.file_name()?.to_str().filter(|name| keyword(name) == Some(name));
    own.or_else(above).map(str::to_owned)
}

/// The word of `name`, in any case, that makes it the name of a split.
pub fn keyword(name: &str) -> Option<&str> {
    keyword_in(name, true).map(|word| &name[word])
}

#[derive(Clone, Copy)]
struct Found<'a> {
    name: &'a str,
    /// Whether the name may end in the number of a shard.
    may_be_numbered: bool,
}

/// The split that a directory of `path` names, or the file itself unless it is audio. The first
/// `shared` directories hold every file, and so count last: `training_data/test/` is `test`.
fn find(path: &str, shared: usize) -> Option<Found<'_>> {
    let (directories, file) = path.rsplit_once('/').unwrap_or(("", path));
    let named = directories.split('/').enumerate().filter_map(|(depth, name)| {
        // Deep in a tree there are random ids, in which `dEv` is only chance.
        let word = keyword_in(name, depth == 0 || name.chars().all(char::is_alphabetic))?;
        let found = Found { name: &name[word.start..], may_be_numbered: depth > 0 || word.start > 0 };
        Some(((depth < shared, word.len() < name.len(), depth), found))
    });
    let best = named.min_by_key(|(rank, _)| *rank);
    let by_file = || audio_stem(file).is_none().then(|| find_in_shard(directories, file, best.is_none()))?;
    match best {
        Some(((false, ..), found)) => Some(found),
        _ => by_file().or(best.map(|(_, found)| found)),
    }
}

/// `any_name` allows `NAME-00000-of-00002` to be the split `NAME` even if that has no keyword.
fn find_in_shard<'a>(directories: &str, file: &'a str, any_name: bool) -> Option<Found<'a>> {
    let unzipped = file.strip_suffix(".gz").unwrap_or(file);
    let (stem, extension) = unzipped.rsplit_once('.').unwrap_or((unzipped, ""));
    let numbered = stem.rsplit_once("-of-").and_then(|(first, _)| first.rsplit_once('-'));
    if let Some((name, _)) = numbered.filter(|(_, number)| number.parse::<u32>().is_ok()) {
        let is_from_hub = directories == "data" || extension == "parquet";
        return (any_name && is_from_hub || keyword(name).is_some())
            .then_some(Found { name, may_be_numbered: false });
    }
    keyword_in(stem, true).map(|word| Found { name: &stem[word.start..], may_be_numbered: true })
}

/// The rest of an audio file's name is its own, so the keyword alone is the split. One `test.wav`
/// among other recordings is not a split.
fn splits_of_recordings<'a>(paths: impl Iterator<Item = &'a str>) -> Vec<Option<&'a str>> {
    let split = |path: &'a str| {
        let stem = audio_stem(path.rsplit('/').next()?)?;
        keyword_in(stem, false).map(|word| &stem[word])
    };
    let mut splits: Vec<_> = paths.map(split).collect();
    if splits.iter().flatten().count() == 1 {
        splits.fill(None);
    }
    splits
}

/// Where the first run of letters is that spells a keyword.
fn keyword_in(name: &str, any_case: bool) -> Option<Range<usize>> {
    let is_keyword = |word: &&str| {
        KEYWORDS.iter().any(|keyword| keyword == word || any_case && keyword.eq_ignore_ascii_case(word))
    };
    let word = name.split(|c: char| !c.is_alphabetic()).find(is_keyword)?;
    let start = word.as_ptr().addr() - name.as_ptr().addr();
    Some(start..start + word.len())
}

/// Each number that stands by itself in `name` or follows its keyword, with the text before it.
fn numbers(name: &str) -> impl Iterator<Item = (&str, &str)> {
    name.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty()).filter_map(|digits| {
        let before = &name[..digits.as_ptr().addr() - name.as_ptr().addr()];
        let trimmed = before.trim_end_matches(['-', '.', '_', ' ']);
        (trimmed.len() < before.len() || before.chars().all(char::is_alphabetic)).then_some((trimmed, digits))
    })
}

/// How many directories all of `paths` start with.
fn shared_directories<'a>(mut paths: impl Iterator<Item = &'a str>) -> usize {
    let directory = |path: &'a str| &path[..path.rfind('/').map_or(0, |slash| slash + 1)];
    let mut shared = paths.next().map_or("", directory);
    for path in paths {
        while !path.starts_with(shared) {
            shared = directory(&shared[..shared.len() - 1]);
        }
    }
    shared.matches('/').count()
}

/// Whether `name` starts with `train`, in any case, or has that word as `en_train` does.
pub fn is_training_split(name: &str) -> bool {
    let mut names = [name].into_iter().chain(keyword(name));
    names.any(|name| name.get(.."train".len()).is_some_and(|start| start.eq_ignore_ascii_case("train")))
}
