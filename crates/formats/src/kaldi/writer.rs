//! Writes a table: entries are encoded into [`Records`], on any thread, then appended.

use std::io::Write;

use voxmill_base::atomic::AtomicFile;
use voxmill_base::{Error, Result, ResultExt, text_file};

use super::object::{size_field, write_counted_ints};
use super::specifier::{Sink, Specifier};
use super::{Compression, Object, text};

/// Fails if a table could not hold this key.
pub fn check_key(key: &str) -> Result<()> {
    if key.is_empty() || key.contains(|character| character <= ' ' || text_file::is_whitespace(character)) {
        let message = format!("{key:?} cannot be a Kaldi key: it is empty or holds whitespace");
        return Err(Error::unsupported(message).with_remedy("rename it"));
    }
    Ok(())
}

/// Encoded entries, for [`TableWriter::append`].
#[derive(Clone, Debug, Default)]
pub struct Records {
    text: bool,
    compression: Option<Compression>,
    bytes: Vec<u8>,
    /// Where each entry starts, and where its object does.
    starts: Vec<(usize, usize)>,
}

impl Records {
    /// Makes [`Records::push`] compress `f32` matrices, in binary tables.
    #[must_use]
    pub fn compressed(self, compression: Option<Compression>) -> Self {
        Self { compression, ..self }
    }

    /// The entries, as an archive holds them.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Removes the entries, and keeps their memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.starts.clear();
    }

    fn push_key(&mut self, key: &str) -> Result<()> {
        check_key(key)?;
        let start = self.bytes.len();
        self.bytes.extend_from_slice(key.as_bytes());
        self.bytes.push(b' ');
        self.starts.push((start, self.bytes.len()));
        Ok(())
    }

    /// Adds an entry.
    pub fn push(&mut self, key: &str, object: &Object) -> Result<()> {
        self.push_key(key)?;
        match (object, self.compression) {
            _ if self.text => {
                text::write(object, &mut self.bytes);
                Ok(())
            }
            (Object::Matrix(matrix), Some(method)) if !matrix.values().is_empty() => {
                method.write(matrix, &mut self.bytes)
            }
            _ => object.write_binary(&mut self.bytes),
        }
        .for_utterance(key)
    }

    /// Adds a count, such as a number of frames.
    pub fn push_count(&mut self, key: &str, count: usize) -> Result<()> {
        if self.text {
            return self.push(key, &Object::Ints(vec![size_field(count)?]));
        }
        self.push_key(key)?;
        write_counted_ints(count, &[], &mut self.bytes)
    }

    /// Adds a vector of integer pairs, such as phones with their lengths.
    pub fn push_pairs(&mut self, key: &str, pairs: &[[i32; 2]]) -> Result<()> {
        self.push_key(key)?;
        if !self.text {
            return write_counted_ints(pairs.len(), pairs.as_flattened(), &mut self.bytes);
        }
        for (index, pair) in pairs.iter().enumerate() {
            self.bytes.extend_from_slice(if index > 0 { b"; " } else { b"" });
            pair.iter().for_each(|&value| text::write_int(value, &mut self.bytes));
        }
        self.bytes.push(b'\n');
        Ok(())
    }
}

/// A table being written. Its files appear at [`TableWriter::finish`], or not at all.
pub struct TableWriter {
    ark: Sink,
    /// With the archive's name as its lines give it.
    scp: Option<(Sink, String)>,
    blank: Records,
    offset: u64,
    count: u64,
}

impl TableWriter {
    /// Opens `ark:FILE`, `ark,t:FILE`, `ark,scp:FILE,FILE` or a bare file name. See [`Sink`].
    pub fn create(specifier: &str) -> Result<Self> {
        let parsed = Specifier::parse(specifier)?;
        match (parsed.ark, parsed.scp, parsed.target.split_once(',')) {
            (true, false, _) => Self::with_files(parsed.target, None, parsed.text),
            (true, true, Some((ark, scp))) if ark != scp => Self::with_files(ark, Some(scp), parsed.text),
            _ => Err(Error::usage(format!("{specifier:?} does not name an archive and its scp file"))
                .with_remedy("write ark,scp:FILE.ark,FILE.scp")),
        }
    }

    /// Opens an archive and, if named, the scp file that lists it.
    pub fn with_files(ark: &str, scp: Option<&str>, text: bool) -> Result<Self> {
        let sink = Sink::create(ark)?;
        if scp.is_some() && (sink.seekable_file().is_none() || ark.contains(['\n', '\r'])) {
            return Err(Error::usage(format!("an scp file cannot point into {ark:?}"))
                .with_remedy("write the archive to a plain file"));
        }
        let scp = scp.map(Sink::create).transpose()?.map(|scp| (scp, ark.to_owned()));
        Ok(Self { ark: sink, scp, blank: Records { text, ..Records::default() }, offset: 0, count: 0 })
    }

    /// No entries yet, in this table's form.
    pub fn records(&self) -> Records {
        self.blank.clone()
    }

    /// Adds one entry, uncompressed.
    pub fn write(&mut self, key: &str, object: &Object) -> Result<()> {
        let mut records = self.records();
        records.push(key, object)?;
        self.append(&records)
    }

    /// Adds encoded entries.
    pub fn append(&mut self, records: &Records) -> Result<()> {
        if let Some((scp, ark)) = &mut self.scp {
            let mut lines = Vec::new();
            for &(start, object) in &records.starts {
                lines.extend_from_slice(&records.bytes[start..object]);
                writeln!(lines, "{ark}:{}", self.offset + object as u64)?;
            }
            scp.write(&lines)?;
        }
        self.offset += records.bytes.len() as u64;
        self.count += records.starts.len() as u64;
        self.ark.write(&records.bytes)
    }

    /// Puts the files in place, whatever is there, and returns the number of entries.
    pub fn finish(self) -> Result<u64> {
        let (files, count) = self.close()?;
        files.into_iter().try_for_each(AtomicFile::commit_unsynced).map(|()| count)
    }

    /// Returns the whole files, for the caller to put in place, and the number of entries.
    pub fn close(self) -> Result<(Vec<AtomicFile>, u64)> {
        let mut files = Vec::from_iter(self.ark.close()?);
        if let Some((scp, _)) = self.scp {
            files.extend(scp.close()?);
        }
        Ok((files, self.count))
    }
}
