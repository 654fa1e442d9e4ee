//! How a track lies on its row's timeline, and the reading of the field `tracks`.

use std::borrow::Cow;

use foldhash::HashMap;
use voxmill_base::{Error, Result};

use super::transforms::Transforms;
use crate::fields::{Role, RowMaker, VOXMILL};
use crate::paths::Roots;
use crate::{ReadOptions, Row, Value, json};

/// What a track may have beyond a row's standard fields.
const PLACEMENT_FIELDS: [&str; 9] =
    ["role", "at", "gain_db", "speed", "transforms", "snr_db", "snr_reference", "mute", "to_channel"];
const LAST_CHANNEL: f64 = 255.0;

/// How a recording is laid on its row's timeline.
#[derive(Clone, Debug, PartialEq)]
pub struct TrackPlacement {
    /// The second of the row at which the recording starts. Before the row's start, it is negative.
    pub at: f64,
    /// What its samples are multiplied by.
    pub gain: f32,
    /// How much faster it is played, after its transforms.
    pub speed: f64,
    /// What is done to its samples first.
    pub transforms: Transforms,
    /// What its level follows.
    pub level: TrackLevel,
    /// Whether it is only measured, and not heard.
    pub is_muted: bool,
    /// The one channel of the row that it fills.
    pub to_channel: Option<u16>,
    /// Whether the next track is a further channel of the same sound, so that they are measured as one.
    pub continues: bool,
}

/// A track's part in setting signal-to-noise ratios. Powers are means over whole tracks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TrackLevel {
    /// It has none.
    Own,
    /// Others are set against its power. It comes before them.
    Reference,
    /// It is scaled to this many decibels below the reference.
    Below(f64),
}

impl TrackPlacement {
    /// A recording as it is, from the row's start.
    pub const PLAIN: Self = Self {
        at: 0.0,
        gain: 1.0,
        speed: 1.0,
        transforms: Transforms::NONE,
        level: TrackLevel::Own,
        is_muted: false,
        to_channel: None,
        continues: false,
    };
}

impl Default for TrackPlacement {
    fn default() -> Self {
        Self::PLAIN
    }
}

pub(super) type Track<'a> = (Row<'a>, TrackPlacement);

/// Reads tracks. Those of a manifest are much alike, so it keeps what it has worked out.
pub(super) struct TrackReader<'a> {
    roots: &'a Roots,
    options: ReadOptions,
    /// The roles of each list of field names so far.
    roles: Vec<(Vec<String>, Vec<Option<Role>>)>,
    transforms: HashMap<String, Transforms>,
}

impl<'a> TrackReader<'a> {
    pub fn new(roots: &'a Roots) -> Self {
        let options = ReadOptions { variables: roots.variables.clone(), ..ReadOptions::default() };
        Self { roots, options, roles: Vec::new(), transforms: HashMap::default() }
    }

    /// A track has a row's fields, and those of its placement.
    pub fn track<'b>(&mut self, id: &'b str, fields: json::Fields<'b>) -> Result<Track<'b>> {
        let names = || fields.iter().map(|(name, _)| &**name);
        let known = match self.roles.iter().position(|(known, _)| known.iter().eq(names())) {
            Some(known) => known,
            None => {
                let names: Vec<String> = names().map(Into::into).collect();
                let roles = VOXMILL.roles(&names, &self.options)?;
                self.roles.push((names, roles));
                self.roles.len() - 1
            }
        };
        let fields = self.roles[known].1.iter().zip(fields).map(|(role, (name, value))| (*role, name, value));
        let mut track =
            RowMaker { dialect: &VOXMILL, options: &self.options, roots: self.roots }.row(fields)?;
        if let Some((name, _)) = track.custom.iter().find(|(name, _)| !PLACEMENT_FIELDS.contains(&&**name)) {
            return Err(Error::lookup(format!("a track has the unknown field {name:?}"))
                .with_remedy(format!("beside a row's own, it may have {}", PLACEMENT_FIELDS.join(", "))));
        }
        track.id = Some(Cow::Borrowed(id));
        track.settle()?;
        let placement = self.placement(&std::mem::take(&mut track.custom))?;
        Ok((track, placement))
    }

    fn placement(&mut self, fields: &[(Cow<'_, str>, Value<'_>)]) -> Result<TrackPlacement> {
        let mut placement = TrackPlacement::PLAIN;
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            let wrong = |remedy: String| {
                Error::malformed(format!("a track's {name} is {}", value.as_str())).with_remedy(remedy)
            };
            let number = |low: f64, high: f64| {
                let number = value.as_str().parse().ok().filter(|number| (low..=high).contains(number));
                number.ok_or_else(|| wrong(format!("give a number from {low} to {high}")))
            };
            let flag = || value.as_str().parse::<bool>().map_err(|_| wrong("give true or false".into()));
            let mut set_level = |level| match std::mem::replace(&mut placement.level, level) {
                TrackLevel::Own => Ok(()),
                _ => {
                    Err(Error::malformed("a track has both snr_db and snr_reference").with_remedy("give one"))
                }
            };
            match &**name {
                "at" => placement.at = number(0.0, 1e6)?,
                "gain_db" => placement.gain = 10f64.powf(number(-200.0, 200.0)? / 20.0) as f32,
                "speed" => placement.speed = number(0.25, 4.0)?,
                "transforms" => placement.transforms = self.transforms(value)?,
                "snr_db" => set_level(TrackLevel::Below(number(-200.0, 200.0)?))?,
                "snr_reference" if flag()? => set_level(TrackLevel::Reference)?,
                "mute" => placement.is_muted = flag()?,
                "to_channel" => placement.to_channel = Some(number(0.0, LAST_CHANNEL)? as u16),
                _ => {}
            }
        }
        Ok(placement)
    }

    fn transforms(&mut self, list: &Value<'_>) -> Result<Transforms> {
        if let Some(known) = self.transforms.get(list.as_str()) {
            return Ok(known.clone());
        }
        let transforms = Transforms::parse(list)?;
        self.transforms.insert(list.as_str().to_owned(), transforms.clone());
        Ok(transforms)
    }
}

/// Joins the channels of each sound among one role's tracks, and moves the reference to the front, so
/// that a mixer knows its power when the others arrive.
pub(super) fn arrange(tracks: &mut [Track<'_>]) -> Result<()> {
    for next in 1..tracks.len() {
        let (this, following) = (&tracks[next - 1].1, &tracks[next].1);
        let rises =
            this.to_channel.zip(following.to_channel).is_some_and(|(this, following)| this < following);
        tracks[next - 1].1.continues = rises && (this.at, this.level) == (following.at, following.level);
    }
    let first_at = |tracks: &[Track<'_>], level| tracks.iter().position(|(_, track)| track.level == level);
    let named = first_at(tracks, TrackLevel::Reference);
    for (_, track) in tracks.iter_mut().filter(|(_, track)| track.level == TrackLevel::Reference) {
        track.level = TrackLevel::Own;
    }
    if tracks.iter().all(|(_, track)| track.level == TrackLevel::Own) {
        return Ok(());
    }
    let first = named.or_else(|| first_at(tracks, TrackLevel::Own)).ok_or_else(|| {
        Error::malformed("every track has an snr_db")
            .with_remedy("leave it out of the one that it counts from")
    })?;
    let len = 1 + tracks[first..].iter().take_while(|(_, track)| track.continues).count();
    tracks[..first + len].rotate_right(len);
    tracks[..len].iter_mut().for_each(|(_, track)| track.level = TrackLevel::Reference);
    Ok(())
}
