//! One task: a shard, and then the receipt that marks it done.

use std::io::Write;
use std::path::PathBuf;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use voxmill_audio::DecodeRequest;
use voxmill_base::{Context, Error, Result};
use voxmill_corpus::{ShardWriter, remove_main_tracks};
use voxmill_store::files::{self, Writer};
use voxmill_store::{Bytes, Fetcher};

use super::destination::occupied;
use super::member::Member;
use super::plan::Shard;
use super::{PackJob, times};
use crate::jobs::parts::stamp;

/// Utterances are converted this many at a time, in parallel.
const GROUP: usize = 16;

/// What was written as one shard.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub name: String,
    pub bytes: u64,
    pub xxh3_128: String,
    /// A hash of the sizes and times of the local files that the shard was made from.
    pub sources: String,
}

impl PackJob {
    /// A line of JSON, and then the shard's lines of the manifest.
    fn receipt_path(&self, shard: &Shard) -> PathBuf {
        self.workspace().scratch().join(format!("{}-{}.jsonl", self.identity, shard.name))
    }

    fn is_in_place(&self, receipt: &Receipt) -> Result<bool> {
        Ok(files::if_present(files::size(&self.workspace().piece(&receipt.name)))? == Some(receipt.bytes))
    }

    /// The receipt of a shard that is done, and its lines of the manifest if that is still to be written.
    pub(super) fn receipt(&self, number: usize) -> Result<Option<(Receipt, Bytes)>> {
        let found = match &self.finished {
            Some(receipts) => Some((receipts[number].clone(), Bytes::new())),
            None => {
                files::if_present(files::read(&self.receipt_path(&self.shards[number])))?.and_then(|bytes| {
                    let first_line = bytes.iter().position(|&byte| byte == b'\n')? + 1;
                    Some((serde_json::from_slice(&bytes[..first_line]).ok()?, bytes.slice(first_line..)))
                })
            }
        };
        let Some(found) = found else { return Ok(None) };
        Ok(self.is_in_place(&found.0)?.then_some(found))
    }

    /// Writes a shard, unless it is there and its sources have not been touched since.
    pub(super) fn write_shard(&self, number: usize, context: &Context) -> Result<()> {
        let (shard, manifest) = (&self.shards[number], &self.manifest);
        // A mix has no request of its own: its tracks are read as it is made.
        let request = |&row: &u32| {
            let request = (!manifest.is_mix(row as usize)).then(|| manifest.request(row as usize));
            request.transpose().map_err(|error| manifest.locate(row as usize, error))
        };
        let requests: Vec<Option<DecodeRequest>> = shard.rows.iter().map(request).collect::<Result<_>>()?;
        let sources = stamp(shard.rows.iter().flat_map(|&row| self.audio.locations(row as usize)).flatten());
        if self.receipt(number)?.is_some_and(|(done, _)| done.sources == sources) {
            return context.advance(shard.rows.len() as u64);
        }
        let path = self.workspace().piece(&shard.name);
        let mut writer = ShardWriter::new(&shard.name, Writer::create(&path, self.workspace().scratch())?);
        let mut fetcher = Fetcher::new(requests.iter().flatten().map(|request| request.location.clone()));
        for (rows, requests) in shard.rows.chunks(GROUP).zip(requests.chunks(GROUP)) {
            let mut fetch = |request: &DecodeRequest| {
                fetcher
                    .next()
                    .expect("it has each request")
                    .map(|location| DecodeRequest { location, ..*request })
            };
            let fetched: Vec<_> = requests.iter().map(|request| request.as_ref().map(&mut fetch)).collect();
            let convert = |(request, &row): (Option<Result<DecodeRequest>>, &u32)| match request {
                Some(request) => Member::of(&request?, &self.options),
                None => Member::of_mix(&self.audio, row as usize, &self.options),
            };
            let members: Vec<_> = fetched.into_par_iter().zip(rows).map(convert).collect();
            for (&row, member) in rows.iter().zip(members) {
                let parts = member.and_then(|member| {
                    let mut fields = manifest.rebased_row(row as usize, None)?;
                    if manifest.is_mix(row as usize) {
                        remove_main_tracks(&mut fields)?;
                    }
                    manifest.record_cut(row as usize, &mut fields);
                    times::rebase(&mut fields, &self.options.times).map(|()| (fields, member))
                });
                let (mut fields, member) = parts.map_err(|error| manifest.locate(row as usize, error))?;
                (fields.sample_rate, fields.num_samples) =
                    (Some(member.sample_rate), Some(member.num_samples));
                fields.channel = None;
                writer.add(fields, member.extension, &member.audio)?;
            }
            context.advance(rows.len() as u64)?;
        }
        let (file, bytes, xxh3_128, lines) = writer.finish()?;
        if let Some(receipts) = &self.finished {
            return if receipts[number].xxh3_128 == xxh3_128 {
                file.commit()
            } else {
                Err(occupied(&self.dest, "the audio has changed since this dataset was packed"))
            };
        }
        // Or else a kill could leave the new shard with the receipt of the old.
        files::remove(&self.receipt_path(shard))?;
        file.commit()?;
        let receipt = Receipt { name: shard.name.clone(), bytes, xxh3_128, sources };
        let mut file = Writer::create(&self.receipt_path(shard), self.workspace().scratch())?;
        writeln!(file, "{}", serde_json::to_string(&receipt).map_err(Error::unsupported)?)?;
        file.write_all(&lines)?;
        file.commit()
    }
}
