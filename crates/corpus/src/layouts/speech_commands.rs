//! Speech Commands: `LABEL/SPEAKER_nohash_N.wav`. Two lists name the clips that are held out, and
//! all others are for training.

use std::path::Path;

use foldhash::HashMap;
use voxmill_base::{Result, text_file};

use super::{Layout, is_wanted};
use crate::builder::Builder;
use crate::listing::Listing;
use crate::paths::Roots;
use crate::{Row, SourceKind, Value};

/// Each held-out split, with its list.
const LISTS: [(&str, &str); 2] = [("validation", "validation_list.txt"), ("test", "testing_list.txt")];
/// Long recordings to augment with, which are of no class.
const NOISE: &str = "_background_noise_/";

pub const LAYOUT: Layout = Layout {
    kind: SourceKind::SpeechCommands,
    is_at: |folder| LISTS.iter().all(|(_, list)| folder.join(list).is_file()),
    read,
};

fn read(folder: &Path, _: &Roots, builder: &mut Builder<'_>) -> Result<()> {
    let mut held_out: HashMap<String, &str> = HashMap::default();
    for (split, list) in LISTS {
        let text = text_file::read(folder.join(list), builder.options.encoding.as_deref())?;
        let paths = text_file::lines(&text).map(text_file::trim).filter(|line| !line.is_empty());
        held_out.extend(paths.map(|path| (path.trim_start_matches("./").to_owned(), split)));
    }
    for listing in Listing::walk(folder, "", builder.context)? {
        for path in listing.audio_paths() {
            let Some((label, name)) = path.split_once('/').filter(|_| !path.starts_with(NOISE)) else {
                builder.tally.count("audio files left out for being background noise, or of no class", &path);
                continue;
            };
            let split = held_out.remove(&path).unwrap_or("train");
            let mut row = Row {
                audio: Some(path.as_str().into()),
                speaker: name.split_once("_nohash_").map(|(speaker, _)| speaker.into()),
                split: Some(split.into()),
                ..Row::default()
            };
            row.keep("label", Value::Text(label.into()));
            if is_wanted(split, builder) {
                builder.push(folder, 0, Ok(row))?;
            }
        }
    }
    let mut absent: Vec<String> = held_out.into_keys().collect();
    absent.sort_unstable();
    absent
        .iter()
        .for_each(|path| builder.tally.count("held-out clips that are listed but are not there", path));
    Ok(())
}
