//! Arrow's IPC streams and files, such as those of `save_to_disk`. Their values lie in them as they are.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use arrow_buffer::Buffer;
use arrow_ipc::convert::try_schema_from_flatbuffer_bytes;
use arrow_ipc::reader::{read_dictionary, read_record_batch};
use arrow_schema::{ArrowError, SchemaRef};
use bytes::Bytes;
use voxmill_base::{Error, Result, panics};
use voxmill_store::{Cell, Location, Sequence, offset_in};

use super::{Visit, found_clip};
use crate::formats::audio_columns::{Choice, ClipCells};

/// What a file has before its stream.
const FILE_MAGIC: &[u8] = b"ARROW1\0\0";
/// What a message has before its length.
const MARKER: [u8; 4] = [0xff; 4];

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::malformed(format!("unreadable Arrow: {cause}"))
        .with_remedy("copy it again, or write it without compression")
}

/// Runs a call into the Arrow library, which panics on some damage.
fn guarded<T>(call: impl FnOnce() -> Result<T, ArrowError>) -> Result<T> {
    panics::contain(call).ok_or_else(|| unreadable("damaged"))?.map_err(unreadable)
}

/// The length of the header that follows these 8 bytes; 0 at the stream's end.
fn header_len(prefix: &[u8]) -> Result<usize> {
    let len = prefix.strip_prefix(&MARKER).and_then(|len| len.try_into().ok());
    Ok(u32::from_le_bytes(len.ok_or_else(|| unreadable("a message is out of place"))?) as usize)
}

/// The header of the first message, which describes the columns.
pub fn read_schema(path: &Path) -> Result<Bytes> {
    let blob = Location::from(path).open()?;
    let start = if blob.head().starts_with(FILE_MAGIC) { FILE_MAGIC.len() as u64 } else { 0 };
    Ok(blob.get(start + 8, header_len(&blob.get(start, 8)?)?)?.into_owned().into())
}

pub fn parse_schema(header: &[u8]) -> Result<SchemaRef> {
    guarded(|| try_schema_from_flatbuffer_bytes(header)).map(Arc::new)
}

/// Reads the file, a batch at a time.
pub fn scan(path: &Arc<Path>, choice: &Choice, visit: Visit<'_>) -> Result<()> {
    let mut bytes = Sequence::of_file(path)?;
    let prefix =
        Some(bytes.take(8)?).filter(|prefix| prefix != FILE_MAGIC).map_or_else(|| bytes.take(8), Ok)?;
    let (schema, mut dictionaries) = (parse_schema(&bytes.take(header_len(&prefix)?)?)?, HashMap::new());
    while let len @ 1.. = header_len(&bytes.take(8)?)? {
        let header = bytes.take(len)?;
        let message = arrow_ipc::root_as_message(&header).map_err(unreadable)?;
        let (start, version) = (bytes.position(), message.version());
        let mut body = Buffer::from(bytes.take(message.bodyLength() as usize)?);
        // The library would copy arrays that are not aligned, and their addresses would then say nothing.
        if !body.as_ptr().addr().is_multiple_of(8) {
            body = Buffer::from_slice_ref(body.as_slice());
        }
        if let Some(dictionary) = message.header_as_dictionary_batch() {
            guarded(|| read_dictionary(&body, dictionary, &schema, &mut dictionaries, &version))?;
            continue;
        }
        let batch =
            message.header_as_record_batch().ok_or_else(|| unreadable("a message is of an unknown kind"))?;
        let batch =
            guarded(|| read_record_batch(&body, batch, Arc::clone(&schema), &dictionaries, None, &version))?;
        let clips_of = |name: &String| {
            let cells = ClipCells::new(&batch, name)?;
            let clip = |at| {
                let Some((value, bytes_per_sample)) = cells.value(at)? else { return Ok(None) };
                let offset = offset_in(&body, &value).ok_or_else(|| {
                    Error::unsupported(format!("the audio in {name:?} is in a dictionary"))
                        .with_remedy("cast it to binary")
                })?;
                let cell = Cell::plain(Arc::clone(path), start + offset as u64, &value);
                Ok(Some(found_clip(cell, value, bytes_per_sample)))
            };
            (0..batch.num_rows()).map(clip).collect()
        };
        visit(&batch, choice.recordings.iter().map(clips_of).collect::<Result<_>>()?)?;
    }
    Ok(())
}
