//! A planned job's steps: claiming the destination, and joining the shards' receipts.

use std::collections::BTreeSet;

use rayon::prelude::*;
use voxmill_base::inputs::Inputs;
use voxmill_base::{Context, Error, Result, ResultExt, option_name};
use voxmill_corpus::{Dataset, Description, Manifest, ReadOptions};
use voxmill_store::{Location, is_remote};

use super::destination::{Destination, description_at, occupied, receipts_in, taken};
use super::shard::Receipt;
use super::{PackJob, Packed};
use crate::jobs::Totals;
use crate::jobs::parts::{Divisible, Done, Portion, Step};
use crate::jobs::workspace::{Outline, Workspace};

/// Receipts are read this many at a time.
const RECEIPTS_AT_ONCE: usize = 64;

impl PackJob {
    pub(super) fn workspace(&self) -> &Workspace {
        self.workspace.as_ref().expect("a job begins first")
    }

    fn claim(&mut self, workspace: &mut Workspace, context: &Context) -> Result<()> {
        let old = description_at(&self.dest)?;
        if let Some(old) = old.filter(|_| !self.options.overwrite || is_remote(&self.dest)) {
            let receipts = receipts_in(&old);
            if old.inputs != self.identity || receipts.len() != self.shards.len() {
                return Err(occupied(&self.dest, "a dataset of other data or other options is there"));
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
        workspace.claim(outline, context, |name| match self.options.overwrite {
            true => self.refuse_inputs(),
            false => Err(taken(&self.dest, name)),
        })
    }

    /// Fails if the source is, or points into, what would be replaced.
    fn refuse_inputs(&self) -> Result<()> {
        if is_remote(&self.dest) {
            return Ok(());
        }
        let manifest = &self.manifest;
        manifest.refuse_input(&self.dest.join(Dataset::MANIFEST))?;
        let files =
            (0..manifest.len()).flat_map(|row| self.audio.locations(row)).filter_map(
                |location| match location {
                    Ok(Location::Range { path, .. }) => Some(path),
                    _ => None,
                },
            );
        let inputs = Inputs::new(files.collect::<BTreeSet<_>>());
        let old = description_at(&self.dest)?.as_ref().map(receipts_in).unwrap_or_default();
        let mut names = old.iter().map(|old| &old.name).chain(self.shards.iter().map(|shard| &shard.name));
        names.try_for_each(|name| inputs.refuse(&self.dest.join(name)))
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
        let to = Destination { path: &self.dest, options: &self.options, workspace: self.workspace() };
        let (normalization, inputs) = (self.normalization.clone(), self.identity.clone());
        let description = Description { normalization, inputs, ..Description::default() };
        to.publish(description, &self.units, context, |write| self.gather(context, write))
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
