//! The destination: who may write there, and the step that makes it a dataset.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::Path;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;
use voxmill_base::{Context, Error, Result, ResultExt};
use voxmill_corpus::{Dataset, Description, Manifest, PACK_CLAIM, ReadOptions};
use voxmill_store::files::{self, Writer};
use voxmill_store::is_remote;
use xxhash_rust::xxh3::Xxh3;

use super::plan::VERSION;
use super::shard::Receipt;
use super::{PackJob, Packed};
use crate::jobs::Totals;
use crate::jobs::parts::Divisible;

/// Receipts are read this many at a time.
const RECEIPTS_AT_ONCE: usize = 64;

/// Says which job is at work in a folder, and which files are its own.
#[derive(Serialize, Deserialize)]
struct Claim {
    version: u32,
    identity: String,
    files: Vec<String>,
}

impl PackJob {
    pub(super) fn occupied(&self, cause: &str) -> Error {
        Error::occupied(cause).with_remedy("pack somewhere else, or remove what is there").in_file(&self.dest)
    }

    /// The receipts of this job, if it is finished. Any other dataset is an error.
    pub(super) fn read_description(&self) -> Result<Option<Vec<Receipt>>> {
        let Some(bytes) = files::if_present(files::read(&self.dest.join(Dataset::DESCRIPTION)))? else {
            return Ok(None);
        };
        let own = serde_json::from_slice::<Description>(&bytes).ok().filter(|it| it.inputs == self.identity);
        let receipts = own.and_then(|own| Vec::<Receipt>::deserialize(&own.options["shards"]).ok());
        let receipts = receipts.filter(|receipts| receipts.len() == self.shards.len());
        receipts.map(Some).ok_or_else(|| self.occupied("a dataset of other data or other options is there"))
    }

    fn write(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let mut file = Writer::create(path, &self.scratch)?;
        file.write_all(bytes)?;
        file.commit()
    }

    fn write_json(&self, path: &Path, value: &impl Serialize) -> Result<()> {
        self.write(path, (serde_json::to_string_pretty(value).map_err(Error::unsupported)? + "\n").as_bytes())
    }

    fn claim(&self, alone: bool, context: &Context) -> Result<()> {
        // Listed before the claim is read, since another part may be writing both.
        let mut present = files::list(&self.dest)?;
        let lang = files::list(&self.dest.join(Dataset::LANG))?;
        present.extend(lang.iter().map(|name| format!("{}/{name}", Dataset::LANG)));
        present.sort_unstable();
        let path = self.scratch.join(PACK_CLAIM);
        let old = files::if_present(files::read(&path))?
            .and_then(|bytes| serde_json::from_slice::<Claim>(&bytes).ok());
        if let Some(old) = old {
            if old.identity == self.identity {
                return Ok(());
            } else if !alone {
                return Err(self.occupied("an unfinished job of other data or other options is there"));
            }
            context.note("starting anew, since the unfinished job was of other data or other options");
            let mut stale = old.files;
            stale.retain(|name| present.binary_search(name).is_ok());
            stale.sort_unstable();
            stale.iter().try_for_each(|name| files::remove(&self.dest.join(name)))?;
            present.retain(|name| stale.binary_search(name).is_err());
        }
        let shards = self.shards.iter().map(|shard| &shard.name);
        let files: Vec<String> =
            shards.chain(self.units.keys()).cloned().chain([Dataset::MANIFEST.into()]).collect();
        if let Some(taken) = files.iter().find(|name| present.binary_search(name).is_ok()) {
            return Err(self.occupied(&format!("{taken} is there, and this job did not write it")));
        }
        self.write_json(&path, &Claim { version: VERSION, identity: self.identity.clone(), files })
    }

    /// Gives `each` the lines of every shard in order, and returns the receipts.
    fn gather(&self, context: &Context, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<Vec<Receipt>> {
        let mut receipts = Vec::new();
        context.begin("finishing", Some(self.shards.len() as u64));
        for first in (0..self.shards.len()).step_by(RECEIPTS_AT_ONCE) {
            let numbers = first..self.shards.len().min(first + RECEIPTS_AT_ONCE);
            let found: Vec<_> =
                context.install(|| numbers.into_par_iter().map(|number| self.receipt(number)).collect());
            for (shard, found) in self.shards[first..].iter().zip(found) {
                let missing =
                    || Error::malformed("this shard is not done").with_remedy("run every --part first");
                let (receipt, lines) = found?.ok_or_else(missing).in_file(self.dest.join(&shard.name))?;
                each(&lines)?;
                receipts.push(receipt);
                context.advance(1)?;
            }
        }
        Ok(receipts)
    }

    fn publish(&self, context: &Context) -> Result<Vec<Receipt>> {
        // Finishing too early must not leave even a scratch folder.
        if files::if_present(files::size(&self.scratch.join(PACK_CLAIM)))?.is_none() {
            return Err(Error::malformed("no part has run")
                .with_remedy("run every --part first")
                .in_file(&self.dest));
        }
        let mut manifest = Writer::create(&self.dest.join(Dataset::MANIFEST), &self.scratch)?;
        let mut hasher = Xxh3::new();
        let receipts = self.gather(context, |lines| {
            hasher.update(lines);
            Ok(manifest.write_all(lines)?)
        })?;
        manifest.commit()?;
        let mut hashes =
            BTreeMap::from([(Dataset::MANIFEST.to_owned(), format!("{:032x}", hasher.digest128()))]);
        for (name, (path, hash)) in &self.units {
            self.write(&self.dest.join(name), &files::read(path)?)?;
            hashes.insert(name.clone(), hash.clone());
        }
        let description = Description {
            version: Dataset::VERSION,
            normalization: self.normalization.clone(),
            options: json!({"pack": self.options, "shards": receipts}),
            inputs: self.identity.clone(),
            files: hashes,
            ..Description::default()
        };
        context.check()?;
        self.write_json(&self.dest.join(Dataset::DESCRIPTION), &description).map(|()| receipts)
    }

    fn clear_scratch(&self, context: &Context) -> Result<()> {
        if !is_remote(&self.scratch) {
            return files::if_present(fs::remove_dir_all(&self.scratch).in_file(&self.scratch)).map(drop);
        }
        let names = files::list(&self.scratch)?;
        context.install(|| names.par_iter().try_for_each(|name| files::remove(&self.scratch.join(name))))
    }
}

impl Divisible for PackJob {
    type Report = Packed;

    fn tasks(&self) -> usize {
        self.shards.len()
    }

    fn begin(&self, alone: bool, context: &Context) -> Result<()> {
        context.begin("packing", alone.then_some(self.manifest.len() as u64));
        if self.finished.is_some() { Ok(()) } else { self.claim(alone, context) }
    }

    fn run_task(&self, task: usize, context: &Context) -> Result<()> {
        self.write_shard(task, context)
    }

    fn finish(&self, context: &Context) -> Result<Packed> {
        let receipts =
            if self.finished.is_some() { self.gather(context, |_| Ok(())) } else { self.publish(context) }?;
        self.clear_scratch(context)?;
        if !is_remote(&self.dest) {
            // Opening the dataset builds its index.
            Manifest::read(&self.dest, &ReadOptions::default(), context)?;
        }
        let (totals, bytes) =
            (Totals::of(&self.manifest), receipts.iter().map(|receipt| receipt.bytes).sum());
        Ok(Packed { dest: self.dest.clone(), totals, shards: receipts.len(), bytes })
    }
}
