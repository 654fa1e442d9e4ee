//! Lhotse's records.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;
use smallvec::SmallVec;
use voxmill_base::{Error, Result};

use crate::LhotseFeatures;
use crate::json::Text;

pub type Channels = SmallVec<[u16; 4]>;

/// Times this close, in seconds, are the same: Lhotse rounds them to samples as it cuts.
pub const TIME_TOLERANCE: f64 = 1e-3;

#[derive(Deserialize)]
pub struct Cut<'a> {
    #[serde(borrow)]
    pub id: Cow<'a, str>,
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    #[serde(default)]
    pub start: f64,
    duration: Option<f64>,
    #[serde(borrow)]
    channel: Option<&'a RawValue>,
    #[serde(borrow, default)]
    pub supervisions: SmallVec<[Supervision<'a>; 1]>,
    #[serde(borrow)]
    pub recording: Option<Recording<'a>>,
    pub features: Option<LhotseFeatures>,
    #[serde(borrow)]
    pub custom: Option<&'a RawValue>,
    /// The rate of a `PaddingCut`.
    pub sampling_rate: Option<u32>,
    /// The tracks of a `MixedCut`. The next two fields are also a `MixedCut`'s.
    #[serde(borrow, default)]
    pub tracks: Vec<MixTrack<'a>>,
    /// How some releases wrote a track that is only measured.
    #[serde(borrow)]
    pub snr_reference: Option<Box<MixTrack<'a>>>,
    #[serde(borrow)]
    pub transforms: Option<Vec<Transform<'a>>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A stretch of one recording.
    Data,
    Mixed,
    Padding,
}

#[derive(Deserialize)]
pub struct MixTrack<'a> {
    #[serde(borrow)]
    pub cut: Cut<'a>,
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    #[serde(default)]
    pub offset: f64,
    pub snr: Option<f64>,
    #[serde(default)]
    pub is_snr_reference: bool,
    #[serde(default)]
    pub mute: bool,
}

#[derive(Deserialize)]
pub struct Supervision<'a> {
    #[serde(borrow)]
    pub id: Cow<'a, str>,
    #[serde(borrow)]
    pub recording_id: Cow<'a, str>,
    pub start: f64,
    pub duration: f64,
    #[serde(borrow)]
    channel: Option<&'a RawValue>,
    #[serde(borrow)]
    text: Option<Text<'a>>,
    #[serde(borrow)]
    pub language: Option<Text<'a>>,
    #[serde(borrow)]
    pub speaker: Option<&'a RawValue>,
    #[serde(borrow)]
    pub gender: Option<&'a RawValue>,
    #[serde(borrow)]
    pub alignment: Option<&'a RawValue>,
    #[serde(borrow)]
    pub custom: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub struct Recording<'a> {
    #[serde(borrow)]
    pub id: Cow<'a, str>,
    #[serde(borrow)]
    pub sources: SmallVec<[Source<'a>; 1]>,
    pub sampling_rate: u32,
    pub num_samples: u64,
    #[serde(borrow)]
    pub transforms: Option<Vec<Transform<'a>>>,
}

#[derive(Deserialize)]
pub struct Transform<'a> {
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(default)]
    pub kwargs: Arguments,
}

#[derive(Default, Deserialize)]
pub struct Arguments {
    pub factor: Option<f64>,
    pub source_sampling_rate: Option<u32>,
    pub target_sampling_rate: Option<u32>,
}

#[derive(Deserialize)]
pub struct Source<'a> {
    #[serde(borrow, rename = "type")]
    pub kind: Cow<'a, str>,
    pub channels: Channels,
    #[serde(borrow)]
    pub source: Cow<'a, str>,
    /// The offset and the length of its bytes in the tar `source`, once Shar's reader has found them.
    #[serde(skip)]
    pub member: Option<(u64, u64)>,
}

pub fn cannot_represent(what: String) -> Error {
    Error::unsupported(format!("{what}, which voxmill cannot represent"))
        .with_remedy("have Lhotse write its audio to a file (CutSet.save_audios)")
}

/// A channel, or a list of them.
fn channels(raw: Option<&RawValue>) -> Result<Option<Channels>> {
    let parse = |raw: &RawValue| match raw.get().parse() {
        Ok(one) => Ok(Channels::from_slice(&[one])),
        Err(_) => {
            serde_json::from_str(raw.get()).map_err(|_| Error::malformed(format!("{raw} is not a channel")))
        }
    };
    raw.map(parse).transpose()
}

fn kind(name: Option<&Text<'_>>) -> Result<Kind> {
    match name.map_or("Cut", |name| &name.0) {
        "Cut" | "MonoCut" | "MultiCut" => Ok(Kind::Data),
        "MixedCut" => Ok(Kind::Mixed),
        "PaddingCut" => Ok(Kind::Padding),
        name => Err(cannot_represent(format!("a Lhotse {name}"))),
    }
}

impl MixTrack<'_> {
    pub fn kind(&self) -> Result<Kind> {
        kind(self.kind.as_ref().or(self.cut.kind.as_ref()))
    }
}

impl<'a> Cut<'a> {
    pub fn kind(&self) -> Result<Kind> {
        kind(self.kind.as_ref())
    }

    pub fn recording(&self) -> Result<&Recording<'a>> {
        self.recording.as_ref().ok_or_else(|| {
            Error::unsupported("a Lhotse cut with features but no recording")
                .with_remedy("use cuts that still have their recordings")
        })
    }

    /// Whether its audio was cut out into a Shar's tar, so that there is none before or after it.
    pub fn is_in_shar(&self) -> bool {
        self.recording.iter().flat_map(|recording| &recording.sources).any(|source| source.kind == "shar")
    }

    pub fn duration(&self) -> Result<f64> {
        self.duration.ok_or_else(|| Error::malformed("the cut has no duration"))
    }

    pub fn channels(&self) -> Result<Channels> {
        Ok(channels(self.channel)?.unwrap_or_else(|| Channels::from_slice(&[0])))
    }

    pub fn is_filled_by(&self, supervision: &Supervision<'_>) -> bool {
        supervision.start.abs() < TIME_TOLERANCE
            && self.duration.is_some_and(|own| (own - supervision.duration).abs() < TIME_TOLERANCE)
    }

    /// Whether no more than `tolerance` seconds of the supervision lie outside, at either end.
    pub fn contains(&self, supervision: &Supervision<'_>, tolerance: f64) -> bool {
        let end = supervision.start + supervision.duration;
        supervision.start > -tolerance && self.duration.is_none_or(|own| end < own + tolerance)
    }

    /// The supervision's channels among the cut's. If it names none of them, all of the cut's: a mono
    /// cut is its own channel, whichever the supervision was made on.
    pub fn channels_of(&self, supervision: &Supervision<'_>) -> Result<Channels> {
        let Some(own) = channels(self.channel)? else { return supervision.channels() };
        if own.len() == 1 {
            return Ok(own);
        }
        let mut spoken = channels(supervision.channel)?.unwrap_or_default();
        spoken.retain(|channel| own.contains(channel));
        Ok(if spoken.is_empty() { own } else { spoken })
    }
}

impl Supervision<'_> {
    pub fn channels(&self) -> Result<Channels> {
        Ok(channels(self.channel)?.unwrap_or_else(|| Channels::from_slice(&[0])))
    }

    pub fn text(&self) -> Option<&str> {
        self.text.as_ref().map(|text| &*text.0)
    }
}
