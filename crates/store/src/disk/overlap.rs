//! Loops over files, which take on helper threads for as long as the disk is slow.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, Scope};

use voxmill_base::{Context, Result};

use super::budget::HELPERS;
use super::is_slow;

/// Calls `work` with each number below `count`, beginning them in order, until one returns false.
///
/// It runs on the job's threads, and on up to 256 more while the disk [is slow](is_slow). So `work` should
/// mostly wait for [timed](super::timed) calls, take little memory, and have one file open at a time.
pub fn for_each(count: usize, context: &Context, work: impl Fn(usize) -> bool + Sync) {
    // A path may be a URL, and cancelling the job must end a helper's wait for that too.
    let work = |number| match rayon::current_thread_index() {
        Some(_) => work(number),
        None => context.enter(|| work(number)),
    };
    let numbers = Numbers::new(count, &work);
    context.install(|| {
        thread::scope(|helpers| {
            rayon::scope(|workers| {
                (1..context.threads().min(count)).for_each(|_| workers.spawn(|_| numbers.lead(helpers)));
                numbers.lead(helpers);
            });
        });
    });
}

/// As [`for_each`], on no thread of the job but this one.
pub fn for_each_here(count: usize, work: impl Fn(usize) -> bool + Sync) {
    let numbers = Numbers::new(count, &work);
    thread::scope(|helpers| numbers.lead(helpers));
}

/// What `work` gives for each of `items`, or the error of the first that fails. See [`for_each`].
pub fn map<T: Sync, R: Send>(
    items: &[T],
    context: &Context,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    collect(items, work, |each| for_each(items.len(), context, each))
}

/// As [`map`], on no thread of the job but this one.
pub fn map_here<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    collect(items, work, |each| for_each_here(items.len(), each))
}

type Each<'a> = &'a (dyn Fn(usize) -> bool + Sync);

fn collect<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
    run: impl FnOnce(Each<'_>),
) -> Result<Vec<R>> {
    let outcomes: Vec<_> = items.iter().map(|_| Mutex::new(None)).collect();
    run(&|number| {
        let outcome = work(&items[number]);
        outcomes[number].lock().unwrap_or_else(PoisonError::into_inner).insert(outcome).is_ok()
    });
    // An item lacks its outcome only if an earlier one failed.
    outcomes.into_iter().map_while(|slot| slot.into_inner().unwrap_or_else(PoisonError::into_inner)).collect()
}

/// The numbers that are left, which threads take one at a time.
struct Numbers<'a> {
    count: usize,
    next: AtomicUsize,
    work: Each<'a>,
}

impl<'a> Numbers<'a> {
    fn new(count: usize, work: Each<'a>) -> Self {
        Self { count, next: 0.into(), work }
    }

    fn take(&self) -> Option<usize> {
        Some(self.next.fetch_add(1, Relaxed)).filter(|number| *number < self.count)
    }

    fn run(&self, number: usize) {
        if !(self.work)(number) {
            self.next.fetch_max(self.count, Relaxed);
        }
    }

    /// Works until none is left, and starts a helper for each that the budget allows.
    fn lead<'scope>(&'scope self, helpers: &'scope Scope<'scope, '_>) {
        while let Some(own) = self.take() {
            while is_slow()
                && let Some(permit) = HELPERS.take()
                && let Some(first) = self.take()
            {
                let help = move || {
                    let _permit = permit;
                    self.run(first);
                    while is_slow()
                        && let Some(number) = self.take()
                    {
                        self.run(number);
                    }
                };
                if thread::Builder::new().name("voxmill-helper".into()).spawn_scoped(helpers, help).is_err() {
                    self.run(first);
                    break;
                }
            }
            self.run(own);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use voxmill_base::Error;

    use super::*;
    use crate::disk::timed;

    #[test]
    fn results_are_in_order_and_the_first_error_wins() {
        let (context, items) = (Context::new(Some(2)).unwrap(), Vec::from_iter(0..500_u64));
        for micros in [0, 1000] {
            let wait = |item: &u64| timed(|| thread::sleep(Duration::from_micros(item % 3 * micros)));
            assert_eq!(map(&items, &context, |item| Ok((wait(item), *item).1)).unwrap(), items);
            let fails = |item: &u64| {
                wait(item);
                if *item < 302 { Ok(()) } else { Err(Error::malformed(item)) }
            };
            assert_eq!(map(&items, &context, fails).unwrap_err().message(), "302");
            assert_eq!(map_here(&items, fails).unwrap_err().message(), "302");
        }
    }
}
