//! The output folder: which job it belongs to, and what a new one may replace.

use voxmill_base::inputs::keep_apart;
use voxmill_base::{Context, Error, Result, option};
use voxmill_loader::FeaturesDescription;
use voxmill_store::files;
use xxhash_rust::xxh3::xxh3_128;

use super::finish::{INDEX, TABLES};
use super::{FeatureJob, archive_name};
use crate::jobs::parts::Step;
use crate::jobs::workspace::{Outline, Workspace};

impl FeatureJob {
    /// All that is known before any audio is read.
    pub(super) fn description(&self) -> FeaturesDescription {
        FeaturesDescription {
            version: FeaturesDescription::VERSION,
            features: self.extractor.options().clone(),
            compress: self.options.compress,
            quality: self.options.quality,
            source_fingerprint: format!("{:016x}", self.manifest.fingerprint()),
            parts: self.parts.len(),
            content_fingerprint: None,
        }
    }

    /// Claims the folder. If it has features of the same rows and options, only computing them
    /// again can tell whether they are of the same audio.
    pub(super) fn claim(&self, step: Step, context: &Context) -> Result<Workspace> {
        let others: Vec<_> =
            TABLES.into_iter().chain([FeaturesDescription::FILE]).map(str::to_owned).collect();
        keep_apart(&self.out, [self.manifest.source()])?;
        for name in others.iter().map(String::as_str).chain([INDEX]) {
            self.manifest.refuse_input(&self.out.join(name))?;
        }
        let description = self.description();
        let identity = xxh3_128(&serde_json::to_vec(&description).map_err(Error::unsupported)?);
        let outline = Outline {
            identity: &format!("{identity:032x}"),
            pieces: (0..self.parts.len()).map(archive_name).collect(),
            others,
            marker: INDEX,
            overwrite: self.options.overwrite,
        };
        let mut workspace = Workspace::lock(&self.out, "features", step, context)?;
        workspace.claim(outline, context, |taken| {
            let old = FeaturesDescription::read(&self.out);
            let old = old.map(|old| FeaturesDescription { content_fingerprint: None, ..old });
            if self.options.overwrite || old == Some(description) {
                return Ok(());
            }
            Err(Error::occupied("it is from other data or other options")
                .with_remedy(format!("use another folder, or pass {}", option("overwrite").set(true)))
                .in_file(self.out.join(taken)))
        })?;
        Ok(workspace)
    }

    /// The files of an earlier job here that this one has no use for.
    pub(super) fn retired(&self) -> Result<Vec<String>> {
        let Some(old) = FeaturesDescription::read(&self.out) else { return Ok(Vec::new()) };
        // A count from a file could be anything, so the folder's size bounds it.
        let parts = old.parts.min(files::list(&self.out)?.len());
        Ok((self.parts.len()..parts).map(archive_name).chain(TABLES.map(str::to_owned)).collect())
    }
}
