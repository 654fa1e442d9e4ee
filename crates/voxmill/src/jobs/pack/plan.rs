//! Deals utterances to shards: shuffled within each split, then sorted by length within each shard.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde_json::{Value, json};
use voxmill_base::random::Rng;
use voxmill_base::{Context, Error, Result};
use voxmill_corpus::Manifest;
use voxmill_loader::RowAudio;
use voxmill_store::checksum;
use xxhash_rust::xxh3::xxh3_128;

use super::PackOptions;
use super::destination::Units;
use super::member::Member;
use super::shard::Receipt;
use super::times;
use crate::jobs::workspace::Workspace;

/// Changes with anything that changes the bytes of shards.
const VERSION: u32 = 1;
/// Sizes are estimated from this many utterances of each split, so that planning reads little.
const SAMPLED_ROWS: usize = 32;
/// What a tar spends on an utterance besides its audio: two headers, its JSON and padding.
pub(super) const MEMBER_OVERHEAD: f64 = 1792.0;

/// The plan for one packed dataset.
pub struct PackJob {
    /// Probed.
    pub(super) manifest: Manifest,
    pub(super) audio: RowAudio,
    pub(super) dest: PathBuf,
    /// Set when the job begins.
    pub(super) workspace: Option<Workspace>,
    pub(super) options: PackOptions,
    pub(super) shards: Vec<Shard>,
    pub(super) units: Units,
    pub(super) normalization: Value,
    /// A hash of the data and the options.
    pub(super) identity: String,
    /// Each shard's receipt, if this very job has been finished before.
    pub(super) finished: Option<Vec<Receipt>>,
}

pub(super) struct Shard {
    pub name: String,
    pub rows: Vec<u32>,
}

impl PackJob {
    /// Plans the shards. It writes nothing.
    pub fn plan(manifest: &Manifest, dest: &Path, options: &PackOptions, context: &Context) -> Result<Self> {
        options.validate(dest)?;
        if !voxmill_store::is_remote(dest) {
            manifest.refuse_input(dest)?;
        }
        let manifest = manifest.probe(context)?;
        if manifest.is_empty() {
            return Err(Error::malformed("the source has no utterances").in_file(manifest.source()));
        }
        for field in manifest.recording_fields() {
            if (0..manifest.len()).any(|row| manifest.embedded(row, field).is_some()) {
                let error = Error::unsupported(format!(
                    "the recordings in the field {field:?} have no files, and a shard holds one for each row"
                ));
                return Err(error
                    .with_remedy("pack the output of voxmill prepare, which gives them files")
                    .in_file(manifest.source()));
            }
            context.note(format!(
                "the recordings in the field {field:?} are not packed: its paths lead to where they are"
            ));
        }
        let manifest = manifest.with_random_access(context)?;
        let audio = RowAudio::new(&manifest, context)?;
        let mut splits: BTreeMap<Option<&str>, Vec<u32>> = BTreeMap::new();
        (0..manifest.len()).for_each(|row| splits.entry(manifest.split(row)).or_default().push(row as u32));
        let (mut shards, mut sampled) = (Vec::new(), Vec::new());
        for (split, mut rows) in splits {
            Rng::new(&[options.seed]).shuffle(&mut rows);
            let density = bytes_per_second(&audio, &rows, options, &mut sampled, context)?;
            let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
            let prefix: String = split.unwrap_or("shard").chars().take(64).map(plain).collect();
            for rows in cut(&manifest, &rows, density, options.shard_size) {
                shards.push(Shard { name: format!("{prefix}-{:06}.tar", shards.len()), rows });
            }
        }
        let labels = manifest.stored_labels()?;
        let (units, normalization) = (labels.files()?, labels.normalization);
        let hashes: Vec<_> = units.iter().map(|(name, (_, hash))| (name, hash)).collect();
        let inputs =
            json!([VERSION, manifest.fingerprint(), sampled, options.recorded(), hashes, normalization]);
        Ok(Self {
            manifest,
            audio,
            dest: dest.to_owned(),
            workspace: None,
            options: options.clone(),
            shards,
            identity: format!("{:032x}", xxh3_128(inputs.to_string().as_bytes())),
            units,
            normalization,
            finished: None,
        })
    }
}

/// Packs the first of `rows` in memory to measure them, and adds their checksums to `sampled`.
fn bytes_per_second(
    audio: &RowAudio,
    rows: &[u32],
    options: &PackOptions,
    sampled: &mut Vec<u64>,
    context: &Context,
) -> Result<f64> {
    let (manifest, rows) = (audio.manifest(), &rows[..rows.len().min(SAMPLED_ROWS)]);
    let measure = |&row: &u32| {
        let row = row as usize;
        // Times that need the user's word are most often found here, before anything is written.
        times::rebase(&mut manifest.row(row), &options.times).map_err(|error| manifest.locate(row, error))?;
        let member = match manifest.is_mix(row) {
            true => Member::of_mix(audio, row, options),
            false => manifest.request(row).and_then(|request| Member::of(&request, options)),
        };
        let audio = member.map_err(|error| manifest.locate(row, error))?.audio;
        context.check().map(|()| (audio.len(), checksum(&audio)))
    };
    let (sizes, checksums): (Vec<_>, Vec<_>) =
        context.install(|| rows.par_iter().map(measure).collect::<Result<_>>())?;
    sampled.extend(checksums);
    let seconds: f64 = rows.iter().filter_map(|&row| manifest.seconds(row as usize)).sum();
    Ok(sizes.iter().sum::<usize>() as f64 / seconds)
}

/// Cuts `rows` into the fewest equal parts that are expected to fit `shard_size`.
fn cut(manifest: &Manifest, rows: &[u32], bytes_per_second: f64, shard_size: u64) -> Vec<Vec<u32>> {
    let seconds = |row: u32| manifest.seconds(row as usize).unwrap_or(0.0);
    let size = |row: u32| seconds(row) * bytes_per_second + MEMBER_OVERHEAD;
    let total: f64 = rows.iter().map(|&row| size(row)).sum();
    let step = total / (total / shard_size as f64).ceil();
    let (mut parts, mut before, mut current) = (Vec::<Vec<(f64, u32)>>::new(), 0.0, None);
    for &row in rows {
        let number = Some(((before + size(row) / 2.0) / step) as u64);
        if std::mem::replace(&mut current, number) != number {
            parts.push(Vec::new());
        }
        parts.last_mut().expect("the first row began a part").push((seconds(row), row));
        before += size(row);
    }
    let by_length = |mut part: Vec<(f64, u32)>| {
        part.sort_by(|a, b| a.0.total_cmp(&b.0));
        part.into_iter().map(|(_, row)| row).collect()
    };
    parts.into_iter().map(by_length).collect()
}
