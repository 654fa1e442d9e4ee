//! Reads audio headers, to count each row's times in samples.

mod known;
mod sndfile_counts;

use std::io;
use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;
use voxmill_audio::{AudioInfo, OVERRUN_TOLERANCE};
use voxmill_base::{Context, Error, ErrorKind, Result, Samples, option};
use voxmill_store::disk::{self, OpenFiles};
use voxmill_store::{Location, is_remote};

use crate::fields::{kaldi, sndfile};
use crate::table::{ClipHeader, Embedded, Table};
use crate::table::{reconcile, to_samples};
use crate::{Extent, FaultKind, Manifest, RowFault, paths};

/// Rows are probed this many at a time, so that the first fault stops a long job early.
const WINDOW: usize = 1 << 16;

/// Which rows' headers to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    /// Rows with no length at all, or with a start in seconds.
    Unmeasured,
    /// Rows without a rate and a length in samples.
    Missing,
    /// As `Missing`; of the others, only see that the file is there.
    Present,
    /// All, to compare them with what the rows say.
    All,
}

/// A row's times, in samples.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub info: AudioInfo,
    pub start: u64,
    pub len: u64,
}

impl Span {
    pub fn is_whole(&self) -> bool {
        self.start == 0 && self.len == self.info.num_samples.0
    }
}

impl Manifest {
    /// The same rows, each with its rate and its length in samples. Headers are read, in parallel,
    /// only for rows that lack them. Stops at the first fault.
    pub fn probe(&self, context: &Context) -> Result<Self> {
        self.probe_strictly(Probe::Missing, context)
    }

    /// As [`Manifest::probe`], for a choice of rows.
    pub fn probe_strictly(&self, which: Probe, context: &Context) -> Result<Self> {
        self.probe_rows(which, context, |_, fault| Err(fault.error))
    }

    /// The valid rows, probed, and the fault of every other.
    pub fn probe_with_faults(&self, which: Probe, context: &Context) -> Result<(Self, Vec<RowFault>)> {
        self.probe_with_headers(which, context, |_, _| {})
    }

    /// As [`Manifest::probe_with_faults`], and shows `on_header` each header that is read and agrees
    /// with its row. The row is counted among those of `self`.
    pub fn probe_with_headers(
        &self,
        which: Probe,
        context: &Context,
        on_header: impl FnMut(usize, AudioInfo),
    ) -> Result<(Self, Vec<RowFault>)> {
        let (all, faults) = self.probe_keeping_faults(which, context, on_header)?;
        let (bad, faults): (Vec<u32>, _) = faults.into_iter().unzip();
        Ok((
            all.select((0..self.len() as u32).filter(|row| bad.binary_search(row).is_err()).collect()),
            faults,
        ))
    }

    /// All rows, of which those with faults are as they were.
    pub(crate) fn probe_where_possible(
        &self,
        which: Probe,
        context: &Context,
    ) -> Result<(Self, Vec<(u32, RowFault)>)> {
        self.probe_keeping_faults(which, context, |_, _| {})
    }

    fn probe_keeping_faults(
        &self,
        which: Probe,
        context: &Context,
        on_header: impl FnMut(usize, AudioInfo),
    ) -> Result<(Self, Vec<(u32, RowFault)>)> {
        let mut faults = Vec::new();
        let probed = self.probe_each(which, context, on_header, |row, fault| {
            faults.push((row as u32, fault));
            Ok(())
        })?;
        faults.sort_by_key(|(row, _)| *row);
        Ok((probed, faults))
    }

    /// Whether every row with audio has its rate, and its times in samples.
    pub fn is_probed(&self) -> bool {
        *self.derived.probed.get_or_init(|| {
            !(0..self.len()).any(|row| self.needs_header(row, Probe::Missing))
                && self.mixes(true).next().is_none()
        })
    }

    /// Whether any row has a length and no start, and so may or may not be all of its file.
    pub fn has_prefixes(&self) -> bool {
        (0..self.len()).any(|row| self.table.extent(self.at(row)) == Extent::Prefix)
    }

    fn needs_header(&self, row: usize, which: Probe) -> bool {
        let (table, at) = (&*self.table, self.at(row));
        let uncounted = table.num_samples.at(at).is_none();
        let wanted = match which {
            Probe::Unmeasured => {
                table.offset.at(at).is_some()
                    || (uncounted && table.duration.at(at).is_none())
                    || sndfile::is_deferred(table, at)
            }
            Probe::Missing | Probe::Present => uncounted || table.sample_rate.at(at).is_none(),
            Probe::All => true,
        };
        wanted && (table.audio.kinds.at(at).is_some() || table.embedded(at).is_some())
    }

    pub(crate) fn probe_rows(
        &self,
        which: Probe,
        context: &Context,
        on_fault: impl FnMut(usize, RowFault) -> Result<()>,
    ) -> Result<Self> {
        self.probe_each(which, context, |_, _| {}, on_fault)
    }

    fn probe_each(
        &self,
        which: Probe,
        context: &Context,
        mut on_header: impl FnMut(usize, AudioInfo),
        mut on_fault: impl FnMut(usize, RowFault) -> Result<()>,
    ) -> Result<Self> {
        if matches!(which, Probe::Unmeasured | Probe::Missing) && self.is_probed() {
            return Ok(self.clone());
        }
        let mut changed: Option<Table> = None;
        self.measure(which, context, |row, span| match span {
            Ok(span) => {
                on_header(row, span.info);
                record(changed.get_or_insert_with(|| Table::clone(&self.table)), self.at(row), span);
                Ok(())
            }
            Err(fault) => on_fault(row, fault),
        })?;
        let Some(mut table) = changed else { return self.clone().measure_mixes(which, context, on_fault) };
        sndfile::forget_if_settled(&mut table);
        table.freeze();
        Self { table: Arc::new(table), derived: Arc::default(), ..self.clone() }
            .measure_mixes(which, context, on_fault)
    }

    /// Gives `visit` the span or the fault of each row that `which` picks, in order.
    pub(crate) fn measure(
        &self,
        which: Probe,
        context: &Context,
        mut visit: impl FnMut(usize, Result<Span, RowFault>) -> Result<()>,
    ) -> Result<()> {
        context.begin("reading headers", Some(self.len() as u64));
        let files = OpenFiles::default();
        for first in (0..self.len()).step_by(WINDOW) {
            let window = first..self.len().min(first + WINDOW);
            // A recording is opened once for all of its segments.
            let (mut jobs, mut known, mut rows) = (Vec::new(), HashMap::default(), Vec::new());
            for row in window.clone() {
                let (table, at, read) = (&*self.table, self.at(row), self.needs_header(row, which));
                if read || (which == Probe::Present && table.audio.kinds.at(at).is_some()) {
                    let inner =
                        table.embedded(at).map(|clip| clip.address() as u64).or(table.byte_offset.at(at));
                    let job = *known.entry((table.audio.raw(at), inner, read)).or_insert(jobs.len());
                    if job == jobs.len() {
                        jobs.push((row, read));
                    }
                    rows.push((row, job));
                }
            }
            let infos = self.open_all(&jobs, &files, context)?;
            context.advance((window.len() - jobs.len()) as u64)?;
            for (row, job) in rows {
                if let Some(info) = infos[job].clone().transpose() {
                    visit(row, self.span(row, info))?;
                }
            }
        }
        Ok(())
    }

    /// What [`Manifest::open`] gives for each row and its `read_header`.
    fn open_all(
        &self,
        jobs: &[(usize, bool)],
        files: &OpenFiles,
        context: &Context,
    ) -> Result<Vec<Result<Option<AudioInfo>>>> {
        let run = |&(row, read): &(usize, bool)| match self.open(row, read, files) {
            Err(error) if !error.is_skippable() => Err(self.locate(row, error)),
            info => context.advance(1).map(|()| info),
        };
        let light = disk::map(jobs, context, |job| self.is_light(job.0).then(|| run(job)).transpose())?;
        if light.iter().all(Option::is_some) {
            return Ok(light.into_iter().flatten().collect());
        }
        let rest = light.into_par_iter().zip(jobs).map(|(info, job)| info.map_or_else(|| run(job), Ok));
        context.install(|| rest.collect())
    }

    /// Whether a row's header is in a local file, and takes so little to read that hundreds can be at once.
    fn is_light(&self, row: usize) -> bool {
        let (table, at) = (&*self.table, self.at(row));
        let is_on_disk = |audio: &str| paths::command(audio).is_none() && !paths::is_url(audio);
        // A member with a checksum is read whole.
        table.embedded(at).is_none()
            && table.byte_length.at(at).is_none_or(|len| len <= disk::SMALL_FILE)
            && table.audio.text(at).is_some_and(is_on_disk)
            && !is_remote(&self.origin.roots.folder)
    }

    fn open(&self, row: usize, read_header: bool, files: &OpenFiles) -> Result<Option<AudioInfo>> {
        // The pass that found a recording in a table has read its header. Nothing here uses the codec.
        if let Some(header) = self.table.embedded(self.at(row)).and_then(Embedded::header) {
            let ClipHeader { sample_rate, sndfile_rate, channels, num_samples } = header;
            let info = AudioInfo {
                sample_rate,
                sndfile_rate,
                channels,
                num_samples: Samples(num_samples),
                codec: "",
            };
            return Ok(read_header.then_some(info));
        }
        match self.location(row)? {
            // Other tools read what a command prints, whatever the file that it decodes.
            location @ Location::Command { .. } if read_header => voxmill_audio::probe(&location)
                .map(|info| Some(AudioInfo { sndfile_rate: info.sample_rate, ..info })),
            location if read_header => voxmill_audio::probe(&files.through(location)).map(Some),
            // Asking after a shard for each of its rows would take a request each.
            Location::Range { path, .. } if is_remote(&path) => Ok(None),
            Location::File(path) | Location::Range { path, .. } => {
                voxmill_store::files::size(&path).map(|_| None)
            }
            _ => Ok(None),
        }
    }

    fn span(&self, row: usize, info: Result<AudioInfo>) -> Result<Span, RowFault> {
        let fault = |kind, error| RowFault { kind, error: self.locate(row, error) };
        let info = info.map_err(|error| match error.kind() {
            ErrorKind::Io(io::ErrorKind::NotFound) => {
                let audio = self.table.audio.text(self.at(row)).unwrap_or_default();
                let remedy = if cfg!(unix) && audio.get(1..3) == Some(":\\") {
                    "a drive letter and backslashes make this a path on Windows; make it relative".into()
                } else {
                    format!(
                        "restore the file or remove its row; if the corpus has moved, pass {}",
                        option("audio_root")
                    )
                };
                fault(FaultKind::MissingAudio, error.with_remedy(remedy))
            }
            _ => fault(FaultKind::UnreadableAudio, error),
        })?;
        self.fit(row, info).map_err(|error| {
            let name = self.location(row).map(|location| location.name().into_owned()).unwrap_or_default();
            fault(FaultKind::WrongLength, error.in_file(name))
        })
    }

    /// One row as [`Manifest::rebased_row`] has it with absolute paths. If the source gives it no
    /// length, or a start in seconds, its header is read where that is possible.
    pub fn measured_row(&self, row: usize) -> Result<crate::Row<'_>> {
        let mut fields = self.rebased_row(row, None).map_err(|error| self.locate(row, error))?;
        if self.needs_header(row, Probe::Unmeasured)
            && let Ok(Some(info)) = self.open(row, true, &OpenFiles::default())
            && let Ok(span) = self.fit(row, info)
        {
            (fields.sample_rate, fields.num_samples) = (Some(info.sample_rate), Some(span.len));
            fields.start = (fields.extent == Extent::Segment).then_some(span.start);
            (fields.duration, fields.offset) = (None, None);
            if self.has_deferred_counts(row) {
                fields.custom.retain(|(name, _)| name != sndfile::COUNTED_BY);
            }
        }
        Ok(fields)
    }

    /// Where a row lies in a recording like `info`.
    fn fit(&self, row: usize, info: AudioInfo) -> Result<Span> {
        let (table, at) = (&*self.table, self.at(row));
        let ratio = self.samples_per_count(row, &info);
        if ratio == 1 {
            return fit(table, at, info);
        }
        let theirs = Span { info, start: 0, len: info.num_samples.0 }.in_sndfile_samples();
        let Span { start, len, .. } = fit(table, at, theirs.info)?;
        // libsndfile rounds the length down, and its end is still the recording's end.
        let end = if start + len == theirs.len { info.num_samples.0 } else { (start + len) * ratio };
        Ok(Span { info, start: start * ratio, len: end - start * ratio })
    }
}

/// Where a row lies in a recording like `info`, whose samples are those that the row counts.
fn fit(table: &Table, at: usize, info: AudioInfo) -> Result<Span> {
    let (rate, extent) = (info.sample_rate, table.extent(at));
    if let Some(stated) = table.sample_rate.at(at).filter(|stated| *stated != rate) {
        let error = Error::malformed(format!("the rate is {rate} Hz, but the manifest says {stated} Hz"));
        return Err(error.with_remedy("correct or remove sample_rate"));
    }
    if let Some(channel) = table.channel.at(at).filter(|channel| *channel >= info.channels) {
        let error = Error::malformed(format!("there is no channel {channel} among its {}", info.channels));
        return Err(error.with_remedy("count channels from 0"));
    }
    let start = reconcile(table.start.at(at), table.offset.at(at), rate, "start", "offset")?.unwrap_or(0);
    let stated = reconcile(table.num_samples.at(at), table.duration.at(at), rate, "num_samples", "duration")?;
    let overshoot = stated.map_or(0, |len| start.saturating_add(len).saturating_sub(info.num_samples.0));
    let is_forgiven = overshoot > 0
        && kaldi::lists_segments(table.place(at).0)
        && overshoot <= to_samples(kaldi::MAX_OVERSHOOT.0, rate)?;
    let tolerance = to_samples(OVERRUN_TOLERANCE.0, rate)?;
    let len = match info.clamp(Samples(start), stated.filter(|_| !is_forgiven).map(Samples)) {
        Err(error) if stated.is_some_and(|len| len.abs_diff(info.num_samples.0) <= tolerance) => {
            let remedy = format!(
                "if the file is this segment, cut already, pass {} or {}",
                option("columns").entry("offset", ()),
                option("columns").entry("start", ())
            );
            return Err(Error::malformed(error.message()).with_remedy(remedy));
        }
        len => len?.0,
    };
    let unused = info.num_samples.0.saturating_sub(len);
    let near_enough = unused <= tolerance;
    let rounded = table.num_samples.at(at).is_none() && near_enough;
    let len = match extent {
        Extent::Whole if !near_enough => {
            let (lasts, stated) = (info.duration().0, Samples(len).to_seconds(rate).0);
            let error = Error::malformed(format!("lasts {lasts:.3} s, but the manifest says {stated:.3} s"));
            return Err(error.with_remedy("correct the duration, or give a start to take a part of the file"));
        }
        Extent::Whole => info.num_samples.0,
        Extent::Prefix if rounded => info.num_samples.0,
        Extent::Prefix | Extent::Segment => len,
    };
    if len == 0 {
        return Err(
            Error::malformed("the utterance has no samples").with_remedy("correct its times, or remove it")
        );
    }
    Ok(Span { info, start, len })
}

fn record(table: &mut Table, at: usize, span: Span) {
    table.sample_rate.set(at, Some(span.info.sample_rate));
    table.num_samples.set(at, Some(span.len));
    table.start.set(at, (!span.is_whole()).then_some(span.start));
    table.duration.set(at, None);
    table.offset.set(at, None);
    table.set_extent(at, if span.is_whole() { Extent::Whole } else { Extent::Segment });
}
