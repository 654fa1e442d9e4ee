//! What can be wrong with a row, for callers that want every fault and not only the first.

use serde::Serialize;
use voxmill_base::Error;

/// The cause of a [`RowFault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    /// A line or record that cannot be read, or that voxmill cannot represent.
    BadRow,
    /// An id that an earlier row has.
    DuplicateId,
    /// A transcript or segment whose audio is not there.
    MissingAudio,
    /// Audio whose header cannot be read.
    UnreadableAudio,
    /// A length, rate or channel that the audio does not have.
    WrongLength,
}

/// A row that was left out, and why.
#[derive(Clone, Debug)]
pub struct RowFault {
    /// The cause.
    pub kind: FaultKind,
    /// The place, the message and the remedy.
    pub error: Error,
}
