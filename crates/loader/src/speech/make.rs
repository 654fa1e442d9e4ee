//! Makes one batch: each example is decoded and written by every stream, or else left out.

use indexmap::IndexMap;
use serde_json::{Map, Value};
use voxmill_base::{Context, Error, ErrorKind, Ragged, Result};
use voxmill_store::{Fetcher, is_remote};

use super::{Named, OnError, Speech};
use crate::batch::to_json;
use crate::plan::{Draws, Item};
use crate::run::{ReadAhead, Stages, timed};
use crate::{Batch, Batcher, Example, Output, SOUND_SUFFIX, Scratch, Skip, Slot, State, Stats, reads};

/// One thread's scratch space.
pub struct Worker {
    reads: reads::Scratch,
    /// For the next batch's audio, which it may have asked for ahead of time.
    fetcher: Option<Fetcher>,
    streams: Vec<Scratch>,
    /// A stream's own copy of audio that a later stream needs unchanged.
    copy: Vec<f32>,
    /// Each feed of a concatenated row, as far as it has been read.
    joined: Vec<Vec<f32>>,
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

/// Adds an utterance's `feeds` to those of its row, or with `is_first` begins them.
fn append(joined: &mut Vec<Vec<f32>>, feeds: &[&mut [f32]], is_first: bool) {
    joined.resize(feeds.len(), Vec::new());
    for (row, feed) in joined.iter_mut().zip(feeds) {
        if is_first {
            row.clear();
        }
        row.extend_from_slice(feed);
    }
}

impl Speech {
    /// How to ask for audio ahead of time, if any is read. A source is taken to be where its first row is.
    pub(super) fn read_ahead(&self) -> Option<ReadAhead<Self>> {
        let mut firsts = self.sources.iter().flat_map(|source| self.reads.locations(source, 0)).flatten();
        self.streams.iter().any(|named| named.feed.is_some()).then_some(ReadAhead::<Self> {
            is_remote: firsts.any(|first| is_remote(&first.name())),
            locations: |speech: &Self, items| {
                let of_item = |item: &Item| {
                    speech.reads.locations(&speech.sources[item.source as usize], item.row as usize)
                };
                // A row with no location is reported when its batch is made.
                items.iter().flat_map(of_item).collect::<Result<Vec<_>>>().ok()
            },
            hand_over: |worker, fetcher| worker.fetcher = Some(fetcher),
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

    /// Fails with `error`, unless it is one that `parts` are left out for.
    fn skip(&self, parts: &[Example<'_>], error: Error, stats: &mut Stats) -> Result<()> {
        for part in parts {
            let error = part.manifest().locate(part.row(), error.clone());
            // A mistake in the set-up or in a hook is not this utterance's fault.
            if self.options.on_error == OnError::Raise
                || !error.is_skippable()
                || error.kind() == ErrorKind::Usage
            {
                return Err(error);
            }
            stats.skipped.push(Skip::from(&error));
        }
        Ok(())
    }

    /// Adds to `batch` what it says of each row, beside its arrays.
    fn describe(&self, batch: Batch, kept: &[Example<'_>]) -> Result<Batch> {
        let field = |name: &String| {
            let of_part = |part: Example<'_>| {
                Ok(part.manifest().resolved_field(part.row(), name)?.map_or(Value::Null, to_json))
            };
            // A concatenated row has a value only if all of its utterances have that one.
            let value = |example: &Example<'_>| {
                let mut values = example.parts().map(of_part).collect::<Result<Vec<_>>>()?;
                values.dedup();
                Ok(if values.len() == 1 { values.remove(0) } else { Value::Null })
            };
            Ok((name.clone(), kept.iter().map(value).collect::<Result<_>>()?))
        };
        let text = |example: &Example<'_>| example.text_with(&example.source.labels).map(String::from);
        let id = |example: &Example<'_>| Vec::from_iter(example.parts().map(|part| part.id())).join("+");
        let mut audio = self.streams.iter().filter_map(|named| named.needs.audio.as_ref());
        Ok(Batch {
            ids: kept.iter().map(id).collect(),
            texts: kept.iter().map(text).collect(),
            sources: kept.iter().map(|example| example.source() as i64).collect(),
            offsets: kept.iter().map(Example::offset).collect(),
            speeds: kept.iter().map(Example::speed).collect(),
            segments: kept.iter().map(Example::segments).collect(),
            sample_rate: audio.next().map(|need| need.sample_rate),
            fields: self.options.fields.iter().map(field).collect::<Result<_>>()?,
            is_for_model: self.model.is_some(),
            ..batch
        })
    }
}

impl Batcher for Speech {
    type Batch = Batch;
    type Worker = Worker;

    fn worker(&self) -> Result<Worker> {
        let streams = self.streams.iter().map(|_| Scratch::default()).collect();
        Ok(Worker {
            reads: self.reads.scratch()?,
            fetcher: None,
            streams,
            copy: Vec::new(),
            joined: Vec::new(),
        })
    }

    fn make(
        &self,
        worker: &mut Worker,
        rows: &Ragged<Item>,
        draws: &Draws,
        stats: &mut Stats,
    ) -> Result<Batch> {
        let parts: Vec<_> = rows.values().iter().map(|&item| self.example(item, draws)).collect();
        let planned: Vec<_> =
            rows.offsets().windows(2).map(|ends| Example::joining(&parts[ends[0]..ends[1]])).collect();
        let mut slots = self.streams.iter().map(|named| named.slots(&planned)).collect::<Result<Vec<_>>>()?;
        let (mut written, mut reading) = (Ragged::default(), Stages::default());
        // The row that is being read, and those of its parts that have been.
        let (mut row, mut read) = (0, Vec::new());
        let Worker { reads, fetcher, streams, copy, joined } = worker;
        self.reads.for_each(reads, &parts, fetcher.take(), &mut reading, |index, feeds| {
            let (is_joined, is_last) = (rows.row(row).len() > 1, index + 1 == rows.offsets()[row + 1]);
            let mut own_feeds: &mut [&mut [f32]] = &mut [];
            match feeds {
                Err(error) => self.skip(&parts[index..=index], error, stats)?,
                Ok(feeds) if is_joined => {
                    append(joined, feeds, read.is_empty());
                    read.push(parts[index]);
                }
                Ok(feeds) => {
                    own_feeds = feeds;
                    read.push(parts[index]);
                }
            }
            row += usize::from(is_last);
            if !is_last || read.is_empty() {
                return Ok(());
            }
            let mut write = |feeds: &mut [&mut [f32]]| {
                self.write(&Example::joining(&read), feeds, &mut slots, (streams, copy), stats)
            };
            let outcome = if is_joined {
                write(&mut Vec::from_iter(joined.iter_mut().map(Vec::as_mut_slice)))
            } else {
                write(own_feeds)
            };
            slots.iter_mut().flatten().for_each(|slot| slot.end_row(outcome.is_ok()));
            match outcome {
                Ok(()) => written.push(read.iter().copied()),
                Err(error) => self.skip(&read, error, stats)?,
            }
            read.clear();
            Ok(())
        })?;
        let kept: Vec<_> = written.rows().map(Example::joining).collect();
        stats.seconds.read += reading.read;
        stats.seconds.decode += reading.decode;
        stats.seconds.resample += reading.resample;
        let arrays = self.streams.iter().zip(slots).flat_map(|(named, slots)| {
            slots
                .into_iter()
                .map(Slot::finish)
                .map(|array| (format!("{}{}", named.name, array.layout.suffix), array))
        });
        let mut arrays: IndexMap<_, _> = timed(&mut stats.seconds.features, || arrays.collect());
        stats.utterances = written.values().len() as u64;
        stats.audio_seconds = written.values().iter().map(|example| example.span().seconds()).sum();
        if let Some((array, lengths)) =
            arrays.values().find_map(|array| Some((array, array.lengths.as_ref()?)))
        {
            stats.positions = (lengths.iter().sum::<i64>() as u64, (kept.len() * array.positions()) as u64);
        }
        if let Some(model) = &self.model {
            timed(&mut stats.seconds.features, || model.finish(&mut arrays));
        }
        self.describe(Batch::of_streams(arrays), &kept)
    }

    fn settings(&self) -> Map<String, Value> {
        self.identity()
    }

    fn changes_since(&self, saved: &State) -> Result<Vec<String>> {
        self.changes_since_identity(saved)
    }

    fn count_tokens(&self, context: &Context) -> Result<()> {
        self.streams.iter().try_for_each(|named| named.stream.measure(context))
    }
}
