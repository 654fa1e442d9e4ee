//! A file of Lhotse's cuts.

use std::path::Path;
use std::sync::OnceLock;

use voxmill_base::text_file::{self, Block, trim};
use voxmill_base::{Result, ResultExt};

use super::copies::{Copies, Fit};
use super::items::Cut;
use super::{Rows, parse};
use crate::builder::Builder;
use crate::formats::{blocks, document};

struct CutFile<'a> {
    path: &'a Path,
    rows: Rows<'a>,
    /// The records, if the file is one JSON array and not a cut a line.
    array: Option<&'a [document::Record<'a>]>,
    /// This takes a pass over the file, which is spared if every cut is just one supervision.
    copies: OnceLock<Result<Copies>>,
}

pub fn read(path: &Path, is_array: bool, rows: Rows<'_>, builder: &mut Builder<'_>) -> Result<()> {
    let options = rows.maker.options;
    if is_array {
        let text = text_file::read(path, options.encoding.as_deref())?;
        let records = document::records(&text)?;
        let file = CutFile { path, rows, array: Some(&records), copies: OnceLock::new() };
        return records.iter().try_for_each(|cut| file.push(cut.line, cut.json, builder));
    }
    let file = CutFile { path, rows, array: None, copies: OnceLock::new() };
    builder.extend(blocks(path, options)?, |block, builder| {
        filled_lines(&block).try_for_each(|(line, cut)| file.push(line, cut, builder))
    })
}

fn filled_lines(block: &Block) -> impl Iterator<Item = (u64, &str)> {
    block.lines().filter(|(_, line)| !trim(line).is_empty())
}

impl CutFile<'_> {
    fn push(&self, line: u64, json: &str, builder: &mut Builder<'_>) -> Result<()> {
        let cut: Cut<'_> = match parse(json) {
            Ok(cut) => cut,
            Err(error) => return builder.push(self.path, line, Err(error)),
        };
        let recording = match cut.recording() {
            Ok(recording) => recording,
            Err(error) => return builder.push(self.path, line, Err(error.for_utterance(&cut.id))),
        };
        if cut.features.is_some() {
            builder
                .tally
                .count("cuts whose stored Lhotse features were left behind, their audio kept", &cut.id);
        }
        match &cut.supervisions[..] {
            [] => {
                return self.rows.push(
                    self.path,
                    line,
                    cut.row(recording, None).for_utterance(&cut.id),
                    builder,
                );
            }
            [only] if cut.is_filled_by(only) => {}
            [_] => builder.tally.count("cuts trimmed to their supervision", &cut.id),
            _ => builder.tally.count("cuts with several supervisions, each now an utterance", &cut.id),
        }
        for (number, (supervision, fit)) in cut.supervisions.iter().zip(Fit::all(&cut)).enumerate() {
            if fit == Fit::Neighbour {
                builder.tally.count(
                    "supervisions passed over where they only reach into another's cut",
                    &supervision.id,
                );
            } else if fit != Fit::Alone && self.copies(builder)?.has(line, &cut, number) {
                builder
                    .tally
                    .count("further copies of supervisions that lie in several cuts", &supervision.id);
            } else {
                let row = cut.row(recording, Some(supervision)).for_utterance(&cut.id);
                self.rows.push(self.path, line, row, builder)?;
            }
        }
        Ok(())
    }

    fn copies(&self, builder: &Builder<'_>) -> Result<&Copies> {
        let find = || {
            let mut copies = Copies::default();
            // A cut that cannot be read is reported when its own turn comes.
            let mut add = |line, json: &str| {
                if let Some(cut) = parse::<Cut<'_>>(json).ok().filter(|cut| cut.recording().is_ok()) {
                    copies.add(line, &cut);
                }
            };
            if let Some(records) = self.array {
                records.iter().for_each(|cut| add(cut.line, cut.json));
                return Ok(copies);
            }
            for block in blocks(self.path, builder.options)? {
                builder.context.check()?;
                filled_lines(&block?).for_each(|(line, json)| add(line, json));
            }
            Ok(copies)
        };
        self.copies.get_or_init(find).as_ref().map_err(Clone::clone)
    }
}
