//! What is at a destination, and the step that makes it a dataset.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::json;
use voxmill_base::{Context, Error, Result, option};
use voxmill_corpus::{Dataset, Description};
use voxmill_store::files::{self, Writer};
use voxmill_store::is_remote;
use xxhash_rust::xxh3::Xxh3;

use super::PackOptions;
use super::shard::Receipt;
use crate::jobs::workspace::Workspace;

/// A source's tokenizer and lang directory: each file's name, place and hash.
pub type Units = BTreeMap<String, (PathBuf, String)>;

/// A destination that a job has claimed.
pub struct Destination<'a> {
    pub path: &'a Path,
    pub options: &'a PackOptions,
    pub workspace: &'a Workspace,
}

/// The shards of a packed dataset; none for any other.
pub fn receipts_in(description: &Description) -> Vec<Receipt> {
    Vec::deserialize(&description.options["shards"]).unwrap_or_default()
}

/// The description of any dataset at `dest`. One that cannot be parsed has no files and no shards.
pub fn description_at(dest: &Path) -> Result<Option<Description>> {
    let bytes = files::if_present(files::read(&dest.join(Dataset::DESCRIPTION)))?;
    Ok(bytes.map(|bytes| serde_json::from_slice(&bytes).unwrap_or_default()))
}

fn elsewhere_or_overwrite() -> String {
    format!("pack somewhere else, or pass {} to replace it", option("overwrite").set(true))
}

/// The refusal to replace a dataset.
pub fn occupied(dest: &Path, cause: &str) -> Error {
    let remedy = match is_remote(dest) {
        true => {
            "pack to another URL, or remove it first: an object store cannot replace a dataset in one step"
                .into()
        }
        false => elsewhere_or_overwrite(),
    };
    Error::occupied(cause).with_remedy(remedy).in_file(dest)
}

/// The refusal to replace a file.
pub fn taken(dest: &Path, name: &str) -> Error {
    Error::occupied(format!("{name} is there, and this job did not write it"))
        .with_remedy(elsewhere_or_overwrite())
        .in_file(dest)
}

impl Destination<'_> {
    fn create(&self, name: &str) -> Result<Writer> {
        Writer::create(&self.workspace.other(name), self.workspace.scratch())
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut file = self.create(name)?;
        file.write_all(bytes)?;
        file.commit()
    }

    /// Writes the manifest, `units` and then `description`, filled in. `gather` passes the manifest's
    /// lines to its argument, and returns the receipts of the shards.
    pub fn publish(
        &self,
        mut description: Description,
        units: &Units,
        context: &Context,
        gather: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<Vec<Receipt>>,
    ) -> Result<Vec<Receipt>> {
        let (mut manifest, mut hasher) = (self.create(Dataset::MANIFEST)?, Xxh3::new());
        let receipts = gather(&mut |lines| {
            hasher.update(lines);
            Ok(manifest.write_all(lines)?)
        })?;
        manifest.commit()?;
        description.files.insert(Dataset::MANIFEST.to_owned(), format!("{:032x}", hasher.digest128()));
        for (name, (path, hash)) in units {
            self.write(name, &files::read(path)?)?;
            description.files.insert(name.clone(), hash.clone());
        }
        description.version = Dataset::VERSION;
        description.options = json!({"pack": self.options.recorded(), "shards": receipts});
        let retired = self.retired(&description)?;
        context.check()?;
        let json = serde_json::to_string_pretty(&description).map_err(Error::unsupported)? + "\n";
        self.write(Dataset::DESCRIPTION, json.as_bytes())?;
        self.workspace.publish(Dataset::DESCRIPTION, &retired, |_| self.options.overwrite, context)?;
        Ok(receipts)
    }

    /// The files of the dataset that `new` replaces, which it has no use for.
    fn retired(&self, new: &Description) -> Result<Vec<String>> {
        let Some(old) = description_at(self.path)? else { return Ok(Vec::new()) };
        let shards = receipts_in(&old).into_iter().map(|receipt| receipt.name);
        Ok(shards.chain(old.dropped_by(new, self.path)).collect())
    }
}
