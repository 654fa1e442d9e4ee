//! `torch.save` files, and Kaldi's tables and models.

use std::io::{Cursor, Write};

use voxmill_base::Result;
use voxmill_formats::cmvn::CmvnStats;
use voxmill_formats::kaldi::{Position, TableReader, TransitionModel};
use voxmill_formats::torch;
use voxmill_lang::Fsa;
use zip::write::SimpleFileOptions;

use crate::scratch::{self, files, folder};

/// A zip as it is, or the members to make one of, with valid checksums.
pub fn pt(input: &[u8]) -> Result<()> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in files(input, &["data.pkl", "data/0", "data/1", "data/2", "byteorder"]) {
        if zip.start_file(format!("archive/{name}"), SimpleFileOptions::default()).is_ok() {
            zip.write_all(contents)?;
        }
    }
    let zipped = zip.finish().unwrap().into_inner();
    let value = torch::from_bytes(if input.starts_with(b"PK") { input } else { &zipped })?;
    let saved = torch::to_bytes(&value)?;
    assert!(torch::to_bytes(&torch::from_bytes(&saved)?)? == saved, "saving changes the value");
    torch::to_bytes(&Fsa::from_value(value)?.invert().arc_sort().to_value()).map(drop)
}

pub fn ark(input: &[u8]) -> Result<()> {
    let path = scratch::write(folder().join("input.ark"), input);
    if let Ok(stats) = CmvnStats::read(&path) {
        stats.to_object();
    }
    let mut reader = TableReader::archives(vec![path]);
    while let Some(chunk) = reader.next_chunk()? {
        chunk.for_each(|_, raw| {
            drop((raw.ints(), raw.matrix()));
            raw.decode().map(drop)
        })?;
    }
    Ok(())
}

/// What follows the key on a line of `wav.scp` or `feats.scp`, then the archive. The command is
/// only parsed, and the position is read from that archive whatever it names.
pub fn scp(input: &[u8]) -> Result<()> {
    let (line, archive) = input.split_at(input.iter().position(|&byte| byte == b'\n').unwrap_or(input.len()));
    let line = String::from_utf8_lossy(line);
    voxmill_audio::command_input(&line);
    let named = Position::parse(&line)?;
    let path = scratch::write(folder().join("input.ark"), archive.get(1..).unwrap_or_default());
    let position = Position { path, ..named };
    let (shape, _) = (position.shape(), position.read());
    assert_eq!(position.read_matrix()?.shape(), shape.unwrap());
    Ok(())
}

pub fn transitions(input: &[u8]) -> Result<()> {
    let model = TransitionModel::read(scratch::write(folder().join("final.mdl"), input))?;
    let ids = model.num_transition_ids() as i32;
    let alignment: Vec<i32> =
        input.iter().rev().take(200).map(|&byte| 1 + i32::from(byte) % ids.max(1)).collect();
    assert!(model.to_pdfs(alignment.clone())?.iter().all(|&pdf| (pdf as usize) < model.num_pdfs()));
    assert_eq!(model.to_phones(alignment.clone(), true)?.len(), alignment.len());
    Ok(())
}
