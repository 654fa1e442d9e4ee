//! The one error type: where, what, and the way out.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

/// The result of anything in voxmill that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in the terms a caller would branch on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The data breaks the rules of its format, or contradicts itself.
    Malformed,
    /// Audio holds NaN or infinity.
    NotFinite,
    /// The data is valid, but of a kind that voxmill does not handle.
    Unsupported,
    /// The data is past a documented limit.
    Limit,
    /// A symbol, id, column or variable is not in the table where it was looked up.
    Lookup,
    /// The caller's options or arguments are wrong.
    Usage,
    /// The operating system, or a remote store, refused.
    Io(io::ErrorKind),
    /// The job was cancelled through its [`Context`](crate::Context).
    Cancelled,
}

/// A failure with its place. Each layer adds what it knows; the innermost value of a field wins.
///
/// It displays as `train.jsonl:12: utterance "a": a.flac: message; remedy`.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    remedy: Option<String>,
    path: Option<PathBuf>,
    line: Option<u64>,
    utterance: Option<String>,
    /// The manifest and line that name the utterance, when the fault is in another file.
    listed_in: Option<(PathBuf, u64)>,
    never_skipped: bool,
}

impl Error {
    /// An error of any kind. `message` starts in lower case and has no final full stop.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.to_string(),
            remedy: None,
            path: None,
            line: None,
            utterance: None,
            listed_in: None,
            never_skipped: false,
        }))
    }

    /// An [`ErrorKind::Malformed`].
    pub fn malformed(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Malformed, message)
    }

    /// An [`ErrorKind::Unsupported`].
    pub fn unsupported(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// An [`ErrorKind::Limit`].
    pub fn limit(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Limit, message)
    }

    /// An [`ErrorKind::Lookup`].
    pub fn lookup(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Lookup, message)
    }

    /// An [`ErrorKind::Usage`].
    pub fn usage(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    /// The refusal to replace something that is there.
    pub fn occupied(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Io(io::ErrorKind::AlreadyExists), message)
    }

    /// Says what the user can do about it.
    #[must_use]
    pub fn with_remedy(mut self, remedy: impl fmt::Display) -> Self {
        self.0.remedy.get_or_insert_with(|| remedy.to_string());
        self
    }

    /// Names the file at fault. A URL loses its password and its query.
    #[must_use]
    pub fn in_file(mut self, path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        self.0
            .path
            .get_or_insert_with(|| crate::url::without_secrets(path).map_or(path.into(), PathBuf::from));
        self
    }

    /// Names the line at fault, counted from 1.
    #[must_use]
    pub fn at_line(mut self, line: u64) -> Self {
        self.0.line.get_or_insert(line);
        self
    }

    /// Names the utterance at fault.
    #[must_use]
    pub fn for_utterance(mut self, id: &str) -> Self {
        self.0.utterance.get_or_insert_with(|| id.to_owned());
        self
    }

    /// Names the line of a manifest that led to the file at fault.
    #[must_use]
    pub fn listed_in(mut self, manifest: impl AsRef<Path>, line: u64) -> Self {
        self.0.listed_in.get_or_insert_with(|| (manifest.as_ref().to_owned(), line));
        self
    }

    /// Marks a failure that says nothing about the data being read, such as a store's outage.
    #[must_use]
    pub fn never_skipped(mut self) -> Self {
        self.0.never_skipped = true;
        self
    }

    /// Whether the utterance that failed may be left out, or reported as faulty. If not, it might
    /// well be read another time, and the job must stop.
    pub fn is_skippable(&self) -> bool {
        use io::ErrorKind::{HostUnreachable, NetworkDown, NetworkUnreachable, NotConnected, TimedOut};
        let is_lost_mount = matches!(
            self.kind(),
            ErrorKind::Io(HostUnreachable | NetworkDown | NetworkUnreachable | NotConnected | TimedOut)
        );
        !(self.0.never_skipped || is_lost_mount || self.kind() == ErrorKind::Cancelled)
    }

    /// The class of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What happened, without place or remedy.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The way out, if one is known.
    pub fn remedy(&self) -> Option<&str> {
        self.0.remedy.as_deref()
    }

    /// The file at fault.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// The line at fault, counted from 1.
    pub fn line(&self) -> Option<u64> {
        self.0.line
    }

    /// The id of the utterance at fault.
    pub fn utterance(&self) -> Option<&str> {
        self.0.utterance.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::printable(&self.0.to_string()))
    }
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((manifest, line)) = &self.listed_in {
            write!(f, "{}:{line}: ", manifest.display())?;
        }
        match (&self.path, self.line) {
            (Some(path), Some(line)) => write!(f, "{}:{line}: ", path.display())?,
            (None, Some(line)) => write!(f, "line {line}: ")?,
            (_, None) => {}
        }
        if let Some(id) = &self.utterance {
            write!(f, "utterance {id:?}: ")?;
        }
        if let (Some(path), None) = (&self.path, self.line) {
            write!(f, "{}: ", path.display())?;
        }
        f.write_str(&self.message)?;
        self.remedy.iter().try_for_each(|remedy| write!(f, "; {remedy}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    /// An `Error` that travelled through a `Read` or `Write` comes back as it was.
    fn from(error: io::Error) -> Self {
        error.downcast::<Self>().unwrap_or_else(|error| match error.kind() {
            kind @ io::ErrorKind::NotFound => Self::new(ErrorKind::Io(kind), "no such file or folder"),
            io::ErrorKind::UnexpectedEof => Self::malformed("the file is cut short"),
            io::ErrorKind::InvalidData => Self::malformed(error),
            kind => Self::new(ErrorKind::Io(kind), error),
        })
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// Adds a place to the error of a `Result`.
pub trait ResultExt<T> {
    /// See [`Error::in_file`].
    fn in_file(self, path: impl AsRef<Path>) -> Result<T>;
    /// See [`Error::at_line`].
    fn at_line(self, line: u64) -> Result<T>;
    /// See [`Error::for_utterance`].
    fn for_utterance(self, id: &str) -> Result<T>;
}

impl<T, E: Into<Error>> ResultExt<T> for Result<T, E> {
    fn in_file(self, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| error.into().in_file(path))
    }

    fn at_line(self, line: u64) -> Result<T> {
        self.map_err(|error| error.into().at_line(line))
    }

    fn for_utterance(self, id: &str) -> Result<T> {
        self.map_err(|error| error.into().for_utterance(id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_read_from_the_outside_in() {
        let error = Error::malformed("ends early").with_remedy("fetch it again").for_utterance("u");
        assert_eq!(
            error.clone().in_file("a.flac").in_file("outer").listed_in("m.jsonl", 3).to_string(),
            "m.jsonl:3: utterance \"u\": a.flac: ends early; fetch it again"
        );
        assert_eq!(
            error.in_file("m.jsonl").at_line(3).to_string(),
            "m.jsonl:3: utterance \"u\": ends early; fetch it again"
        );
    }

    #[test]
    fn survives_a_trip_through_io() {
        let back = Error::from(io::Error::from(Error::limit("too big").at_line(2)));
        assert_eq!((back.kind(), back.line()), (ErrorKind::Limit, Some(2)));
    }
}
