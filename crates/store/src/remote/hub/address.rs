//! What follows `hf://datasets/` in a URL: `OWNER/NAME[@REVISION][/PATH]`.

use percent_encoding::percent_decode_str;
use voxmill_base::{Error, Result};

use crate::hub::{is_plain_part, is_repository_name};

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    /// `OWNER/NAME`.
    pub name: String,
    pub revision: String,
    /// Empty for the dataset's top folder.
    pub path: String,
}

impl Address {
    /// `kind` is the URL's host, and `key` the rest.
    pub fn of_url(kind: &str, key: &str) -> Result<Self> {
        Self::parse(key).filter(|_| kind == "datasets").ok_or_else(|| {
            Error::usage("this is not the URL of a dataset on the Hub")
                .with_remedy("write hf://datasets/OWNER/NAME[@REVISION][/PATH]")
                .never_skipped()
        })
    }

    pub fn parse(key: &str) -> Option<Self> {
        let parts: Vec<&str> = key.split('/').collect();
        let (owner, second) = (parts.first()?, parts.get(1)?);
        let (name, revision) = second.split_once('@').unwrap_or((second, "main"));
        // The slashes in the Hub's own references need no escaping.
        let (revision, path) = match &parts[2..] {
            [kind @ ("convert" | "pr"), last, path @ ..] if revision == "refs" => {
                (format!("refs/{kind}/{last}"), path)
            }
            path => (percent_decode_str(revision).decode_utf8().ok()?.into_owned(), path),
        };
        let name = format!("{owner}/{name}");
        let is_valid =
            is_repository_name(&name) && revision.split('/').chain(path.iter().copied()).all(is_plain_part);
        is_valid.then(|| Self { name, revision, path: path.join("/") })
    }

    pub fn url(&self) -> String {
        let slash = if self.path.is_empty() { "" } else { "/" };
        format!("hf://datasets/{}@{}{slash}{}", self.name, self.revision, self.path)
    }
}

pub fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_revision_ends_where_the_hub_ends_it() {
        for (key, revision, path) in [
            ("o/n", "main", ""),
            ("o/n/me@home/a.wav", "main", "me@home/a.wav"),
            ("o/n@v1.0/pr/3", "v1.0", "pr/3"),
            ("o/n@refs/convert/parquet/en/train", "refs/convert/parquet", "en/train"),
            ("o/n@refs/pr/3", "refs/pr/3", ""),
            ("o/n@fix%2Fnames/a%20b.wav", "fix/names", "a%20b.wav"),
        ] {
            let address = Address::parse(key).unwrap();
            assert_eq!((&*address.name, &*address.revision, &*address.path), ("o/n", revision, path));
        }
        for key in ["", "n", "o/n@", "o@v/n", "o/n@..%2F..", "o/n/../m"] {
            assert_eq!(Address::parse(key), None, "{key}");
        }
    }
}
