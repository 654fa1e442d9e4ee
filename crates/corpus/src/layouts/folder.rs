//! Any folder of audio, with a transcript for each file or [tables](super::metadata) for them all.

use std::path::Path;

use voxmill_base::{Error, Result, option};

use super::dataset_card::{self, CARD};
use super::metadata::{self, METADATA};
use super::{Layout, pairs};
use crate::SourceKind;
use crate::builder::Builder;
use crate::file_names::{annotation_kind, audio_stem, transcript_stem};
use crate::listing::Listing;
use crate::paths::{self, Roots};
use crate::split_names::splits_of;
use crate::table::Table;

/// Any folder that is nothing else is read this way, whether or not it has metadata.
pub const LAYOUT: Layout = Layout {
    kind: SourceKind::Folder,
    is_at: |folder| METADATA.iter().any(|name| folder.join(name).is_file()),
    read,
};

fn read(folder: &Path, roots: &Roots, builder: &mut Builder<'_>) -> Result<()> {
    let listings = Listing::walk(folder, "", builder.context)?;
    let tables: Vec<Vec<&str>> = listings.iter().map(|listing| metadata::tables(folder, listing)).collect();
    let has_tables = tables.iter().any(|tables| !tables.is_empty());
    if has_tables {
        metadata::read(folder, &listings, &tables, roots, builder)?;
    } else if listings.iter().any(Listing::has_audio) {
        pairs::read(folder, &listings, builder)?;
    } else {
        let error = Error::lookup("the folder holds no audio files, and no corpus that voxmill knows");
        return Err(error.with_remedy("name the corpus's own folder, or a manifest file"));
    }
    for (listing, tables) in listings.iter().zip(&tables) {
        let is_reported = |name: &str| {
            audio_stem(name).is_some()
                || tables.contains(&name)
                || !has_tables && transcript_stem(name).is_some()
                || (!has_tables || builder.options.supervisions.is_some()) && annotation_kind(name).is_some()
        };
        listing.report_others(is_reported, &mut builder.tally);
    }
    if listings.first().is_some_and(|own| own.has(CARD)) && follow_card(folder, builder)? {
        return Ok(());
    }
    dataset_card::refuse_config(builder.options)?;
    assign_splits(builder)
}

/// If a dataset card names the rows' audio, or else their tables, keeps those of the chosen
/// configuration and gives them its splits.
fn follow_card(folder: &Path, builder: &mut Builder<'_>) -> Result<bool> {
    let all = std::mem::take(&mut builder.table);
    let audio = |row| all.audio.text(row).map(str::to_owned);
    let table = |row| all.place(row).0.strip_prefix(folder).ok()?.to_str().map(str::to_owned);
    for path_of in [&audio as &dyn Fn(usize) -> Option<String>, &table] {
        let mut paths: Vec<String> = (0..all.len).filter_map(path_of).collect();
        paths.dedup();
        let Some(splits) = dataset_card::splits_by_card(folder, &paths, builder.options)? else { continue };
        let mut kept = Table::default();
        for at in 0..all.len {
            let (mut row, (file, line)) = (all.row(at), all.place(at));
            let Some(split) = path_of(at).and_then(|path| splits.get(&*path)) else {
                let id = row.id.unwrap_or_default();
                builder
                    .tally
                    .count("utterances left out for not being in the dataset card's configuration", &id);
                continue;
            };
            row.split = row.split.or(split.as_deref().map(Into::into));
            kept.list_in(kept.len, file);
            kept.push(&mut row, line.unwrap_or(0))?;
        }
        builder.table = kept;
        return Ok(true);
    }
    builder.table = all;
    Ok(false)
}

/// Gives each row that has no split the one that its path names.
fn assign_splits(builder: &mut Builder<'_>) -> Result<()> {
    let (table, tally) = (&mut builder.table, &mut builder.tally);
    let audio = std::mem::take(&mut table.audio);
    let inner = |row| audio.text(row).filter(|path| paths::is_relative(path)).unwrap_or_default();
    // The cues of one file are one path, or a lone `test.wav` would look like a split.
    let mut paths: Vec<&str> = (0..table.len).map(inner).collect();
    paths.dedup();
    let splits = splits_of(&paths, builder.options);
    if splits.iter().any(Option::is_some) {
        let ignoring = option("columns").entry("split", ());
        let unsplit =
            format!("utterances in no split, though others' paths name one ({ignoring} ignores those)");
        let mut file = 0;
        for row in 0..table.len {
            file += usize::from(inner(row) != paths[file]);
            match splits[file] {
                _ if table.split.at(row).is_some() => {}
                Some(split) => {
                    let code = table.split_code(split)?;
                    table.split.set(row, Some(code));
                }
                None => tally.count(unsplit.clone(), table.id.text(row).unwrap_or_default()),
            }
        }
    }
    table.audio = audio;
    Ok(())
}
