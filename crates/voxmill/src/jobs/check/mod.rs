//! Finds every fault of a source in one pass.
//!
//! [`check`] is the whole job, and a [`CheckJob`] can be shared among processes. Beneath it, each
//! makes a [`Checker`] and gives it a range of rows; one of them then finishes with all the [`Part`]s.
//!
//! ```no_run
//! use voxmill::Context;
//! use voxmill::corpus::Manifest;
//! use voxmill::jobs::check::{CheckSettings, Checker};
//!
//! let (settings, context) = (CheckSettings::default(), Context::default());
//! let (manifest, unread) = Manifest::read_with_faults("data", &settings.read, &context)?;
//! let checker = Checker::new(&manifest, &settings, &context)?;
//! let half = manifest.len() / 2;
//! let parts = vec![checker.part(0..half, &context)?, checker.part(half..manifest.len(), &context)?];
//! println!("{}", checker.finish(unread, parts, &context)?);
//! # Ok::<(), voxmill::Error>(())
//! ```

mod cues;
mod fault;
mod findings;
mod finish;
mod job;
mod meter;
mod model;
mod options;
mod part;
#[cfg(test)]
mod tests;
mod transcript;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::json;
use voxmill_base::inputs::keep_apart;
use voxmill_base::{Context, Error, Result, atomic};
use voxmill_corpus::{AnySource, Manifest, paths};
use voxmill_dsp::{Extractor, FeatureOptions};
use voxmill_labels::{Labels, Request};
use xxhash_rust::xxh3::xxh3_64;

pub use self::fault::{Fault, Kind, Severity};
pub use self::findings::Findings;
pub(super) use self::findings::remedies;
pub use self::job::CheckJob;
use self::model::ModelLimits;
pub use self::options::{CheckOptions, CheckSettings, Rules};
pub use self::part::Part;
use super::parts::run_whole;

/// A manifest, and all that its rows are checked against.
pub struct Checker {
    manifest: Manifest,
    rules: Rules,
    labels: Labels,
    model: Option<ModelLimits>,
    lexicon: Option<PathBuf>,
    words: Option<HashSet<String>>,
    /// Counts frames as the loader's default features do.
    extractor: Extractor,
    expects_text: bool,
    fingerprint: u64,
}

impl Checker {
    /// Loads the model, the tokenizer and the lexicon. No audio is opened.
    pub fn new(manifest: &Manifest, settings: &CheckSettings, context: &Context) -> Result<Self> {
        let CheckSettings { options, rules, normalization, read, .. } = settings;
        let lexicon = options.lexicon.clone().or(manifest.stored_labels()?.lang);
        let mut request = Request::for_tokenizer(options.tokenizer.as_deref(), normalization)?;
        let model = ModelLimits::load(options, manifest, &mut request, context)?;
        let labels = request.resolve(Some(manifest))?;
        let only_units = lexicon.as_deref().filter(|_| labels.units().is_none());
        let labels = labels.or_normalization_of(only_units)?;
        let words =
            lexicon.as_deref().map(|path| transcript::read_words(path, read.encoding.as_deref(), context));
        let checker = Self::with(manifest, rules, labels, words.transpose()?)?;
        let of_model = options.model.as_ref().map_or(0, |name| xxh3_64(name.as_bytes()));
        Ok(Self { lexicon, model, fingerprint: checker.fingerprint ^ of_model, ..checker })
    }

    /// As [`Checker::new`], taking nothing from a prepared dataset.
    pub(super) fn with(
        manifest: &Manifest,
        rules: &Rules,
        labels: Labels,
        words: Option<HashSet<String>>,
    ) -> Result<Self> {
        rules.validate()?;
        let inputs = json!([
            manifest.fingerprint(),
            rules,
            labels.normalization(),
            labels.units_fingerprint(),
            words.iter().flatten().fold(0, |hash, word| hash ^ xxh3_64(word.as_bytes())),
        ]);
        Ok(Self {
            manifest: manifest.clone(),
            rules: rules.clone(),
            labels,
            model: None,
            lexicon: None,
            words,
            extractor: Extractor::new(&FeatureOptions::default())?,
            expects_text: manifest.has_field("text"),
            fingerprint: xxh3_64(inputs.to_string().as_bytes()),
        })
    }

    /// Checks every row here. Also returns the valid rows, with the lengths of their headers.
    pub(super) fn all(
        &self,
        unread: Vec<voxmill_corpus::RowFault>,
        context: &Context,
    ) -> Result<(Findings, Manifest)> {
        if self.manifest.is_empty() && unread.is_empty() {
            return Err(Error::malformed("the source has no utterances").in_file(self.manifest.source()));
        }
        let (part, headers) = self.examine(0..self.manifest.len(), context)?;
        let findings = self.finish(unread, vec![part], context)?;
        let places =
            findings.valid_rows().into_iter().filter_map(|row| headers.rows.binary_search(&row).ok());
        let valid = headers.manifest.select(places.map(|place| place as u32).collect());
        Ok((findings, valid))
    }

    /// Fails if writing `output` would replace the source, the tokenizer, or any file of the lexicon.
    fn refuse_input(&self, output: &Path) -> Result<()> {
        self.manifest.refuse_input(output)?;
        keep_apart(output, self.labels.path())?;
        let Some(lexicon) = &self.lexicon else { return Ok(()) };
        let is_inside = paths::real(atomic::folder_of(output))?.starts_with(paths::real(lexicon)?);
        keep_apart(
            output,
            [lexicon, &*lexicon.join("words.txt")].into_iter().chain(is_inside.then_some(output)),
        )
    }

    fn report(&self, faults: &mut Vec<Fault>, row: usize, kind: Kind, error: &Error) {
        if !self.rules.ignore.contains(&kind) {
            faults.push(Fault::of_row(&self.manifest, row, kind, error));
        }
    }
}

/// Decodes all of `source`, and writes the clean subset and the report if they are asked for.
/// Faults in the data are findings, not failures: see [`Findings::verdict`].
pub fn check(source: impl Into<AnySource>, settings: &CheckSettings, context: &Context) -> Result<Findings> {
    run_whole(CheckJob::plan(source, settings, context)?, context)
}
