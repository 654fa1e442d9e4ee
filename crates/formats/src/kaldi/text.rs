//! The text form of objects.

use std::io::Write;

use voxmill_base::{Error, Result};

use super::{Matrix, Object};

/// Kaldi's streams print seven significant digits.
const DIGITS: i32 = 7;

fn fields(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|field| !field.is_empty())
}

fn number<T: std::str::FromStr>(field: &[u8], what: &str) -> Result<T> {
    str::from_utf8(field).ok().and_then(|field| field.parse().ok()).ok_or_else(|| {
        Error::malformed(format!("\"{}\" is not {what}", field[..field.len().min(40)].escape_ascii()))
    })
}

pub(super) fn parse_ints(text: &[u8]) -> Result<Vec<i32>> {
    let mut values = Vec::with_capacity(text.len() / 3);
    let mut rest = text.trim_ascii_start();
    while !rest.is_empty() {
        // Nearly every field is a few digits and a space, and nine digits cannot overflow.
        let (mut value, mut len) = (0, 0);
        while let Some(digit @ 0..=9) = rest.get(len).filter(|_| len < 9).map(|byte| byte.wrapping_sub(b'0'))
        {
            (value, len) = (value * 10 + i32::from(digit), len + 1);
        }
        if rest.get(len).is_some_and(|byte| !byte.is_ascii_whitespace()) {
            len = rest.iter().position(u8::is_ascii_whitespace).unwrap_or(rest.len());
            value = number(&rest[..len], "a 32-bit integer")?;
        }
        values.push(value);
        rest = rest[len..].trim_ascii_start();
    }
    Ok(values)
}

pub(super) fn parse(text: &[u8]) -> Result<Object> {
    let inside = text.trim_ascii_start().strip_prefix(b"[").and_then(|rest| rest.strip_suffix(b"]"));
    let Some(inside) = inside else { return parse_ints(text).map(Object::Ints) };
    let ends_row = |byte: &u8| matches!(byte, b'\n' | b'\r' | b';');
    let (mut values, mut rows, mut columns) = (Vec::new(), 0, 0);
    for row in inside.split(ends_row) {
        let before = values.len();
        for field in fields(row) {
            values.push(number(field, "a number")?);
        }
        match values.len() - before {
            0 => {}
            len if rows == 0 || len == columns => (rows, columns) = (rows + 1, len),
            len => {
                return Err(Error::malformed(format!("row {} has {len} values, not {columns}", rows + 1)));
            }
        }
    }
    Ok(if inside.iter().any(ends_row) {
        Object::Matrix(Matrix::new(rows, columns, values)?)
    } else {
        Object::Vector(values)
    })
}

pub(super) fn write_int(value: i32, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
    out.push(b' ');
}

/// The significant digits of a finite, positive `value` as an integer, and its decimal exponent.
fn significand(value: f64) -> (u32, i32) {
    const POWERS: [f64; 11] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10];
    // An f32 times a power of ten up to 1e10 is exact in an f64, so this rounds only once.
    if f64::from(value as f32) == value
        && value < 9_999_999.0
        && let Some(shift) = POWERS.iter().position(|power| value * power >= 1e6)
        && let digits @ ..10_000_000 = (value * POWERS[shift]).round_ties_even() as u32
    {
        return (digits, DIGITS - 1 - shift as i32);
    }
    let text = format!("{value:.6e}").replace('.', "");
    let (digits, exponent) = text.split_once('e').expect("the format has an exponent");
    (digits.parse().expect("seven digits"), exponent.parse().expect("an exponent"))
}

/// As C's `%.7g`.
fn write_float(value: f64, out: &mut Vec<u8>) {
    if value.is_sign_negative() {
        out.push(b'-');
    }
    if value == 0.0 || !value.is_finite() {
        return out.extend(value.abs().to_string().to_lowercase().bytes());
    }
    let (digits, exponent) = significand(value.abs());
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(digits);
    let plain = (-4..DIGITS).contains(&exponent);
    let (whole, fraction) = digits.split_at(if plain { (exponent + 1).max(0) as usize } else { 1 });
    let fraction = fraction.trim_end_matches('0');
    out.extend_from_slice(whole.as_bytes());
    if whole.is_empty() {
        out.extend_from_slice(&b"0.000"[..(1 - exponent) as usize]);
    } else if !fraction.is_empty() {
        out.push(b'.');
    }
    out.extend_from_slice(fraction.as_bytes());
    if !plain {
        write!(out, "e{exponent:+03}").expect("a Vec takes any bytes");
    }
}

fn write_rows<'a, T: Copy + Into<f64> + 'a>(
    rows: impl Iterator<Item = &'a [T]>,
    lead: &str,
    out: &mut Vec<u8>,
) {
    out.extend(b" [");
    for row in rows {
        out.extend(lead.bytes());
        for &value in row {
            write_float(value.into(), out);
            out.push(b' ');
        }
    }
    out.extend(if out.ends_with(b"[") { &b" ]"[..] } else { b"]" });
}

pub(super) fn write(object: &Object, out: &mut Vec<u8>) {
    match object {
        Object::Ints(values) => values.iter().for_each(|&value| write_int(value, out)),
        Object::Vector(values) => write_rows([&values[..]].into_iter(), " ", out),
        Object::DoubleVector(values) => write_rows([&values[..]].into_iter(), " ", out),
        Object::Matrix(matrix) => write_rows(matrix.rows(), "\n  ", out),
        Object::DoubleMatrix(matrix) => write_rows(matrix.rows(), "\n  ", out),
    }
    out.push(b'\n');
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(value: f64) -> String {
        let mut out = Vec::new();
        write_float(value, &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn floats_are_printed_as_c_prints_them() {
        let values = [0.0, -1.5, 100.0, 0.000_123_456_789, 1e-5, 9_999_999.5, 1_234_567.0, -f64::INFINITY];
        let expected = ["0", "-1.5", "100", "0.0001234568", "1e-05", "1e+07", "1234567", "-inf"];
        assert_eq!(values.map(shown), expected);
    }

    #[test]
    fn the_short_cut_rounds_as_the_standard_library_does() {
        for bits in (1e-5_f32.to_bits()..1e8_f32.to_bits()).step_by(9973) {
            let value = f64::from(f32::from_bits(bits));
            assert_eq!(shown(value).parse::<f64>(), format!("{value:.6e}").parse());
        }
    }

    #[test]
    fn integers_take_signs_and_refuse_overflow() {
        assert_eq!(parse_ints(b" 7\t-3 2147483647\r").unwrap(), [7, -3, i32::MAX]);
        assert!(parse_ints(b"2147483648").is_err() && parse_ints(b"1.5").is_err());
    }
}
