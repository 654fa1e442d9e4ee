//! Errors of stores, put in words of our own: theirs quote URLs, settings and the server's answer,
//! any of which may hold a credential.

use std::error::Error as _;
use std::io;

use object_store::Error as StoreError;
use voxmill_base::{Error, ErrorKind};

pub fn failure(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io(io::ErrorKind::Other), message)
}

/// The plain words that follow `marker` in the error's text.
fn words_after(error: &StoreError, marker: &str) -> Option<String> {
    let text = error.to_string();
    let rest = text.split_once(marker)?.1;
    rest.split(|c: char| !c.is_ascii_alphanumeric() && c != ' ').next().map(str::to_owned)
}

/// Such as `503 Service Unavailable`.
pub fn status(error: &StoreError) -> Option<String> {
    words_after(error, "status code: ")
}

/// The innermost cause, up to where it starts to quote anything.
fn cause(error: &StoreError) -> String {
    let innermost = std::iter::successors(error.source(), |&cause| cause.source()).last();
    let text = innermost.map_or_else(|| error.to_string(), ToString::to_string);
    text.split(['"', '\'', '`', '<', '{', '?', '/', '=']).next().unwrap_or_default().trim().to_owned()
}

pub fn misconfigured(error: &StoreError, settings: &str) -> Error {
    Error::usage(format!("the store cannot be set up: {}", cause(error)))
        .with_remedy(format!("check {settings}"))
}

pub fn explain(error: StoreError) -> Error {
    let code = words_after(&error, "<Code>").map_or(String::new(), |code| format!(" ({code})"));
    match (&error, status(&error)) {
        (StoreError::NotFound { .. }, _) => {
            Error::new(ErrorKind::Io(io::ErrorKind::NotFound), format!("no such object{code}"))
        }
        (StoreError::PermissionDenied { .. } | StoreError::Unauthenticated { .. }, _) => Error::new(
            ErrorKind::Io(io::ErrorKind::PermissionDenied),
            format!("the store refused access{code}"),
        )
        .with_remedy("check the credentials in the environment"),
        (_, Some(status)) => failure(format!("the store answered {status}{code}")),
        (_, None) => failure(format!("the request failed: {}", cause(&error)))
            .with_remedy("check the endpoint, the credentials and the network"),
    }
}
