//! Where each cut's bytes are in one of Shar's tars. Finding out takes a pass over the tar, so the
//! answer is kept in the user's cache for as long as the tar is unchanged.

use std::io::Write;
use std::path::Path;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use voxmill_base::atomic::folder_of;
use voxmill_base::{Context, Error, Result, ResultExt};
use voxmill_dataset::cache;
use voxmill_store::{files, is_remote};

use crate::shards::members::members;

/// Each cut's data is followed by a member with one of these extensions, which describes it.
const DESCRIPTIONS: [&str; 2] = ["json", "nometa"];
/// The extension of the empty member of a cut that has no data in this tar.
const PLACEHOLDER: &str = "nodata";

/// One cut's data.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub extension: String,
    pub offset: u64,
    pub len: u64,
}

impl Entry {
    pub fn is_placeholder(&self) -> bool {
        self.extension == PLACEHOLDER
    }
}

/// By the cut's id.
pub type Index = HashMap<String, Entry>;

pub fn of(tar: &Path, context: &Context) -> Result<Index> {
    let version = files::version(tar)?;
    let folder = if is_remote(tar) { folder_of(tar).to_owned() } else { crate::paths::real(folder_of(tar))? };
    let name = format!("shar-v1-{}", tar.file_name().unwrap_or_default().to_string_lossy());
    let open = |bytes: crate::Buffer, _: Option<&Path>| {
        let (cached, index): (String, Index) = serde_json::from_slice(&bytes).ok()?;
        (cached == version).then_some(index)
    };
    let build = |out: &mut dyn Write| {
        let json =
            serde_json::to_vec(&(&version, list(tar, context).in_file(tar)?)).map_err(Error::malformed)?;
        Ok(out.write_all(&json)?)
    };
    cache::open_or_build(&cache::folders(&folder)[1..], &name, context, open, &build)
}

fn list(tar: &Path, context: &Context) -> Result<Index> {
    let mut index = Index::default();
    for member in members(tar, context)? {
        let Some((id, extension)) = member.name.rsplit_once('.') else { continue };
        let entry = Entry { extension: extension.to_owned(), offset: member.offset, len: member.len };
        if !DESCRIPTIONS.contains(&extension) && index.insert(id.to_owned(), entry).is_some() {
            return Err(Error::malformed(format!("holds two cuts with the id {id:?}"))
                .with_remedy("give each cut an id of its own, and export them again"));
        }
    }
    Ok(index)
}
