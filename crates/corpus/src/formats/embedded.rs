//! Rows that hold their audio, as Hugging Face's do.

use std::borrow::Cow;

use voxmill_audio::{AudioInfo, OVERRUN_TOLERANCE};
use voxmill_base::{Result, Samples};

use crate::fields::{Role, RowMaker, VOXMILL};
use crate::table::{ClipHeader, Embedded};
use crate::tally::Tally;
use crate::{Row, Value};

/// The note on bytes that are not the row's audio.
pub const BINARY_LEFT_OUT: &str = "binary values left out, in the columns";
const STARTS: [Role; 2] = [Role::Start, Role::Offset];
const ENDS: [Role; 2] = [Role::Stop, Role::End];

/// The row of `fields` whose recording is `clip`. `name` names that, if no field does.
pub fn row<'a>(
    maker: RowMaker<'_>,
    fields: Vec<(Option<Role>, Cow<'a, str>, Value<'a>)>,
    clip: Embedded,
    name: impl FnOnce() -> String,
    tally: &mut Tally,
) -> Result<Row<'a>> {
    let has = |roles: &[Role]| fields.iter().any(|(role, ..)| role.is_some_and(|role| roles.contains(&role)));
    let is_chosen = std::ptr::eq(maker.dialect, &VOXMILL)
        || ["offset", "start"].iter().any(|field| maker.options.columns.contains_key(*field));
    let mut row = maker.row(fields.iter().cloned())?;
    if has(&STARTS) && !is_chosen && is_cut_already(&clip, &row, has(&ENDS)) {
        let name = row.id.as_deref().or(row.audio.as_deref()).unwrap_or("unnamed");
        tally.count("clips that are cut already, so that their start and end are only kept as fields", name);
        let is_bound = |role: &Role| STARTS.contains(role) || ENDS.contains(role);
        let unbound =
            |(role, name, value): (Option<Role>, _, _)| (role.filter(|role| !is_bound(role)), name, value);
        row = maker.row(fields.into_iter().map(unbound))?;
    }
    row.audio.get_or_insert_with(|| name().into());
    Ok(Row { embedded: Some(clip), ..row })
}

/// The header of `clip`, if it has one. No file is read.
pub fn header(clip: &Embedded) -> Option<ClipHeader> {
    if clip.cell().is_some() {
        return clip.header();
    }
    let AudioInfo { sample_rate, sndfile_rate, channels, num_samples, .. } =
        voxmill_audio::probe(&clip.location("clip")).ok()?;
    Some(ClipHeader { sample_rate, sndfile_rate, channels, num_samples: num_samples.0 })
}

/// Whether `clip` is the `segment` itself, whose times are then those in the recording that it came
/// from, as in MLS, AMI and GigaSpeech: it is as long as the segment, which does not fit in it.
fn is_cut_already(clip: &Embedded, segment: &Row<'_>, has_end: bool) -> bool {
    let Some(info) = header(clip) else { return false };
    let seconds =
        |samples: Option<u64>| samples.map(|samples| Samples(samples).to_seconds(info.sample_rate).0);
    let start = segment.offset.or(seconds(segment.start)).unwrap_or(0.0);
    let Some(len) = segment.duration.or(seconds(segment.num_samples)) else { return false };
    let whole = Samples(info.num_samples).to_seconds(info.sample_rate).0;
    // A recording's first clip fits in itself, and is treated like the others.
    (whole - len).abs() <= OVERRUN_TOLERANCE.0
        && if start == 0.0 { has_end } else { start + len > whole + 0.001 }
}
