//! Counts repairs and skips by reason, so that each reason is one note.

use std::borrow::Cow;
use std::collections::BTreeMap;

use voxmill_base::Context;

const EXAMPLES: usize = 10;

#[derive(Debug, Default)]
pub(crate) struct Tally(BTreeMap<Cow<'static, str>, (u64, Vec<String>)>);

impl Tally {
    pub fn count(&mut self, reason: impl Into<Cow<'static, str>>, example: &str) {
        let (count, examples) = self.0.entry(reason.into()).or_default();
        *count += 1;
        if examples.len() < EXAMPLES {
            examples.push(example.to_owned());
        }
    }

    /// Adds the counts of later rows.
    pub fn add(&mut self, other: Self) {
        for (reason, (more, names)) in other.0 {
            let (count, examples) = self.0.entry(reason).or_default();
            *count += more;
            examples.extend(names.into_iter().take(EXAMPLES - examples.len()));
        }
    }

    pub fn report(&self, context: &Context) {
        for (reason, (count, examples)) in &self.0 {
            let more = if *count > examples.len() as u64 { ", ..." } else { "" };
            context.note(format!("{reason} ({count}): {}{more}", examples.join(", ")));
        }
    }
}
