//! Where every reader puts its rows, its faults and its notes.

mod ids;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rayon::prelude::*;
use voxmill_base::text_file::trim;
use voxmill_base::{Context, Error, Result, ResultExt};
use voxmill_store::disk;

use crate::table::Table;
use crate::tally::Tally;
use crate::{FaultKind, ReadOptions, Row, RowFault};

pub(crate) struct Builder<'a> {
    pub options: &'a ReadOptions,
    pub context: &'a Context,
    pub table: Table,
    pub tally: Tally,
    /// The files read, besides those that list rows.
    pub inputs: Vec<PathBuf>,
    /// Whether [`Builder::finish`] may [rename](ids::tell_apart) rows that share an id.
    pub may_rename: bool,
    /// Whether the format lets rows be of the same audio and times, so that each is an utterance.
    pub rows_may_repeat: bool,
    /// Whether any row came with an id that is meant to be unique.
    pub ids_are_given: bool,
    /// False for a table that is joined to a source, whose rows need only ids.
    pub needs_audio: bool,
    /// `None` when the first fault ends the reading.
    faults: Option<Vec<RowFault>>,
}

impl<'a> Builder<'a> {
    pub fn new(options: &'a ReadOptions, context: &'a Context, collect_faults: bool) -> Self {
        let faults = collect_faults.then(Vec::new);
        Self {
            options,
            context,
            table: Table::default(),
            tally: Tally::default(),
            inputs: Vec::new(),
            may_rename: false,
            rows_may_repeat: false,
            ids_are_given: false,
            needs_audio: true,
            faults,
        }
    }

    /// Records a fault, or returns it if faults are not being collected.
    pub fn fault(&mut self, kind: FaultKind, error: Error) -> Result<()> {
        let Some(faults) = &mut self.faults else { return Err(error) };
        faults.push(RowFault { kind, error });
        Ok(())
    }

    /// Adds the row that `file` has at `line` (0 if it has no lines), or the fault in it.
    pub fn push(&mut self, file: &Path, line: u64, mut row: Result<Row<'_>>) -> Result<()> {
        let place = |error: Error| if line > 0 { error.at_line(line) } else { error }.in_file(file);
        let row = match &mut row {
            Ok(row) => row,
            Err(error) => return self.fault(FaultKind::BadRow, place(error.clone())),
        };
        self.ids_are_given |= row.id.is_some();
        let no_id = || Error::malformed("the row has no id").with_remedy("give it one, or remove it");
        if let Err(error) =
            if self.needs_audio { row.settle() } else { row.id.as_ref().map(drop).ok_or_else(no_id) }
        {
            let error = if let Some(id) = &row.id { error.for_utterance(id) } else { error };
            return self.fault(FaultKind::BadRow, place(error));
        }
        self.table.list_in(self.table.len, file);
        self.table.push(row, line).map_err(place)
    }

    /// Parses `parts` on all threads, and keeps their rows and faults in order.
    ///
    /// Parts are drawn as threads fall free and joined at once, so few are in memory at a time.
    pub fn extend<Part>(
        &mut self,
        parts: impl Iterator<Item = Result<Part>> + Send,
        parse: impl Fn(Part, &mut Builder<'a>) -> Result<()> + Sync,
    ) -> Result<()> {
        let (context, parts) = (self.context, Mutex::new(parts.fuse().enumerate()));
        self.join_parts(parse, |add| {
            let work = |_| {
                while let Some((number, part)) = parts.lock().map_or(None, |mut parts| parts.next())
                    && add(number, part)
                {}
            };
            context.install(|| (0..context.threads()).into_par_iter().for_each(work));
        })
    }

    /// As [`Builder::extend`], for parts that each read a small file or a few: see [`disk::for_each`].
    pub fn extend_from_files<'p, Part: Sync>(
        &mut self,
        parts: &'p [Part],
        parse: impl Fn(&'p Part, &mut Builder<'a>) -> Result<()> + Sync,
    ) -> Result<()> {
        let context = self.context;
        self.join_parts(parse, |add| disk::for_each(parts.len(), context, |at| add(at, Ok(&parts[at]))))
    }

    /// `run` hands each part, with its number, to a function that parses it and says whether to go on.
    fn join_parts<Part>(
        &mut self,
        parse: impl Fn(Part, &mut Builder<'a>) -> Result<()> + Sync,
        run: impl FnOnce(&(dyn Fn(usize, Result<Part>) -> bool + Sync)),
    ) -> Result<()> {
        let (options, context, collect_faults) = (self.options, self.context, self.faults.is_some());
        let needs_audio = self.needs_audio;
        let joiner = Mutex::new(Joiner { whole: self, next: 0, waiting: BTreeMap::new(), outcome: Ok(()) });
        run(&|number, part| {
            let mut builder = Builder { needs_audio, ..Builder::new(options, context, collect_faults) };
            let parsed = part.and_then(|part| parse(part, &mut builder));
            let parsed = parsed.and_then(|()| context.advance(builder.table.len as u64));
            joiner.lock().is_ok_and(|mut joiner| joiner.take(number, parsed.map(|()| builder)))
        });
        joiner.into_inner().expect("a panic would have spread").outcome
    }

    /// Removes the byte order marks that pasting files together leaves in transcripts.
    pub fn drop_byte_order_marks(&mut self) {
        const MARK: &str = "\u{feff}";
        let (table, tally) = (&mut self.table, &mut self.tally);
        if memchr::memmem::find(&table.text.bytes, MARK.as_bytes()).is_none() {
            return;
        }
        let cleaned = (0..table.len).map(|row| {
            let text = table.text.text(row)?;
            if !text.contains(MARK) {
                return Some(Cow::Borrowed(text));
            }
            tally.count(
                "transcripts whose byte order mark was dropped",
                table.id.text(row).unwrap_or_default(),
            );
            Some(trim(&text.replace(MARK, "")).to_owned().into())
        });
        table.text = cleaned.collect();
    }

    /// The table, the rows of it that have an id of their own (if not all do), and the faults.
    pub fn finish(mut self) -> Result<(Table, Option<Vec<u32>>, Vec<RowFault>)> {
        let mut repeats = ids::repeats(&self.table, self.context);
        if self.may_rename && !repeats.is_empty() {
            ids::tell_apart(
                &mut self.table,
                &repeats,
                self.ids_are_given,
                self.rows_may_repeat,
                &mut self.tally,
            );
            repeats = ids::repeats(&self.table, self.context);
        }
        self.tally.report(self.context);
        for &(row, first) in &repeats {
            let (file, line) = self.table.place(first);
            let first =
                format!("{}{}", file.display(), line.map_or(String::new(), |line| format!(":{line}")));
            let error = Error::malformed(format!("duplicate id, first used at {first}"));
            let error = self.table.locate(row, error.with_remedy("give each utterance an id of its own"));
            self.fault(FaultKind::DuplicateId, error)?;
        }
        let is_first = |row: &u32| repeats.binary_search_by_key(&(*row as usize), |repeat| repeat.0).is_err();
        let kept = (!repeats.is_empty()).then(|| (0..self.table.len as u32).filter(is_first).collect());
        Ok((self.table, kept, self.faults.unwrap_or_default()))
    }
}

struct Joiner<'a, 'b> {
    whole: &'b mut Builder<'a>,
    next: usize,
    waiting: BTreeMap<usize, Result<Builder<'a>>>,
    outcome: Result<()>,
}

impl<'a> Joiner<'a, '_> {
    /// Returns whether to go on.
    fn take(&mut self, number: usize, part: Result<Builder<'a>>) -> bool {
        let valid = part.is_ok();
        self.waiting.insert(number, part);
        while self.outcome.is_ok()
            && let Some(part) = self.waiting.remove(&self.next)
        {
            self.next += 1;
            self.outcome = part.and_then(|part| {
                self.whole.tally.add(part.tally);
                self.whole.ids_are_given |= part.ids_are_given;
                self.whole.inputs.extend(part.inputs);
                if let (Some(all), Some(new)) = (&mut self.whole.faults, part.faults) {
                    all.extend(new);
                }
                let file = part.table.place(0).0.to_owned();
                self.whole.table.append(part.table).in_file(file)
            });
        }
        valid && self.outcome.is_ok()
    }
}
