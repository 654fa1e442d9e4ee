//! Runs plans: keeps the place, deals steps to worker threads, and counts what is consumed.

mod batcher;
mod placement;
mod prefetch;
mod read_ahead;
mod state;
mod stats;

use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use voxmill_base::spelling::option_name;
use voxmill_base::{Context, Error, Ragged, Result};
use voxmill_store::Fetcher;

pub use self::batcher::Batcher;
pub use self::placement::{Placement, Turn};
use self::prefetch::Prefetch;
pub(crate) use self::read_ahead::ReadAhead;
use self::state::{Position, damaged};
pub use self::state::{State, changed_settings, settings};
pub use self::stats::{Skip, Stages, Stats, timed};
use crate::plan::{Cursor, Dealer, Item, Outline, Plan, Recipe, Size, Step, WorldSizes};

/// How long a consumer waits before it looks for a cancellation.
const PATIENCE: Duration = Duration::from_millis(50);
/// Batches made ahead, beyond one in the hands of each worker.
const SPARE_BATCHES: usize = 2;

/// A step with the items of each of its rows.
type Dealt = Result<(Step, Ragged<Item>)>;
/// A dealt step, and the fetcher of its audio.
type Job = (Dealt, Fetcher);

struct Running<B: Batcher> {
    prefetch: Prefetch<Job, Result<(B::Batch, Stats, Cursor)>>,
    batches: u64,
    world_sizes: WorldSizes,
    /// The items that are left out, if too few remain for any step.
    dropped_at_once: Option<u64>,
    skips: usize,
    last_delivery: Option<Instant>,
}

/// Epochs of batches: what [`Loader`](crate::Loader) and [`TextLoader`](crate::TextLoader) share.
pub struct Epochs<B: Batcher> {
    batcher: Arc<B>,
    read_ahead: Option<ReadAhead<B>>,
    recipe: Recipe,
    max_skips: usize,
    context: Context,
    placement: Placement,
    /// The start of the current epoch, or where a loaded state left it.
    start: Position,
    /// How far the consumer has come.
    now: Position,
    /// The batches consumed since iteration began, or since `set_epoch`.
    taken: u64,
    outline: Option<Arc<Outline>>,
    /// The latest plan, with its epoch and its version.
    plan: Option<((u64, u32), Arc<Plan>)>,
    running: Option<Running<B>>,
    stats: Stats,
}

impl<B: Batcher> Epochs<B> {
    pub(crate) fn from_parts(batcher: B, recipe: Recipe, max_skips: usize, context: &Context) -> Self {
        Self {
            batcher: Arc::new(batcher),
            read_ahead: None,
            recipe,
            max_skips,
            context: context.clone(),
            placement: Placement::default(),
            start: Position::start_of(0),
            now: Position::start_of(0),
            taken: 0,
            outline: None,
            plan: None,
            running: None,
            stats: Stats::default(),
        }
    }

    /// Accounts for the items that were left out before planning.
    pub(crate) fn having_skipped(mut self, skipped: Vec<Skip>) -> Result<Self> {
        self.report_skips(0, &skipped)?;
        self.stats.skipped = skipped;
        Ok(self)
    }

    pub(crate) fn batcher(&self) -> &B {
        &self.batcher
    }

    pub(crate) fn reading_ahead(self, read_ahead: Option<ReadAhead<B>>) -> Self {
        Self { read_ahead, ..self }
    }

    /// Sets the rank and the world size, from the next iteration on.
    pub fn place(&mut self, placement: Placement) {
        self.placement = placement;
    }

    /// The current epoch. Consuming an epoch's last batch advances it, and so does beginning an
    /// iteration after one that was cut short.
    pub fn epoch(&self) -> u64 {
        self.now.epoch
    }

    /// Makes the next iteration start `epoch`, or go on from a loaded state that is waiting in that
    /// very epoch. An iteration over that epoch that is under way goes on.
    pub fn set_epoch(&mut self, epoch: u64) {
        if epoch != self.start.epoch || self.is_begun() {
            self.start = Position::start_of(epoch);
        }
        if epoch != self.now.epoch || self.running.is_none() {
            self.seek(self.start);
        }
        self.taken = 0;
    }

    fn seek(&mut self, position: Position) {
        (self.start, self.now, self.taken, self.running) = (position, position, 0, None);
    }

    /// Whether more of the epoch has been consumed than a peek at one batch.
    fn is_begun(&self) -> bool {
        self.taken > 1
    }

    /// Where a new iteration would begin. It never repeats an epoch that was cut short.
    fn next_start(&self) -> Position {
        if self.is_begun() { self.start.start_of_next() } else { self.start }
    }

    /// A place in the epoch that is being iterated over, or else in the one that will be.
    fn current(&self) -> Position {
        if self.running.is_some() { self.now } else { self.next_start() }
    }

    /// The steps of the whole epoch that is being iterated over, or else of the one that will be.
    /// Every rank takes that many.
    pub fn steps(&mut self) -> Result<u64> {
        Ok(self.dealer(Position { cursor: Cursor::default(), ..self.current() })?.steps_left())
    }

    /// The steps that a new iteration takes: fewer than [`Epochs::steps`] after a resume.
    pub fn steps_to_run(&mut self) -> Result<u64> {
        Ok(self.dealer(self.next_start())?.steps_left())
    }

    /// Deals from `position` on. It fails if not even the whole epoch has a step.
    fn dealer(&mut self, position: Position) -> Result<Dealer> {
        let (plan, world_size) = (self.plan(position)?, self.placement.resolve()?.1);
        let (rows, dealer) =
            (plan.rows(), Dealer::new(plan, position.cursor, position.world_sizes, world_size));
        if self.recipe.drop_last && position.cursor == Cursor::default() && dealer.steps_left() == 0 {
            let message = format!(
                "{} leaves nothing: {rows} rows do not fill one step at a world size of {world_size}",
                option_name("drop_last")
            );
            return Err(Error::usage(message).with_remedy("make batches smaller, or keep the last step"));
        }
        Ok(dealer)
    }

    fn plan(&mut self, Position { epoch, version, .. }: Position) -> Result<Arc<Plan>> {
        if let Some((_, plan)) = self.plan.as_ref().filter(|(planned, _)| *planned == (epoch, version)) {
            return Ok(Arc::clone(plan));
        }
        let plan = || {
            if version == 1 {
                return Plan::v1(&self.recipe, self.batcher.clone(), epoch, &self.context);
            }
            let outline = match self.outline.take() {
                Some(outline) => outline,
                None => Arc::new(Outline::new(&self.recipe, self.batcher.clone(), &self.context)?),
            };
            Plan::new(self.outline.insert(outline), epoch, &self.context)
        };
        let plan = Arc::new(timed(&mut self.stats.seconds.plan, plan)?);
        self.plan = Some(((epoch, version), Arc::clone(&plan)));
        Ok(plan)
    }

    /// The state after the batches consumed so far.
    pub fn state(&self) -> State {
        State::new(self.now, self.batcher.settings())
    }

    /// The state where a new iteration would begin.
    pub fn starting_state(&self) -> State {
        State::new(self.next_start(), self.batcher.settings())
    }

    /// The state `steps` steps after the epoch's start or a loaded state, for when copies do the
    /// iterating.
    pub fn state_after(&mut self, steps: u64) -> Result<State> {
        let (start @ Position { epoch, .. }, mut dealer) = (self.start, self.dealer(self.start)?);
        let left = dealer.steps_left();
        if steps > left {
            return Err(Error::usage(format!("steps is {steps}, but epoch {epoch} had {left} steps to run"))
                .with_remedy("count the steps since set_epoch or load_state_dict"));
        }
        let position = if steps == left {
            start.start_of_next()
        } else if steps == 0 {
            start
        } else {
            dealer.skip(steps)?;
            Position { cursor: dealer.cursor(), world_sizes: dealer.world_sizes(), ..start }
        };
        Ok(State::new(position, self.batcher.settings()))
    }

    /// Makes the next iteration go on from `state`, which any number of ranks may have saved.
    pub fn load_state(&mut self, state: &State) -> Result<()> {
        let position @ Position { epoch, cursor, world_sizes, .. } = state.position(&*self.batcher)?;
        let plan = self.plan(position)?;
        let mut dealer = Dealer::new(Arc::clone(&plan), cursor, world_sizes, 1);
        if cursor.batches >= plan.len()
            || (cursor.items > 0 && cursor.items >= dealer.batch(cursor.batches)?.len())
        {
            return Err(damaged(&format!("points past the end of epoch {epoch}")));
        }
        if plan.is_grouped() && cursor != Cursor::default() && world_sizes.changes().is_empty() {
            return Err(damaged("lacks its world_sizes"));
        }
        self.seek(position);
        Ok(())
    }

    /// Totals since the loader was made.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    /// The batches of the current epoch that need the most memory, each once: the most padded input,
    /// the longest input, the most padded tokens, the most items, and the most inputs times tokens.
    pub fn largest_batches(&mut self) -> Result<Vec<B::Batch>> {
        self.batcher.count_tokens(&self.context)?;
        let plan = self.plan(self.current())?;
        let mut dealer = Dealer::new(Arc::clone(&plan), Cursor::default(), WorldSizes::default(), 1);
        let mut rows_of = |number| {
            let rows = dealer.batch(number)?.to_vec();
            dealer.parts(&rows)
        };
        let mut records = [(0, 0); 5];
        for number in 0..plan.len() {
            self.context.check()?;
            let batch = rows_of(number)?;
            let largest = batch.rows().map(|row| plan.size(row)).fold(Size::default(), Size::max);
            let [items, len, tokens] = [batch.len() as u128, largest.len.into(), largest.tokens.into()];
            for (record, measure) in
                records.iter_mut().zip([items * len, len, items * tokens, items, items * len * tokens])
            {
                if measure > record.0 {
                    *record = (measure, number);
                }
            }
        }
        let mut numbers = records.map(|(_, number)| number).to_vec();
        numbers.sort_unstable();
        numbers.dedup();
        let mut worker = self.batcher.worker()?;
        let make =
            |number| self.batcher.make(&mut worker, &rows_of(number)?, plan.draws(), &mut Stats::default());
        numbers.into_iter().map(make).collect()
    }

    /// Iterates over the current epoch, from its start or from a loaded state. If the last iteration
    /// was cut short after more than one batch, this is the next epoch instead.
    pub fn iter(&mut self) -> Result<impl Iterator<Item = Result<B::Batch>>> {
        self.begin(Turn::ALL)?;
        Ok(Batches(self))
    }

    /// Starts the workers. With [`Epochs::poll`], this is [`Epochs::iter`] for a caller that cannot
    /// block for long.
    pub fn begin(&mut self, turn: Turn) -> Result<()> {
        self.seek(self.next_start());
        let (rank, plan) = (self.placement.resolve()?.0, self.plan(self.start)?);
        let mut dealer = self.dealer(self.start)?;
        let (world_sizes, left) = (dealer.world_sizes(), dealer.steps_left());
        let dropped_at_once = (left == 0).then(|| dealer.drop_rest()).transpose()?;
        let steps = (0..left).map(move |_| {
            let step = dealer.step(rank)?;
            dealer.parts(&step.items).map(|rows| (step, rows))
        });
        let threads = match self.context.threads_given() {
            Some(threads) => threads,
            None => placement::default_threads(self.context.threads(), turn)?,
        };
        let worker = |_| {
            let (batcher, draws, mut scratch) =
                (Arc::clone(&self.batcher), plan.draws().clone(), self.batcher.worker()?);
            let hand_over = self.read_ahead.as_ref().map(|read_ahead| read_ahead.hand_over);
            Ok(move |(step, fetcher): Job| {
                let (Step { after, dropped, .. }, rows) = step?;
                if let Some(hand_over) = hand_over {
                    hand_over(&mut scratch, fetcher);
                }
                let mut stats = Stats { dropped, ..Stats::default() };
                batcher.make(&mut scratch, &rows, &draws, &mut stats).map(|batch| (batch, stats, after))
            })
        };
        let workers = (0..threads).map(worker).collect::<Result<_>>()?;
        let (batcher, early) =
            (Arc::clone(&self.batcher), self.read_ahead.as_ref().map(ReadAhead::worth_asking));
        let early = move |step: &Dealt| early.as_ref()?(&batcher, step.as_ref().ok()?.1.values());
        let budget = self.read_ahead.as_ref().map_or(0, |read_ahead| read_ahead.budget(threads));
        let steps = read_ahead::ahead(steps.skip(turn.index).step_by(turn.of), early, budget);
        let prefetch = Prefetch::start(steps, workers, threads + SPARE_BATCHES)?;
        self.running = Some(Running {
            prefetch,
            batches: plan.len(),
            world_sizes,
            dropped_at_once,
            skips: 0,
            last_delivery: None,
        });
        Ok(())
    }

    /// The next batch, or `Pending` after 50 ms. An error ends the iteration, and its batch counts
    /// as not consumed.
    pub fn poll(&mut self) -> Poll<Option<Result<B::Batch>>> {
        let Some(mut running) = self.running.take() else { return Poll::Ready(None) };
        if let Some(dropped) = running.dropped_at_once {
            self.stats.dropped += dropped;
            self.seek(self.now.start_of_next());
            return Poll::Ready(None);
        }
        let seconds = &mut self.stats.seconds;
        seconds.consume += running.last_delivery.take().map_or(0.0, |then| then.elapsed().as_secs_f64());
        let polled = match self.context.check().and_then(|()| running.prefetch.check_process()) {
            Ok(()) => timed(&mut seconds.wait, || running.prefetch.next(PATIENCE)),
            Err(error) => Poll::Ready(Some(Err(error))),
        };
        let Poll::Ready(made) = polled else {
            self.running = Some(running);
            return Poll::Pending;
        };
        Poll::Ready(made.map(|made| {
            made.and_then(|(batch, stats, after)| self.consume(running, stats, after).map(|()| batch))
        }))
    }

    /// Reports the skips that follow `earlier` ones, and fails past the cap.
    fn report_skips(&self, earlier: usize, skipped: &[Skip]) -> Result<()> {
        for (count, skip) in (earlier + 1..).zip(skipped) {
            if count > self.max_skips {
                let message = format!("over {} utterances failed; the last: {}", self.max_skips, skip.error);
                return Err(Error::limit(message).with_remedy(format!(
                    "`voxmill check` lists them all; or raise {}",
                    option_name("max_skips")
                )));
            }
            self.context.note(format!("skipped: {}", skip.error));
        }
        Ok(())
    }

    fn consume(&mut self, mut running: Running<B>, stats: Stats, after: Cursor) -> Result<()> {
        self.report_skips(running.skips, &stats.skipped)?;
        running.skips += stats.skipped.len();
        if self.stats.unknown_tokens == 0 && stats.unknown_tokens > 0 {
            self.context.note(format!(
                "unknown tokens or words in this batch: {}; the loader's stats count all as unknown_tokens, and `voxmill check` lists them",
                stats.unknown_tokens
            ));
        }
        self.stats.add(stats);
        self.now = Position { cursor: after, world_sizes: running.world_sizes, ..self.now };
        self.taken += 1;
        if after.batches == running.batches {
            self.seek(self.now.start_of_next());
        } else {
            self.running = Some(Running { last_delivery: Some(Instant::now()), ..running });
        }
        Ok(())
    }

    /// Stops the workers of an unfinished iteration, and frees what they made.
    pub fn stop(&mut self) {
        self.running = None;
    }
}

/// One iteration. Dropping it stops the workers.
struct Batches<'a, B: Batcher>(&'a mut Epochs<B>);

impl<B: Batcher> Iterator for Batches<'_, B> {
    type Item = Result<B::Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Poll::Ready(batch) = self.0.poll() {
                return batch;
            }
        }
    }
}

impl<B: Batcher> Drop for Batches<'_, B> {
    fn drop(&mut self) {
        self.0.stop();
    }
}
