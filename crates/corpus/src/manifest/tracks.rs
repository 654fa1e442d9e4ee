//! The audio on a row's timeline.
//!
//! A plain row has one track, its `audio`. Another field may name a second recording that runs
//! beside it, such as the clean version of noisy speech. The field `tracks` lists any number, each
//! with a role and a place in time, and those of one role are summed:
//!
//! ```json
//! {"id": "mix", "tracks": [{"audio": "a.wav"}, {"audio": "b.wav", "at": 1.5, "gain_db": -6}]}
//! ```

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use voxmill_audio::OVERRUN_TOLERANCE;
use voxmill_base::{Context, Error, Result, Samples};
use voxmill_table::{Children, Table, to_samples};

use crate::fields::{RowMaker, VOXMILL};
use crate::manifest::segments::{list_in, parse_list};
use crate::{Extent, Manifest, Probe, ReadOptions, Row, RowFault, Value, json};

/// The field that lists a row's tracks.
pub const TRACKS: &str = "tracks";
/// The role of the tracks that a row's transcript and length belong to.
pub const MAIN_ROLE: &str = "audio";

/// On a row whose audio was cut out of its recording, as in a shard: the second of that recording at
/// which it began. The row's other recordings are still whole, and are read from there.
const CUT_AT: &str = "cut_at";
/// What a track may have beyond a row's standard fields.
const PLACEMENT_FIELDS: [&str; 4] = ["role", "at", "gain_db", "speed"];

/// How a recording is laid on its row's timeline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TrackPlacement {
    /// The second of the row at which the recording starts. Before the row's start, it is negative.
    pub at: f64,
    /// What its samples are multiplied by.
    pub gain: f32,
    /// How much faster it is played.
    pub speed: f64,
}

impl Default for TrackPlacement {
    fn default() -> Self {
        Self { at: 0.0, gain: 1.0, speed: 1.0 }
    }
}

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
    pub fn placement(&self, track: usize) -> TrackPlacement {
        self.placements[track]
    }

    /// The rows that have a fault, in order. Their tracks must not be used.
    pub fn faults(&self) -> &[(usize, RowFault)] {
        &self.faults
    }

    /// The second of the row at which its last track ends.
    pub fn end(&self, row: usize) -> f64 {
        let end = |track| {
            let TrackPlacement { at, speed, .. } = self.placement(track);
            at + self.recordings.seconds(track).unwrap_or(0.0) / speed
        };
        self.of(row).map(end).fold(0.0, f64::max)
    }
}

impl Manifest {
    /// The tracks of `role`: the recording that the field of that name holds, or else those that the
    /// row lists. Their headers are read.
    ///
    /// If `aligned`, a field's recording shares the timeline of the row's own, so it must be as long.
    /// The manifest must then be [probed](Manifest::probe).
    pub fn tracks(&self, role: &str, aligned: bool, context: &Context) -> Result<Tracks> {
        let (mut children, mut placements, mut faults) = (Children::default(), Vec::new(), Vec::new());
        let is_implied = role == MAIN_ROLE && !self.table.custom.contains_key(TRACKS);
        let fault = |kind, row, error| (row, RowFault { kind, error: self.locate(row, error) });
        for row in 0..if is_implied { 0 } else { self.len() } {
            context.check()?;
            let list = list_in(self, row, TRACKS);
            let tracks = self.tracks_of_row(row, role, aligned, list.as_ref()).unwrap_or_else(|error| {
                faults.push(fault(crate::FaultKind::BadRow, row, error));
                Vec::new()
            });
            placements.extend(tracks.iter().map(|(_, placement)| *placement));
            let (file, line) = self.table.place(self.at(row));
            children.table.list_in(children.table.len, file);
            children.push(tracks.into_iter().map(|(track, _)| track), line.unwrap_or(0))?;
        }
        let unprobed = Self::new(std::mem::take(&mut children.table), None, Arc::clone(&self.origin));
        let (recordings, unread) = unprobed.probe_where_possible(Probe::Missing, context)?;
        faults.extend(unread.into_iter().map(|(track, fault)| (children.parent(track as usize), fault)));
        let mut tracks = Tracks { children, recordings, placements, faults };
        for row in
            (0..self.len()).filter(|&row| aligned && role != MAIN_ROLE && list_in(self, row, role).is_some())
        {
            if let Err(error) = self.require_as_long(row, role, &tracks) {
                tracks.faults.push(fault(crate::FaultKind::WrongLength, row, error));
            }
        }
        tracks.faults.sort_by_key(|(row, _)| *row);
        tracks.faults.dedup_by_key(|(row, _)| *row);
        Ok(tracks)
    }

    fn tracks_of_row<'a>(
        &'a self,
        row: usize,
        role: &str,
        aligned: bool,
        list: Option<&'a Value<'_>>,
    ) -> Result<Vec<(Row<'a>, TrackPlacement)>> {
        let id = Some(self.id(row).into());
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
            let track = Row { id, audio, embedded, ..Row::default() };
            return Ok(vec![(track, TrackPlacement { at, ..TrackPlacement::default() })]);
        }
        let mut tracks = list.map_or(Ok(Vec::new()), |list| parse_list(list, |fields| self.track(fields)))?;
        tracks.retain(|(track, _)| track.get("role").as_ref().map_or(MAIN_ROLE, Value::as_str) == role);
        if tracks.is_empty() {
            return Err(Error::lookup(format!("has no recording {role:?}"))
                .with_remedy("give it one, or leave the row out"));
        }
        tracks.iter_mut().for_each(|(track, _)| track.id.clone_from(&id));
        Ok(tracks)
    }

    /// A track has a row's fields, and those of its placement.
    fn track<'a>(&self, fields: json::Fields<'a>) -> Result<(Row<'a>, TrackPlacement)> {
        let (roots, names) = (&self.origin.roots, Vec::from_iter(fields.iter().map(|(name, _)| &**name)));
        let options = ReadOptions { variables: roots.variables.clone(), ..ReadOptions::default() };
        let roles = VOXMILL.roles(&names, &options)?;
        let fields = roles.into_iter().zip(fields).map(|(role, (name, value))| (role, name, value));
        let mut track = RowMaker { dialect: &VOXMILL, options: &options, roots }.row(fields)?;
        if let Some((name, _)) = track.custom.iter().find(|(name, _)| !PLACEMENT_FIELDS.contains(&&**name)) {
            return Err(Error::lookup(format!("a track has the unknown field {name:?}"))
                .with_remedy(format!("beside a row's own, it may have {}", PLACEMENT_FIELDS.join(", "))));
        }
        track.settle()?;
        let number = |name: &str, default: f64, (low, high): (f64, f64)| {
            let Some(value) = track.get(name).filter(|value| !value.is_null()) else { return Ok(default) };
            value.as_str().parse().ok().filter(|number| (low..=high).contains(number)).ok_or_else(|| {
                Error::malformed(format!("a track's {name} is {}", value.as_str()))
                    .with_remedy(format!("give a number from {low} to {high}"))
            })
        };
        let placement = TrackPlacement {
            at: number("at", 0.0, (0.0, 1e6))?,
            gain: 10f64.powf(number("gain_db", 0.0, (-200.0, 200.0))? / 20.0) as f32,
            speed: number("speed", 1.0, (0.25, 4.0))?,
        };
        Ok((track, placement))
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

    /// The rows with a listed track or a second recording that is malformed, missing or unreadable.
    pub fn faults_of_tracks(&self, context: &Context) -> Result<Vec<(usize, RowFault)>> {
        let mut faults = self.tracks(MAIN_ROLE, false, context)?.faults;
        let mut roles: BTreeSet<String> = self.recording_fields().map(Into::into).collect();
        let listed = self.table.custom.get(TRACKS).into_iter().flat_map(|field| field.values());
        for (_, list) in listed {
            let role = |fields: json::Fields<'_>| {
                Ok(fields
                    .into_iter()
                    .find(|(name, _)| name == "role")
                    .map(|(_, role)| role.as_str().to_owned()))
            };
            roles.extend(parse_list(&list, role).into_iter().flatten().flatten());
        }
        for role in roles.iter().filter(|role| *role != MAIN_ROLE) {
            // A row need not have every role.
            let found = self.tracks(role, false, context)?.faults.into_iter();
            faults.extend(found.filter(|(_, fault)| fault.kind != crate::FaultKind::BadRow));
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

    /// The rows that are mixes and lack a rate or a length.
    pub(crate) fn unmeasured_mixes(&self) -> Vec<u32> {
        let rows = if self.table.custom.contains_key(TRACKS) { self.len() as u32 } else { 0 };
        let is_measured =
            |at| self.table.sample_rate.at(at).is_some() && self.table.num_samples.at(at).is_some();
        (0..rows).filter(|&row| self.is_mix(row as usize) && !is_measured(self.at(row as usize))).collect()
    }

    /// Gives each mix that does not state them the highest rate of its tracks, and their end.
    pub(crate) fn measure_mixes(
        self,
        context: &Context,
        mut on_fault: impl FnMut(usize, RowFault) -> Result<()>,
    ) -> Result<Self> {
        let rows = self.unmeasured_mixes();
        if rows.is_empty() {
            return Ok(self);
        }
        let tracks = self.select(rows.clone()).tracks(MAIN_ROLE, true, context)?;
        let (mut table, mut faults) = (Table::clone(&self.table), tracks.faults().iter().peekable());
        for (mix, row) in rows.into_iter().map(|row| row as usize).enumerate() {
            if let Some((_, fault)) = faults.next_if(|(faulty, _)| *faulty == mix) {
                on_fault(row, fault.clone())?;
                continue;
            }
            let (at, rates) = (self.at(row), &tracks.recordings.sample_rates()[tracks.of(mix)]);
            let rate = table.sample_rate.at(at).or(rates.iter().copied().max()).unwrap_or(1);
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
