//! Ids that more than one row has.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use voxmill_base::Context;

use crate::file_names::audio_stem;
use crate::table::Table;
use crate::tally::Tally;

/// Each row whose id an earlier row has, with that earlier row.
pub(crate) fn repeats(table: &Table, context: &Context) -> Vec<(usize, usize)> {
    let hasher = foldhash::quality::RandomState::default();
    let hash = |row: usize| hasher.hash_one(table.id.raw(row));
    let hashes = context.install(|| {
        let mut hashes: Vec<u64> = (0..table.len).into_par_iter().with_min_len(4096).map(hash).collect();
        hashes.par_sort_unstable();
        hashes
    });
    let shared: Vec<u64> = hashes.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]).collect();
    if shared.is_empty() {
        return Vec::new();
    }
    let mut first_rows = HashMap::default();
    let suspects = (0..table.len).filter(|row| shared.binary_search(&hash(*row)).is_ok());
    let pairs = suspects.map(|row| (row, *first_rows.entry(table.id.raw(row)).or_insert(row)));
    pairs.filter(|(row, first)| row != first).collect()
}

/// Renames different utterances that share an id which nobody promised to keep unique: one made
/// from a path, or that of embedded audio. `c.mp3` and `c.mp4` keep their extensions; otherwise
/// the second `c` becomes `c~2`. An utterance that is listed twice still repeats its id,
/// unless `rows_may_repeat`.
pub(crate) fn tell_apart(
    table: &mut Table,
    repeats: &[(usize, usize)],
    ids_are_given: bool,
    rows_may_repeat: bool,
    tally: &mut Tally,
) {
    let mut groups: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for &(row, first) in repeats {
        groups.entry(first).or_insert_with(|| vec![first]).push(row);
    }
    let mut renamed: HashMap<usize, String> = HashMap::default();
    for (first, rows) in groups {
        let embedded = rows.iter().all(|row| table.embedded(*row).is_some());
        if ids_are_given && !embedded {
            continue;
        }
        let id = table.id.text(first).unwrap_or_default();
        let extension = |row: usize| {
            let audio = table.audio.text(row).filter(|_| !embedded)?;
            Some(&audio[audio_stem(audio)?.len()..])
        };
        let extensions: HashSet<&str> = rows.iter().filter_map(|row| extension(*row)).collect();
        let mut numbers = HashMap::default();
        for &row in &rows {
            let next = numbers.len() + 1;
            let number =
                *numbers.entry((Utterance::of(table, row), rows_may_repeat.then_some(row))).or_insert(next);
            let new = match extension(row) {
                Some(extension) if extensions.len() == rows.len() => format!("{id}{extension}"),
                _ if number == 1 => continue,
                _ => format!("{id}~{number}"),
            };
            tally.count("utterances renamed, since another has their id", &new);
            renamed.insert(row, new);
        }
    }
    if !renamed.is_empty() {
        let id = |row: usize| renamed.get(&row).map(String::as_str).or_else(|| table.id.text(row));
        table.id = (0..table.len).map(id).collect();
    }
}

/// What is equal in two rows that list the same utterance.
#[derive(PartialEq, Eq, Hash)]
struct Utterance<'a> {
    audio: &'a [u8],
    times: String,
    /// The hash of embedded audio, with its text, speaker and split.
    embedded: Option<(u64, [Option<&'a str>; 3])>,
}

impl<'a> Utterance<'a> {
    fn of(table: &'a Table, row: usize) -> Self {
        let labels = [table.text.text(row), table.speaker.text(row), table.split_name(row)];
        Self {
            audio: table.audio.raw(row),
            times: format!("{:?}", table.times(row)),
            embedded: table.embedded(row).map(|clip| (clip.checksum(), labels)),
        }
    }
}
