//! What all writers share: lengths, paths, names, and formatting rows on all threads.

use std::io::Write;
use std::path::PathBuf;

use rayon::prelude::*;
use voxmill_base::{Context, Error, Result, atomic, option};
use xxhash_rust::xxh3::xxh3_128;

use crate::fields::Dialect;
use crate::tally::Tally;
use crate::{Embedded, Extent, FaultKind, Manifest, Probe, ReadOptions, Row, STANDARD_FIELDS, Value, paths};

const ROWS_PER_PART: usize = 512;

pub struct Writer<'a> {
    pub manifest: Manifest,
    pub context: &'a Context,
    /// Where relative paths are to start; `None` makes them absolute.
    pub folder: Option<PathBuf>,
    /// Where embedded audio goes, as files.
    pub audio_folder: Option<PathBuf>,
    /// Whether, in the format, a length with no start cuts a longer file short.
    pub has_prefixes: bool,
}

/// A column to write, and the field that fills it.
pub struct Column {
    pub name: String,
    pub field: String,
}

impl<'a> Writer<'a> {
    pub fn new(manifest: Manifest, context: &'a Context) -> Self {
        Self { manifest, context, folder: None, audio_folder: None, has_prefixes: false }
    }

    /// Reads the headers of the rows that `wants` picks. Where that fails it is an error for rows
    /// that the format `needs` it for, and a note for the others.
    pub fn measure(
        &mut self,
        wants: impl Fn(&Row<'_>) -> bool,
        needs: impl Fn(&Row<'_>) -> bool,
    ) -> Result<()> {
        let manifest = &self.manifest;
        let times = |row: u32| manifest.table.times(manifest.at(row as usize));
        let is_picked = |&row: &u32| {
            // Only while it is in a Kaldi directory may a segment reach far past its recording.
            let may_overshoot = || {
                self.has_prefixes
                    && crate::fields::kaldi::lists_segments(manifest.table.place(manifest.at(row as usize)).0)
            };
            wants(&times(row))
                || needs(&times(row))
                || manifest.has_deferred_counts(row as usize)
                || may_overshoot()
        };
        let rows: Vec<u32> = (0..manifest.len() as u32).filter(is_picked).collect();
        let (picked, mut tally) = (manifest.select(rows), Tally::default());
        let probed = picked.probe_rows(Probe::All, self.context, |row, fault| {
            let times = picked.table.times(picked.at(row));
            // A whole file's wrong length would be read back as that of its first part.
            if needs(&times)
                || (fault.kind, times.extent) == (FaultKind::WrongLength, Extent::Whole) && self.has_prefixes
            {
                return Err(fault.error);
            }
            let reason = match fault.kind {
                FaultKind::WrongLength => {
                    "utterances written as they were, though their audio does not fit them"
                }
                _ => "utterances written as they were, since their audio could not be opened",
            };
            tally.count(reason, picked.id(row));
            Ok(())
        })?;
        tally.report(self.context);
        self.manifest = Manifest { rows: manifest.rows.clone(), derived: Default::default(), ..probed };
        Ok(())
    }

    /// The columns `own`, as (name, field), and then every other field that rows have. A custom
    /// field that `dialect` would take for something else is renamed.
    pub fn columns(&self, own: &[(&str, &str)], left_out: &[&str], dialect: &Dialect) -> Result<Vec<Column>> {
        let rest = self
            .manifest
            .field_names()
            .filter(|field| !left_out.contains(field) && !own.iter().any(|own| own.1 == *field));
        let all = own.iter().copied().chain(rest.map(|field| (field, field)));
        let mut columns: Vec<Column> =
            all.map(|(name, field)| Column { name: name.into(), field: field.into() }).collect();
        let names: Vec<String> = columns.iter().map(|column| column.name.clone()).collect();
        let roles = dialect.roles(&names, &ReadOptions::default())?;
        for (at, column) in columns.iter_mut().enumerate().skip(own.len()) {
            let taken =
                roles[at].is_some() || names[..at].iter().any(|name| name.eq_ignore_ascii_case(&column.name));
            if taken && !STANDARD_FIELDS.contains(&&*column.field) {
                column.name = format!("original_{}", column.field);
                self.context.note(format!(
                    "the field {} is written as {}: its name is taken",
                    column.field, column.name
                ));
            }
        }
        Ok(columns)
    }

    /// The row as it is to be written.
    pub fn row(&self, row: usize, tally: &mut Tally) -> Result<Row<'_>> {
        let mut fields = self.manifest.rebased_row(row, self.folder.as_deref())?;
        if let Some(recording) = fields.embedded.take() {
            let name = fields.audio.as_deref().unwrap_or_default();
            fields.audio = Some(self.write_embedded(row, &recording, name, tally)?.into());
        }
        while let Some((field, recording)) = fields.embedded_fields.pop() {
            for (_, value) in fields.custom.iter_mut().filter(|(name, _)| *name == field) {
                *value = Value::Text(self.write_embedded(row, &recording, value.as_str(), tally)?.into());
            }
        }
        Ok(fields)
    }

    /// Gives the `recording` called `name` a file of its own, and returns the path to write for that.
    fn write_embedded(
        &self,
        row: usize,
        recording: &Embedded,
        name: &str,
        tally: &mut Tally,
    ) -> Result<String> {
        let nowhere =
            || Error::unsupported("embedded audio cannot go to standard output").with_remedy("name a file");
        let (folder, bytes) = (self.audio_folder.as_ref().ok_or_else(nowhere)?, recording.read()?);
        let extension = crate::file_names::audio_extension(&bytes, name);
        // Named by its contents, so that it never replaces anything else.
        let path = folder.join(format!("{:032x}.{extension}", xxh3_128(&bytes)));
        if !path.metadata().is_ok_and(|there| there.len() == bytes.len() as u64) {
            atomic::write_unsynced(&path, &bytes)?;
        }
        tally.count(format!("embedded recordings written to {}", folder.display()), self.manifest.id(row));
        paths::to_text(self.folder.as_ref().map_or(path.clone(), |folder| paths::relative(&path, folder)))
    }

    /// Writes what `format` makes of each row and its number, in order.
    pub fn each_row(
        &self,
        out: &mut (dyn Write + Send),
        format: impl Fn(usize, Row<'_>, &mut Vec<u8>, &mut Tally) -> Result<()> + Sync,
    ) -> Result<()> {
        let (len, context) = (self.manifest.len(), self.context);
        context.begin("writing", Some(len as u64));
        let part = |first: &usize| {
            let (mut bytes, mut tally) = (Vec::new(), Tally::default());
            let rows = *first..len.min(first + ROWS_PER_PART);
            for row in rows.clone() {
                let done =
                    self.row(row, &mut tally).and_then(|fields| format(row, fields, &mut bytes, &mut tally));
                done.map_err(|error| self.manifest.locate(row, error))?;
            }
            context.advance(rows.len() as u64).map(|()| (bytes, tally))
        };
        let (mut all, mut ready) = (Tally::default(), Vec::new());
        let firsts: Vec<usize> = (0..len).step_by(ROWS_PER_PART).collect();
        // One window is written while the next is formatted.
        for window in firsts.chunks(16 * context.threads()).chain([&[][..]]) {
            let write = || {
                ready.into_iter().try_for_each(|part: Result<(Vec<u8>, Tally)>| {
                    let (bytes, tally) = part?;
                    all.add(tally);
                    Ok::<_, Error>(out.write_all(&bytes)?)
                })
            };
            let (written, next) =
                context.install(|| rayon::join(write, || window.par_iter().map(part).collect()));
            ready = written.map(|()| next)?;
        }
        all.report(context);
        Ok(())
    }
}

pub fn cannot_hold(tool: &str, what: &str) -> Error {
    Error::unsupported(format!("{tool}'s format cannot hold {what}"))
        .with_remedy(format!("choose another with {}", option("to")))
}

/// Fails unless the row's audio is a file of its own.
pub fn require_file(row: &Row<'_>, tool: &str) -> Result<()> {
    match row.audio.as_deref().map(paths::command) {
        None if row.get(crate::TRACKS).is_some() => Err(cannot_hold(tool, "a mix of tracks")),
        None => Err(cannot_hold(tool, "an utterance without audio")),
        Some(Some(_)) => Err(cannot_hold(tool, "a command in place of a file")),
        _ if row.byte_offset.or(row.byte_length).is_some() => {
            Err(cannot_hold(tool, "audio inside another file"))
        }
        _ => Ok(()),
    }
}

/// Whether the row has no length in seconds, or a start that cannot be put in seconds.
pub fn lacks_seconds(row: &Row<'_>) -> bool {
    row.seconds().is_none() || row.extent == Extent::Segment && row.start_seconds().is_none()
}
