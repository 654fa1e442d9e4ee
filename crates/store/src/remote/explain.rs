//! Sorts the errors of stores by what can be done about them, and puts them in words of our own:
//! theirs quote URLs, settings and the server's answer, any of which may hold a credential.

use std::error::Error as StdError;
use std::{io, iter};

use http::StatusCode;
use object_store::Error as StoreError;
use object_store::client::{HttpError, HttpErrorKind};
use voxmill_base::{Error, ErrorKind};

use super::attempt::Seen;

/// What a failed attempt calls for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// Nothing: the store has given its answer.
    Final,
    /// Another attempt, later.
    Transient,
    /// Other credentials.
    Refused,
    /// Newer credentials.
    Expired,
    /// Other settings, unless these have worked before.
    Setup,
}

/// A failure of the store or of the way to it, which is no reason to skip what was being read.
pub fn failure(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io(io::ErrorKind::Other), message).never_skipped()
}

/// The error of an answer whose body is not all there.
pub fn broke_off() -> StoreError {
    let source = HttpError::new(HttpErrorKind::Interrupted, io::Error::other("the answer broke off"));
    StoreError::Generic { store: "HTTP", source: source.into() }
}

/// Such as `NoSuchKey`.
fn error_code(error: &StoreError) -> Option<String> {
    let text = error.to_string();
    text.split_once("<Code>")?.1.split(|c: char| !c.is_ascii_alphanumeric()).next().map(str::to_owned)
}

fn causes(error: &StoreError) -> impl Iterator<Item = &(dyn StdError + 'static)> {
    iter::successors(error.source(), |&cause| cause.source())
}

/// The innermost cause, up to where it starts to quote anything.
fn cause(error: &StoreError) -> String {
    let text = causes(error).last().map_or_else(|| error.to_string(), ToString::to_string);
    text.split(['"', '\'', '`', '<', '{', '?', '/', '=']).next().unwrap_or_default().trim().to_owned()
}

pub fn misconfigured(error: &StoreError, settings: &str) -> Error {
    Error::usage(format!("the store cannot be set up: {}", cause(error)))
        .with_remedy(format!("check {settings}"))
}

/// `error` is `None` for an attempt that stalled.
pub fn explain(error: Option<&StoreError>, seen: &Seen) -> (Class, Error) {
    if let Some(refusal) = &seen.refusal {
        // The token may have been replaced since it was read.
        let class = if seen.status == Some(StatusCode::UNAUTHORIZED) { Class::Refused } else { Class::Final };
        return (class, refusal.clone());
    }
    if seen.asks_for_credentials && seen.status.is_none() {
        let error = failure("no credentials are set, and no metadata service answers")
            .with_remedy("set the provider's variables; for a public S3 bucket, AWS_SKIP_SIGNATURE=true");
        return (Class::Setup, error);
    }
    let Some(error) = error else {
        let seconds = seen.alive.elapsed().as_secs();
        return (Class::Transient, failure(format!("the store sent nothing for {seconds} s")));
    };
    let code = error_code(error).unwrap_or_default();
    let in_brackets = if code.is_empty() { String::new() } else { format!(" ({code})") };
    let refusal = |message: &str| {
        Error::new(ErrorKind::Io(io::ErrorKind::PermissionDenied), format!("{message}{in_brackets}"))
            .never_skipped()
    };
    if matches!(error, StoreError::NotFound { .. }) || seen.status == Some(StatusCode::GONE) {
        let error =
            Error::new(ErrorKind::Io(io::ErrorKind::NotFound), format!("no such object{in_brackets}"));
        return (Class::Final, if code == "NoSuchBucket" { error.never_skipped() } else { error });
    }
    // S3 may also report an error in the body of a 200.
    let Some(status) = seen.status.filter(|status| !status.is_success() || !code.is_empty()) else {
        return explain_unanswered(error);
    };
    let answered = || failure(format!("the store answered {status}{in_brackets}"));
    match (status.as_u16(), &*code) {
        (_, "ExpiredToken" | "TokenRefreshRequired") => {
            (Class::Expired, refusal("the credentials have expired").with_remedy("renew them"))
        }
        (401 | 403, _) | (_, "InvalidToken") => {
            (Class::Refused, refusal("the store refused access").with_remedy("check the credentials"))
        }
        (501 | 505, _) => (Class::Final, answered()),
        (408 | 429 | 500.., _) | (_, "RequestTimeout" | "InternalError" | "SlowDown") => {
            (Class::Transient, answered())
        }
        // An answer to HEAD has no body to say that the credentials have expired.
        (400, "") => (Class::Refused, answered().with_remedy("check the credentials and the region")),
        _ => (Class::Final, answered()),
    }
}

/// For a failure that no status accounts for.
fn explain_unanswered(error: &StoreError) -> (Class, Error) {
    if let StoreError::NotSupported { .. } = error {
        let error = failure("the server does not answer range requests")
            .with_remedy("serve the files with one that does, such as nginx");
        return (Class::Final, error);
    }
    let cause = cause(error);
    // The TLS and HTTP libraries give these no type that can be reached from here.
    let is_setup = ["certificate", "corrupt message", "URL scheme"].iter().any(|words| cause.contains(words));
    let class = match causes(error).any(|cause| cause.is::<HttpError>()) {
        true if is_setup => Class::Setup,
        true => Class::Transient,
        false => Class::Final,
    };
    let error = failure(format!("the request failed: {cause}"));
    (class, error.with_remedy("check the endpoint, the credentials and the network"))
}
