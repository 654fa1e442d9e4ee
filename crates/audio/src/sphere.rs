//! The header of NIST SPHERE files.

use std::sync::Arc;

use voxmill_base::{Error, Result, option};
use voxmill_store::Blob;

use crate::AudioInfo;
use crate::info::{cut_short, damaged, unsupported};
use crate::pcm::{self, Coding, Kind};
use crate::stream::Opened;

const MAX_HEADER_BYTES: usize = 1 << 20;

pub(crate) fn open(blob: &Arc<Blob>) -> Result<Opened> {
    let bad =
        |what: &str| damaged(format!("the SPHERE header is truncated or damaged: it has no valid {what}"));
    let size = String::from_utf8_lossy(&blob.get(8, 8)?).trim().parse::<usize>().ok();
    let size = size.filter(|&size| size <= MAX_HEADER_BYTES).ok_or_else(|| bad("size"))?;
    let header = blob.get(0, size)?;
    let header = String::from_utf8_lossy(&header);
    let (fields, _) = header.split_once("end_head").ok_or_else(|| bad("end"))?;
    // A field is a line: name, type, value.
    let text = |name: &str| {
        let mut lines = fields.lines().map(str::split_whitespace);
        lines.find_map(|mut words| (words.next() == Some(name)).then(|| words.nth(1)).flatten())
    };
    let number = |name: &str, default: Option<u64>| match text(name) {
        Some(value) => {
            value.parse::<f64>().ok().filter(|n| *n >= 0.0).map(|n| n as u64).ok_or_else(|| bad(name))
        }
        None => default.ok_or_else(|| bad(name)),
    };

    let byte_order = text("sample_byte_format").unwrap_or("01");
    let kind = match text("sample_coding").unwrap_or("pcm") {
        coding if coding.contains("shorten") || byte_order.contains("shortpack") => {
            return Err(Error::unsupported("SPHERE with Shorten compression is not supported").with_remedy(
                format!(
                    "convert it with sph2pipe or ffmpeg, or name that command in wav.scp and pass {}",
                    option("allow_commands").set(true)
                ),
            ));
        }
        "pcm" if byte_order == "mu-law" => Kind::MuLaw,
        "pcm" => Kind::Signed,
        "ulaw" | "mu-law" => Kind::MuLaw,
        "alaw" => Kind::ALaw,
        other => return Err(unsupported(format!("SPHERE coding {other:?}"))),
    };
    let width = number("sample_n_bytes", Some(if kind == Kind::Signed { 2 } else { 1 }))?;
    let big_endian = match byte_order {
        "10" | "210" | "3210" => true,
        _ if width == 1 || "0123".starts_with(byte_order) => false,
        other => return Err(unsupported(format!("SPHERE byte order {other:?}"))),
    };
    let coding = Coding::new(kind, width, big_endian)?;
    let mut info =
        AudioInfo::new(coding.name(), number("sample_rate", None)?, number("channel_count", Some(1))?, 0)?;
    let present = blob.size()?.saturating_sub(size as u64) / (width * u64::from(info.channels));
    info.num_samples.0 = match number("sample_count", Some(0))? {
        0 => present,
        expected if expected > present => return Err(cut_short(expected, present)),
        expected => expected,
    };
    Ok(pcm::open(blob, size as u64, coding, info))
}
