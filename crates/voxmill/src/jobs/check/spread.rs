//! One check shared among processes: each takes an equal run of rows, and hands on a [`Part`].

use std::path::Path;

use voxmill_base::{Context, Error, Result, ResultExt, atomic};
use voxmill_corpus::{Manifest, Probe};
use voxmill_store::{files, is_remote};

use super::{CheckSettings, Checker, Findings, Part};
use crate::jobs::parts::parse_part;

/// Checks the part of `source` that `which` names, as `I/N`.
pub fn check_part(source: &Path, settings: &CheckSettings, which: &str, context: &Context) -> Result<Part> {
    let (index, count) = parse_part(which)?;
    let (manifest, _) = Manifest::read_with_faults(source, &settings.read, context)?;
    let boundary = |index: usize| (manifest.len() as u128 * index as u128 / count as u128) as usize;
    Checker::new(&manifest, settings, context)?.part(boundary(index)..boundary(index + 1), context)
}

/// As [`check_part`], but leaves the part in `folder`. Returns how many rows it has.
pub fn save_part(
    source: &Path,
    settings: &CheckSettings,
    which: &str,
    folder: &Path,
    context: &Context,
) -> Result<usize> {
    if is_remote(folder) {
        return Err(Error::usage("--parts-dir must be a folder on disk"));
    }
    let ((index, count), part) = (parse_part(which)?, check_part(source, settings, which, context)?);
    atomic::write(folder.join(format!("check-{}-of-{count}.json", index + 1)), part.to_json()?)?;
    Ok(part.rows.len())
}

/// The parts that [`save_part`] left in `folder`.
pub fn load_parts(folder: &Path) -> Result<Vec<Part>> {
    let names = files::list(folder)?.into_iter();
    let paths = names.filter(|name| name.starts_with("check-") && name.ends_with(".json"));
    paths
        .map(|name| folder.join(name))
        .map(|path| Part::from_json(&files::read(&path)?).in_file(&path))
        .collect()
}

impl Part {
    /// The form in which a part crosses machines.
    pub fn to_json(&self) -> Result<String> {
        serde_json::to_string(self).map_err(Error::unsupported)
    }

    /// Reads [`Part::to_json`].
    pub fn from_json(json: &[u8]) -> Result<Self> {
        serde_json::from_slice(json)
            .map_err(|error| Error::malformed(error).with_remedy("run that part again"))
    }
}

impl Checker {
    /// As [`Checker::all`], from parts. The sound rows get their lengths only if they are to be written.
    pub(super) fn all_from(
        &self,
        parts: Vec<Part>,
        unread: Vec<voxmill_corpus::Fault>,
        settings: &CheckSettings,
        context: &Context,
    ) -> Result<(Findings, Manifest)> {
        if self.manifest.is_empty() {
            return self.all(unread, context);
        }
        let findings = self.finish(unread, parts, context)?;
        let sound = self.manifest.select(findings.sound_rows());
        if settings.options.clean.is_none() && settings.options.html.is_none() {
            return Ok((findings, sound));
        }
        // A packed row's header could only be read with all its audio, and says what the row does.
        let which = if sound.is_packed() { Probe::Missing } else { Probe::All };
        Ok((findings, sound.probe_strictly(which, context)?))
    }
}
