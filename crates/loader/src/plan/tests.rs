use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use voxmill_base::random::Rng;

use super::*;

/// Lengths of 1 to 100, which change with the epoch as under speed perturbation.
struct Drawn;

impl Sizes for Drawn {
    fn size(&self, item: Item, draws: &Draws) -> Size {
        let mut rng = draws.of(item, Purpose::Speed);
        Size { len: 1 + rng.below(100) as u32, tokens: rng.below(20) as u32 }
    }
}

const BUDGET: Budget = Budget { padded_len: 600, padded_tokens: 150, items: 12, quadratic_len: Some(200) };

fn recipe(lens: Vec<u64>, weights: Option<&[f64]>) -> Recipe {
    Recipe {
        mix: Mix::new(lens, weights).unwrap(),
        budget: BUDGET,
        seed: 7,
        shuffle: true,
        run: 1,
        window: 64,
    }
}

fn plan(recipe: &Recipe, epoch: u64) -> Arc<Plan> {
    Arc::new(Plan::new(recipe, Arc::new(Drawn), epoch, VERSION, &Context::default()).unwrap())
}

/// `[step][rank][item]`, from `cursor` to the end.
fn deal(plan: &Arc<Plan>, mut cursor: Cursor, world_size: usize) -> Vec<Vec<Vec<Item>>> {
    let mut dealer = Dealer::new(Arc::clone(plan));
    let left = dealer.steps_left(cursor, world_size);
    let step = |_| {
        let (batches, after): (Vec<_>, Vec<_>) =
            (0..world_size).map(|rank| dealer.step(cursor, rank, world_size)).unzip();
        assert!(after.iter().all(|other| *other == after[0]), "ranks disagree on the cursor");
        cursor = after[0];
        batches
    };
    let steps = (0..left).map(step).collect();
    assert_eq!(cursor, Cursor { batches: plan.len(), items: 0 });
    steps
}

fn items(steps: &[Vec<Vec<Item>>]) -> Vec<Item> {
    steps.concat().concat()
}

fn any_recipe() -> impl Strategy<Value = Recipe> {
    let len = prop_oneof![0..20u64, 0..1500u64];
    (len, any::<u64>(), any::<bool>(), 1..5u64, prop_oneof![Just(5), Just(64), Just(WINDOW)]).prop_map(
        |(len, seed, shuffle, run, window)| Recipe { seed, shuffle, run, window, ..recipe(vec![len], None) },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(300) })]

    #[test]
    fn every_item_is_dealt_once_within_budget(recipe in any_recipe(), world_size in 1..=64usize) {
        let plan = plan(&recipe, 3);
        let steps = deal(&plan, Cursor::default(), world_size);
        let mut rows: Vec<u64> = items(&steps).iter().map(|item| item.row).collect();
        if recipe.shuffle {
            rows.sort_unstable();
        }
        prop_assert!(rows.into_iter().eq(0..recipe.mix.len()));
        for batch in steps.concat() {
            let largest = batch.iter().map(|&item| plan.size(item)).fold(Size::default(), Size::max);
            let cost = f64::from(largest.len) * (1.0 + f64::from(largest.len) / 200.0);
            prop_assert!(batch.len() <= 12 && batch.len() as f64 * cost <= 600.0);
            prop_assert!(batch.len() * largest.tokens as usize <= 150);
        }
        let tail = steps[steps.len().saturating_sub(2)..].concat();
        let idle = steps.concat().iter().filter(|batch| batch.is_empty()).count();
        prop_assert_eq!(idle, tail.len().saturating_sub(tail.concat().len()));
    }

    #[test]
    fn copies_never_share_a_batch(recipe in any_recipe(), small in 1..40u64) {
        let mix = Mix::new(vec![recipe.mix.len() + 2, small], Some(&[1.0, 1.0])).unwrap();
        let plan = plan(&Recipe { mix: mix.clone(), ..recipe }, 1);
        let batches = deal(&plan, Cursor::default(), 1).concat();
        for batch in &batches {
            let distinct: BTreeSet<_> = batch.iter().map(|item| (item.source, item.row)).collect();
            let largest = batch.iter().map(|&item| plan.size(item)).fold(Size::default(), Size::max);
            prop_assert!(distinct.len() == batch.len() && BUDGET.holds(batch.len(), largest));
        }
        let all = batches.concat();
        prop_assert!(all.len() as u64 == mix.len() && BTreeSet::from_iter(&all).len() == all.len());
    }

    #[test]
    fn a_resume_loses_and_repeats_nothing(
        recipe in any_recipe(), before in 1..=64usize, after in 1..=64usize, back in 0..4usize,
    ) {
        let plan = plan(&recipe, 0);
        let whole = deal(&plan, Cursor::default(), before);
        let taken = whole.len().saturating_sub(back);
        let cursor = Dealer::new(Arc::clone(&plan)).skip(Cursor::default(), taken as u64, before);
        prop_assert_eq!(&deal(&plan, cursor, before), &whole[taken..]);
        prop_assert_eq!(items(&deal(&plan, cursor, after)), items(&whole[taken..]));
    }
}

#[test]
fn all_batches_but_the_last_are_full() {
    for shuffle in [false, true] {
        let budget = Budget { padded_len: u64::MAX, padded_tokens: u64::MAX, ..BUDGET };
        let plan = plan(&Recipe { budget, shuffle, ..recipe(vec![1001], None) }, 0);
        let sizes: Vec<usize> = deal(&plan, Cursor::default(), 1).iter().map(|step| step[0].len()).collect();
        assert_eq!(sizes, [vec![12; 83], vec![5]].concat());
    }
}

#[test]
fn weighted_sources_are_covered_once_a_pass() {
    let recipe = Recipe { run: 3, ..recipe(vec![170, 30], Some(&[1.0, 1.0])) };
    let mut passes: BTreeMap<(u32, u32), Vec<u64>> = BTreeMap::new();
    for epoch in 0..51 {
        let items = items(&deal(&plan(&recipe, epoch), Cursor::default(), 2));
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
    let recipe = Recipe { window: 1000, ..recipe(vec![10_000], None) };
    let first_window =
        |epoch| plan(&recipe, epoch).window_of(0).1.values().iter().map(|item| item.row).collect();
    let (first, second): (Vec<u64>, Vec<u64>) = (first_window(0), first_window(1));
    for tenth in 0..10 {
        assert!((60..140).contains(&first.iter().filter(|&row| row / 1000 == tenth).count()));
    }
    assert!((60..140).contains(&first.iter().filter(|row| second.contains(row)).count()));
}

/// Saved states point into plans. If this fails, keep the old algorithm under the old version.
#[test]
fn the_plan_of_each_version_does_not_change() {
    let recipe = Recipe { run: 2, ..recipe(vec![700, 90], Some(&[2.0, 1.0])) };
    let digest = |version| {
        let plan = Arc::new(Plan::new(&recipe, Arc::new(Drawn), 5, version, &Context::default()).unwrap());
        let steps = deal(&plan, Cursor::default(), 7).concat();
        let key: Vec<u64> =
            steps.iter().flat_map(|batch| batch.iter().map(|item| item.row).chain([u64::MAX])).collect();
        Rng::new(&key).bits()
    };
    assert_eq!(Vec::from_iter((1..=VERSION).map(digest)), [14382979257171822825, 6588212029183591633]);
}
