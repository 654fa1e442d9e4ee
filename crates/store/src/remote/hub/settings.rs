//! The variables and the token file of `huggingface_hub`, read as that library reads them.

use std::path::PathBuf;
use std::{env, fs};

use http::HeaderValue;
use url::Url;
use voxmill_base::{Error, Result, ResultExt};

use crate::files::if_present;

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";

#[derive(Clone, PartialEq)]
pub struct HubSettings {
    pub endpoint: Url,
    /// The `Authorization` header, marked as sensitive.
    pub authorization: Option<HeaderValue>,
    pub cache: PathBuf,
    pub is_offline: bool,
}

/// The first of these variables that is set and not empty.
fn variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| env::var(name).ok().filter(|value| !value.is_empty()))
}

fn is_on(names: &[&str]) -> bool {
    variable(names).is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
}

fn path_variable(names: &[&str]) -> Option<PathBuf> {
    let path = PathBuf::from(variable(names)?);
    Some(
        path.strip_prefix("~").ok().zip(env::home_dir()).map_or(path.clone(), |(rest, home)| home.join(rest)),
    )
}

impl HubSettings {
    pub fn read() -> Result<Self> {
        let endpoint = variable(&["HF_ENDPOINT"]).unwrap_or_else(|| DEFAULT_ENDPOINT.to_owned());
        let endpoint = Url::parse(&endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let endpoint = endpoint.ok_or_else(|| {
            Error::usage("HF_ENDPOINT is not a URL").with_remedy(format!("give one like {DEFAULT_ENDPOINT}"))
        })?;
        let home = path_variable(&["HF_HOME"]).unwrap_or_else(|| {
            let default_caches = || env::home_dir().unwrap_or_default().join(".cache");
            path_variable(&["XDG_CACHE_HOME"]).unwrap_or_else(default_caches).join("huggingface")
        });
        let token_file = path_variable(&["HF_TOKEN_PATH"]).unwrap_or_else(|| home.join("token"));
        let token = match variable(&["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"]) {
            _ if is_on(&["HF_HUB_DISABLE_IMPLICIT_TOKEN"]) => None,
            Some(token) => Some(token),
            None => if_present(fs::read_to_string(&token_file).in_file(&token_file))?,
        };
        let token = token.as_deref().map(str::trim).filter(|token| !token.is_empty());
        Ok(Self {
            endpoint,
            authorization: token.map(bearer).transpose()?,
            cache: path_variable(&["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"])
                .unwrap_or_else(|| home.join("hub")),
            is_offline: is_on(&["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"]),
        })
    }
}

fn bearer(token: &str) -> Result<HeaderValue> {
    let mut header = HeaderValue::from_str(&format!("Bearer {token}")).map_err(|_| {
        Error::usage("the Hugging Face token has a character that no token has")
            .with_remedy("check HF_TOKEN, or run `hf auth login`")
    })?;
    header.set_sensitive(true);
    Ok(header)
}
