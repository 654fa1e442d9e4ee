//! The elements that a Matroska file is made of (RFC 8794).

use crate::pcm::integer;

/// The most bytes in an element's id and size.
pub(super) const MAX_HEADER_BYTES: u64 = 12;

/// Takes an integer whose leading zeros tell its width, and returns its value and its bits.
pub(super) fn take_number(bytes: &mut &[u8]) -> Option<(u64, u32)> {
    let width = bytes.first().filter(|&&byte| byte != 0)?.leading_zeros() + 1;
    let bits = 7 * width;
    Some((integer(bytes.split_off(..width as usize)?, true) & ((1 << bits) - 1), bits))
}

/// Takes an element's id and size. A live recording leaves the size of some unknown.
pub(super) fn take_header(bytes: &mut &[u8]) -> Option<(u64, Option<u64>)> {
    let (id, id_bits) = take_number(bytes)?;
    let (size, size_bits) = take_number(bytes)?;
    Some((id | 1 << id_bits, Some(size).filter(|&size| size != (1 << size_bits) - 1)))
}

/// The bodies of the elements with this id that lie directly in `bytes`.
pub(super) fn children(mut bytes: &[u8], id: u64) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        loop {
            let (found, size) = take_header(&mut bytes)?;
            let body = bytes.split_off(..size? as usize)?;
            if found == id {
                return Some(body);
            }
        }
    })
}

pub(super) fn child(bytes: &[u8], id: u64) -> Option<&[u8]> {
    children(bytes, id).next()
}

pub(super) fn unsigned(bytes: &[u8], id: u64) -> Option<u64> {
    child(bytes, id).map(|body| integer(body, true))
}

pub(super) fn float(bytes: &[u8], id: u64) -> Option<f64> {
    let body = child(bytes, id)?;
    let bits = integer(body, true);
    Some(if body.len() == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) })
}
