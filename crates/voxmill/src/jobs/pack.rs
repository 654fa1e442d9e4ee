//! From any source to a packed dataset: tar shards, and a manifest that points into them.
//!
//! A [`PackJob`] is a task per shard. Each writes its shard and then a receipt, with the shard's
//! lines of the manifest. Finishing joins the receipts and writes `voxmill.json`, which makes the
//! dataset visible. An archive cannot be planned, and is [`streamed`].

mod destination;
mod folder;
mod member;
mod plan;
mod shard;
mod streamed;
mod times;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use voxmill_base::{Context, Error, Result, option_name};
use voxmill_corpus::{AnySource, Archive, Manifest, ReadOptions};

pub use self::plan::PackJob;
pub use self::times::TimeOrigin;
use super::Totals;
use super::parts::{self, Outcome, Share};

/// A coding to convert audio to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Codec {
    /// 16-bit FLAC
    Flac,
    /// 16-bit PCM WAV
    Wav,
}

/// How a dataset is packed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PackOptions {
    /// The size of a shard, roughly, in bytes or as in 500MB
    #[serde(deserialize_with = "size")]
    pub shard_size: u64,
    /// Convert all audio to this [default: keep the bytes of whole files]
    pub codec: Option<Codec>,
    /// Resample all audio to this rate, in hertz
    pub sample_rate: Option<u32>,
    /// The seed of the shuffle that deals utterances to shards
    pub seed: u64,
    /// Where the times in a field count from: FIELD=recording (shift them) or FIELD=utterance (keep them)
    pub times: BTreeMap<String, TimeOrigin>,
    /// Replace another dataset, or files of other content
    pub overwrite: bool,
}

impl Default for PackOptions {
    fn default() -> Self {
        Self {
            shard_size: 500_000_000,
            codec: None,
            sample_rate: None,
            seed: 0,
            times: BTreeMap::new(),
            overwrite: false,
        }
    }
}

impl PackOptions {
    fn validate(&self, dest: &Path) -> Result<()> {
        let most = voxmill_audio::MAX_SAMPLE_RATE;
        if let Some(rate) = self.sample_rate.filter(|rate| !(1..=most).contains(rate)) {
            return Err(Error::usage(format!(
                "{} is {rate}, and must be from 1 to {most}",
                option_name("sample_rate")
            )));
        }
        if voxmill_store::hub::is_hub(dest) {
            return Err(Error::usage("the Hub cannot be written to")
                .with_remedy("pack to a folder, and send that with `hf upload`"));
        }
        if voxmill_store::is_remote(dest) && dest.to_string_lossy().starts_with("http") {
            return Err(
                Error::usage("a web server cannot be written to").with_remedy("use s3://, gs:// or az://")
            );
        }
        Ok(())
    }

    /// The options that shape the dataset. One that the first release lacked is left out at its default,
    /// so that a dataset which that release packed still has the same options.
    fn recorded(&self) -> serde_json::Value {
        let Self { shard_size, codec, sample_rate, seed, times, overwrite: _ } = self;
        let mut recorded = serde_json::json!({"shard_size": shard_size, "codec": codec, "sample_rate": sample_rate, "seed": seed});
        if !times.is_empty() {
            recorded["times"] = serde_json::json!(times);
        }
        recorded
    }
}

fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let given = serde_json::Value::deserialize(deserializer)?;
    voxmill_store::parse_size(given.as_str().unwrap_or(&given.to_string())).map_err(de::Error::custom)
}

/// What [`pack`] left.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Packed {
    /// The dataset's folder or URL.
    pub dest: PathBuf,
    /// Its utterances.
    #[serde(flatten)]
    pub totals: Totals,
    /// How many shards it has.
    pub shards: usize,
    /// Their size together.
    pub bytes: u64,
}

impl fmt::Display for Packed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (dest, plural, megabytes) =
            (self.dest.display(), if self.shards == 1 { "" } else { "s" }, self.bytes as f64 / 1e6);
        write!(f, "{dest} is ready: {} shard{plural}, {megabytes:.1} MB, {}", self.shards, self.totals)
    }
}

/// Packs `manifest` into the folder or at the URL `dest`, going on from where any earlier run stopped.
pub fn pack(manifest: &Manifest, dest: &Path, options: &PackOptions, context: &Context) -> Result<Packed> {
    parts::run_whole(PackJob::plan(manifest, dest, options, context)?, context)
}

/// Reads `source`, and does `share` of packing it. Unlike any other job, this takes an [`Archive`].
pub fn pack_source(
    source: &AnySource,
    dest: &Path,
    (options, read): (&PackOptions, &ReadOptions),
    share: &Share,
    context: &Context,
) -> Result<Outcome<Packed>> {
    let Some(archive) = Archive::at(source)? else {
        return share
            .run(context, || PackJob::plan(&Manifest::read(source, read, context)?, dest, options, context));
    };
    if share.part.is_some() || share.finish || share.begin {
        let error = Error::usage("an archive is read from start to end, so its packing cannot be shared");
        return Err(error.with_remedy("pack it in one process").in_file(archive.name()));
    }
    streamed::pack(&archive, dest, (options, read), context).map(Outcome::Whole)
}
