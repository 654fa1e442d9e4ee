//! Statistics as NumPy files (ESPnet, early PaddleSpeech) and as a Kaldi network (FunASR's `am.mvn`).

use std::io::{Cursor, Read};

use voxmill_base::{Error, Result};
use zip::ZipArchive;

use super::CmvnStats;
use crate::kaldi::{Matrix, Object};

pub const NPY_START: &[u8] = b"\x93NUMPY";
pub const ZIP_START: &[u8] = b"PK\x03\x04";

/// The statistics of one frame that has these means and standard deviations.
fn from_moments(means: Vec<f64>, deviations: &[f64]) -> CmvnStats {
    let square = |(index, deviation): (usize, &f64)| {
        deviation.powi(2) + means.get(index).map_or(0.0, |mean| mean.powi(2))
    };
    CmvnStats { squares: deviations.iter().enumerate().map(square).collect(), sums: means, frames: 1.0 }
}

/// The header and the values of a `.npy` file.
fn array(bytes: &[u8]) -> Result<(&str, Vec<f64>)> {
    fn convert<const N: usize>(data: &[u8], value: fn([u8; N]) -> f64) -> Vec<f64> {
        data.as_chunks().0.iter().copied().map(value).collect()
    }
    let parse = || {
        // NumPy writes later versions only for headers of over 64 KiB.
        let (len, rest) = bytes.strip_prefix(NPY_START)?.strip_prefix(&[1, 0])?.split_first_chunk()?;
        let (header, data) = rest.split_at_checked(u16::from_le_bytes(*len).into())?;
        let header =
            str::from_utf8(header).ok().filter(|header| header.contains("'fortran_order': False"))?;
        let values = match header.split_once("'descr': '")?.1.split_once('\'')?.0 {
            "<f8" => convert(data, f64::from_le_bytes),
            "<f4" => convert(data, |bytes| f32::from_le_bytes(bytes).into()),
            "<i8" => convert(data, |bytes| i64::from_le_bytes(bytes) as f64),
            "<i4" => convert(data, |bytes| i32::from_le_bytes(bytes).into()),
            _ => return None,
        };
        Some((header, values))
    };
    parse().ok_or_else(|| Error::unsupported("this is not a NumPy array of 32- or 64-bit numbers in C order"))
}

/// Kaldi's two rows, in a `.npy` file.
pub fn from_npy(bytes: &[u8]) -> Result<CmvnStats> {
    let (header, values) = array(bytes)?;
    let columns = values.len() / 2;
    if !header.contains(&format!("'shape': (2, {columns})")) {
        return Err(Error::malformed("CMVN statistics in one NumPy array have Kaldi's 2 rows"));
    }
    CmvnStats::from_object(Object::DoubleMatrix(Matrix::new(2, columns, values)?))
}

/// A `.npz` file with `count`, `sum` and `sum_square`, or with `mean` and `std`.
pub fn from_npz(bytes: &[u8]) -> Result<CmvnStats> {
    let unreadable = |error: &dyn std::fmt::Display| {
        Error::malformed(format!("this NumPy archive cannot be read ({error})"))
            .with_remedy("save it again with numpy.savez")
    };
    let mut zip = ZipArchive::new(Cursor::new(bytes)).map_err(|error| unreadable(&error))?;
    let mut member = |name: &str| -> Result<Option<Vec<f64>>> {
        let Some(index) = zip.index_for_name(&format!("{name}.npy")) else { return Ok(None) };
        let (file, mut contents) = (zip.by_index(index).map_err(|error| unreadable(&error))?, Vec::new());
        file.take(bytes.len() as u64).read_to_end(&mut contents).map_err(|error| unreadable(&error))?;
        array(&contents).map(|(_, values)| Some(values))
    };
    if let (Some(&[frames]), Some(sums), Some(squares)) =
        (member("count")?.as_deref(), member("sum")?, member("sum_square")?)
    {
        return Ok(CmvnStats { sums, squares, frames });
    }
    match member("mean")?.zip(member("std")?) {
        Some((means, deviations)) => Ok(from_moments(means, &deviations)),
        None => {
            Err(Error::unsupported("this archive has neither count, sum and sum_square, nor mean and std"))
        }
    }
}

/// A network in text form that adds minus the means, and then multiplies by one over the deviations.
pub fn from_network(text: &str) -> Result<CmvnStats> {
    let vector = |component: &str| {
        let (numbers, _) = text.split_once(component)?.1.split_once('[')?.1.split_once(']')?;
        numbers.split_whitespace().map(|number| number.parse().ok()).collect::<Option<Vec<f64>>>()
    };
    let (shifts, scales) = vector("<AddShift>")
        .zip(vector("<Rescale>"))
        .ok_or_else(|| Error::unsupported("this Kaldi network has no <AddShift> and <Rescale> vectors"))?;
    let deviations: Vec<f64> = scales.iter().map(|scale| scale.recip()).collect();
    Ok(from_moments(shifts.iter().map(|shift| -shift).collect(), &deviations))
}
