//! Which columns of a table hold audio, and what is in their cells.
//!
//! `datasets` stores a recording as `{bytes, path}`. After a `map` that returns decoded audio, it is
//! `{array, sampling_rate, path}`. A column of bare bytes or floats is audio only by its name.

use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema};
use bytes::Bytes;
use voxmill_audio::MAX_SAMPLE_RATE;
use voxmill_base::{Error, Result, option};
use voxmill_store::RawSamples;

use super::hub_features::Features;
use crate::MAIN_ROLE;
use crate::fields::{JOINED, Role, RowMaker};
use crate::manifest::arrow::cells::Cells;
use crate::table::{Embedded, StoredClip};

/// The members of a struct that hold a file's bytes, and samples.
pub const PAYLOADS: [&str; 2] = ["bytes", "array"];
/// In an index, the member that takes their place.
pub const STORED_CLIP: &str = "voxmill_clip";
const RATES: [&str; 2] = ["sampling_rate", "sample_rate"];

/// What is read of a table's columns, by name.
#[derive(Default)]
pub struct Choice {
    /// The columns that hold no audio.
    pub values: Vec<String>,
    pub recordings: Vec<String>,
    /// The one of `recordings` that is the rows' own audio.
    pub main: Option<String>,
    /// The columns of bytes that are not audio, and so are left out.
    pub binary: Vec<String>,
}

fn is_binary(kind: &DataType) -> bool {
    matches!(
        kind,
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_)
    ) || matches!(kind, DataType::Dictionary(_, values) if is_binary(values))
}

fn item_of(kind: &DataType) -> Option<&DataType> {
    let (DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _)) = kind else {
        return None;
    };
    Some(item.data_type())
}

fn is_samples(kind: &DataType) -> bool {
    matches!(item_of(kind), Some(DataType::Float32 | DataType::Float64))
}

/// Whether `kind` is floats with any number of axes, such as stored features.
fn is_array(kind: &DataType) -> bool {
    is_samples(kind) || item_of(kind).is_some_and(is_array)
}

fn has_binary(kind: &DataType) -> bool {
    is_binary(kind)
        || item_of(kind).is_some_and(has_binary)
        || matches!(kind, DataType::Struct(members) if members.iter().any(|member| has_binary(member.data_type())))
}

fn is_recording(field: &Field) -> bool {
    let DataType::Struct(members) = field.data_type() else { return false };
    let has = |name, is_it: fn(&DataType) -> bool| {
        members.find(name).is_some_and(|found| is_it(found.1.data_type()))
    };
    has(PAYLOADS[0], is_binary) || has(PAYLOADS[1], is_samples) && has(RATES[0], |_| true)
}

impl Choice {
    pub fn new(schema: &Schema, maker: RowMaker<'_>) -> Result<Self> {
        // pandas adds these for an index without a name.
        let fields: Vec<&Field> = schema
            .fields()
            .iter()
            .map(|field| &**field)
            .filter(|field| !field.name().starts_with("__index_level_"))
            .collect();
        let names: Vec<String> = fields.iter().map(|field| field.name().clone()).collect();
        if let Some(name) = super::repeated(&names) {
            return Err(
                Error::malformed(format!("two columns are called {name:?}")).with_remedy("rename one")
            );
        }
        let (features, needed) = (Features::of(schema), maker.options.needed.fields.as_ref());
        let takes_audio = !std::ptr::eq(maker.dialect, &JOINED);
        let holds_audio = |field: &Field| {
            takes_audio
                && is_recording(field)
                && features.type_of(field.name()).is_none_or(|kind| kind == "Audio")
        };
        let recordings: Vec<&Field> = fields.iter().copied().filter(|field| holds_audio(field)).collect();
        let roles = maker.dialect.roles(&names, maker.options)?;
        let by_name = roles.iter().position(|role| *role == Some(Role::Audio)).map(|at| fields[at]);
        let is_bare = |field: &&Field| {
            is_binary(field.data_type())
                || is_samples(field.data_type())
                    && RATES.iter().any(|rate| names.iter().any(|name| name == rate))
        };
        let main = match by_name {
            _ if !takes_audio => None,
            _ if maker.options.columns.contains_key("audio") => by_name,
            Some(field) if field.name() == "audio" || holds_audio(field) => by_name,
            // Beside a column of paths, bytes are the audio only if `datasets` says so.
            Some(_) => {
                let declared =
                    recordings.iter().copied().filter(|field| features.type_of(field.name()).is_some());
                main_of(&declared.collect::<Vec<_>>(), needed)?.or(by_name)
            }
            None if names.iter().any(|name| name == crate::TRACKS) => None,
            None => {
                let array = fields.iter().copied().filter(is_bare).find(|field| field.name() == PAYLOADS[1]);
                main_of(&recordings, needed)?.or(array)
            }
        };
        let main =
            main.filter(|field| is_recording(field) || is_bare(field)).map(|field| field.name().clone());
        let mut choice = Self { main, ..Self::default() };
        for field in fields {
            let (name, kind) = (field.name(), field.data_type());
            let is_needed = needed.is_none_or(|needed| needed.contains(name));
            let list = match () {
                () if choice.main.as_ref() == Some(name) => &mut choice.recordings,
                // Such columns can be larger than the audio.
                () if !is_needed && (holds_audio(field) || is_array(kind)) => continue,
                () if holds_audio(field) => &mut choice.recordings,
                () if has_binary(kind) => &mut choice.binary,
                () => &mut choice.values,
            };
            list.push(name.clone());
        }
        Ok(choice)
    }
}

/// Of several `recordings`, the first that is `needed` stands for the row, if nothing needs `audio`.
fn main_of<'a>(recordings: &[&'a Field], needed: Option<&Vec<String>>) -> Result<Option<&'a Field>> {
    let [first, _, ..] = recordings else { return Ok(recordings.first().copied()) };
    let needed = needed.filter(|needed| !needed.iter().any(|name| name == MAIN_ROLE));
    let main = recordings.iter().find(|field| needed.is_some_and(|needed| needed.contains(field.name())));
    main.map(|field| Some(*field)).ok_or_else(|| {
        let names: Vec<&str> = recordings.iter().map(|field| field.name().as_str()).collect();
        Error::lookup(format!("several columns hold audio: {}", names.join(", "))).with_remedy(format!(
            "name the rows' own, as with {}",
            option("columns").entry("audio", first.name().as_str())
        ))
    })
}

/// A batch's cells in a column of audio. Of a Parquet file, a batch has all but the audio itself.
pub struct ClipCells<'a> {
    cells: Option<Cells<'a>>,
    /// The column of rates beside one of bare samples.
    rates: Option<Cells<'a>>,
}

impl<'a> ClipCells<'a> {
    pub fn new(batch: &'a RecordBatch, name: &str) -> Result<Self> {
        let cells = |name: &str| batch.column_by_name(name).map(Cells::new);
        Ok(Self { cells: cells(name).transpose()?, rates: RATES.into_iter().find_map(cells).transpose()? })
    }

    /// The cells of a member, and the row's place in them.
    fn member(&self, name: &str, at: usize) -> Option<(&Cells<'a>, usize)> {
        self.cells.as_ref()?.member(name, at)
    }

    pub fn path(&self, at: usize) -> Option<&'a str> {
        self.member("path", at).and_then(|(paths, at)| paths.text(at))
    }

    /// The rate of the row's samples.
    pub fn rate(&self, at: usize) -> Result<u32> {
        let mut json = String::new();
        if let Some((rates, at)) = self.member(RATES[0], at).or(self.rates.as_ref().map(|rates| (rates, at)))
        {
            rates.write_json(at, &mut json)?;
        }
        let rate =
            json.trim_end_matches(".0").parse().ok().filter(|rate| (1..=MAX_SAMPLE_RATE).contains(rate));
        rate.ok_or_else(|| {
            Error::malformed(format!(
                "an array's sampling_rate is {json:?}, not a rate from 1 to {MAX_SAMPLE_RATE} Hz"
            ))
            .with_remedy("correct it, or remove the row")
        })
    }

    /// A file's bytes, or else samples and the size of each. Nothing is copied.
    pub fn value(&self, at: usize) -> Result<Option<(Bytes, Option<u8>)>> {
        let own = self.cells.as_ref().map(|cells| (cells, at));
        let [bytes, samples] = PAYLOADS.map(|name| self.member(name, at).or(own));
        if let Some(bytes) = bytes.and_then(|(cells, at)| cells.bytes(at)) {
            return Ok(Some((bytes, None)));
        }
        let samples = samples.map_or(Ok(None), |(cells, at)| cells.floats(at))?;
        Ok(samples.map(|(bytes, size)| (bytes, Some(size))))
    }

    /// The row's recording. `file` is the one whose index this batch is from, if it is.
    pub fn recording(&self, at: usize, file: Option<&Arc<Path>>) -> Result<Option<Embedded>> {
        if let Some(file) = file {
            let stored = self.member(STORED_CLIP, at).and_then(|(cells, at)| cells.bytes(at));
            let damaged =
                || Error::malformed("its index is damaged").with_remedy("remove voxmill's cache directory");
            let clip =
                stored.map(|bytes| StoredClip::from_bytes(file, &bytes).ok_or_else(damaged)).transpose()?;
            return Ok(clip.map(|clip| Embedded::Stored(Arc::new(clip))));
        }
        Ok(match self.value(at)? {
            Some((samples, Some(bytes_per_sample))) => Some(Embedded::Memory(
                RawSamples { sample_rate: self.rate(at)?, bytes_per_sample }.to_wav(&samples)?,
            )),
            bytes => bytes.map(|(bytes, _)| Embedded::Memory(bytes)),
        })
    }
}
