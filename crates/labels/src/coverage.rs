//! Refuses labels that do not fit the text, before any training starts.

use voxmill_base::{Error, Result, option, option_name};
use voxmill_corpus::Manifest;
use voxmill_text::{Case, Normalization};

use crate::{LabelEncoder, Labels, Units};

/// How many texts are looked at.
const SAMPLED_TEXTS: usize = 64;
/// How many unknown characters or words the refusal names.
const NAMED: usize = 5;

/// Transcripts from all over `manifest`, for [`Labels::require_mostly_known`].
pub fn sample_texts(manifest: &Manifest) -> impl Iterator<Item = &str> {
    (0..manifest.len()).step_by(manifest.len() / SAMPLED_TEXTS + 1).filter_map(|row| manifest.text(row))
}

/// What the units lack of some texts.
struct Lacking {
    /// By characters, whitespace aside.
    share: f64,
    examples: Vec<String>,
}

impl Lacking {
    fn of(texts: &[&str], normalization: &Normalization, encoder: &mut LabelEncoder) -> Self {
        let (mut unknown, mut all, mut examples) = (0, 0, Vec::new());
        let visible = |text: &str| text.chars().filter(|character| !character.is_whitespace()).count();
        for text in texts.iter().map(|text| normalization.apply(text)) {
            all += visible(&text);
            encoder.each_unknown(&text, |unit| {
                unknown += visible(unit);
                if examples.len() < NAMED && !examples.iter().any(|example| example == unit) {
                    examples.push(unit.to_owned());
                }
            });
        }
        Self { share: unknown as f64 / all.max(1) as f64, examples }
    }
}

impl Labels {
    /// Fails if the units lack over half of the first few `texts`, which are as written.
    pub fn require_mostly_known<'a>(&self, texts: impl Iterator<Item = &'a str>) -> Result<()> {
        let (name, mut encoder) = match (&self.units, self.encoder()) {
            (Some(Units::Tokenizer(_)), Some(encoder)) => ("tokenizer", encoder),
            (Some(Units::Lexicon { .. }), Some(encoder)) => ("lexicon", encoder),
            _ => return Ok(()),
        };
        let texts = Vec::from_iter(texts.take(SAMPLED_TEXTS));
        let mut lacking =
            |case| Lacking::of(&texts, &Normalization { case, ..self.normalization }, &mut encoder);
        let Lacking { share, examples } = lacking(self.normalization.case);
        if share <= 0.5 {
            return Ok(());
        }
        let cases = [(Case::Lower, "lower"), (Case::Upper, "upper")];
        Err(match cases.into_iter().find(|(case, _)| lacking(*case).share < 0.25) {
            Some((_, case)) => Error::usage(format!("the {name} knows this text only in {case} case"))
                .with_remedy(format!("prepare or convert the source with {}", option("case").set(case))),
            None => Error::usage(format!(
                "the {name} lacks {:.0}% of a sample of the text, such as {examples:?}",
                100.0 * share
            ))
            .with_remedy(format!(
                "pass the {name} that was made for this text as {}; `voxmill check` lists all that this one lacks", option_name(name)
            )),
        })
    }
}
