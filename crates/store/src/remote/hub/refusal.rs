//! Puts the Hub's refusals in words. Nothing that it sent is quoted.

use std::io::ErrorKind::{NotFound, PermissionDenied};

use http::StatusCode;
use voxmill_base::{Error, ErrorKind};

use super::settings::HubSettings;
use crate::remote::explain::failure;

/// The error for an answer about a repository of `kind`, with `code` in its header `X-Error-Code`.
pub fn refusal(settings: &HubSettings, kind: &str, status: StatusCode, code: &str) -> Error {
    let error = |cause, message: String| Error::new(ErrorKind::Io(cause), message).never_skipped();
    let log_in = match settings.authorization {
        Some(_) => "check that the token (HF_TOKEN, or from `hf auth login`) is valid and may read it",
        None => "set HF_TOKEN or run `hf auth login`",
    };
    match (status.as_u16(), code) {
        (_, "GatedRepo") => error(PermissionDenied, format!("this {kind} is gated"))
            .with_remedy(format!("accept its terms on its page on the Hub, and {log_in}")),
        (_, "RevisionNotFound") => error(NotFound, format!("the {kind} has no such revision"))
            .with_remedy("give a branch, a tag or a commit after the @"),
        (_, "EgressLimitReached") => failure("the Hub's limit on downloaded bytes has been reached"),
        // The Hub does not tell a private repository from one that does not exist.
        (401 | 403 | 404, _) => {
            let no_folder = if kind == "model" { "there is no such folder, and " } else { "" };
            error(NotFound, format!("{no_folder}the Hub shows no {kind} of this name"))
                .with_remedy(format!("check the spelling; if the {kind} is private, {log_in}"))
        }
        (200..=399, _) => not_a_hub(),
        _ => failure(format!("the Hub answered {status}")),
    }
}

pub fn not_a_hub() -> Error {
    failure("the answer is not one that the Hub gives").with_remedy("check HF_ENDPOINT and any proxy")
}

/// For what would have to be asked for.
pub fn offline() -> Error {
    failure("this is not in the Hub's cache, and HF_HUB_OFFLINE is set")
        .with_remedy("run once without HF_HUB_OFFLINE")
}
