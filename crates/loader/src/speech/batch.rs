//! Puts inputs, labels and fields together, leaving out the utterances that failed.

use serde_json::{Map, Value};
use voxmill_base::{Context, Error, ErrorKind, Ragged, Result};
use voxmill_dsp::{Extractor, OptionChange};
use voxmill_labels::LabelEncoder;

use super::inputs::{Filled, Scratch};
use super::{OnError, Speech};
use crate::plan::{Draws, Item, Purpose};
use crate::run::{changed_settings, timed};
use crate::{Batcher, Buffer, Padded, Skip, Stats};

/// Utterances, padded to one length. It has none if a rank had nothing left, or all were skipped.
#[derive(Debug)]
pub struct Batch {
    /// Each utterance's id.
    pub ids: Vec<String>,
    /// Each transcript, after the dataset's normalisation.
    pub texts: Vec<Option<String>>,
    /// Which of the loader's sources each is from.
    pub sources: Vec<i64>,
    /// Features or samples.
    pub inputs: Buffer,
    /// `[utterance, frame, value]` or `[utterance, sample]`.
    pub input_shape: Vec<usize>,
    /// Each utterance's frames or samples.
    pub input_lengths: Vec<i64>,
    /// The transcripts' ids, if there is a tokenizer.
    pub tokens: Option<Padded>,
    /// The tokens after a start symbol, and before an end symbol, if asked for.
    pub tokens_bos_eos: Option<(Padded, Padded)>,
    /// A label for each frame, if asked for.
    pub alignments: Option<Padded>,
    /// The fields that were asked for, each with a value or null for every utterance.
    pub fields: Vec<(String, Vec<Value>)>,
}

impl Speech {
    fn alignment(&self, id: &str, filled: Filled) -> Result<&[i32]> {
        let Some(alignments) = &self.alignments else { return Ok(&[]) };
        let labels = alignments.labels.get(id).ok_or_else(|| {
            Error::lookup("has no alignment")
                .with_remedy("leave it out with `voxmill filter`, or pass --on-error skip")
        })?;
        if labels.len() != filled.len {
            return Err(Error::malformed(format!(
                "has {} frames, but its alignment has {}",
                filled.len,
                labels.len()
            ))
            .with_remedy("align with the same frame shift and edges as these features"));
        }
        Ok(labels)
    }

    /// Closes the gaps that skipped or shorter utterances left, and writes the padding.
    fn pack(&self, buffer: &mut Buffer, stride: usize, kept: &[(usize, Filled)]) -> Vec<usize> {
        let (dim, padding) = (self.dim.unwrap_or(1), self.extractor.as_ref().map_or(0.0, Extractor::padding));
        let longest = kept.iter().map(|(_, filled)| filled.written).max().unwrap_or(0);
        for (row, &(index, filled)) in kept.iter().enumerate() {
            let (from, to, len) = (index * stride, row * longest * dim, filled.written * dim);
            if from != to {
                buffer.copy_within(from..from + len, to);
            }
            buffer[to + len..to + longest * dim].fill(padding);
        }
        buffer.truncate(kept.len() * longest * dim);
        [kept.len(), longest].into_iter().chain(self.dim).collect()
    }
}

impl Batcher for Speech {
    type Batch = Batch;
    type Worker = (Scratch, Option<LabelEncoder>);

    fn worker(&self) -> Result<Self::Worker> {
        Ok((self.scratch()?, self.labels().encoder()))
    }

    fn make(
        &self,
        (scratch, encoder): &mut Self::Worker,
        items: &[Item],
        draws: &Draws,
        stats: &mut Stats,
    ) -> Result<Batch> {
        let (mut inputs, stride, filled) = self.fill(scratch, items, draws, &mut stats.seconds)?;
        let place = |index: usize| (&self.sources[items[index].source as usize], items[index].row as usize);
        let (mut kept, mut tokens, mut alignments) = (Vec::new(), Ragged::default(), Ragged::default());
        let mut ids = Vec::new();
        for (index, filled) in filled.into_iter().enumerate() {
            let (source, row) = place(index);
            let labelled = filled.and_then(|filled| {
                ids.clear();
                if let Some(encoder) = encoder {
                    let (text, rng) = (source.transcript(row)?, draws.of(items[index], Purpose::Sampling));
                    let unknown =
                        timed(&mut stats.seconds.tokens, || encoder.encode(&text, Some(rng), &mut ids))?;
                    stats.unknown_tokens += unknown as u64;
                }
                Ok((filled, self.alignment(source.manifest.id(row), filled)?))
            });
            match labelled.map_err(|error| source.manifest.locate(row, error)) {
                Ok((filled, alignment)) => {
                    kept.push((index, filled));
                    tokens.push(ids.iter().copied());
                    alignments.push(alignment.iter().copied());
                }
                // A mistake in the set-up or in a hook is not this utterance's fault.
                Err(error) if self.options.on_error == OnError::Raise || error.kind() == ErrorKind::Usage => {
                    return Err(error);
                }
                Err(error) => stats.skipped.push(Skip::from(&error)),
            }
        }
        let input_shape = timed(&mut stats.seconds.features, || self.pack(&mut inputs, stride, &kept));
        stats.utterances = kept.len() as u64;
        stats.audio_seconds = kept.iter().map(|(_, filled)| filled.seconds).sum();
        stats.positions = (
            kept.iter().map(|(_, filled)| filled.len as u64).sum(),
            (input_shape[0] * input_shape[1]) as u64,
        );

        let places = || kept.iter().map(|&(index, _)| place(index));
        let field = |name: &String| {
            let values =
                places().map(|(source, row)| source.manifest.field(row, name).map_or(Value::Null, to_json));
            (name.clone(), values.collect())
        };
        Ok(Batch {
            ids: places().map(|(source, row)| source.manifest.id(row).to_owned()).collect(),
            texts: places().map(|(source, row)| source.text(row).map(String::from)).collect(),
            sources: kept.iter().map(|&(index, _)| items[index].source.into()).collect(),
            inputs,
            input_shape,
            input_lengths: kept.iter().map(|(_, filled)| filled.len as i64).collect(),
            tokens: encoder.is_some().then(|| Padded::new(&tokens)),
            tokens_bos_eos: self.bos_eos.map(|symbols| Padded::shifted(&tokens, symbols)),
            alignments: self.alignments.is_some().then(|| Padded::new(&alignments)),
            fields: self.options.fields.iter().map(field).collect(),
        })
    }

    fn settings(&self) -> Map<String, Value> {
        self.describe()
    }

    fn changes_since(&self, saved: &Map<String, Value>) -> Result<Vec<String>> {
        let (mut saved, mut now) = (saved.clone(), self.settings());
        // Masks do not decide what is left of an epoch, so an option that a state predates is free.
        if let (Some(Value::Object(saved)), Some(Value::Object(now))) =
            (saved.get("spec_augment_options"), now.get_mut("spec_augment_options"))
        {
            now.retain(|name, _| saved.contains_key(name));
        }
        let saved_features = saved.shift_remove("feature_options");
        now.shift_remove("feature_options");
        let mut changes = changed_settings(&saved, &now);
        if let Some((extractor, saved)) = self.extractor.as_ref().zip(saved_features) {
            for OptionChange { name, saved, now } in extractor.options().changes_since(&saved)? {
                changes.push(format!("feature_options.{name} was {saved} and is {now}"));
            }
        }
        Ok(changes)
    }

    fn count_tokens(&self, context: &Context) -> Result<()> {
        self.sources.iter().try_for_each(|source| source.count_tokens(context))
    }
}

fn to_json(value: voxmill_corpus::Value<'_>) -> Value {
    match value {
        voxmill_corpus::Value::Text(text) => text.into(),
        voxmill_corpus::Value::Json(json) => serde_json::from_str(&json).unwrap_or_else(|_| json.into()),
    }
}
