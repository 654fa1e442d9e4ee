//! Probes some rows of a manifest, and remembers which they were.

use voxmill_audio::AudioInfo;
use voxmill_base::{Context, Result};
use voxmill_corpus::{Extent, Manifest, Probe, RowFault};

/// How many rows a note names.
const EXAMPLES: usize = 10;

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
    ) -> Result<(Self, Vec<(u32, RowFault)>)> {
        let (selected, mut channels) = (whole.select(rows.clone()), vec![0; rows.len()]);
        let mut partly_read = Vec::new();
        let on_header = |index: usize, info: AudioInfo| {
            channels[index] = info.channels;
            let lasts = info.duration().0;
            // A length with no start means the file's first part, but is as often out of date.
            if let Some(used) = selected.seconds(index).filter(|used| *used < 0.9 * lasts - 0.1)
                && selected.row(index).extent == Extent::Prefix
            {
                partly_read.push((index, used, lasts));
            }
        };
        let (manifest, faults) = selected.probe_with_headers(which, context, on_header)?;
        note_partly_read(&selected, &partly_read, context);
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

/// Each of `rows` comes with its own seconds, and those of its file.
fn note_partly_read(manifest: &Manifest, rows: &[(usize, f64, f64)], context: &Context) {
    if rows.is_empty() {
        return;
    }
    let spell =
        |&(row, used, lasts): &(usize, f64, f64)| format!("{} ({used:.2} of {lasts:.2} s)", manifest.id(row));
    let examples: Vec<String> = rows.iter().take(EXAMPLES).map(spell).collect();
    context.note(format!(
        "utterances that leave much of their file unread ({}): {}{}; correct the length or, if the first \
         part is meant, give an offset of 0",
        rows.len(),
        examples.join(", "),
        if rows.len() > EXAMPLES { ", ..." } else { "" },
    ));
}
