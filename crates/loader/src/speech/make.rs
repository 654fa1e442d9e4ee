//! Makes one batch: each example is decoded and written by every stream, or else left out.

use indexmap::IndexMap;
use serde_json::{Map, Value};
use voxmill_base::{Context, ErrorKind, Result};
use voxmill_store::{Fetcher, is_remote};

use super::{Named, OnError, Speech};
use crate::batch::to_json;
use crate::plan::{Draws, Item};
use crate::run::{ReadAhead, Stages, timed};
use crate::{Batch, Batcher, Example, Output, SOUND_SUFFIX, Scratch, Skip, Slot, Stats, reads};

/// One thread's scratch space.
pub struct Worker {
    reads: reads::Scratch,
    /// Of the next batch's audio, if that was asked for ahead of time.
    fetcher: Option<Fetcher>,
    streams: Vec<Scratch>,
    /// A stream's own copy of audio that a later stream needs unchanged.
    copy: Vec<f32>,
}

impl Named {
    /// Room for a row of each example, in each of the stream's arrays.
    fn slots(&self, examples: &[Example<'_>]) -> Result<Vec<Slot>> {
        let longest = examples.iter().map(|example| self.stream.len(example)).max().flatten();
        self.layouts
            .iter()
            .map(|(layout, pool)| Slot::new(layout.clone(), examples.len(), longest, pool))
            .collect()
    }
}

impl Speech {
    /// How to ask for audio ahead of time, if any source begins with some that is remote.
    pub(super) fn read_ahead(&self) -> Option<ReadAhead<Self>> {
        let mut firsts = self.sources.iter().flat_map(|source| self.reads.locations(source, 0)).flatten();
        firsts.any(|first| is_remote(&first.name())).then_some(ReadAhead::<Self> {
            begin: |speech: &Self, items| {
                let of_item = |item: &Item| {
                    speech.reads.locations(&speech.sources[item.source as usize], item.row as usize)
                };
                // A row with no location is reported when its batch is made.
                items.iter().flat_map(of_item).collect::<Result<Vec<_>>>().ok().map(Fetcher::new)
            },
            hand_over: |worker, fetcher| worker.fetcher = fetcher,
        })
    }

    /// Has each stream write its row of `example`.
    fn write(
        &self,
        example: &Example<'_>,
        feeds: &mut [&mut [f32]],
        slots: &mut [Vec<Slot>],
        (scratches, copy): (&mut [Scratch], &mut Vec<f32>),
        stats: &mut Stats,
    ) -> Result<()> {
        let (rng, mut first_len) = (example.rng(), None);
        let gains = &mut Vec::new();
        for (index, ((named, slots), scratch)) in self.streams.iter().zip(slots).zip(scratches).enumerate() {
            let audio = match named.feed {
                None => &mut [],
                Some(feed) if self.streams[index + 1..].iter().any(|later| later.feed == named.feed) => {
                    feeds[feed].clone_into(copy);
                    &mut copy[..]
                }
                Some(feed) => &mut *feeds[feed],
            };
            let rng = named.key.map_or(rng.clone(), |key| rng.fork(key));
            let own = named.layouts.iter().take_while(|(layout, _)| layout.suffix != SOUND_SUFFIX).count();
            let (slots, sound) = slots.split_at_mut(own);
            let mut out = Output {
                slots,
                sound: sound.first_mut(),
                rng,
                scratch,
                stats,
                gains,
                first_len: first_len.unwrap_or(0),
            };
            named.stream.write(example, audio, &mut out)?;
            first_len = first_len.or(slots.first().map(Slot::current_len));
        }
        Ok(())
    }

    /// Adds to `batch` what it says of each row, beside its arrays.
    fn describe(&self, batch: Batch, kept: &[Example<'_>]) -> Result<Batch> {
        let field = |name: &String| {
            let value = |example: &Example<'_>| {
                Ok(example.manifest().resolved_field(example.row(), name)?.map_or(Value::Null, to_json))
            };
            Ok((name.clone(), kept.iter().map(value).collect::<Result<_>>()?))
        };
        let text = |example: &Example<'_>| {
            Some(example.source.labels.normalize(example.manifest().text(example.row())?).into_owned())
        };
        let mut audio = self.streams.iter().filter_map(|named| named.needs.audio.as_ref());
        Ok(Batch {
            ids: kept.iter().map(|example| example.id().to_owned()).collect(),
            texts: kept.iter().map(text).collect(),
            sources: kept.iter().map(|example| example.source() as i64).collect(),
            offsets: kept.iter().map(Example::offset).collect(),
            speeds: kept.iter().map(Example::speed).collect(),
            segments: kept.iter().map(Example::segments).collect(),
            sample_rate: audio.next().map(|need| need.sample_rate),
            fields: self.options.fields.iter().map(field).collect::<Result<_>>()?,
            ..batch
        })
    }
}

impl Batcher for Speech {
    type Batch = Batch;
    type Worker = Worker;

    fn worker(&self) -> Result<Worker> {
        let streams = self.streams.iter().map(|_| Scratch::default()).collect();
        Ok(Worker { reads: self.reads.scratch()?, fetcher: None, streams, copy: Vec::new() })
    }

    fn make(&self, worker: &mut Worker, items: &[Item], draws: &Draws, stats: &mut Stats) -> Result<Batch> {
        let examples: Vec<_> = items.iter().map(|&item| self.example(item, draws)).collect();
        let mut slots =
            self.streams.iter().map(|named| named.slots(&examples)).collect::<Result<Vec<_>>>()?;
        let (mut kept, mut reading) = (Vec::with_capacity(examples.len()), Stages::default());
        let Worker { reads, fetcher, streams, copy } = worker;
        self.reads.for_each(reads, &examples, fetcher.take(), &mut reading, |index, feeds| {
            let example = &examples[index];
            let written =
                feeds.and_then(|feeds| self.write(example, feeds, &mut slots, (streams, copy), stats));
            slots.iter_mut().flatten().for_each(|slot| slot.end_row(written.is_ok()));
            match written.map_err(|error| example.manifest().locate(example.row(), error)) {
                Ok(()) => kept.push(*example),
                // A mistake in the set-up or in a hook is not this utterance's fault.
                Err(error)
                    if self.options.on_error == OnError::Skip
                        && error.is_skippable()
                        && error.kind() != ErrorKind::Usage =>
                {
                    stats.skipped.push(Skip::from(&error));
                }
                Err(error) => return Err(error),
            }
            Ok(())
        })?;
        stats.seconds.read += reading.read;
        stats.seconds.decode += reading.decode;
        stats.seconds.resample += reading.resample;
        let arrays = self.streams.iter().zip(slots).flat_map(|(named, slots)| {
            slots
                .into_iter()
                .map(Slot::finish)
                .map(|array| (format!("{}{}", named.name, array.layout.suffix), array))
        });
        let arrays: IndexMap<_, _> = timed(&mut stats.seconds.features, || arrays.collect());
        stats.utterances = kept.len() as u64;
        stats.audio_seconds = kept.iter().map(|example| example.span().seconds()).sum();
        if let Some((array, lengths)) =
            arrays.values().find_map(|array| Some((array, array.lengths.as_ref()?)))
        {
            stats.positions = (lengths.iter().sum::<i64>() as u64, (kept.len() * array.positions()) as u64);
        }
        self.describe(Batch::of_streams(arrays), &kept)
    }

    fn settings(&self) -> Map<String, Value> {
        self.identity()
    }

    fn changes_since(&self, saved: &Map<String, Value>) -> Result<Vec<String>> {
        self.changes_since_identity(saved)
    }

    fn count_tokens(&self, context: &Context) -> Result<()> {
        self.streams.iter().try_for_each(|named| named.stream.measure(context))
    }
}
