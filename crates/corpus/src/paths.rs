//! Where the paths in a manifest lead.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf, is_separator};
use std::sync::OnceLock;

use foldhash::HashSet;
use unicode_normalization::{UnicodeNormalization, is_nfc, is_nfd};
use voxmill_base::{Error, Result, ResultExt, option};

use crate::Row;
use crate::file_names::{AUDIO_EXTENSIONS, audio_stem};
pub use voxmill_dataset::paths::real;

/// The folders where relative paths start.
#[derive(Clone, Debug, Default)]
pub(crate) struct Roots {
    /// Absolute.
    pub folder: PathBuf,
    /// The working folder, for formats whose tools start paths there.
    pub working: Option<PathBuf>,
    /// For the paths of custom fields, which are expanded only when they are used.
    pub variables: BTreeMap<String, String>,
    working_entries: OnceLock<HashSet<OsString>>,
}

impl Roots {
    pub fn only(folder: &Path) -> Result<Self> {
        Ok(Self { folder: real(folder)?, ..Self::default() })
    }

    pub fn or_working_folder(mut self) -> Self {
        self.working = real(Path::new(".")).ok().filter(|working| *working != self.folder);
        self
    }

    /// The absolute form of `path`. Different files at both roots are an error.
    ///
    /// If there is no such file, the path may have been written on another system: Windows puts
    /// backslashes between directories, and macOS stores accents apart from their letters.
    pub fn resolve(&self, path: &str) -> Result<PathBuf> {
        let exact = self.resolve_exactly(path)?;
        if !has_other_spellings(path) || voxmill_store::is_remote(&exact) || exact.exists() {
            return Ok(exact);
        }
        let slashed = path.replace('\\', "/");
        let (directory, name) = slashed.split_at(slashed.rfind('/').map_or(0, |slash| slash + 1));
        let forms = |text: &str| [text.to_owned(), text.nfd().collect(), text.nfc().collect()];
        for directory in forms(directory) {
            for name in forms(name) {
                let other = self.resolve_exactly(&[&*directory, &*name].concat())?;
                if other.exists() {
                    return Ok(other);
                }
            }
        }
        Ok(exact)
    }

    /// Whether `path` leads to a local file, or to one at each root.
    pub fn holds(&self, path: &str) -> bool {
        self.resolve(path).map_or(true, |path| path.is_file())
    }

    /// The audio file that `path` names without its extension, if it names nothing as it is.
    pub fn with_extension(&self, path: &str) -> Option<String> {
        let is_elsewhere =
            || command(path).is_some() || is_url(path) || voxmill_store::is_remote(&self.folder);
        if audio_stem(path).is_some() || is_elsewhere() || self.holds(path) {
            return None;
        }
        let extensions = AUDIO_EXTENSIONS.iter().chain(&["WAV"]);
        extensions.map(|extension| format!("{path}.{extension}")).find(|path| self.holds(path))
    }

    /// Adds the extension to a row's audio that lacks it.
    pub fn complete(&self, row: &mut Row<'_>) {
        let whole_file = row.audio.as_deref().filter(|_| row.byte_offset.is_none());
        if let Some(path) = whole_file.and_then(|path| self.with_extension(path)) {
            row.audio = Some(path.into());
        }
    }

    fn resolve_exactly(&self, path: &str) -> Result<PathBuf> {
        if is_url(path) {
            return Ok(path.into());
        }
        let near = join(&self.folder, path);
        let Some(working) = self.working.as_deref().filter(|working| self.may_hold(working, path)) else {
            return Ok(near);
        };
        let far = join(working, path);
        if !far.exists() {
            Ok(near)
        } else if !near.exists() {
            Ok(far)
        } else if same_file::is_same_file(&near, &far).in_file(&near)? {
            Ok(near)
        } else {
            let message = format!("{path} could mean {} or {}", near.display(), far.display());
            Err(Error::malformed(message)
                .with_remedy(format!("say where paths start with {}", option("audio_root"))))
        }
    }

    /// `path` with its variables replaced.
    pub fn expand<'a>(&self, path: Cow<'a, str>) -> Result<Cow<'a, str>> {
        expand(path, &self.variables, |path| self.resolve(path).is_ok_and(|path| path.exists()))
    }

    /// One listing of the working folder spares most manifests a system call per row.
    fn may_hold(&self, working: &Path, path: &str) -> bool {
        let list = || fs::read_dir(working).into_iter().flatten().flatten().map(|entry| entry.file_name());
        match Path::new(path).components().find(|part| *part != Component::CurDir) {
            Some(Component::Normal(name)) => {
                self.working_entries.get_or_init(|| list().collect()).contains(name)
            }
            first => first == Some(Component::ParentDir),
        }
    }
}

/// Whether `path` has a backslash, or a letter that Unicode can spell in two ways.
#[inline]
fn has_other_spellings(path: &str) -> bool {
    // One pass, with no branch, settles the usual path.
    let is_unusual = path.bytes().fold(false, |any, byte| any | (byte == b'\\') | !byte.is_ascii());
    is_unusual && (path.contains('\\') || !is_nfd(path) || !is_nfc(path))
}

/// Whether an audio field is a path that starts at a root.
pub(crate) fn is_relative(audio: &str) -> bool {
    Path::new(audio).is_relative() && !is_url(audio) && command(audio).is_none()
}

pub(crate) fn is_url(path: &str) -> bool {
    voxmill_store::is_remote(Path::new(path))
}

/// The command in an audio field that ends in `|`.
pub(crate) fn command(audio: &str) -> Option<&str> {
    audio.strip_suffix('|').map(str::trim)
}

/// Parts Kaldi's `path:offset`.
pub(crate) fn split_offset(place: &str) -> (&str, Option<u64>) {
    let parts = place.rsplit_once(':').and_then(|(path, offset)| Some((path, Some(offset.parse().ok()?))));
    parts.unwrap_or((place, None))
}

/// `root` has no links in it, so the leading `..` of `path` can be taken off it.
fn join(mut root: &Path, mut path: &str) -> PathBuf {
    loop {
        if let Some(rest) = path.strip_prefix("./") {
            path = rest.trim_start_matches('/');
        } else if let (Some(rest), Some(parent)) = (path.strip_prefix("../"), root.parent()) {
            (root, path) = (parent, rest.trim_start_matches('/'));
        } else {
            return root.join(path);
        }
    }
}

/// The way from `folder` to `path`. Both are absolute, and `folder` has no links in it. A URL stays whole.
pub(crate) fn relative(path: &Path, folder: &Path) -> PathBuf {
    // This runs once a row, and comparing bytes is several times faster than comparing components.
    let (Some(whole), Some(base)) = (path.to_str().filter(|path| !is_url(path)), folder.to_str()) else {
        return path.to_owned();
    };
    let (mut base, mut way) = (base.trim_end_matches(is_separator), String::with_capacity(whole.len()));
    loop {
        if let Some(rest) = whole.strip_prefix(base).filter(|rest| rest.starts_with(is_separator)) {
            way += rest.trim_start_matches(is_separator);
            // Every system reads slashes, so a manifest that is written on Windows can be moved.
            return if cfg!(windows) { way.replace('\\', "/") } else { way }.into();
        }
        let Some((parent, _)) = base.rsplit_once(is_separator) else { return path.to_owned() };
        (base, way) = (parent, way + "../");
    }
}

pub(crate) fn to_text(path: PathBuf) -> Result<String> {
    let refuse = |path| Error::unsupported("the path is not UTF-8").with_remedy("rename it").in_file(path);
    path.into_os_string().into_string().map_err(refuse)
}

/// Replaces `$name`, `${name}` and `{name}`. `is_file` says whether a path that names an unknown
/// variable is just a file with an odd name.
pub(crate) fn expand<'a>(
    path: Cow<'a, str>,
    variables: &BTreeMap<String, String>,
    is_file: impl Fn(&str) -> bool,
) -> Result<Cow<'a, str>> {
    if memchr::memchr2(b'$', b'{', path.as_bytes()).is_none() {
        return Ok(path);
    }
    let (mut expanded, mut rest) = (String::new(), &*path);
    while let Some(at) = rest.find(['$', '{']) {
        expanded += &rest[..at];
        rest = &rest[at..];
        let Some((name, len)) = variable_at(rest) else {
            let len = if rest.starts_with("{{") { 2 } else { 1 };
            expanded += &rest[..len];
            rest = &rest[len..];
            continue;
        };
        match variables.get(name) {
            Some(value) => expanded += value,
            None if command(&path).is_some() || is_file(&path) => expanded += &rest[..len],
            None => {
                let error =
                    Error::lookup(format!("the path {path:?} uses the variable {name}, which has no value"));
                return Err(error.with_remedy(format!("pass {}", option("variables").entry(name, "FOLDER"))));
            }
        }
        rest = &rest[len..];
    }
    Ok((expanded + rest).into())
}

/// The name of the variable that `text` starts with, and the length of its whole spelling.
fn variable_at(text: &str) -> Option<(&str, usize)> {
    let opening = ["${", "$", "{"].into_iter().find(|opening| text.starts_with(opening))?;
    let body = &text[opening.len()..];
    let name = &body[..body.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(body.len())];
    let closing = if opening == "$" { "" } else { "}" };
    let valid = name.starts_with(|c: char| !c.is_numeric()) && body[name.len()..].starts_with(closing);
    valid.then_some((name, opening.len() + name.len() + closing.len()))
}

/// Whether `name` fits `pattern`, in which `*` is any run of characters and `?` any one.
pub fn matches_pattern(pattern: &str, name: &str) -> bool {
    wildmatch::WildMatch::new(pattern).matches(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_have_three_spellings() {
        let variables = BTreeMap::from([("root".to_owned(), "/$data".to_owned())]);
        let expand = |path: &'static str| expand(path.into(), &variables, |path| path == "$odd.wav");
        assert_eq!(expand("$root/{root}/${root}x/$5{ }.wav").unwrap(), "/$data//$data//$datax/$5{ }.wav");
        assert_eq!(expand("$odd.wav").unwrap(), "$odd.wav");
        assert!(expand("{other}/a.wav").unwrap_err().to_string().contains("--var other="));
    }

    #[test]
    fn a_rebased_path_leads_back() {
        for (path, folder) in [("/a/b/c.wav", "/a/b"), ("/a/b/c.wav", "/a/d/e"), ("/c.wav", "/a")] {
            let way = relative(Path::new(path), Path::new(folder));
            assert_eq!(join(Path::new(folder), way.to_str().unwrap()), Path::new(path));
        }
    }
}
