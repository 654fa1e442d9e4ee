//! Fixes the checksums of a mutated file, so that the mutation reaches what is behind them.

use symphonia::core::checksum::{Crc8Ccitt, Crc16Ansi, Crc32};
use symphonia::core::io::Monitor;

fn over<M: Monitor>(mut monitor: M, bytes: &[u8]) -> M {
    monitor.process_buf_bytes(bytes);
    monitor
}

pub fn crc8(bytes: &[u8]) -> u8 {
    over(Crc8Ccitt::new(0), bytes).crc()
}

pub fn crc16(bytes: &[u8]) -> [u8; 2] {
    over(Crc16Ansi::new(0), bytes).crc().to_be_bytes()
}

/// Takes every sync code with the first one's rate and depth for the start of a frame.
pub fn flac(input: &[u8]) -> Vec<u8> {
    let mut file = input.to_vec();
    let shape = |at: usize| match input[at..] {
        [0xff, 0xf8 | 0xf9, sizes, layout, _, ..] => Some((sizes & 15, layout & 15)),
        _ => None,
    };
    let first = (42..input.len()).find_map(shape);
    let starts = (42..input.len()).filter(|&at| first.is_some() && shape(at) == first);
    let bounds: Vec<usize> = starts.chain([input.len()]).collect();
    for ends in bounds.windows(2) {
        let (sizes, lead) = (input[ends[0] + 2], input[ends[0] + 4]);
        let extra =
            |code: u8, one: u8, two: &[u8]| usize::from(code == one) + 2 * usize::from(two.contains(&code));
        let header = 4
            + lead.leading_ones().max(1) as usize
            + extra(sizes >> 4, 6, &[7])
            + extra(sizes & 15, 12, &[13, 14]);
        if let Some((frame, crc)) =
            file[ends[0]..ends[1]].split_last_chunk_mut().filter(|(frame, _)| frame.len() > header)
        {
            frame[header] = crc8(&frame[..header]);
            *crc = crc16(frame);
        }
    }
    file
}

pub fn ogg(input: &[u8]) -> Vec<u8> {
    let mut file = input.to_vec();
    for start in (0..input.len()).rev().filter(|&at| input[at..].starts_with(b"OggS")) {
        let size = |page: &[u8]| {
            let lengths = page.get(27..27 + usize::from(*page.get(26)?))?;
            Some(27 + lengths.iter().map(|&len| 1 + usize::from(len)).sum::<usize>())
        };
        if let Some(page) = size(&file[start..]).and_then(|size| file.get_mut(start..start + size)) {
            page[22..26].fill(0);
            let crc = over(Crc32::new(0), page).crc();
            page[22..26].copy_from_slice(&crc.to_le_bytes());
        }
    }
    file
}

pub fn tar(input: &[u8]) -> Vec<u8> {
    let mut file = input.to_vec();
    for header in file.as_chunks_mut::<512>().0.iter_mut().filter(|block| block[257..].starts_with(b"ustar"))
    {
        header[148..156].fill(b' ');
        let sum: u32 = header.iter().map(|&byte| u32::from(byte)).sum();
        header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
    file
}
