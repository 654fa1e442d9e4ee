//! What a checkpoint records of a loader, so that it resumes only one that makes the same batches.
//!
//! The loader's own options stand at the top, with fingerprints in place of paths so that data can
//! move. Each named stream's identity is under `streams`. Those of the shorthand streams are at the
//! top too, where their options are.

use serde_json::{Map, Value, json};
use voxmill_base::Result;

use super::setup::{ALIGNMENTS, INPUTS, TOKENS};
use super::{Named, Speech};
use crate::run::changed_settings;
use crate::source::Source;
use crate::tokens::hex;
use crate::{Short, State};

const STREAMS: &str = "streams";

/// How a checkpoint names a source whose rows have this `fingerprint`.
fn describe(source: &Source, fingerprint: u64) -> String {
    format!("{} utterances, {:016x}", source.manifest.len(), source.labels.hash_normalization(fingerprint))
}

impl Speech {
    fn is_shorthand(&self, named: &Named) -> bool {
        self.options.is_shorthand() && [INPUTS, TOKENS, ALIGNMENTS].contains(&named.name.as_str())
    }

    /// Options that change no batch's rows are left out: a run that a bad file stopped must be able to
    /// go on with `on_error` changed.
    pub(super) fn identity(&self) -> Map<String, Value> {
        let (options, mut streams) = (&self.options, Map::new());
        let data = self.sources.iter().map(|source| describe(source, source.manifest.fingerprint()));
        let own = json!({
            "data": Vec::from_iter(data),
            "weights": options.weights,
            "balance": options.balance,
            "balance_power": (options.balance_power != 0.0).then_some(options.balance_power),
            "balanced_rows": self.balanced_rows.map(hex),
            "compressed_blocks": self.pools.map(hex),
            "drop_last": options.drop_last.then_some(true),
            "tokens": options.tokens,
            "max_duration": options.duration_budget(),
            "max_tokens": options.max_tokens,
            "max_utterances": options.row_budget(),
            "quadratic_duration": options.quadratic_duration,
            "shuffle": options.shuffle,
            "seed": options.seed,
            "crop": options.crop,
            "short": (options.short != Short::Keep).then_some(options.short),
            "speed": options.speed,
            "concatenate": options.concatenate,
        });
        let mut identity = crate::run::settings(&own, []);
        for named in &self.streams {
            if self.is_shorthand(named) {
                identity.extend(named.stream.identity());
            } else {
                streams.insert(named.name.clone(), named.stream.identity().into());
            }
        }
        identity.extend((!streams.is_empty()).then(|| (STREAMS.to_owned(), streams.into())));
        identity
    }

    pub(super) fn changes_since_identity(&self, state: &State) -> Result<Vec<String>> {
        let mut saved = state.settings.clone();
        let data = saved.get_mut("data").and_then(Value::as_array_mut).into_iter().flatten();
        for (data, source) in data.zip(&self.sources) {
            let now = describe(source, source.manifest.fingerprint());
            if state.version == 1
                && *data != now
                && (source.manifest.earlier_fingerprints())
                    .chain(std::iter::once_with(|| source.manifest.fingerprint_when_read_whole()).flatten())
                    .any(|earlier| *data == describe(source, earlier))
            {
                *data = now.into();
            }
        }
        for named in &self.streams {
            let own = match self.is_shorthand(named) {
                true => Some(&mut saved),
                false => {
                    saved.get_mut(STREAMS).and_then(|streams| streams.get_mut(&named.name)?.as_object_mut())
                }
            };
            own.map_or(Ok(()), |own| named.stream.migrate(own))?;
        }
        let changes = changed_settings(&saved, &self.identity()).into_iter();
        // A state has one entry for these two options.
        let name = if self.options.batch_size.is_some() { "batch_size was" } else { "max_utterances was" };
        Ok(changes.map(|change| change.replace("max_utterances was", name)).collect())
    }
}
