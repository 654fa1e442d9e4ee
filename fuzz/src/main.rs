//! Every fuzz target in one program, so that it is linked once. `FUZZ_TARGET` picks one.
//!
//! An input may name any path, URL or command, and no target opens, fetches or runs those.

#![no_main]

mod audio;
mod checksums;
mod corpus;
mod flac;
mod formats;
mod scratch;
mod text;

use std::sync::LazyLock;

/// An error is a valid answer to any input. Only a panic, a hang or running out of memory is not.
type Target = fn(&[u8]) -> voxmill_base::Result<()>;

static TARGET: LazyLock<Target> =
    LazyLock::new(|| match &*std::env::var("FUZZ_TARGET").unwrap_or_default() {
        "wav" | "aiff" | "au" | "sphere" | "gsm" | "mpeg" | "mp4" | "matroska" => audio::recording,
        "ogg" => |input| audio::recording(&checksums::ogg(input)),
        "flac" => |input| audio::recording(&checksums::flac(input)),
        "flac_lanes" => flac::lanes,
        "model" => text::model,
        "checkpoint" => text::checkpoint,
        "lexicon" => text::lexicon,
        "pt" => formats::pt,
        "ark" => formats::ark,
        "scp" => formats::scp,
        "transitions" => formats::transitions,
        "json" | "csv" | "folder" | "parquet" | "tar" => corpus::source,
        "archive" => corpus::archive,
        "pattern" => corpus::pattern,
        "cues" => corpus::cues,
        "dataset" => corpus::dataset,
        "state" => corpus::state,
        other => panic!("FUZZ_TARGET is {other:?}, which is not a target"),
    });

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Err(error) = TARGET(input) {
        assert!(!error.to_string().is_empty());
    }
});
