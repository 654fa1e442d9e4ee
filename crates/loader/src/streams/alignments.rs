//! A label for each frame of the inputs, from a Kaldi table.

use std::collections::HashMap;

use serde_json::{Map, Value};
use voxmill_base::{Context, Error, Result, option};
use voxmill_corpus::Axes;
use voxmill_formats::kaldi::read_alignments;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Output, Stream};
use crate::tokens::hex;
use crate::{Example, Layout};

pub struct Alignments {
    labels: HashMap<String, Vec<i32>>,
    fingerprint: u64,
}

impl Alignments {
    pub fn read(table: &str, context: &Context) -> Result<Self> {
        let labels = read_alignments(table, context)?;
        let hashes = labels
            .iter()
            .map(|(id, ids)| xxh3_64_with_seed(bytemuck::cast_slice(ids), xxh3_64(id.as_bytes())));
        // A sum, so that the table's order does not count.
        Ok(Self { fingerprint: hashes.fold(0, u64::wrapping_add), labels })
    }
}

impl Stream for Alignments {
    fn layouts(&self) -> Vec<Layout> {
        vec![Layout::integers(Axes::List)]
    }

    fn write(&self, example: &Example<'_>, _: &mut [f32], out: &mut Output<'_>) -> Result<()> {
        let labels = self.labels.get(example.id()).ok_or_else(|| {
            Error::lookup("has no alignment").with_remedy(format!(
                "leave it out with `voxmill filter`, or pass {}",
                option("on_error").set("skip")
            ))
        })?;
        if labels.len() != out.first_len {
            let error = Error::malformed(format!(
                "has {} frames, but its alignment has {}",
                out.first_len,
                labels.len()
            ));
            return Err(error.with_remedy("align with the same frame shift and edges as these features"));
        }
        out.slots[0]
            .integers(labels.len())?
            .iter_mut()
            .zip(labels)
            .for_each(|(to, &label)| *to = label.into());
        Ok(())
    }

    fn identity(&self) -> Map<String, Value> {
        Map::from_iter([("alignments".into(), hex(self.fingerprint))])
    }
}
