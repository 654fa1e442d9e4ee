//! URLs, which stand wherever a path may.

use std::path::Path;

/// Whether `path` is a URL.
pub fn is_remote(path: &Path) -> bool {
    let path = path.as_os_str().as_encoded_bytes();
    let scheme = path.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    scheme > 1 && path[scheme..].starts_with(b"://")
}

/// `path` without its password and its query, if it is a URL that has either.
pub fn without_secrets(path: &Path) -> Option<String> {
    let url = is_remote(path).then(|| path.to_string_lossy())?;
    let (scheme, rest) = url.split_once("://")?;
    let host = rest.split('/').next()?;
    // A secret key may hold a slash, and its start then stands where a port would.
    let is_cut =
        rest.contains('@') && host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    let has_query = if scheme.starts_with("http") { rest } else { host }.contains('?');
    let shown = rest.split('?').next()?.rsplit('@').next()?;
    (host.contains('@') || is_cut || has_query).then(|| format!("{scheme}://{shown}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_other_names_stay() {
        for url in ["s3://id:key@host/a", "s3://id:k/e/y@host/a", "s3://host/a"] {
            assert_eq!(without_secrets(url.as_ref()).as_deref().unwrap_or(url), "s3://host/a");
        }
        assert_eq!(without_secrets("https://host/a?key=1".as_ref()).unwrap(), "https://host/a");
        for plain in ["s3://host/what?.wav", "http://host:80/me@home.wav", "me:x@home/a?"] {
            assert_eq!(without_secrets(plain.as_ref()), None);
        }
    }
}
