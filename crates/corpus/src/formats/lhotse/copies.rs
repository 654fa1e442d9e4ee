//! Finds the supervisions that Lhotse has copied into several cuts.
//!
//! `cut_into_windows` and `trim_to_supervisions` give a cut every supervision that overlaps it. Each
//! is one utterance all the same, and belongs to the cut that it fits best or else to the first.

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_128;

use super::items::{Cut, Supervision, TIME_TOLERANCE};

/// How a supervision lies in a cut, from the worst fit to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// It reaches in from outside a cut that is trimmed to another. It is no utterance even if its
    /// own cut is absent, since that one was filtered out or is in another split.
    Neighbour,
    /// It is a part of the cut, or the cut is a part of it.
    Partial,
    /// The cut is trimmed to it, and holds others too.
    Exact,
    /// The cut is trimmed to it, and holds no other. Such a cut is always an utterance.
    Alone,
}

impl Fit {
    /// The fit of each of the cut's supervisions.
    pub fn all<'a>(cut: &'a Cut<'_>) -> impl Iterator<Item = Self> + 'a {
        let is_trimmed = cut.supervisions.iter().any(|supervision| cut.is_filled_by(supervision));
        cut.supervisions.iter().map(move |supervision| match cut.is_filled_by(supervision) {
            true if cut.supervisions.len() == 1 => Self::Alone,
            true => Self::Exact,
            false if is_trimmed && !cut.contains(supervision, TIME_TOLERANCE) => Self::Neighbour,
            false => Self::Partial,
        })
    }
}

/// A hash of a cut's line and id, and a supervision's number in it.
type Place = (u128, usize);

fn place(line: u64, cut: &Cut<'_>, number: usize) -> Place {
    (xxh3_128(cut.id.as_bytes()) ^ u128::from(line), number)
}

/// The best place so far for one supervision.
struct Home {
    /// In seconds from the recording's start.
    start: f64,
    duration: f64,
    fit: Fit,
    place: Place,
}

/// Takes the cuts of a file in order, and then knows which of their supervisions are copies.
#[derive(Default)]
pub struct Copies {
    /// By a hash of all that tells supervisions apart, but their times.
    homes: HashMap<u128, SmallVec<[Home; 1]>>,
    copies: HashSet<Place>,
}

impl Copies {
    pub fn add(&mut self, line: u64, cut: &Cut<'_>) {
        for (number, (supervision, fit)) in cut.supervisions.iter().zip(Fit::all(cut)).enumerate() {
            if fit != Fit::Neighbour {
                self.add_supervision(cut, supervision, fit, place(line, cut, number));
            }
        }
    }

    fn add_supervision(&mut self, cut: &Cut<'_>, supervision: &Supervision<'_>, fit: Fit, place: Place) {
        let identity = (
            &supervision.id,
            &supervision.recording_id,
            supervision.text(),
            cut.channels_of(supervision).ok(),
        );
        let homes = self.homes.entry(xxh3_128(format!("{identity:?}").as_bytes())).or_default();
        // Shar does not say where in its recording a cut was.
        let start = if cut.is_in_shar() { 0.0 } else { cut.start + supervision.start };
        let new = Home { start, duration: supervision.duration, fit, place };
        let is_same = |home: &&mut Home| {
            (home.start - new.start).abs() < TIME_TOLERANCE
                && (home.duration - new.duration).abs() < TIME_TOLERANCE
        };
        let copy = match homes.iter_mut().find(is_same) {
            None => return homes.push(new),
            Some(home) if fit > home.fit => std::mem::replace(home, new),
            Some(_) => new,
        };
        self.copies.insert(copy.place);
    }

    /// Whether the supervision of this number in `cut` belongs to another cut.
    pub fn has(&self, line: u64, cut: &Cut<'_>, number: usize) -> bool {
        self.copies.contains(&place(line, cut, number))
    }
}
