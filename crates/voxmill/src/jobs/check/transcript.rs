//! What can be wrong with a transcript, given how long its audio lasts.

use std::collections::HashSet;
use std::path::Path;

use voxmill_base::{Context, Error, Result, option, option_name, text_file};
use voxmill_lang::{Lexicon, SymbolTable};
use voxmill_text::{Encoder, Tokenizer};

use super::{Checker, Kind, Part};

/// Shorter audio may hold one short word, so its characters a second say nothing.
const SLOW_AFTER_SECONDS: f64 = 5.0;
/// How many unknown characters or words one fault names.
const NAMED: usize = 10;

/// The words of a pronunciation dictionary or a lang directory.
pub fn read_words(path: &Path, encoding: Option<&str>, context: &Context) -> Result<HashSet<String>> {
    Ok(if path.is_dir() {
        SymbolTable::read(path.join("words.txt"))?.symbols().into_iter().map(str::to_owned).collect()
    } else {
        Lexicon::read_dictionary(path, encoding, context)?.words().map(str::to_owned).collect()
    })
}

/// How long an utterance is.
#[derive(Clone, Copy)]
pub struct Length {
    pub seconds: f64,
    /// Feature frames, before subsampling.
    pub frames: usize,
}

/// One thread's checker of transcripts.
pub struct Reader<'a> {
    checker: &'a Checker,
    encoder: Option<(&'a Tokenizer, Encoder)>,
    ids: Vec<i32>,
}

impl<'a> Reader<'a> {
    pub fn new(checker: &'a Checker) -> Self {
        let encoder = checker
            .labels
            .tokenizer()
            .map(|tokenizer| (tokenizer, tokenizer.encoder().for_normalized_text()));
        Self { checker, encoder, ids: Vec::new() }
    }

    /// Adds the faults of a row's transcript to `part`. `length` is `None` if the audio has no
    /// length to go by.
    pub fn read(&mut self, row: usize, length: Option<Length>, part: &mut Part) {
        let checker = self.checker;
        for (kind, error) in
            checker.model.iter().flat_map(|model| model.faults(&checker.manifest, row, length))
        {
            checker.report(&mut part.faults, row, kind, &error);
        }
        let mut report = |kind, message: String, remedy: &str| {
            checker.report(&mut part.faults, row, kind, &Error::malformed(message).with_remedy(remedy));
        };
        let (id, rules) = (checker.manifest.id(row), &checker.rules);
        let frames = length.and_then(|length| match &checker.model {
            Some(model) => model.output_frames(length),
            None => Some(rules.output_frames(length.frames)),
        });
        let subsampling = || match checker.model {
            Some(_) => "the model's subsampling".to_owned(),
            None => format!("subsampling by {}", rules.subsampling),
        };
        if let (Some(Length { seconds, .. }), Some(0)) = (length, frames) {
            let message = format!("{seconds:.3} s gives no frame after {}", subsampling());
            let remedy = format!("pad it, or filter it out with {}", option("min_duration"));
            report(Kind::TooShort, message, &remedy);
        }
        let Some(text) = checker.manifest.text(row) else {
            if checker.expects_text {
                report(Kind::MissingText, "has no transcript".into(), "transcribe it, or leave it out");
            }
            return;
        };
        let text = checker.labels.normalize(text);
        let characters = visible(&text).count();
        if characters == 0 {
            let remedy = "transcribe it, unless the audio holds no speech";
            return report(Kind::EmptyText, "the transcript is empty".into(), remedy);
        }
        if let Some(Length { seconds, .. }) = length.filter(|length| length.seconds > 0.0) {
            let rate = characters as f64 / seconds;
            let slow = seconds > SLOW_AFTER_SECONDS && rate < rules.min_characters_per_second;
            if slow || rate > rules.max_characters_per_second {
                let message = format!("has {rate:.1} characters a second: {characters} in {seconds:.2} s");
                report(Kind::SpeakingRate, message, "listen to it: the transcript may be of other audio");
            }
        }
        if let Some(words) = &checker.words {
            let lacking: Vec<_> = text_file::words(&text).filter(|word| !words.contains(*word)).collect();
            lacking.iter().for_each(|word| part.unknown_words.add(word, id));
            if !lacking.is_empty() {
                let remedy = case_remedy(&lacking, |word| words.contains(word));
                let remedy =
                    remedy.as_deref().unwrap_or("add pronunciations, or they become the unknown word");
                report(Kind::UnknownWords, format!("the lexicon lacks {}", list(&lacking)), remedy);
            }
        }
        let Some((tokenizer, encoder)) = &mut self.encoder else { return };
        let mut lacking = Vec::new();
        encoder.each_unknown(&text, |unit| lacking.push(unit.to_owned()));
        lacking.iter().for_each(|unit| part.unknown_characters.add(unit, id));
        if !lacking.is_empty() {
            let remedy = case_remedy(&lacking, |text| {
                let mut known = true;
                encoder.each_unknown(text, |_| known = false);
                known
            });
            let remedy =
                remedy.as_deref().unwrap_or("normalise the transcripts, or train a tokenizer on them");
            report(Kind::UnknownCharacters, format!("the tokenizer lacks {}", list(&lacking)), remedy);
        }
        self.ids.clear();
        // Only unknown text can fail, and that has been reported.
        if encoder.encode(&text, &mut self.ids).is_err() {
            return;
        }
        let (tokens, repeats) =
            (self.ids.len(), self.ids.windows(2).filter(|pair| pair[0] == pair[1]).count());
        if let Some(frames) = frames.filter(|frames| *frames < tokens + repeats) {
            let message = format!(
                "{tokens} tokens with {repeats} repeats need {} frames, but {} leaves {frames}",
                tokens + repeats,
                subsampling()
            );
            let remedy = format!(
                "use larger units, give the model's {}, or without CTC pass {}",
                option_name("subsampling"),
                option("ignore").set(["labels_too_long"])
            );
            let remedy = if checker.model.is_some() {
                "listen to it: the transcript may be of other audio"
            } else {
                &remedy
            };
            report(Kind::LabelsTooLong, message, remedy);
        }
        if let Some(Err(error)) = checker.model.as_ref().map(|model| model.require_fit(tokens)) {
            report(Kind::LabelsTooLong, error.message().into(), error.remedy().unwrap_or_default());
        }
        if lacking.is_empty()
            && let Ok(back) = tokenizer.decode(&self.ids)
            && back != text
            && let Some(message) = difference(&text, &back, |character| vanishes(character, tokenizer))
        {
            let remedy = format!(
                "if the change is wanted, make it explicit, as with {}",
                option("unicode_form").set("nfkc")
            );
            report(Kind::RoundTrip, message, &remedy);
        }
    }
}

fn visible(text: &str) -> impl Iterator<Item = char> + Clone {
    text.chars().filter(|character| !character.is_whitespace())
}

/// The first few distinct items, quoted.
fn list(items: &[impl AsRef<str>]) -> String {
    let mut seen = HashSet::new();
    let distinct = items.iter().map(AsRef::as_ref).filter(|item| seen.insert(*item));
    let named = distinct.take(NAMED).map(|item| format!("{item:?}")).collect::<Vec<_>>().join(", ");
    if items.iter().all(|item| seen.contains(item.as_ref())) { named } else { named + " and more" }
}

/// The remedy, if a change of case would make most of `lacking` known.
fn case_remedy(lacking: &[impl AsRef<str>], mut knows: impl FnMut(&str) -> bool) -> Option<String> {
    let mut fixes = |change: fn(&str) -> String| {
        2 * lacking.iter().filter(|item| knows(&change(item.as_ref()))).count() > lacking.len()
    };
    if fixes(str::to_lowercase) {
        return Some(format!("the cause is letter case: pass {}", option("case").set("lower")));
    }
    fixes(str::to_uppercase)
        .then(|| format!("the cause is letter case: pass {}", option("case").set("upper")))
}

/// Whether the tokenizer leaves nothing visible of `character`.
fn vanishes(character: char, tokenizer: &Tokenizer) -> bool {
    let back = tokenizer.encode(&character.to_string()).and_then(|ids| tokenizer.decode(&ids));
    back.is_ok_and(|back| visible(&back).next().is_none())
}

/// The visible character of `text` at `index`, and whether whitespace comes before it.
fn visible_at(text: &str, index: usize) -> (Option<char>, bool) {
    let found = text.char_indices().filter(|(_, character)| !character.is_whitespace()).nth(index);
    let before = &text[..found.map_or(text.len(), |(at, _)| at)];
    (found.map(|(_, character)| character), before.ends_with(char::is_whitespace))
}

/// Where two texts part, whitespace aside. Code points are spelt out, since the two may look alike.
fn difference(text: &str, back: &str, vanishes: impl Fn(char) -> bool) -> Option<String> {
    let same = visible(text).zip(visible(back)).take_while(|(a, b)| a == b).count();
    let ((was, had_space), (now, has_space)) = (visible_at(text, same), visible_at(back, same));
    let spell = |character: Option<char>| match character {
        Some(character) => format!("{character:?} (U+{:04X})", u32::from(character)),
        None => "the end".to_owned(),
    };
    let change = match was.is_some_and(vanishes) {
        _ if was == now => return None,
        true if has_space && !had_space => format!("a space stands in place of {}", spell(was)),
        true => format!("{} is lost", spell(was)),
        false => format!("{} stands in place of {}", spell(now), spell(was)),
    };
    Some(format!("after encoding and decoding, {change}"))
}
