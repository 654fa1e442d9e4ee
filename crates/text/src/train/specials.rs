//! The pieces that the options fix, and their ids.

use std::collections::{BTreeMap, HashSet};

use voxmill_base::{Error, Result, option};

use super::TrainOptions;
use crate::model::normalizer::SPACE_MARK;
use crate::model::proto::{Kind, ModelType};
use crate::model::{MAX_PIECE_BYTES, byte_piece};

/// By id. Learnt pieces fill the ids between.
pub type Specials = BTreeMap<usize, (String, Kind)>;

pub fn specials(options: &TrainOptions) -> Result<Specials> {
    let mut specials = Specials::new();
    let numbered = [
        ("unk_id", options.unk_id, &options.unk_piece, Kind::Unknown),
        ("bos_id", options.bos_id, &options.bos_piece, Kind::Control),
        ("eos_id", options.eos_id, &options.eos_piece, Kind::Control),
        ("pad_id", options.pad_id, &options.pad_piece, Kind::Control),
    ];
    for (name, id, piece, kind) in numbered.into_iter().filter(|entry| entry.1 >= 0) {
        if let Some((other, _)) = specials.insert(id as usize, (piece.clone(), kind)) {
            return Err(Error::usage(format!("{}: {other} has that id already", option(name).set(id)))
                .with_remedy("give one of them another id, or -1 to leave it out"));
        }
    }
    if options.unk_id < 0 && !options.byte_fallback {
        return Err(Error::usage(format!(
            "{}: unknown text needs an id",
            option("unk_id").set(options.unk_id)
        ))
        .with_remedy(format!("give one, or pass {}", option("byte_fallback").set(true))));
    }

    let mut listed =
        Vec::from_iter(options.control_symbols.iter().map(|symbol| (symbol.clone(), Kind::Control)));
    for symbol in &options.user_defined_symbols {
        listed.push((symbol.clone(), Kind::UserDefined));
        // A word model looks words up with the space before them.
        if options.model_type == ModelType::Word && !symbol.starts_with(SPACE_MARK) {
            listed.push((format!("{SPACE_MARK}{symbol}"), Kind::UserDefined));
        }
    }
    listed.extend((0..=255).filter(|_| options.byte_fallback).map(|byte| (byte_piece(byte), Kind::Byte)));
    let mut free = 0;
    for (symbol, kind) in listed {
        // Listing the start, end or padding piece changes its kind, and leaves its id.
        let named = numbered[1..].iter().find(|entry| entry.1 >= 0 && *entry.2 == symbol);
        while specials.contains_key(&free) {
            free += 1;
        }
        specials.insert(named.map_or(free, |entry| entry.1 as usize), (symbol, kind));
    }

    let mut seen = HashSet::new();
    for (symbol, _) in specials.values() {
        if !(1..MAX_PIECE_BYTES).contains(&symbol.len()) || symbol.contains(['\0', '\n', '\r']) {
            return Err(Error::usage(format!("{symbol:?} cannot be a piece")));
        } else if !seen.insert(symbol) {
            return Err(Error::usage(format!("the special piece {symbol:?} is given twice")));
        }
    }
    Ok(specials)
}
