//! For jobs that read rows in a random order of their own, which compressed blocks do not allow.

use std::io::{BufWriter, Write};
use std::sync::Arc;

use foldhash::HashSet;
use voxmill_base::{Context, Error, Result};
use voxmill_dataset::cache::map_file;
use voxmill_store::{BLOCK_CACHE_BYTES, Block};

use crate::Manifest;
use crate::table::{Embedded, Table};

fn spill_error(error: std::io::Error) -> Error {
    Error::from(error)
        .with_remedy("set TMPDIR to a directory with room for the audio")
        .in_file(std::env::temp_dir())
}

impl Manifest {
    /// The same rows, each of which is cheap to read by itself. If their audio is in more compressed
    /// [blocks](Block) than stay in memory, it is [unpacked](Manifest::unpacked).
    pub fn with_random_access(&self, context: &Context) -> Result<Self> {
        let blocks: HashSet<_> = self.clips_in_blocks().into_iter().map(|(block, ..)| block).collect();
        let fits = blocks.iter().map(|block| block.unpacked_len).sum::<u64>() <= BLOCK_CACHE_BYTES;
        if fits { Ok(self.clone()) } else { self.unpacked(context) }
    }

    /// Each row whose own audio is in a block, with the block and the recording.
    fn clips_in_blocks(&self) -> Vec<(Block<'_>, usize, &Embedded)> {
        let rows = 0..if self.table.embedded.is_empty() { 0 } else { self.len() };
        let in_block = |row| {
            let recording = self.table.embedded(self.at(row))?;
            Some((recording.cell()?.block()?, row, recording))
        };
        rows.filter_map(in_block).collect()
    }

    /// The same rows, with the audio that is in compressed blocks copied to a nameless temporary file.
    pub fn unpacked(&self, context: &Context) -> Result<Self> {
        let mut clips = self.clips_in_blocks();
        if clips.is_empty() {
            return Ok(self.clone());
        }
        clips.sort_by_key(|(block, ..)| (block.path, block.offset));
        context.begin("unpacking", Some(clips.len() as u64));
        let (mut file, mut lens) = (BufWriter::new(tempfile::tempfile().map_err(spill_error)?), Vec::new());
        for (_, row, recording) in clips {
            let bytes = recording.read().map_err(|error| self.locate(row, error))?;
            file.write_all(&bytes).map_err(spill_error)?;
            lens.push((self.at(row), bytes.len()));
            context.advance(1)?;
        }
        let mut all = file.flush().and_then(|()| map_file(file.get_ref())).map_err(spill_error)?;
        let mut table = Table::clone(&self.table);
        lens.into_iter().for_each(|(at, len)| table.embedded.0[at] = Embedded::of_bytes(all.split_to(len)));
        Ok(Self { table: Arc::new(table), ..self.clone() })
    }
}
