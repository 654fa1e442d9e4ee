//! Which rows of a source are cheap only when they are read together.

use std::collections::HashMap;

use voxmill_base::{Context, Result};
use voxmill_corpus::Manifest;
use voxmill_store::{BLOCK_CACHE_BYTES, Block};

use crate::plan::{Blocks, Mix};
use crate::source::Source;

/// The cache holds a pool's blocks while those of the next arrive.
const POOL_BYTES: u64 = BLOCK_CACHE_BYTES / 2;

/// How many neighbouring rows to keep together, so that they are one read.
pub fn run_length(sources: &[Source]) -> u64 {
    sources.iter().map(|source| packed_run_length(&source.manifest)).min().unwrap_or(1)
}

/// A minute of packed audio, or less of a dataset so small that it would hardly be shuffled.
fn packed_run_length(manifest: &Manifest) -> u64 {
    const RUN_SECONDS: f64 = 60.0;
    const FEWEST_RUNS: u64 = 64;
    const SAMPLED_ROWS: usize = 4096;
    if !manifest.is_packed() && !manifest.is_shar() {
        return 1;
    }
    let sample = (0..manifest.len()).step_by(manifest.len().div_ceil(SAMPLED_ROWS));
    let seconds: f64 = sample.clone().filter_map(|row| manifest.seconds(row)).sum();
    ((RUN_SECONDS * sample.len() as f64 / seconds).round() as u64)
        .min(manifest.len() as u64 / FEWEST_RUNS)
        .max(1)
}

/// The blocks that must be unpacked for a row.
fn blocks_of(source: &Source, row: usize) -> impl Iterator<Item = Block<'_>> {
    source
        .tracks
        .iter()
        .filter_map(move |(role, _)| source.manifest.embedded(row, &role.field)?.cell()?.block())
}

/// `mix`, taken in pools if the sources have more compressed blocks than memory is to hold at once.
pub fn in_pools(mix: Mix, sources: &mut [Source], context: &Context) -> Result<Mix> {
    if !sources.iter().any(|source| source.manifest.embeds_audio()) {
        return Ok(mix);
    }
    let mut sizes = HashMap::new();
    let mut blocks = |members: &mut dyn Iterator<Item = (u32, u32)>| {
        // A row goes with its first block, and one that has none is alone.
        let (mut numbers, mut lists, mut bytes) = (HashMap::new(), Vec::<Vec<u32>>::new(), 0);
        for (member, (source, row)) in (0..).zip(members) {
            let mut list = None;
            for block in blocks_of(&sources[source as usize], row as usize) {
                let number = *numbers.entry(block).or_insert_with(|| {
                    bytes += block.unpacked_len;
                    sizes.insert(block, block.unpacked_len);
                    list.unwrap_or(lists.len())
                });
                list.get_or_insert(number);
            }
            match list.and_then(|list| lists.get_mut(list)) {
                Some(list) => list.push(member),
                None => lists.push(vec![member]),
            }
        }
        (bytes > 0).then(|| Blocks { members: lists.into_iter().collect(), bytes })
    };
    let groups = mix.map_groups(&mut blocks);
    let total: u64 = sizes.values().sum();
    if total <= BLOCK_CACHE_BYTES {
        return Ok(mix);
    }
    // Each source, or each class that is balanced, is always in the midst of a block of its own.
    let (block_bytes, open_blocks) = (total / sizes.len() as u64, groups.iter().flatten().count() as u64);
    if open_blocks > 2 && open_blocks * block_bytes > POOL_BYTES {
        context.note("the audio is unpacked to a temporary file, since too many large compressed pages would be read by turns");
        for source in sources {
            source.manifest = source.manifest.unpacked(context)?;
        }
        return Ok(mix);
    }
    // A pool that is smaller than a block would save nothing.
    Ok(mix.in_pools(groups, POOL_BYTES.max(block_bytes)))
}
