//! Sizes as people type them.

use voxmill_base::{Error, Result};

/// The bytes in `1000000`, `500MB`, `1.5G` or `2 GiB`. `K`, `M`, `G` and `T` are powers of 1,000,
/// and with an `i` of 1,024.
pub fn parse_size(text: &str) -> Result<u64> {
    let lower = text.trim().to_lowercase();
    let unit = lower.strip_suffix('b').unwrap_or(&lower);
    let (unit, base) = unit.strip_suffix('i').map_or((unit, 1000_f64), |unit| (unit, 1024.0));
    let scaled =
        (1..).zip(['k', 'm', 'g', 't']).find_map(|(power, end)| Some((unit.strip_suffix(end)?, power)));
    let (number, power) = scaled.unwrap_or((unit, 0));
    let bytes = number.trim().parse::<f64>().ok().map(|number| (number * base.powi(power)).round());
    bytes.filter(|bytes| (1.0..1e19).contains(bytes)).map(|bytes| bytes as u64).ok_or_else(|| {
        Error::usage(format!("{text:?} is not a size")).with_remedy("write it as 500000, 500MB or 2GiB")
    })
}
