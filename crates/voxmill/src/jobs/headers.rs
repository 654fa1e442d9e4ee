//! Probes some rows of a manifest, and remembers which they were.

use voxmill_base::{Context, Result};
use voxmill_corpus::{Fault, Manifest, Probe};

/// The rows whose headers agree with them.
pub(super) struct Headers {
    /// Those rows, probed.
    pub manifest: Manifest,
    /// Where each is in the manifest that they came from.
    pub rows: Vec<u32>,
}

impl Headers {
    /// Also returns each other row with its fault.
    pub fn read(
        whole: &Manifest,
        mut rows: Vec<u32>,
        which: Probe,
        context: &Context,
    ) -> Result<(Self, Vec<(u32, Fault)>)> {
        let (manifest, faults) = whole.select(rows.clone()).probe_with_faults(which, context)?;
        let (mut faults, mut left_out) = (faults.into_iter().peekable(), Vec::new());
        // Faults come in the order of the rows, and ids are unique.
        rows.retain(|&row| {
            let fault = faults.next_if(|fault| fault.error.utterance() == Some(whole.id(row as usize)));
            fault.map(|fault| left_out.push((row, fault))).is_none()
        });
        Ok((Self { manifest, rows }, left_out))
    }
}
