//! Statistics for cepstral mean and variance normalisation, in Kaldi's form and in the
//! `mean_std.json` of PaddleSpeech and WeNet. ESPnet's and FunASR's are read too.

mod foreign;

use std::fs;
use std::io::BufRead;
use std::path::Path;

use serde::{Deserialize, Serialize};
use voxmill_base::{Error, Result, ResultExt, atomic, simd, text_file};

use crate::kaldi::{Matrix, Object, Position, TableReader, open_input};

/// Sums over frames, per feature dimension.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CmvnStats {
    #[serde(rename = "mean_stat")]
    sums: Vec<f64>,
    #[serde(rename = "var_stat")]
    squares: Vec<f64>,
    #[serde(rename = "frame_num", serialize_with = "as_count")]
    frames: f64,
}

fn as_count<S: serde::Serializer>(frames: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(frames.round() as u64)
}

impl CmvnStats {
    /// No frames yet.
    pub fn new(dimension: usize) -> Self {
        Self { sums: vec![0.0; dimension], squares: vec![0.0; dimension], frames: 0.0 }
    }

    /// Reads `mean_std.json`, one Kaldi matrix (binary or text), or an ark or scp file of them,
    /// which are added up; or ESPnet's `feats_stats.npz`, or FunASR's `am.mvn`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let start = open_input(path)?.fill_buf().in_file(path)?.to_vec();
        let first = start.iter().copied().find(|byte| byte.is_ascii() && !byte.is_ascii_whitespace());
        let is_network = [&b"<Nnet>"[..], b"<AddShift>", b"<Splice>"]
            .iter()
            .any(|tag| start.trim_ascii().starts_with(tag));
        let stats = match first {
            _ if start.starts_with(foreign::ZIP_START) => foreign::from_npz(&fs::read(path).in_file(path)?),
            _ if start.starts_with(foreign::NPY_START) => foreign::from_npy(&fs::read(path).in_file(path)?),
            _ if is_network => foreign::from_network(&text_file::read(path, None)?),
            Some(b'{') => serde_json::from_str(&text_file::read(path, None)?).map_err(Error::malformed),
            Some(0 | b'[') => Self::from_object(
                Position { path: path.into(), offset: 0, rows: None, columns: None }.read()?,
            ),
            _ => TableReader::open(&path.to_string_lossy())?.try_fold(Self::default(), |mut total, entry| {
                total.merge(&Self::from_object(entry?.1)?).map(|()| total)
            }),
        };
        let stats = stats.in_file(path)?;
        let finite = stats.sums.iter().chain(&stats.squares).all(|value| value.is_finite());
        if !finite || stats.sums.len() != stats.squares.len() || !(1.0..f64::MAX).contains(&stats.frames) {
            let message =
                "the statistics need a finite sum and sum of squares per dimension, over some frames";
            return Err(Error::malformed(message).with_remedy("compute them again").in_file(path));
        }
        Ok(stats)
    }

    /// From Kaldi's two rows: the sums then the count, and the sums of squares then 0.
    pub fn from_object(object: Object) -> Result<Self> {
        let matrix = match object {
            Object::DoubleMatrix(matrix) => matrix,
            Object::Matrix(matrix) => matrix.map(f64::from),
            other => return Err(other.is_not("CMVN statistics")),
        };
        match matrix.rows().take(3).collect::<Vec<_>>()[..] {
            [[sums @ .., frames], [squares @ .., _]] => {
                Ok(Self { sums: sums.to_vec(), squares: squares.to_vec(), frames: *frames })
            }
            _ => Err(Error::malformed(format!("CMVN statistics have 2 rows, not {}", matrix.shape().0))),
        }
    }

    /// Kaldi's form; see [`CmvnStats::from_object`].
    pub fn to_object(&self) -> Object {
        let values = [&self.sums[..], &[self.frames], &self.squares, &[0.0]].concat();
        Object::DoubleMatrix(Matrix::new(2, self.dimension() + 1, values).expect("both rows are as long"))
    }

    /// Writes one binary Kaldi matrix, as `compute-cmvn-stats` does for a whole table.
    pub fn write_kaldi(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut bytes = Vec::new();
        self.to_object().write_binary(&mut bytes)?;
        atomic::write(path, bytes)
    }

    /// Writes a `mean_std.json`.
    pub fn write_json(&self, path: impl AsRef<Path>) -> Result<()> {
        atomic::write(path, serde_json::to_vec(self).map_err(Error::unsupported)?)
    }

    /// The number of values in a frame.
    pub fn dimension(&self) -> usize {
        self.sums.len()
    }

    /// How many frames were added.
    pub fn frames(&self) -> u64 {
        self.frames.round() as u64
    }

    /// Adds `[frame][dimension]` features.
    pub fn add(&mut self, features: &[f32]) -> Result<()> {
        fearless_simd::dispatch!(simd::level()?, _simd => self.accumulate(features));
        Ok(())
    }

    #[inline(always)]
    fn accumulate(&mut self, features: &[f32]) {
        for frame in features.chunks_exact(self.dimension().max(1)) {
            for ((sum, square), &value) in self.sums.iter_mut().zip(&mut self.squares).zip(frame) {
                *sum += f64::from(value);
                *square += f64::from(value) * f64::from(value);
            }
            self.frames += 1.0;
        }
    }

    /// Adds other statistics. The default has no dimension, and goes with any.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        if self.sums.is_empty() {
            *self = Self::new(other.dimension());
        }
        if other.dimension() != self.dimension() && !other.sums.is_empty() {
            let message =
                format!("statistics of {} and {} dimensions are mixed", self.dimension(), other.dimension());
            return Err(Error::malformed(message));
        }
        let own = self.sums.iter_mut().chain(&mut self.squares);
        own.zip(other.sums.iter().chain(&other.squares)).for_each(|(total, part)| *total += part);
        self.frames += other.frames;
        Ok(())
    }

    /// Per dimension the sum and the sum of squares, and the number of frames.
    pub fn sums(&self) -> (&[f64], &[f64], f64) {
        (&self.sums, &self.squares, self.frames)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_gives_the_same_sums() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        let mut stats = CmvnStats::new(2);
        stats.add(&[1.0, 10.0, 5.0, 11.0]).unwrap();
        assert_eq!(stats.sums(), (&[6.0, 21.0][..], &[26.0, 221.0][..], 2.0));
        stats.write_json(path("json")).unwrap();
        stats.write_kaldi(path("binary")).unwrap();
        std::fs::write(path("text"), " [\n 6 21 2\n 26 221 0 ]\n").unwrap();
        std::fs::write(path("table"), "a [\n 1 10 1\n 1 100 0 ]\nb [\n 5 11 1\n 25 121 0 ]\n").unwrap();
        for name in ["json", "binary", "text", "table"] {
            assert_eq!(CmvnStats::read(path(name)).unwrap(), stats, "{name}");
        }
    }
}
