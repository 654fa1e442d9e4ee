//! Numbers, as reports spell them.

/// `1,234,567`.
pub(super) fn grouped(number: usize) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

/// `1 error`, `1,200 errors`.
pub(super) fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// In hours, minutes or seconds, whichever reads best.
pub(super) fn duration(hours: f64) -> String {
    match hours * 60.0 {
        60_000.0.. => format!("{} h", grouped(hours.round() as usize)),
        60.0.. => format!("{hours:.1} h"),
        minutes @ 1.0.. => format!("{minutes:.1} min"),
        minutes => format!("{:.1} s", minutes * 60.0),
    }
}

/// With at most two decimals, and fewer as it grows.
pub(super) fn brief(value: f64) -> String {
    let scale = match value {
        100.0.. => 1.0,
        10.0.. => 10.0,
        _ => 100.0,
    };
    ((value * scale).round() / scale).to_string()
}
