//! When to ask a failing store again, when to tell the user, and when to give up.
//!
//! This is only the policy: it is given the time, and never waits.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Shorter trouble is routine, and not mentioned.
const FIRST_NOTE: Duration = Duration::from_secs(2);
const BETWEEN_NOTES: Duration = Duration::from_secs(60);
/// An attempt that begins this long after the last one was due belongs to a new outage.
const GAP: Duration = Duration::from_secs(1);

/// The trouble of one store, which all its requests share.
#[derive(Default)]
pub struct Outage {
    /// When it began, and when its last retry is due; `None` once any request succeeds.
    span: Option<(Instant, Instant)>,
    /// What the store's `Retry-After` asked for.
    not_before: Option<Instant>,
    next_note: Option<Instant>,
    is_announced: bool,
}

/// The failures in a row of one request, which may go on while other requests succeed.
#[derive(Default)]
pub struct Retries {
    since: Option<Instant>,
    count: u32,
}

impl Retries {
    pub fn any(&self) -> bool {
        self.count > 0
    }
}

/// What to do after a failure.
pub struct Verdict {
    /// How long the trouble has lasted.
    pub lasted: Duration,
    /// The time until the next attempt; `None` to give up.
    pub pause: Option<Duration>,
    pub should_announce: bool,
}

impl Outage {
    /// How much longer the store has asked to be left alone.
    pub fn hold(&self, now: Instant) -> Option<Duration> {
        self.not_before?.checked_duration_since(now)
    }

    /// Records an attempt that last showed life at `alive` and failed `now`.
    pub fn failed(
        &mut self,
        retries: &mut Retries,
        (alive, now): (Instant, Instant),
        retry_after: Option<Duration>,
        limit: Duration,
    ) -> Verdict {
        let (since, due) = self.span.filter(|(_, due)| alive <= *due + GAP).unwrap_or((alive, now));
        let lasted = now - since.min(*retries.since.get_or_insert(alive));
        let left = limit.saturating_sub(lasted);
        if left.is_zero() || retry_after > Some(left) {
            self.span = Some((since, due.max(now)));
            return Verdict { lasted, pause: None, should_announce: false };
        }
        // Ranks that failed together must not come back together.
        let jitter = 0.5 + f64::from(RandomState::new().hash_one(()) as u8) / 512.0;
        let backoff = (FIRST_PAUSE * (1 << retries.count.min(10))).min(LONGEST_PAUSE).mul_f64(jitter);
        let pause = backoff.min(left).max(retry_after.unwrap_or_default());
        retries.count += 1;
        self.span = Some((since, due.max(now + pause)));
        self.not_before = self.not_before.max(retry_after.map(|pause| now + pause));
        let should_announce = lasted + pause >= FIRST_NOTE && self.next_note <= Some(now);
        if should_announce {
            (self.next_note, self.is_announced) = (Some(now + BETWEEN_NOTES), true);
        }
        Verdict { lasted, pause: Some(pause), should_announce }
    }

    /// Records an answer. If the user was told of the trouble that it ends, returns how long that lasted.
    pub fn answered(&mut self, retries: &mut Retries, now: Instant) -> Option<Duration> {
        self.span = None;
        let since = std::mem::take(retries).since.filter(|_| self.is_announced)?;
        (self.next_note, self.is_announced) = (self.next_note.min(Some(now + LONGEST_PAUSE)), false);
        Some(now - since)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::remote::connection::DEFAULT_OUTAGE;

    const MINUTE: Duration = Duration::from_secs(60);

    /// Fails one request until `end`, or until it is given up. Returns the time then, and the notes made.
    fn fail(outage: &mut Outage, retries: &mut Retries, mut now: Instant, end: Instant) -> (Instant, u32) {
        let mut notes = 0;
        while now < end {
            let verdict = outage.failed(retries, (now, now), None, DEFAULT_OUTAGE);
            let Some(pause) = verdict.pause else { break };
            assert!(pause <= LONGEST_PAUSE);
            (now, notes) = (now + pause, notes + u32::from(verdict.should_announce));
        }
        (now, notes)
    }

    #[test]
    fn ten_minutes_are_outlasted_with_a_note_about_every_minute() {
        let (mut outage, mut retries, start) = (Outage::default(), Retries::default(), Instant::now());
        let (now, notes) = fail(&mut outage, &mut retries, start, start + 10 * MINUTE);
        assert!(now >= start + 10 * MINUTE && (9..=10).contains(&notes), "{notes}");
        assert_eq!(outage.answered(&mut retries, now), Some(now - start));
    }

    #[test]
    fn requests_share_the_limit_and_a_later_outage_has_its_own() {
        let (mut outage, start) = (Outage::default(), Instant::now());
        let mut give_up = |now| fail(&mut outage, &mut Retries::default(), now, now + 999 * MINUTE).0;
        let end = give_up(start);
        assert_eq!((end, give_up(end)), (start + DEFAULT_OUTAGE, end));
        assert_eq!(give_up(end + MINUTE), end + MINUTE + DEFAULT_OUTAGE);
    }

    #[test]
    fn retry_after_holds_every_request_unless_it_is_past_the_limit() {
        let (mut outage, now) = (Outage::default(), Instant::now());
        let mut pause =
            |asked| outage.failed(&mut Retries::default(), (now, now), Some(asked), DEFAULT_OUTAGE).pause;
        assert_eq!((pause(5 * MINUTE), pause(Duration::MAX)), (Some(5 * MINUTE), None));
        assert_eq!(outage.hold(now + MINUTE), Some(4 * MINUTE));
    }
}
