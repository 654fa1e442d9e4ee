//! Lists a folder of a web server by the links on its index page.

use futures_util::TryStreamExt;
use http::StatusCode;
use object_store::client::{HttpConnector, HttpRequestBody};
use object_store::path::Path as Key;
use object_store::{ClientOptions, Error};
use percent_encoding::percent_decode_str;
use url::Url;

use super::attempt::Connector;
use crate::files::Entries;

/// Room for the links to about a million files.
const MAX_PAGE_BYTES: usize = 256 << 20;

fn failed(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::Generic { store: "HTTP", source: cause.into() }
}

/// What is directly in `folder`, on the server at `scheme://host`.
pub async fn list(server: &str, folder: &Key) -> object_store::Result<Entries> {
    let mut url = Url::parse(server).map_err(failed)?;
    url.path_segments_mut()
        .map_err(|()| failed("the URL has no path"))?
        .pop_if_empty()
        .extend(folder.parts())
        .push("");
    let client = Connector.connect(&ClientOptions::new().with_allow_http(url.scheme() == "http"))?;
    let request =
        http::Request::get(url.as_str()).header("accept", "text/html").body(HttpRequestBody::empty());
    let response = client.execute(request.map_err(failed)?).await.map_err(failed)?;
    match response.status() {
        StatusCode::NOT_FOUND | StatusCode::FORBIDDEN => return Ok(Entries::default()),
        status if !status.is_success() => return Err(failed("there is no index page")),
        _ => {}
    }
    let (mut page, mut chunks) = (Vec::new(), response.into_body().bytes_stream());
    while let Some(chunk) = chunks.try_next().await.map_err(failed)? {
        page.extend_from_slice(&chunk);
        if page.len() > MAX_PAGE_BYTES {
            return Err(failed(format!("the index page is over {} MiB", MAX_PAGE_BYTES >> 20)));
        }
    }
    let mut entries = Entries::default();
    for name in linked_names(&String::from_utf8_lossy(&page), &url) {
        match name.strip_suffix('/') {
            Some(folder) => entries.folders.push(folder.to_owned()),
            None => entries.files.push(name),
        }
    }
    Ok(entries)
}

/// The names directly in `folder` that `page` links to. A subfolder's name ends in a slash.
fn linked_names(page: &str, folder: &Url) -> Vec<String> {
    let decoded = |url: &Url| percent_decode_str(url.path()).decode_utf8_lossy().into_owned();
    let prefix = decoded(folder);
    let name_at = |start: usize| {
        let rest = &page[start..];
        let link = match rest.strip_prefix(['"', '\'']) {
            Some(quoted) => quoted.split(&rest[..1]).next()?,
            None => rest.split([' ', '>']).next()?,
        };
        let url =
            folder.join(&link.replace("&amp;", "&")).ok().filter(|url| url.origin() == folder.origin())?;
        let name = decoded(&url).strip_prefix(&prefix)?.to_owned();
        let bare = name.strip_suffix('/').unwrap_or(&name);
        (!bare.is_empty() && !bare.contains('/')).then_some(name)
    };
    let lower = page.to_ascii_lowercase();
    let mut names: Vec<_> =
        lower.match_indices("href=").filter_map(|(at, word)| name_at(at + word.len())).collect();
    names.sort_unstable();
    names.dedup();
    names
}
