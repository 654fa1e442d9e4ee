//! Files of Lhotse's cuts.

use std::path::Path;
use std::sync::OnceLock;

use voxmill_base::text_file::{self, Block, trim};
use voxmill_base::{Result, ResultExt};

use super::copies::{Copies, Fit};
use super::items::{Cut, Kind};
use super::{Rows, parse};
use crate::Row;
use crate::builder::Builder;
use crate::formats::{blocks, document};

/// Calls its second argument with the line and the JSON of each cut of a source, in order.
pub type EachCut<'a> = dyn Fn(&Builder<'_>, &mut dyn FnMut(u64, &str)) -> Result<()> + Sync + 'a;

/// Adds to a row what its cut has in other files. If the row is only a part of the cut, it is also given
/// that part's start and duration.
pub type Amend<'a> = dyn Fn(&mut Row<'_>, Option<(f64, f64)>) + 'a;

/// Makes rows of the cuts of one source.
pub struct CutReader<'a> {
    each_cut: &'a EachCut<'a>,
    /// This takes a pass over the source, which is spared if every cut is just one supervision.
    copies: OnceLock<Result<Copies>>,
}

/// Where a cut is listed, and what its rows need.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub path: &'a Path,
    pub line: u64,
    pub rows: Rows<'a>,
    pub amend: &'a Amend<'a>,
}

pub fn read(path: &Path, is_array: bool, rows: Rows<'_>, builder: &mut Builder<'_>) -> Result<()> {
    let options = rows.maker.options;
    let push = |reader: &CutReader<'_>, line, json: &str, builder: &mut Builder<'_>| match parse(json) {
        Ok(cut) => reader.push(&cut, Place { path, line, rows, amend: &|_, _| {} }, builder),
        Err(error) => builder.push(path, line, Err(error)),
    };
    if is_array {
        let text = text_file::read(path, options.encoding.as_deref())?;
        let records = document::records(&text)?;
        let each_cut: &EachCut<'_> = &|_, visit| {
            records.iter().for_each(|cut| visit(cut.line, cut.json));
            Ok(())
        };
        let reader = CutReader::new(each_cut);
        return records.iter().try_for_each(|cut| push(&reader, cut.line, cut.json, builder));
    }
    let each_cut: &EachCut<'_> = &|builder, visit| each_line(path, builder, visit);
    let reader = CutReader::new(each_cut);
    builder.extend(blocks(path, options)?, |block, builder| {
        filled_lines(&block).try_for_each(|(line, json)| push(&reader, line, json, builder))
    })
}

pub fn filled_lines(block: &Block) -> impl Iterator<Item = (u64, &str)> {
    block.lines().filter(|(_, line)| !trim(line).is_empty())
}

pub fn each_line(path: &Path, builder: &Builder<'_>, visit: &mut dyn FnMut(u64, &str)) -> Result<()> {
    for block in blocks(path, builder.options)? {
        builder.context.check()?;
        filled_lines(&block?).for_each(|(line, json)| visit(line, json));
    }
    Ok(())
}

/// Whether each of the cut's supervisions is a row.
fn is_divided(cut: &Cut<'_>) -> bool {
    cut.kind().is_ok_and(|kind| kind == Kind::Data) && cut.recording.is_some() && !cut.is_one_row()
}

impl<'a> CutReader<'a> {
    pub fn new(each_cut: &'a EachCut<'a>) -> Self {
        Self { each_cut, copies: OnceLock::new() }
    }

    pub fn push(&self, cut: &Cut<'_>, place: Place<'_>, builder: &mut Builder<'_>) -> Result<()> {
        let add = |row: Result<Row<'_>>, part, builder: &mut Builder<'_>| {
            let row = row.for_utterance(&cut.id).map(|mut row| {
                (place.amend)(&mut row, part);
                row
            });
            place.rows.push(place.path, place.line, row, builder)
        };
        if cut.features.is_some() {
            builder
                .tally
                .count("cuts whose stored features are not read, but computed from their audio", &cut.id);
        }
        if !is_divided(cut) {
            return add(cut.whole_row(&mut builder.tally), None, builder);
        }
        match &cut.supervisions[..] {
            [only] if cut.is_filled_by(only) => {}
            [_] => builder.tally.count("cuts trimmed to their supervision", &cut.id),
            _ => builder.tally.count("cuts with several supervisions, each now an utterance", &cut.id),
        }
        for (number, (supervision, fit)) in cut.supervisions.iter().zip(Fit::all(cut)).enumerate() {
            if fit == Fit::Neighbour {
                builder.tally.count(
                    "supervisions passed over where they only reach into another's cut",
                    &supervision.id,
                );
            } else if fit != Fit::Alone && self.copies(builder)?.has(place.line, cut, number) {
                builder
                    .tally
                    .count("further copies of supervisions that lie in several cuts", &supervision.id);
            } else {
                let part =
                    (fit == Fit::Partial).then_some((supervision.start.max(0.0), supervision.duration));
                add(cut.row_of(supervision), part, builder)?;
            }
        }
        Ok(())
    }

    fn copies(&self, builder: &Builder<'_>) -> Result<&Copies> {
        let find = || {
            let mut copies = Copies::default();
            // A cut that cannot be read is reported when its own turn comes.
            (self.each_cut)(builder, &mut |line, json| {
                if let Some(cut) = parse::<Cut<'_>>(json).ok().filter(is_divided) {
                    copies.add(line, &cut);
                }
            })?;
            Ok(copies)
        };
        self.copies.get_or_init(find).as_ref().map_err(Clone::clone)
    }
}
