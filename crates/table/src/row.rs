//! One utterance, on its way into or out of the columns.

use std::borrow::Cow;

use voxmill_base::{Error, Result, Samples, Seconds, url};

use crate::Embedded;

/// The value of a field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    /// A string.
    Text(Cow<'a, str>),
    /// Anything else, as JSON on one line.
    Json(Cow<'a, str>),
}

impl<'a> Value<'a> {
    /// The string, or the JSON.
    pub fn as_str(&self) -> &str {
        let (Self::Text(text) | Self::Json(text)) = self;
        text
    }

    /// The string, or the JSON.
    pub fn into_text(self) -> Cow<'a, str> {
        let (Self::Text(text) | Self::Json(text)) = self;
        text
    }

    /// Whether this is JSON's `null`.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Json(json) if json == "null")
    }

    /// A copy that borrows nothing.
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Json(json) => Value::Json(json.into_owned().into()),
        }
    }

    /// A number, spelt as it displays.
    pub fn number(number: impl ToString) -> Self {
        Self::Json(number.to_string().into())
    }

    /// A time, with as many digits as it needs.
    pub fn seconds(seconds: f64) -> Self {
        Self::Json(zmij::Buffer::new().format(seconds).to_owned().into())
    }
}

/// How much of its recording an utterance is said to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Extent {
    /// All of it. A stated length that is not the recording's is a fault.
    #[default]
    Whole,
    /// Its beginning, for the stated length, which may be all of it.
    Prefix,
    /// A part with a stated start.
    Segment,
}

/// One utterance. Times are in samples at the recording's rate or, until that is known, in seconds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row<'a> {
    /// Unique in its manifest.
    pub id: Option<Cow<'a, str>>,
    /// A path, or a command that ends in `|`.
    pub audio: Option<Cow<'a, str>>,
    /// The transcript. Absent is not the same as empty.
    pub text: Option<Cow<'a, str>>,
    /// Who speaks.
    pub speaker: Option<Cow<'a, str>>,
    /// What they speak.
    pub language: Option<Cow<'a, str>>,
    /// Such as `train` or `dev-clean`.
    pub split: Option<Cow<'a, str>>,
    /// Stored features, as in a Kaldi `feats.scp`: `path:offset`.
    pub features: Option<Cow<'a, str>>,
    /// The recording's rate, in hertz.
    pub sample_rate: Option<u32>,
    /// The utterance's length.
    pub num_samples: Option<u64>,
    /// Its first sample.
    pub start: Option<u64>,
    /// Its length in seconds, where `num_samples` is absent.
    pub duration: Option<f64>,
    /// Its start in seconds, where `start` is absent.
    pub offset: Option<f64>,
    /// The one channel to read, from 0. All channels are averaged if absent.
    pub channel: Option<u16>,
    /// Where the recording begins inside the file `audio`, such as a tar or an ark.
    pub byte_offset: Option<u64>,
    /// How many bytes it takes there.
    pub byte_length: Option<u64>,
    /// How much of the recording this is.
    pub extent: Extent,
    /// The recording, where the source holds it. `audio` is then only its name.
    pub embedded: Option<Embedded>,
    /// Other recordings that the source holds. The custom field of each is only its name.
    pub embedded_fields: Vec<(Cow<'a, str>, Embedded)>,
    /// Every other field.
    pub custom: Vec<(Cow<'a, str>, Value<'a>)>,
}

/// The fields that have a meaning, in the order in which they are written.
pub const STANDARD_FIELDS: [&str; 15] = [
    "id",
    "audio",
    "byte_offset",
    "byte_length",
    "sample_rate",
    "start",
    "offset",
    "num_samples",
    "duration",
    "channel",
    "text",
    "speaker",
    "language",
    "split",
    "features",
];

/// The nearest count of samples.
pub fn to_samples(seconds: f64, sample_rate: u32) -> Result<u64> {
    let samples = Seconds(seconds).to_samples(sample_rate).map(|samples| samples.0);
    samples.ok_or_else(|| Error::limit(format!("{seconds} s is too long a time")))
}

impl<'a> Row<'a> {
    /// A whole recording with its transcript.
    pub fn new(id: impl Into<Cow<'a, str>>, audio: impl Into<Cow<'a, str>>, text: Option<&'a str>) -> Self {
        Self { id: Some(id.into()), audio: Some(audio.into()), text: text.map(Into::into), ..Self::default() }
    }

    /// The length in seconds, if it is known.
    pub fn seconds(&self) -> Option<f64> {
        self.in_seconds(self.num_samples).or(self.duration)
    }

    /// The start in seconds, if one is stated and known.
    pub fn start_seconds(&self) -> Option<f64> {
        self.in_seconds(self.start).or(self.offset)
    }

    fn in_seconds(&self, samples: Option<u64>) -> Option<f64> {
        Some(Samples(samples?).to_seconds(self.sample_rate?).0)
    }

    /// The value of a standard or custom field. `duration` is there whenever it can be worked out.
    pub fn get(&self, name: &str) -> Option<Value<'_>> {
        fn text<'b>(text: &'b Option<Cow<'_, str>>) -> Option<Value<'b>> {
            text.as_deref().map(|text| Value::Text(text.into()))
        }
        match name {
            "id" => text(&self.id),
            "audio" => text(&self.audio),
            "text" => text(&self.text),
            "speaker" => text(&self.speaker),
            "language" => text(&self.language),
            "split" => text(&self.split),
            "features" => text(&self.features),
            "sample_rate" => self.sample_rate.map(Value::number),
            "num_samples" => self.num_samples.map(Value::number),
            "start" => self.start.map(Value::number),
            "duration" => self.seconds().map(Value::seconds),
            "offset" => self.offset.map(Value::seconds),
            "channel" => self.channel.map(Value::number),
            "byte_offset" => self.byte_offset.map(Value::number),
            "byte_length" => self.byte_length.map(Value::number),
            _ => self.custom.iter().find(|(field, _)| field == name).map(|(_, value)| match value {
                Value::Text(text) => Value::Text(Cow::Borrowed(text)),
                Value::Json(json) => Value::Json(Cow::Borrowed(json)),
            }),
        }
    }

    /// The fields that are present, by the names of voxmill's own manifest.
    pub fn fields(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        let standard = STANDARD_FIELDS.into_iter().filter_map(|name| Some((name, self.get(name)?)));
        standard.chain(self.custom.iter().map(|(name, value)| (&**name, value.clone())))
    }

    /// Adds a custom field, as `original_NAME` if `name` is that of a standard one.
    pub fn keep(&mut self, name: impl Into<Cow<'a, str>>, value: Value<'a>) {
        self.custom.push((custom_name(name.into()), value));
    }

    /// Says that the custom field that was [kept](Row::keep) as `name` stands for `recording`.
    pub fn embed(&mut self, name: impl Into<Cow<'a, str>>, recording: Embedded) {
        self.embedded_fields.push((custom_name(name.into()), recording));
    }

    /// Counts times in samples if the rate is known, and gives a row without an id its default.
    pub fn settle(&mut self) -> Result<()> {
        if self.start.is_some() || self.offset.is_some() {
            self.extent = Extent::Segment;
        }
        // A whole file's duration is often rounded, so its length waits for the file's header.
        let rounded = self.extent == Extent::Whole && self.num_samples.is_none();
        if let Some(rate) = self.sample_rate.filter(|_| !rounded) {
            self.num_samples =
                reconcile(self.num_samples, self.duration.take(), rate, "num_samples", "duration")?;
            self.start = reconcile(self.start, self.offset.take(), rate, "start", "offset")?;
        }
        if self.audio.as_deref().is_none_or(str::is_empty)
            && self.features.is_none()
            && self.embedded.is_none()
            && self.get("tracks").is_none_or(|tracks| tracks.is_null() || tracks.as_str().is_empty())
        {
            return Err(
                Error::malformed("the row names no audio").with_remedy("give it a path, or remove it")
            );
        }
        if self.id.as_deref().is_none_or(str::is_empty) {
            self.id = Some(self.default_id()?.into());
        }
        Ok(())
    }

    fn default_id(&self) -> Result<String> {
        let path = self.audio.as_deref().ok_or_else(|| Error::malformed("the row has no id"))?;
        // Ids go into messages and reports.
        let cleaned = url::without_secrets(path.as_ref());
        let path = cleaned.as_deref().unwrap_or(path);
        let name = path.rfind(['/', '\\']).map_or(0, |slash| slash + 1);
        let stem =
            &path[..path[name..].rfind('.').filter(|dot| *dot > 0).map_or(path.len(), |dot| name + dot)];
        Ok(match (self.start, self.offset) {
            (Some(start), _) => format!("{stem}-{start}"),
            (None, Some(offset)) => format!("{stem}-{offset}"),
            (None, None) => stem.to_owned(),
        })
    }
}

#[inline]
fn custom_name(name: Cow<'_, str>) -> Cow<'_, str> {
    if STANDARD_FIELDS.contains(&&*name) { format!("original_{name}").into() } else { name }
}

/// One count from a time given in samples, in seconds or in both, which must agree to 1 ms.
pub fn reconcile(
    samples: Option<u64>,
    seconds: Option<f64>,
    rate: u32,
    samples_name: &str,
    seconds_name: &str,
) -> Result<Option<u64>> {
    let (Some(count), Some(stated)) = (samples, seconds) else {
        return Ok(samples.or(seconds.map(|seconds| to_samples(seconds, rate)).transpose()?));
    };
    let counted = Samples(count).to_seconds(rate).0;
    if (counted - stated).abs() > 0.001 + 1e-9 {
        let message =
            format!("{seconds_name} is {stated} s, but {samples_name} is {count}, {counted} s at {rate} Hz");
        return Err(Error::malformed(message).with_remedy("correct or remove one of them"));
    }
    Ok(samples)
}
