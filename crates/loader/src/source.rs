//! One source of a loader: its rows, with the length, the tracks and the segments of each.

use std::sync::Arc;

use voxmill_base::{Context, Error, Result, option};
use voxmill_corpus::{MAIN_ROLE, Manifest, Probe, RowFault, Segments, TRACKS, Tracks};
use voxmill_labels::Labels;

use crate::streams::stored::Archives;
use crate::streams::value_of;
use crate::{RowAudio, Skip};

/// One of a row's recordings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Role {
    /// The field that names it, or the role of its tracks.
    pub field: String,
    /// Whether it is on the row's timeline, and so follows the crop and the speed.
    pub aligned: bool,
}

/// Where the faults of rows go: to this list, and the rows are left out; or, with none, to the caller.
pub type Skips<'a> = Option<&'a mut Vec<Skip>>;

/// Every row of a source has a length: one cannot be made without finding them.
pub struct Source {
    pub manifest: Manifest,
    /// The source before any split was chosen.
    pub all_splits: Manifest,
    /// What is done to the transcripts that a batch shows.
    pub labels: Labels,
    pub segments: Segments,
    /// Each recording that some stream reads.
    pub tracks: Vec<(Role, Arc<Tracks>)>,
    /// Present if the loader reads stored features, which then give the lengths.
    pub archives: Option<Archives>,
}

/// The rows of `manifest` that have no fault.
pub fn without_faults<'a>(
    manifest: &Manifest,
    faults: impl IntoIterator<Item = (usize, &'a Error)>,
    skips: &mut Skips<'_>,
) -> Result<Manifest> {
    let (mut faulty, mut first) = (Vec::new(), None);
    for (row, error) in faults {
        let Some(skips) = skips.as_mut().filter(|_| error.is_skippable()) else { return Err(error.clone()) };
        skips.push(Skip::from(error));
        faulty.push(row as u32);
        first.get_or_insert(error);
    }
    match first {
        None => Ok(manifest.clone()),
        Some(error) if faulty.len() == manifest.len() => Err(error.clone()),
        Some(_) => {
            let rows = (0..manifest.len() as u32).filter(|row| faulty.binary_search(row).is_err());
            Ok(manifest.select(rows.collect()))
        }
    }
}

impl Source {
    /// A source whose lengths are those of its audio. What the manifest lacks is read from the files.
    pub fn of_audio(
        manifest: &Manifest,
        roles: &[Role],
        mut skips: Skips<'_>,
        context: &Context,
    ) -> Result<Self> {
        let probed = match &mut skips {
            None => manifest.probe(context)?,
            Some(skips) => {
                let (valid, faults) = manifest.probe_with_faults(Probe::Missing, context)?;
                if let Some(fault) = faults.first().filter(|_| valid.is_empty()) {
                    return Err(fault.error.clone());
                }
                skips.extend(faults.iter().map(|fault| Skip::from(&fault.error)));
                valid
            }
        };
        // Probing passes over rows that have features and no audio.
        if probed.has_field("features")
            && let Some(row) = (0..probed.len()).find(|&row| !probed.has_audio(row))
        {
            let error = Error::usage("has stored features but no audio");
            return Err(
                probed.locate(row, error.with_remedy(format!("pass {}", option("features").set("stored"))))
            );
        }
        let mut source = Self::new(probed, None, context)?;
        while source.tracks.len() < roles.len() {
            let role = &roles[source.tracks.len()];
            let tracks = source.manifest.tracks(&role.field, role.aligned, context)?;
            if tracks.faults().is_empty() {
                source.tracks.push((role.clone(), Arc::new(tracks)));
            } else {
                // Tracks are found by row number, so all are read again for the rows that remain.
                let faults = tracks.faults().iter().map(|(row, RowFault { error, .. })| (*row, error));
                source = Self::new(without_faults(&source.manifest, faults, &mut skips)?, None, context)?;
            }
        }
        Ok(source)
    }

    /// A source whose lengths are those of its stored features.
    pub fn of_stored_features(manifest: &Manifest, skips: Skips<'_>, context: &Context) -> Result<Self> {
        let (manifest, archives) = Archives::open(manifest, skips, context)?;
        Self::new(manifest, Some(archives), context)
    }

    fn new(manifest: Manifest, archives: Option<Archives>, context: &Context) -> Result<Self> {
        let segments = manifest.segments(context)?;
        if let Some((_, first)) = segments.misplaced().next() {
            let count = segments.misplaced().count();
            context.note(format!("rows with segments that are never heard: {count}; the first: {first}"));
        }
        Ok(Self {
            all_splits: manifest.clone(),
            manifest,
            labels: Labels::default(),
            segments,
            tracks: Vec::new(),
            archives,
        })
    }

    /// A copy that has the rows' lengths, fields and segments, and nothing to read their audio by.
    pub fn of_rows_alone(&self) -> Self {
        Self {
            manifest: self.manifest.clone(),
            all_splits: self.all_splits.clone(),
            labels: self.labels.clone(),
            segments: self.segments.clone(),
            tracks: Vec::new(),
            archives: None,
        }
    }

    /// The row's length, and the rate at which that is counted.
    #[inline]
    pub fn length(&self, row: usize) -> (u64, u32) {
        match &self.archives {
            None => (self.manifest.num_samples()[row], self.manifest.sample_rates()[row]),
            Some(archives) => archives.length(row),
        }
    }

    /// Fails if a row lists tracks. `asker` is the option that cannot take them.
    pub fn refuse_tracks(&self, asker: impl std::fmt::Display) -> Result<()> {
        let rows = if self.manifest.has_field(TRACKS) { self.manifest.len() } else { 0 };
        (0..rows).find(|&row| value_of(&self.manifest, row, TRACKS).is_some()).map_or(Ok(()), |row| {
            let error = Error::unsupported(format!("has tracks, and {asker} needs plain recordings"));
            Err(self.manifest.locate(row, error.with_remedy("leave that option out")))
        })
    }

    /// The rows' audio in `field`, which some stream reads on their timeline.
    pub fn audio(&self, field: &str) -> RowAudio {
        let found = self.tracks.iter().find(|(role, _)| role.aligned && role.field == field);
        RowAudio::with_tracks(&self.manifest, &found.expect("the roles are those of the streams").1)
    }

    /// The rates of the row's other recordings that are on its timeline.
    pub fn aligned_rates(&self, row: usize) -> impl Iterator<Item = u32> {
        let aligned = self.tracks.iter().filter(|(role, _)| role.aligned && role.field != MAIN_ROLE);
        aligned
            .flat_map(move |(_, tracks)| tracks.recordings().sample_rates()[tracks.of(row)].iter().copied())
    }
}
