//! Probes some rows of a manifest, and remembers which they were.

use voxmill_audio::AudioInfo;
use voxmill_base::{Context, Result};
use voxmill_corpus::{Fault, Manifest, Probe};

/// The rows whose headers agree with them.
pub(super) struct Headers {
    /// Those rows, probed.
    pub manifest: Manifest,
    /// Where each is in the manifest that they came from.
    pub rows: Vec<u32>,
    /// The channels in the recording of each; zero if its header was not read.
    pub channels: Vec<u16>,
}

impl Headers {
    /// Also returns each other row with its fault.
    pub fn read(
        whole: &Manifest,
        rows: Vec<u32>,
        which: Probe,
        context: &Context,
    ) -> Result<(Self, Vec<(u32, Fault)>)> {
        let (selected, mut channels) = (whole.select(rows.clone()), vec![0; rows.len()]);
        let on_header = |index: usize, info: AudioInfo| channels[index] = info.channels;
        let (manifest, faults) = selected.probe_with_headers(which, context, on_header)?;
        let (mut faults, mut left_out) = (faults.into_iter().peekable(), Vec::new());
        // Faults come in the order of the rows, and ids are unique.
        let is_kept = |&(row, _): &(u32, u16)| {
            let fault = faults.next_if(|fault| fault.error.utterance() == Some(whole.id(row as usize)));
            fault.map(|fault| left_out.push((row, fault))).is_none()
        };
        let (rows, channels) = rows.into_iter().zip(channels).filter(is_kept).unzip();
        Ok((Self { manifest, rows, channels }, left_out))
    }
}
