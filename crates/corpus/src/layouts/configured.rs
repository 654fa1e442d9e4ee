//! A folder of audio whose [card](super::dataset_card) says which files make up each configuration and split.

use std::path::Path;

use foldhash::HashMap;
use indexmap::IndexSet;
use voxmill_base::{Context, Error, Result, option};

use super::dataset_card::{CARD, Card, refuse_config};
use crate::{Cell, Manifest, ReadOptions, Value};

/// The rows of the chosen configuration, with its splits; all, if the card names none of their files.
pub fn select(all: Manifest, folder: &Path, options: &ReadOptions, context: &Context) -> Result<Manifest> {
    if !folder.join(CARD).is_file() {
        return refuse_config(options).map(|()| all);
    }
    let audio = |row: usize| all.table.audio.text(all.at(row)).unwrap_or_default();
    let paths: Vec<String> =
        IndexSet::<&str>::from_iter((0..all.len()).map(audio)).into_iter().map(Into::into).collect();
    let Some(config) = Card::read(folder)?.config(&paths, options)? else {
        return refuse_config(options).map(|()| all.clone());
    };
    let mut splits = HashMap::default();
    for (path, split) in &config.members {
        if let (Some(Some(first)), Some(second)) = (splits.insert(*path, split.as_deref()), split) {
            let error =
                Error::unsupported(format!("the dataset card puts {path} in both {first} and {second}"));
            return Err(error.with_remedy(format!(
                "name the folder of one split, or pass {}",
                option("columns").entry("split", ())
            )));
        }
    }
    let rows: Vec<u32> =
        (0..all.len() as u32).filter(|row| splits.contains_key(audio(*row as usize))).collect();
    if rows.len() < all.len() && options.config.is_none() {
        context.note(format!(
            "utterances left out for not being in the card's configuration {} ({})",
            config.name,
            all.len() - rows.len()
        ));
    }
    let split = |at: usize| {
        splits[audio(rows[at] as usize)].map(|split| ("split".into(), Cell::Value(Value::Text(split.into()))))
    };
    all.select(rows.clone()).map(|at| Ok(split(at).into_iter().collect()), context)
}
