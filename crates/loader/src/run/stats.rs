//! What a loader has delivered, and where its time went.

use std::time::Instant;

use schemars::JsonSchema;
use serde::Serialize;
use voxmill_base::Error;

/// Totals over the batches that have been consumed.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Stats {
    /// Batches, empty ones included.
    pub batches: u64,
    /// Utterances, or lines of text.
    pub utterances: u64,
    /// Utterances or lines that `drop_last` left out of the epochs that have ended, on all ranks together.
    pub dropped: u64,
    /// Audio read, before any change of speed.
    pub audio_seconds: f64,
    /// The share of the inputs that was padding.
    pub padding: f64,
    /// The share of the consumer's time within epochs that it spent
    /// waiting. Near 0, the loader keeps up with the model.
    pub waiting: f64,
    /// Time by stage.
    pub seconds: Stages,
    /// Tokens that are `<unk>`, and words that the lexicon lacks.
    pub unknown_tokens: u64,
    /// The utterances that were skipped.
    pub skipped: Vec<Skip>,
    /// Input positions that hold data, and all input positions.
    #[serde(skip)]
    pub(crate) positions: (u64, u64),
}

/// Seconds by stage. Those of workers are summed over the threads.
#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub struct Stages {
    /// Planning epochs.
    pub plan: f64,
    /// Workers: fetching bytes.
    pub read: f64,
    /// Workers: decoding audio.
    pub decode: f64,
    /// Workers: changing rate and speed.
    pub resample: f64,
    /// Workers: the other augmentation, and normalisation.
    pub augment: f64,
    /// Workers: computing features, and filling the batch.
    pub features: f64,
    /// Workers: encoding text.
    pub tokens: f64,
    /// The consumer, waiting for a batch that was not ready.
    pub wait: f64,
    /// The consumer, between getting a batch and asking for the next.
    pub consume: f64,
}

/// An utterance left out of its batch.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Skip {
    /// Its id.
    pub id: String,
    /// What was wrong, and where.
    pub error: String,
}

impl From<&Error> for Skip {
    fn from(error: &Error) -> Self {
        Self { id: error.utterance().unwrap_or_default().to_owned(), error: error.to_string() }
    }
}

impl Stats {
    pub(super) fn add(&mut self, batch: Self) {
        self.batches += 1;
        self.utterances += batch.utterances;
        self.dropped += batch.dropped;
        self.audio_seconds += batch.audio_seconds;
        self.unknown_tokens += batch.unknown_tokens;
        self.skipped.extend(batch.skipped);
        self.positions = (self.positions.0 + batch.positions.0, self.positions.1 + batch.positions.1);
        self.padding = (self.positions.1 - self.positions.0) as f64 / self.positions.1.max(1) as f64;
        let (all, one) = (&mut self.seconds, batch.seconds);
        all.read += one.read;
        all.decode += one.decode;
        all.resample += one.resample;
        all.augment += one.augment;
        all.features += one.features;
        all.tokens += one.tokens;
        self.waiting = all.wait / (all.wait + all.consume).max(f64::MIN_POSITIVE);
    }
}

/// Runs `work`, adding the time it takes to `seconds`.
pub fn timed<T>(seconds: &mut f64, work: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let result = work();
    *seconds += started.elapsed().as_secs_f64();
    result
}
