use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use voxmill_base::random::Rng;

use super::*;

/// Lengths of 1 to 100, all drawn anew each epoch: far more change than any speed makes.
struct Drawn;

impl Sizes for Drawn {
    fn size(&self, item: Item, draws: &Draws) -> Size {
        let mut rng = draws.of(item, Purpose::Speed);
        Size { len: 1 + rng.below(100) as u32, tokens: rng.below(20) as u32 }
    }
}

/// Lengths of up to 100 that belong to the rows, most of them short, at one of three speeds.
struct Perturbed;

impl Sizes for Perturbed {
    fn size(&self, item: Item, draws: &Draws) -> Size {
        let mut rng = Rng::new(&[item.source.into(), item.row]);
        let len = (10 + rng.below(10) * rng.below(10)) * (9 + draws.of(item, Purpose::Speed).below(3)) / 10;
        Size { len: len as u32, tokens: rng.below(20) as u32 }
    }
}

const BUDGET: Budget = Budget { padded_len: 600, padded_tokens: 150, items: 12, quadratic_len: Some(200) };
const TWELVE_ROWS: Budget = Budget { padded_len: u64::MAX, padded_tokens: u64::MAX, ..BUDGET };

fn recipe(lens: Vec<u64>, weights: Option<&[f64]>) -> Recipe {
    Recipe {
        mix: Mix::new(lens, weights).unwrap(),
        budget: BUDGET,
        largest: Size { len: 100, tokens: 19 },
        joining: None,
        sizes_vary: true,
        seed: 7,
        shuffle: true,
        drop_last: false,
        run: 1,
        window: 64,
    }
}

fn plans<S: Sizes + 'static>(recipe: &Recipe, sizes: S) -> impl Fn(u64) -> Arc<Plan> + use<S> {
    let outline = Arc::new(Outline::new(recipe, Arc::new(sizes), &Context::default()).unwrap());
    move |epoch| Arc::new(Plan::new(&outline, epoch, &Context::default()).unwrap())
}

fn plan(recipe: &Recipe, epoch: u64) -> Arc<Plan> {
    plans(recipe, Perturbed)(epoch)
}

type Place = (Cursor, WorldSizes);
/// `[step][rank][item]`.
type Steps = Vec<Vec<Vec<Item>>>;

/// At most `most` steps from `place`, the place after them, and how many items they dropped.
fn deal_from(plan: &Arc<Plan>, place: Place, world_size: usize, most: u64) -> (Steps, Place, u64) {
    let dealer = || Dealer::new(Arc::clone(plan), place.0, place.1, world_size);
    let (mut dealers, mut dropped) = (Vec::from_iter((0..world_size).map(|_| dealer())), 0);
    let count = dealer().steps_left().min(most);
    let step = |_| {
        let steps: Vec<_> =
            dealers.iter_mut().enumerate().map(|(rank, one)| one.step(rank).unwrap()).collect();
        assert!(steps.iter().all(|step| (step.after, step.dropped) == (steps[0].after, steps[0].dropped)));
        dropped += steps[0].dropped;
        steps.into_iter().map(|step| step.items).collect()
    };
    let steps = (0..count).map(step).collect();
    let mut skipper = dealer();
    skipper.skip(count).unwrap();
    assert_eq!(skipper.cursor(), dealers[0].cursor());
    (steps, (skipper.cursor(), skipper.world_sizes()), dropped)
}

fn deal(plan: &Arc<Plan>, world_size: usize) -> Steps {
    let (steps, (cursor, _), _) = deal_from(plan, Place::default(), world_size, u64::MAX);
    assert_eq!(cursor, Cursor { batches: plan.len(), items: 0 });
    steps
}

fn items(steps: &[Vec<Vec<Item>>]) -> Vec<Item> {
    steps.concat().concat()
}

fn largest(plan: &Plan, batch: &[Item]) -> Size {
    batch.iter().map(|&item| plan.size(&[item])).fold(Size::default(), Size::max)
}

fn is_distinct(batch: &[Item]) -> bool {
    BTreeSet::from_iter(batch.iter().map(|item| (item.source, item.row))).len() == batch.len()
}

fn any_recipe() -> impl Strategy<Value = Recipe> {
    let (len, window) = (prop_oneof![0..20u64, 0..600u64], prop_oneof![Just(5), Just(64), Just(WINDOW)]);
    let budget =
        prop_oneof![Just(BUDGET), Just(Budget { padded_tokens: u64::MAX, ..BUDGET }), Just(TWELVE_ROWS)];
    (len, any::<u64>(), any::<bool>(), 1..5u64, window, budget).prop_map(
        |(len, seed, shuffle, run, window, budget)| Recipe {
            seed,
            shuffle,
            run,
            window,
            budget,
            ..recipe(vec![len], None)
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(150) })]

    #[test]
    fn joined_rows_hold_each_item_once_and_number_the_same_in_every_epoch(recipe in any_recipe(), world_size in 1..=4usize) {
        let most = Size { len: 150, tokens: 40 };
        let recipe = Recipe { joining: Some(Joining { most, least_len: 0 }), largest: most, ..recipe };
        let plans = plans(&recipe, Perturbed);
        for plan in (0..3).map(&plans) {
            let (dealer, mut rows) = (Dealer::new(Arc::clone(&plan), Cursor::default(), WorldSizes::default(), 1), Vec::new());
            for batch in deal(&plan, world_size).concat() {
                let parts = dealer.parts(&batch).unwrap();
                let largest = parts.rows().map(|row| plan.size(row)).fold(Size::default(), Size::max);
                prop_assert!(largest.max(most) == most && recipe.budget.holds(batch.len(), largest));
                rows.extend(parts.values().iter().map(|item| item.row));
            }
            if recipe.shuffle {
                rows.sort_unstable();
            }
            prop_assert!(rows.into_iter().eq(0..recipe.mix.len()));
            prop_assert_eq!(plan.len(), plans(0).len());
        }
    }

    #[test]
    fn every_item_is_dealt_once_within_budget(recipe in any_recipe(), world_size in 1..=64usize) {
        let plan = plan(&recipe, 3);
        let steps = deal(&plan, world_size);
        let mut rows: Vec<u64> = items(&steps).iter().map(|item| item.row).collect();
        if recipe.shuffle {
            rows.sort_unstable();
        }
        prop_assert!(rows.into_iter().eq(0..recipe.mix.len()));
        for batch in steps.concat() {
            let (largest, budget) = (largest(&plan, &batch), recipe.budget);
            let cost = f64::from(largest.len) * (1.0 + f64::from(largest.len) / 200.0);
            prop_assert!(batch.len() <= 12 && batch.len() as f64 * cost <= budget.padded_len as f64);
            prop_assert!(batch.len() as u64 * u64::from(largest.tokens) <= budget.padded_tokens);
        }
        let tail = steps[steps.len().saturating_sub(2)..].concat();
        let idle = steps.concat().iter().filter(|batch| batch.is_empty()).count();
        prop_assert_eq!(idle, tail.len().saturating_sub(tail.concat().len()));
    }

    #[test]
    fn every_epoch_has_as_many_batches(recipe in any_recipe(), small in 0..40u64, weight in 0.5..2.0f64) {
        let mix = Mix::new(vec![recipe.mix.len() + 2, small], Some(&[1.0, weight])).unwrap_or(recipe.mix.clone());
        for recipe in [Recipe { mix, ..recipe.clone() }, recipe] {
            let plans = plans(&recipe, Perturbed);
            prop_assert_eq!(BTreeSet::from_iter((28..44).map(|epoch| plans(epoch).len())).len(), 1);
        }
    }

    #[test]
    fn copies_never_share_a_batch(recipe in any_recipe(), small in 1..40u64) {
        let mix = Mix::new(vec![recipe.mix.len() + 2, small], Some(&[1.0, 1.0])).unwrap();
        let plan = plan(&Recipe { mix: mix.clone(), ..recipe.clone() }, 1);
        let batches = deal(&plan, 1).concat();
        for batch in &batches {
            prop_assert!(is_distinct(batch) && recipe.budget.holds(batch.len(), largest(&plan, batch)));
        }
        let all = batches.concat();
        prop_assert!(all.len() as u64 == mix.len() && BTreeSet::from_iter(&all).len() == all.len());
    }

    #[test]
    fn a_resume_on_as_many_ranks_is_exact(recipe in any_recipe(), world_size in 1..=16usize, back in 0..9usize) {
        let plan = plan(&recipe, 0);
        let whole = deal(&plan, world_size);
        let taken = whole.len().saturating_sub(back);
        let place = deal_from(&plan, Place::default(), world_size, taken as u64).1;
        prop_assert_eq!(&deal_from(&plan, place, world_size, u64::MAX).0, &whole[taken..]);
    }

    #[test]
    fn resumes_on_other_ranks_lose_and_repeat_nothing(
        recipe in any_recipe(), runs in prop::collection::vec((1..=9usize, 0..4u64), 0..12),
    ) {
        let (plan, mut place, mut rows) = (plan(&recipe, 0), Place::default(), Vec::new());
        for (world_size, most) in runs.into_iter().chain([(5, u64::MAX)]) {
            let (steps, after, _) = deal_from(&plan, place, world_size, most);
            rows.extend(items(&steps).iter().map(|item| item.row));
            place = (after.0, WorldSizes::new(after.1.changes(), after.0.batches).unwrap());
        }
        rows.sort_unstable();
        prop_assert!(rows.into_iter().eq(0..recipe.mix.len()));
    }

    #[test]
    fn what_is_dropped_is_counted_and_less_than_a_step(recipe in any_recipe(), world_size in 1..=9usize) {
        let plan = plan(&Recipe { drop_last: true, ..recipe.clone() }, 2);
        let (steps, _, dropped) = deal_from(&plan, Place::default(), world_size, u64::MAX);
        let kept = BTreeSet::from_iter(items(&steps)).len() as u64;
        prop_assert!(steps.is_empty() || kept + dropped == recipe.mix.len());
        prop_assert!(recipe.mix.len() - kept < 12 * world_size as u64);
        let fewest = if recipe.budget == TWELVE_ROWS { 12 } else { 1 };
        prop_assert!(steps.concat().iter().all(|batch| batch.len() >= fewest));
    }
}

#[test]
fn the_order_stays_valid_after_more_changes_of_ranks_than_a_state_keeps() {
    let plan = plan(&Recipe { window: WINDOW, ..recipe(vec![3000], None) }, 0);
    let (mut place, mut all) = (Place::default(), Vec::new());
    for world_size in (1..=3).cycle().take(plan.len() as usize) {
        let (steps, after, _) = deal_from(&plan, place, world_size, 1);
        all.extend(items(&steps));
        place = after;
    }
    assert_eq!((all.len(), BTreeSet::from_iter(all).len(), place.1.changes().len()), (3000, 3000, 64));
}

#[test]
fn with_a_batch_size_all_batches_but_the_last_are_full() {
    let sources = [recipe(vec![1001], None), recipe(vec![994, 7], Some(&[1.0, 1.0]))];
    for (source, window) in sources.into_iter().zip([64, WINDOW]) {
        for (shuffle, epoch) in [(false, 0), (true, 0), (true, 1), (true, 2)] {
            let plan = plan(&Recipe { budget: TWELVE_ROWS, shuffle, window, ..source.clone() }, epoch);
            let batches = deal(&plan, 1).concat();
            assert_eq!(Vec::from_iter(batches.iter().map(Vec::len)), [vec![12; 83], vec![5]].concat());
            assert!(batches.iter().all(|batch| is_distinct(batch)));
        }
    }
}

#[test]
fn an_epoch_that_does_not_fit_takes_the_batches_of_a_trial() {
    /// Far longer after the epochs that are tried.
    struct Growing;
    impl Sizes for Growing {
        fn size(&self, item: Item, draws: &Draws) -> Size {
            let size = Perturbed.size(item, draws);
            if item.pass < 32 { size } else { Size { len: 100, ..size } }
        }
    }
    let plans = plans(&Recipe { window: WINDOW, ..recipe(vec![200], None) }, Growing);
    let (late, trial) = (plans(35), plans(3));
    let (batches, tried) = (deal(&late, 1).concat(), deal(&trial, 1).concat());
    assert_ne!(batches, tried);
    assert_eq!(BTreeSet::from_iter(&batches), BTreeSet::from_iter(&tried));
    for item in batches.concat() {
        assert_eq!(late.size(&[item]), trial.size(&[item]));
        assert_ne!(late.draws().of_item(item).bits(), trial.draws().of_item(item).bits());
    }
}

/// Counts how many sizes are asked for.
struct Counted(Arc<Mutex<u64>>);

impl Sizes for Counted {
    fn size(&self, item: Item, draws: &Draws) -> Size {
        *self.0.lock().unwrap() += 1;
        Perturbed.size(item, draws)
    }
}

#[test]
fn a_large_epoch_cuts_only_the_window_that_it_needs() {
    let asked = Arc::new(Mutex::new(0));
    let plans = plans(&Recipe { window: 4096, ..recipe(vec![4096 * 10_000], None) }, Counted(asked.clone()));
    assert_eq!(std::mem::take(&mut *asked.lock().unwrap()), 32 * 4096);
    let mut dealer = Dealer::new(plans(5), Cursor::default(), WorldSizes::default(), 8);
    dealer.skip(dealer.steps_left() / 2).unwrap();
    assert!(!dealer.step(3).unwrap().items.is_empty());
    assert_eq!(*asked.lock().unwrap(), 4096);
}

#[test]
fn steps_cost_alike_across_windows() {
    let budget = Budget { padded_tokens: u64::MAX, items: u64::MAX, quadratic_len: None, ..BUDGET };
    let plan = plan(&Recipe { budget, window: 8192, ..recipe(vec![40_000], None) }, 1);
    let (first, place, _) = deal_from(&plan, Place::default(), 8, 50);
    for steps in [first, deal_from(&plan, place, 6, u64::MAX).0] {
        let cost = |batch: &Vec<Item>| {
            let len = u64::from(largest(&plan, batch).len);
            batch.len() as u64 * len * (100 + len)
        };
        let used: u64 = steps.concat().iter().map(cost).sum();
        let taken: u64 =
            steps.iter().map(|step| step.iter().map(cost).max().unwrap() * step.len() as u64).sum();
        assert!(used as f64 > 0.96 * taken as f64, "{used} of {taken}");
    }
}

#[test]
fn runs_stay_together_when_tokens_are_sorted() {
    /// As in a shard, neighbours are of like length.
    struct Packed;
    impl Sizes for Packed {
        fn size(&self, item: Item, _: &Draws) -> Size {
            Size { len: 10_000 + item.row as u32, tokens: Rng::new(&[item.row]).below(20) as u32 }
        }
    }
    let budget = Budget { padded_len: 1_000_000, padded_tokens: 1500, items: u64::MAX, quadratic_len: None };
    let largest = Size { len: 18_000, tokens: 19 };
    let recipe = Recipe { budget, largest, run: 8, window: WINDOW, ..recipe(vec![8000], None) };
    let batches = deal(&plans(&recipe, Packed)(0), 1).concat();
    let reads = batches.iter().map(|batch| batch.chunk_by(|one, next| one.row + 1 == next.row).count());
    assert!(reads.sum::<usize>() < 8000 / 6);
}

#[test]
fn weighted_sources_are_covered_once_a_pass() {
    let plans = plans(&Recipe { run: 3, ..recipe(vec![170, 30], Some(&[1.0, 1.0])) }, Perturbed);
    let mut passes: BTreeMap<(u32, u32), Vec<u64>> = BTreeMap::new();
    for epoch in 0..51 {
        let items = items(&deal(&plans(epoch), 2));
        assert_eq!((items.len(), items.iter().filter(|item| item.source == 1).count()), (200, 100));
        items.iter().for_each(|item| passes.entry((item.source, item.pass)).or_default().push(item.row));
    }
    assert_eq!(passes.len(), 30 + 170);
    for ((source, _), mut rows) in passes {
        rows.sort_unstable();
        assert!(rows.into_iter().eq(0..[170, 30][source as usize]));
    }
}

#[test]
fn windows_draw_from_the_whole_dataset_anew() {
    let plans = plans(&Recipe { window: 1000, ..recipe(vec![10_000], None) }, Perturbed);
    let first_window =
        |epoch| plans(epoch).window(0).unwrap().batches.values().iter().map(|item| item.row).collect();
    let (first, second): (Vec<u64>, Vec<u64>) = (first_window(0), first_window(1));
    for tenth in 0..10 {
        assert!((60..140).contains(&first.iter().filter(|&row| row / 1000 == tenth).count()));
    }
    assert!((60..140).contains(&first.iter().filter(|row| second.contains(row)).count()));
}

/// Saved states point into plans. If this fails, keep the old algorithm under the old version.
#[test]
fn the_plan_of_each_version_does_not_change() {
    let digest = |plan: Arc<Plan>| {
        let batches = deal(&plan, 7).concat();
        let key: Vec<u64> =
            batches.iter().flat_map(|batch| batch.iter().map(|item| item.row).chain([u64::MAX])).collect();
        Rng::new(&key).bits()
    };
    let mixed = Recipe { run: 2, ..recipe(vec![700, 90], Some(&[2.0, 1.0])) };
    let first = Plan::v1(&mixed, Arc::new(Drawn), 5, &Context::default()).unwrap();
    assert_eq!(digest(Arc::new(first)), 14382979257171822825);
    let plain = Recipe { window: WINDOW, ..recipe(vec![5000], None) };
    let large = Recipe { window: 20_000, ..recipe(vec![30_000, 9000], Some(&[1.0, 1.0])) };
    let counted = Recipe { budget: TWELVE_ROWS, ..mixed.clone() };
    assert_eq!(
        (VERSION, [mixed, plain, large, counted].map(|recipe| digest(plan(&recipe, 5)))),
        (2, [4427541938081713072, 8069709436545380207, 4434661627413418609, 1132852060550832943])
    );
}

#[test]
fn a_block_is_read_in_one_stretch_of_the_epoch_and_each_row_once() {
    // 100 blocks of 20 rows that are not neighbours, beside a source with none. A pool takes 5 blocks.
    let blocks =
        Blocks { members: (0..100).map(|block| (0..20).map(move |n| n * 100 + block)).collect(), bytes: 100 };
    let mix = Mix::new(vec![2000, 1000], None).unwrap().in_pools(vec![Some(blocks), None], 5);
    for (window, budget) in [(WINDOW, BUDGET), (700, BUDGET), (WINDOW, TWELVE_ROWS)] {
        let plans = plans(&Recipe { mix: mix.clone(), window, budget, ..recipe(vec![1], None) }, Perturbed);
        let orders = [(0, 1), (1, 3)].map(|(epoch, world_size)| items(&deal(&plans(epoch), world_size)));
        assert_ne!(orders[0], orders[1]);
        for order in orders {
            assert!(order.len() == 3000 && is_distinct(&order));
            for block in 0..100 {
                let is_its = |item: &Item| item.source == 0 && item.row % 100 == block;
                let (first, last) = (order.iter().position(is_its), order.iter().rposition(is_its));
                // It may lie in two pools of about 150 rows, and a step may span one more.
                assert!(last.unwrap() - first.unwrap() < 400, "block {block} of {window}");
            }
            let others = order[..600].iter().filter(|item| item.source == 1);
            assert_eq!(BTreeSet::from_iter(others.map(|item| item.row / 100)).len(), 10);
        }
    }
}
