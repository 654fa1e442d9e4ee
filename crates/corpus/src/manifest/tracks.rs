//! The audio on a row's timeline.
//!
//! A plain row has one track, its `audio`. Another field may name a second recording that runs
//! beside it, such as the clean version of noisy speech. The field `tracks` lists any number, each
//! with a role and a place in time, and those of one role are summed:
//!
//! ```json
//! {"id": "mix", "tracks": [{"audio": "a.wav"}, {"audio": "b.wav", "at": 1.5, "gain_db": -6}]}
//! ```

mod placement;
pub(crate) mod transforms;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::value::RawValue;
use voxmill_audio::{FileFormat, OVERRUN_TOLERANCE};
use voxmill_base::{Context, Error, Result, Samples};
use voxmill_table::{Children, Embedded, Table, to_samples};

use self::placement::{Track, TrackReader, arrange};
pub use self::placement::{TrackLevel, TrackPlacement};
pub use self::transforms::Transforms;
use crate::manifest::segments::{list_in, parse_list};
use crate::{Extent, FaultKind, Manifest, Probe, Row, RowFault, Value, json};

/// The field that lists a row's tracks.
pub const TRACKS: &str = "tracks";
/// The role of the tracks that a row's transcript and length belong to.
pub const MAIN_ROLE: &str = "audio";

/// On a row whose audio was cut out of its recording, as in a shard: the second of that recording at
/// which it began. The row's other recordings are still whole, and are read from there.
const CUT_AT: &str = "cut_at";
/// The tracks of this many rows are parsed at a time, on one thread.
const ROWS_PER_PART: usize = 4096;

/// The tracks of one role, for each row of a manifest: `[row][track]`.
#[derive(Clone, Debug)]
pub struct Tracks {
    children: Children,
    /// A row for each track, probed.
    recordings: Manifest,
    placements: Vec<TrackPlacement>,
    faults: Vec<(usize, RowFault)>,
}

impl Tracks {
    /// The row's tracks, as rows of [`Tracks::recordings`]. The main role has none where the row's
    /// own `audio` is its one track.
    pub fn of(&self, row: usize) -> Range<usize> {
        self.children.of(row)
    }

    /// Where each track's audio is, with its rate and length.
    pub fn recordings(&self) -> &Manifest {
        &self.recordings
    }

    /// Where a track lies on its row's timeline.
    pub fn placement(&self, track: usize) -> &TrackPlacement {
        &self.placements[track]
    }

    /// How many channels the row has, if its tracks say which ones they fill.
    pub fn channel_count(&self, row: usize) -> Option<u16> {
        self.placements[self.of(row)].iter().filter_map(|track| track.to_channel).max().map(|last| last + 1)
    }

    /// The fault of a row, if it has one.
    pub fn fault(&self, row: usize) -> Option<&RowFault> {
        self.faults.binary_search_by_key(&row, |(row, _)| *row).ok().map(|found| &self.faults[found].1)
    }

    /// The rows that have a fault, in order. Their tracks must not be used.
    pub fn faults(&self) -> &[(usize, RowFault)] {
        &self.faults
    }

    /// The second of the row at which its last track ends.
    pub fn end(&self, row: usize) -> f64 {
        let end = |track| {
            let TrackPlacement { at, speed, transforms, .. } = self.placement(track);
            at + self.recordings.seconds(track).unwrap_or(0.0) / speed / transforms.speed()
        };
        self.of(row).filter(|&track| !self.placement(track).is_muted).map(end).fold(0.0, f64::max)
    }

    /// The highest rate among the row's tracks, after their transforms.
    fn sample_rate(&self, row: usize) -> Option<u32> {
        let rates = self.recordings.sample_rates();
        self.of(row).map(|track| self.placement(track).transforms.sample_rate(rates[track])).max()
    }
}

/// The tracks of some rows, before their headers are read.
#[derive(Default)]
struct Listed {
    children: Children,
    placements: Vec<TrackPlacement>,
    faults: Vec<(usize, RowFault)>,
}

/// The role that a track's fields name.
fn role_of<'a>(fields: &'a json::Fields<'_>) -> &'a str {
    let named = fields.iter().find(|(name, value)| name == "role" && !value.is_null());
    named.map_or(MAIN_ROLE, |(_, role)| role.as_str())
}

/// The track of a row that lists none, and so is silence for as long as it lasts.
fn silence(id: &str) -> Result<Track<'_>> {
    const RATE: u32 = 16000;
    let embedded = Some(Embedded::Memory(voxmill_audio::encode(FileFormat::Wav, &[0.0], 1, RATE)?.into()));
    let (sample_rate, num_samples) = (Some(RATE), Some(1));
    let track = Row { id: Some(id.into()), embedded, sample_rate, num_samples, ..Row::default() };
    Ok((track, TrackPlacement { is_muted: true, ..TrackPlacement::PLAIN }))
}

/// Takes the tracks of the main role out of `row`, whose audio is no longer their sum.
pub fn remove_main_tracks(row: &mut Row<'_>) -> Result<()> {
    let Some(place) = row.custom.iter().position(|(name, _)| name == TRACKS) else { return Ok(()) };
    let (_, list) = row.custom.remove(place);
    let mut others = Vec::new();
    for track in serde_json::from_str::<Vec<&RawValue>>(list.as_str()).map_err(json::error)? {
        if role_of(&json::object(track.get())?) != MAIN_ROLE {
            others.push(track.get());
        }
    }
    if !others.is_empty() {
        row.keep(TRACKS, Value::Json(format!("[{}]", others.join(",")).into()));
    }
    Ok(())
}

impl Manifest {
    /// The tracks of `role`: the recording that the field of that name holds, or else those that the
    /// row lists. Their headers are read.
    ///
    /// If `aligned`, a field's recording shares the timeline of the row's own, so it must be as long.
    /// The manifest must then be [probed](Manifest::probe).
    pub fn tracks(&self, role: &str, aligned: bool, context: &Context) -> Result<Tracks> {
        self.probe_tracks(role, aligned, Probe::Missing, context)
    }

    pub(crate) fn probe_tracks(
        &self,
        role: &str,
        aligned: bool,
        which: Probe,
        context: &Context,
    ) -> Result<Tracks> {
        let is_implied = role == MAIN_ROLE && !self.table.custom.contains_key(TRACKS);
        let firsts: Vec<usize> =
            (0..if is_implied { 0 } else { self.len() }).step_by(ROWS_PER_PART).collect();
        let list = |&first: &usize| {
            context.check()?;
            self.list_tracks(first..self.len().min(first + ROWS_PER_PART), role, aligned)
        };
        let Listed { mut children, mut placements, mut faults } = Listed::default();
        // A few parts at a time, so that the tracks are not in memory twice.
        for firsts in firsts.chunks(4 * context.threads()) {
            for part in context.install(|| firsts.par_iter().map(list).collect::<Result<Vec<_>>>())? {
                children.append(part.children)?;
                placements.extend(part.placements);
                faults.extend(part.faults);
            }
        }
        let unprobed = Self::new(std::mem::take(&mut children.table), None, Arc::clone(&self.origin));
        let (recordings, unread) = unprobed.probe_where_possible(which, context)?;
        faults.extend(unread.into_iter().map(|(track, fault)| (children.parent(track as usize), fault)));
        let mut tracks = Tracks { children, recordings, placements, faults };
        for row in
            (0..self.len()).filter(|&row| aligned && role != MAIN_ROLE && list_in(self, row, role).is_some())
        {
            if let Err(error) = self.require_as_long(row, role, &tracks) {
                tracks
                    .faults
                    .push((row, RowFault { kind: FaultKind::WrongLength, error: self.locate(row, error) }));
            }
        }
        tracks.faults.sort_by_key(|(row, _)| *row);
        tracks.faults.dedup_by_key(|(row, _)| *row);
        Ok(tracks)
    }

    fn list_tracks(&self, rows: Range<usize>, role: &str, aligned: bool) -> Result<Listed> {
        let (mut listed, mut reader) = (Listed::default(), TrackReader::new(&self.origin.roots));
        for row in rows {
            let list = list_in(self, row, TRACKS);
            let tracks = self.tracks_of_row(row, (role, aligned), list.as_ref(), &mut reader);
            let tracks = tracks.unwrap_or_else(|error| {
                listed
                    .faults
                    .push((row, RowFault { kind: FaultKind::BadRow, error: self.locate(row, error) }));
                Vec::new()
            });
            let (file, line) = self.table.place(self.at(row));
            listed.children.table.list_in(listed.children.table.len, file);
            let recordings = tracks.into_iter().map(|(track, placement)| {
                listed.placements.push(placement);
                track
            });
            listed.children.push(recordings, line.unwrap_or(0))?;
        }
        Ok(listed)
    }

    fn tracks_of_row<'a>(
        &'a self,
        row: usize,
        (role, aligned): (&str, bool),
        list: Option<&'a Value<'_>>,
        reader: &mut TrackReader<'_>,
    ) -> Result<Vec<Track<'a>>> {
        let id = self.id(row);
        if role == MAIN_ROLE && !self.is_mix(row) {
            return Ok(Vec::new());
        }
        if let Some(path) = list_in(self, row, role) {
            let Value::Text(path) = path else {
                return Err(
                    Error::malformed(format!("{role} is not a path")).with_remedy("name an audio file")
                );
            };
            let at = if aligned { -self.start_in_others(row) } else { 0.0 };
            let embedded = self.embedded(row, role).cloned();
            let audio = Some(if embedded.is_some() { path } else { self.origin.roots.expand(path)? });
            let track = Row { id: Some(id.into()), audio, embedded, ..Row::default() };
            return Ok(vec![(track, TrackPlacement { at, ..TrackPlacement::PLAIN })]);
        }
        let listed = list.map_or(Ok(Vec::new()), |list| parse_list(list, Ok))?;
        if listed.is_empty() && role == MAIN_ROLE && self.seconds(row).is_some() {
            return Ok(vec![silence(id)?]);
        }
        let mut tracks = Vec::with_capacity(listed.len());
        for fields in listed {
            let is_wanted = role_of(&fields) == role;
            tracks.extend(Some(reader.track(id, fields)?).filter(|_| is_wanted));
        }
        if tracks.is_empty() {
            return Err(Error::lookup(format!("has no recording {role:?}"))
                .with_remedy("give it one, or leave the row out"));
        }
        arrange(&mut tracks).map(|()| tracks)
    }

    /// The second of the row's other recordings at which it starts.
    fn start_in_others(&self, row: usize) -> f64 {
        let cut_at = self.field(row, CUT_AT).and_then(|seconds| seconds.as_str().parse().ok());
        cut_at.unwrap_or(0.0) + self.start_seconds(row)
    }

    /// Keeps `fields`, the probed `row` on its way into a shard, aligned with its other recordings.
    pub fn record_cut(&self, row: usize, fields: &mut Row<'_>) {
        if fields.extent == Extent::Segment && self.recording_fields().next().is_some() {
            fields.custom.retain(|(name, _)| name != CUT_AT);
            fields.keep(CUT_AT, Value::seconds(self.start_in_others(row)));
        }
    }

    /// The rows with a second recording, in a field or in tracks of another role, that is missing or
    /// unreadable. Probing finds the faults of the main role.
    pub fn faults_of_tracks(&self, context: &Context) -> Result<Vec<(usize, RowFault)>> {
        let mut faults = Vec::new();
        let mut roles: BTreeSet<String> = self.recording_fields().map(Into::into).collect();
        let listed = self.table.custom.get(TRACKS).into_iter().flat_map(|field| field.values());
        for (_, list) in listed {
            // Most lists name no role, and need not be parsed.
            if list.as_str().contains("\"role\"") {
                let role = |fields: json::Fields<'_>| Ok(role_of(&fields).to_owned());
                roles.extend(parse_list(&list, role).into_iter().flatten());
            }
        }
        for role in roles.iter().filter(|role| *role != MAIN_ROLE) {
            // A row need not have every role.
            let found = self.probe_tracks(role, false, Probe::All, context)?.faults.into_iter();
            faults.extend(found.filter(|(_, fault)| fault.kind != FaultKind::BadRow));
        }
        Ok(faults)
    }

    /// Fails unless the recording in the field `role` lasts as long as the row's own.
    fn require_as_long(&self, row: usize, role: &str, tracks: &Tracks) -> Result<()> {
        let (ends, own) = (tracks.end(row), self.seconds(row).unwrap_or(0.0));
        // A member of a shard is all of its bytes, whatever its extent says.
        let is_member = self.table.byte_length.at(self.at(row)).is_some();
        let is_whole = match self.table.extent(self.at(row)) {
            _ if self.field(row, CUT_AT).is_some() => false,
            Extent::Prefix => is_member,
            extent => extent == Extent::Whole,
        };
        if own - ends <= OVERRUN_TOLERANCE.0 && (!is_whole || ends - own <= OVERRUN_TOLERANCE.0) {
            return Ok(());
        }
        Err(Error::malformed(format!(
            "lasts {own:.3} s, but its recording {role:?} ends {ends:.3} s into it"
        ))
        .with_remedy("correct the pair; for a recording on another timeline, pass aligned=False"))
    }

    /// Whether the row has a recording or tracks, and not only stored features.
    pub fn has_audio(&self, row: usize) -> bool {
        self.has_recording(row) || self.is_mix(row)
    }

    fn has_recording(&self, row: usize) -> bool {
        self.table.audio.kinds.at(self.at(row)).is_some() || self.table.embedded(self.at(row)).is_some()
    }

    /// Whether the row's audio is the sum of listed tracks.
    pub fn is_mix(&self, row: usize) -> bool {
        !self.has_recording(row) && list_in(self, row, TRACKS).is_some()
    }

    /// The mixes among the rows: all of them, or those that lack a rate or a length.
    pub(crate) fn mixes(&self, only_unmeasured: bool) -> impl Iterator<Item = u32> {
        let rows = if self.table.custom.contains_key(TRACKS) { self.len() } else { 0 };
        let is_measured =
            |at| self.table.sample_rate.at(at).is_some() && self.table.num_samples.at(at).is_some();
        let is_wanted =
            move |&row: &usize| !(only_unmeasured && is_measured(self.at(row))) && self.is_mix(row);
        (0..rows).filter(is_wanted).map(|row| row as u32)
    }

    /// Probes the tracks of the mixes that `which` picks. Each mix that does not state them gets the
    /// highest rate of its tracks, and their end.
    pub(crate) fn measure_mixes(
        self,
        which: Probe,
        context: &Context,
        mut on_fault: impl FnMut(usize, RowFault) -> Result<()>,
    ) -> Result<Self> {
        let only_unmeasured = matches!(which, Probe::Unmeasured | Probe::Missing);
        let rows: Vec<u32> = self.mixes(only_unmeasured).collect();
        if rows.is_empty() {
            return Ok(self);
        }
        let which = if only_unmeasured { Probe::Missing } else { which };
        let tracks = self.select(rows.clone()).probe_tracks(MAIN_ROLE, true, which, context)?;
        let (mut table, mut faults) = (Table::clone(&self.table), tracks.faults().iter().peekable());
        for (mix, row) in rows.into_iter().map(|row| row as usize).enumerate() {
            if let Some((_, fault)) = faults.next_if(|(faulty, _)| *faulty == mix) {
                on_fault(row, fault.clone())?;
                continue;
            }
            let at = self.at(row);
            let rate = table.sample_rate.at(at).or(tracks.sample_rate(mix)).unwrap_or(1);
            let counted = table.num_samples.at(at).map(|len| Samples(len).to_seconds(rate).0);
            let len = to_samples(counted.or(table.duration.at(at)).unwrap_or(tracks.end(mix)), rate)?;
            table.sample_rate.set(at, Some(rate));
            table.num_samples.set(at, Some(len));
            table.duration.set(at, None);
        }
        table.freeze();
        Ok(Self { table: Arc::new(table), derived: Arc::default(), ..self })
    }
}
