//! The output folder: which job it belongs to, and what a new one may replace.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use voxmill_base::inputs::keep_apart;
use voxmill_base::{Error, Result, ResultExt, atomic};
use voxmill_dsp::{FeatureOptions, Quality};
use voxmill_loader::FEATURES_DESCRIPTION as DESCRIPTION;
use voxmill_store::files;

use super::finish::FILES;
use super::{FeatureJob, SUMMARIES};

const FORMAT_VERSION: u32 = 1;

/// `features.json`: all that decides the stored values.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Description {
    version: u32,
    features: FeatureOptions,
    compress: bool,
    quality: Quality,
    source_fingerprint: String,
    parts: usize,
}

/// `None` if there is no such file, and `Some(None)` if it is no description of this release's.
fn read_description(path: &Path) -> Option<Option<Description>> {
    let bytes = fs::read(path).ok()?;
    Some(serde_json::from_slice(&bytes).ok().filter(|it: &Description| it.version == FORMAT_VERSION))
}

impl FeatureJob {
    fn description(&self) -> Description {
        Description {
            version: FORMAT_VERSION,
            features: self.extractor.options().clone(),
            compress: self.options.compress,
            quality: self.options.quality,
            source_fingerprint: format!("{:016x}", self.manifest.fingerprint()),
            parts: self.parts.len(),
        }
    }

    fn outputs(&self, parts: usize) -> impl Iterator<Item = PathBuf> {
        FILES.iter().map(|name| self.out.join(name)).chain((0..parts).map(|part| self.archive(part)))
    }

    /// Claims the folder, before any part runs. The parts that an unfinished run of the same job
    /// completed are kept.
    pub(super) fn claim(&self) -> Result<()> {
        let (description, path) = (self.description(), self.out.join(DESCRIPTION));
        keep_apart(&self.out, [self.manifest.source()])?;
        self.outputs(0).chain([path.clone()]).try_for_each(|path| self.manifest.refuse_input(&path))?;
        let old = read_description(&path);
        let (foreign, old) = (matches!(old, Some(None)).then(|| path.clone()), old.flatten());
        let same = old.as_ref() == Some(&description);
        if !same
            && !self.options.overwrite
            && let Some(taken) = self.outputs(self.parts.len()).find(|path| path.exists()).or(foreign)
        {
            return Err(Error::occupied("it is from other data or other options")
                .with_remedy("use another folder, or pass --overwrite")
                .in_file(taken));
        }
        if let Some(old) = old {
            // A count from a file could be anything, so the first missing archive also ends the list.
            let archives =
                (0..old.parts).map(|part| self.archive(part)).take_while(|path| !same && path.exists());
            self.outputs(0).chain(archives).try_for_each(|path| files::remove(&path))?;
            if !same {
                self.remove_summaries()?;
            }
        }
        atomic::write(path, serde_json::to_string_pretty(&description).map_err(Error::unsupported)? + "\n")
    }

    /// Fails unless the folder is claimed by this job. Summaries name rows by their numbers.
    pub(super) fn require_claim(&self) -> Result<()> {
        if read_description(&self.out.join(DESCRIPTION)).flatten() != Some(self.description()) {
            let error = Error::malformed("no part has run, or they ran on other data or with other options");
            return Err(error.with_remedy("give every --part and --finish the same").in_file(&self.out));
        }
        Ok(())
    }

    pub(super) fn remove_summaries(&self) -> Result<()> {
        let folder = self.out.join(SUMMARIES);
        files::if_present(fs::remove_dir_all(&folder).in_file(&folder)).map(drop)
    }
}
