//! What a loader will use of its sources, which is known before they are read.

use voxmill_corpus::{MAIN_ROLE, Needed};

use super::{Hooks, LoaderOptions};
use crate::StreamOptions;

impl LoaderOptions {
    /// For [`ReadOptions::needed`](voxmill_corpus::ReadOptions::needed), so that the shards of other
    /// splits and the audio in other columns are never read.
    pub fn needed(&self, hooks: &Hooks) -> Needed {
        // The loader reports a mistake in its options.
        let Ok(streams) = self.wanted_streams(hooks, None) else { return Needed::default() };
        let (mut splits, mut fields) = (Some(self.split.clone()), self.fields.clone());
        fields.retain(|field| field != MAIN_ROLE);
        fields.extend(self.model.as_ref().map(|_| MAIN_ROLE.into()));
        for stream in streams {
            match stream.options {
                StreamOptions::Audio(audio) => fields.push(audio.field),
                StreamOptions::Values(values) => fields.push(values.field),
                // Its classes are those of every split.
                StreamOptions::Class(class) if class.classes.is_none() => splits = None,
                _ => {}
            }
        }
        Needed { splits, fields: hooks.own_streams.is_empty().then_some(fields) }
    }
}
