//! The destination: who may write there, and the step that makes it a dataset.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use rayon::prelude::*;
use serde::Deserialize;
use serde_json::json;
use voxmill_base::inputs::Inputs;
use voxmill_base::{Context, Error, Result, ResultExt, option, option_name};
use voxmill_corpus::{Dataset, Description, Manifest, ReadOptions};
use voxmill_store::files::{self, Writer};
use voxmill_store::{Location, is_remote};
use xxhash_rust::xxh3::Xxh3;

use super::shard::Receipt;
use super::{PackJob, Packed};
use crate::jobs::Totals;
use crate::jobs::parts::{Divisible, Done, Portion, Step};
use crate::jobs::workspace::{Outline, Workspace};

/// Receipts are read this many at a time.
const RECEIPTS_AT_ONCE: usize = 64;

/// The shards of a packed dataset; none for any other.
fn receipts_in(description: &Description) -> Vec<Receipt> {
    Vec::deserialize(&description.options["shards"]).unwrap_or_default()
}

impl PackJob {
    /// The refusal to replace a dataset.
    pub(super) fn occupied(&self, cause: &str) -> Error {
        let remedy = match is_remote(&self.dest) {
            true => {
                "pack to another URL, or remove it first: an object store cannot replace a dataset in one step".into()
            }
            false => format!("pack somewhere else, or pass {} to replace it", option("overwrite").set(true)),
        };
        Error::occupied(cause).with_remedy(remedy).in_file(&self.dest)
    }

    pub(super) fn workspace(&self) -> &Workspace {
        self.workspace.as_ref().expect("a job begins first")
    }

    /// Of any dataset that is there. One that cannot be read has no files and no shards.
    fn old_description(&self) -> Result<Option<Description>> {
        let bytes = files::if_present(files::read(&self.dest.join(Dataset::DESCRIPTION)))?;
        Ok(bytes.map(|bytes| serde_json::from_slice(&bytes).unwrap_or_default()))
    }

    fn claim(&mut self, workspace: &mut Workspace, context: &Context) -> Result<()> {
        let old = self.old_description()?;
        if let Some(old) = old.filter(|_| !self.options.overwrite || is_remote(&self.dest)) {
            let receipts = receipts_in(&old);
            if old.inputs != self.identity || receipts.len() != self.shards.len() {
                return Err(self.occupied("a dataset of other data or other options is there"));
            }
            self.finished = Some(receipts);
            workspace.skip_claim();
            return Ok(());
        }
        let outline = Outline {
            identity: &self.identity,
            pieces: self.shards.iter().map(|shard| shard.name.clone()).collect(),
            others: self.units.keys().cloned().chain([Dataset::MANIFEST.into()]).collect(),
            marker: Dataset::DESCRIPTION,
            overwrite: self.options.overwrite,
        };
        workspace.claim(outline, context, |taken| match self.options.overwrite {
            true => self.refuse_inputs(),
            false => Err(Error::occupied(format!("{taken} is there, and this job did not write it"))
                .with_remedy(format!(
                    "pack somewhere else, or pass {} to replace it",
                    option("overwrite").set(true)
                ))
                .in_file(&self.dest)),
        })
    }

    /// Fails if the source is, or points into, what would be replaced.
    fn refuse_inputs(&self) -> Result<()> {
        if is_remote(&self.dest) {
            return Ok(());
        }
        let manifest = &self.manifest;
        manifest.refuse_input(&self.dest.join(Dataset::MANIFEST))?;
        let files = (0..manifest.len()).filter_map(|row| match manifest.location(row) {
            Ok(Location::Range { path, .. }) => Some(path),
            _ => None,
        });
        let inputs = Inputs::new(files.collect::<BTreeSet<_>>());
        let old = self.old_description()?.as_ref().map(receipts_in).unwrap_or_default();
        let mut names = old.iter().map(|old| &old.name).chain(self.shards.iter().map(|shard| &shard.name));
        names.try_for_each(|name| inputs.refuse(&self.dest.join(name)))
    }

    fn create(&self, name: &str) -> Result<Writer> {
        Writer::create(&self.workspace().other(name), self.workspace().scratch())
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut file = self.create(name)?;
        file.write_all(bytes)?;
        file.commit()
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
                let missing = || {
                    Error::malformed("this shard is not done")
                        .with_remedy(format!("run every {} first", option_name("part")))
                };
                let (receipt, lines) = found?.ok_or_else(missing).in_file(self.dest.join(&shard.name))?;
                each(&lines)?;
                receipts.push(receipt);
                context.advance(1)?;
            }
        }
        Ok(receipts)
    }

    fn publish(&self, context: &Context) -> Result<Vec<Receipt>> {
        let (mut manifest, mut hasher) = (self.create(Dataset::MANIFEST)?, Xxh3::new());
        let receipts = self.gather(context, |lines| {
            hasher.update(lines);
            Ok(manifest.write_all(lines)?)
        })?;
        manifest.commit()?;
        let mut hashes =
            BTreeMap::from([(Dataset::MANIFEST.to_owned(), format!("{:032x}", hasher.digest128()))]);
        for (name, (path, hash)) in &self.units {
            self.write(name, &files::read(path)?)?;
            hashes.insert(name.clone(), hash.clone());
        }
        let description = Description {
            version: Dataset::VERSION,
            normalization: self.normalization.clone(),
            options: json!({"pack": self.options.recorded(), "shards": receipts}),
            inputs: self.identity.clone(),
            files: hashes,
            ..Description::default()
        };
        let retired = self.retired(&description)?;
        context.check()?;
        let json = serde_json::to_string_pretty(&description).map_err(Error::unsupported)? + "\n";
        self.write(Dataset::DESCRIPTION, json.as_bytes())?;
        self.workspace().publish(Dataset::DESCRIPTION, &retired, |_| self.options.overwrite, context)?;
        Ok(receipts)
    }

    /// The files of the dataset that `new` replaces, which it has no use for.
    fn retired(&self, new: &Description) -> Result<Vec<String>> {
        let Some(old) = self.old_description()? else { return Ok(Vec::new()) };
        let shards = receipts_in(&old).into_iter().map(|receipt| receipt.name);
        Ok(shards.chain(old.dropped_by(new, &self.dest)).collect())
    }
}

impl Divisible for PackJob {
    type Report = Packed;

    fn tasks(&self) -> usize {
        self.shards.len()
    }

    fn begin(&mut self, step: Step, context: &Context) -> Result<()> {
        let mut workspace = Workspace::lock(&self.dest, "pack", step, context)?;
        self.claim(&mut workspace, context)?;
        self.workspace = Some(workspace);
        context.begin("packing", (step == Step::Whole).then_some(self.manifest.len() as u64));
        Ok(())
    }

    fn run(&mut self, portion: Portion, context: &Context) -> Result<Done> {
        portion.run_each(self.tasks(), context, |task| self.write_shard(task, context))
    }

    fn finish(&mut self, _: &[String], context: &Context) -> Result<Packed> {
        let receipts = if self.finished.is_some() {
            let receipts = self.gather(context, |_| Ok(()))?;
            self.workspace().clear_scratch(context).map(|()| receipts)?
        } else {
            self.publish(context)?
        };
        if !is_remote(&self.dest) {
            // Opening the dataset builds its index.
            Manifest::read(&self.dest, &ReadOptions::default(), context)?;
        }
        let (totals, bytes) =
            (Totals::of(&self.manifest), receipts.iter().map(|receipt| receipt.bytes).sum());
        Ok(Packed { dest: self.dest.clone(), totals, shards: receipts.len(), bytes })
    }
}
