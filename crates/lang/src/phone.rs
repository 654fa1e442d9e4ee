//! A lang directory of phones, from a pronunciation dictionary.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::{Context, Error, Result, ResultExt, option, option_name, text_file};
use voxmill_text::Case;

use crate::directory::{Contents, is_disambiguation, refuse_to_replace, word_table};
use crate::graph::{Numbered, Silence};
use crate::sorting::sorted_order;
use crate::{
    CLOSING_WORDS, Coverage, EPSILON, Lexicon, NOISE_WORD, Report, SILENCE_WORD, UNKNOWN_WORD, WordCounts,
};

const PLAIN: &str = "lexicon.txt";
const WEIGHTED: &str = "lexiconp.txt";
const NOISE_TOKEN: &str = "SPN";

/// How a dictionary becomes a lang directory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PhoneOptions {
    /// Change the case of the lexicon's words, to match the transcripts
    pub lexicon_case: Case,
    /// The lexicon's encoding [default: that of --encoding]
    pub lexicon_encoding: Option<String>,
    /// The phone of optional silence
    pub sil_token: String,
    /// The probability of silence at the start and after each word
    pub sil_prob: f64,
    /// The word that stands for those not in the lexicon
    pub oov: String,
}

impl Default for PhoneOptions {
    fn default() -> Self {
        Self {
            lexicon_case: Case::Keep,
            lexicon_encoding: None,
            sil_token: "SIL".into(),
            sil_prob: 0.5,
            oov: UNKNOWN_WORD.into(),
        }
    }
}

impl PhoneOptions {
    /// These options, reading the lexicon in `encoding` unless they name its own.
    #[must_use]
    pub fn or_encoding(&self, encoding: Option<&str>) -> Self {
        let lexicon_encoding = self.lexicon_encoding.as_deref().or(encoding).map(str::to_owned);
        Self { lexicon_encoding, ..self.clone() }
    }
}

/// The directory's own lexicon: as in Kaldi, the one with probabilities if there are both.
fn read_own(folder: &Path, encoding: Option<&str>, context: &Context) -> Result<Lexicon> {
    let (plain, weighted) = (folder.join(PLAIN), folder.join(WEIGHTED));
    if !weighted.exists() {
        return Lexicon::read_dictionary(plain, encoding, context);
    }
    let lexicon = Lexicon::read_dictionary(&weighted, encoding, context)?;
    if plain.exists() && Lexicon::read_dictionary(plain, encoding, context)?.to_text() != lexicon.to_text() {
        let error = Error::malformed(format!("its entries differ from those of {PLAIN} beside it"));
        return Err(error.with_remedy(format!("choose one with {}", option("lexicon"))).in_file(weighted));
    }
    Ok(lexicon)
}

/// Changes the case, adds the special entries, and refuses what a table could not hold.
fn complete(lexicon: &mut Lexicon, options: &PhoneOptions, context: &Context) -> Result<()> {
    let special =
        [(SILENCE_WORD, &*options.sil_token), (NOISE_WORD, NOISE_TOKEN), (&options.oov, NOISE_TOKEN)];
    if options.lexicon_case != Case::Keep {
        let is_mark = |word: &str| word.starts_with('<') || special.iter().any(|(name, _)| *name == word);
        lexicon.rename(|word| match options.lexicon_case {
            _ if is_mark(word) => word.to_owned(),
            Case::Lower => word.to_lowercase(),
            _ => word.to_uppercase(),
        });
    }
    let mut absent: Vec<_> =
        special.into_iter().filter(|(name, _)| !lexicon.words().any(|word| word == *name)).collect();
    absent.dedup();
    if !absent.is_empty() {
        lexicon.prepend(&absent)?;
        let entries: Vec<_> = absent.iter().map(|(word, token)| format!("\"{word} {token}\"")).collect();
        context.note(format!("added {} to the lexicon", entries.join(", ")));
    }

    let refuse = |symbol: &str, reserved: bool| match reserved {
        true => Some(Error::malformed(format!("{symbol:?} is reserved")).with_remedy("rename or remove it")),
        false => (!symbol.bytes().all(|byte| byte.is_ascii_graphic())
            && symbol.contains(text_file::is_whitespace))
        .then(|| {
            Error::malformed(format!("{symbol:?} holds whitespace")).with_remedy("use plain spaces or tabs")
        }),
    };
    for (entry, word) in lexicon.words().enumerate() {
        refuse(word, CLOSING_WORDS.contains(&word))
            .map_or(Ok(()), |error| Err(lexicon.place(entry, error)))?;
    }
    for (index, token) in lexicon.token_names().enumerate() {
        let refused = refuse(token, token == EPSILON || is_disambiguation(token));
        refused.map_or(Ok(()), |error| Err(lexicon.place_token(index, error)))?;
    }
    if !lexicon.has_token(&options.sil_token) {
        return Err(Error::malformed(format!("no entry has the silence phone {:?}", options.sil_token))
            .with_remedy(format!("name the phone of !SIL with {}", option("sil_token"))));
    }
    Ok(())
}

/// Fills `folder` from the dictionary at `source`, or else from its own `lexiconp.txt` or
/// `lexicon.txt`, which are left as they are. `counts` are the transcripts' words, if known.
///
/// Only with `overwrite` is a different `words.txt`, `tokens.txt` or lexicon replaced.
pub fn build_phone(
    folder: &Path,
    source: Option<&Path>,
    counts: &WordCounts,
    options: &PhoneOptions,
    overwrite: bool,
    context: &Context,
) -> Result<Report> {
    if !(options.sil_prob > 0.0 && options.sil_prob < 1.0) {
        return Err(Error::usage(format!(
            "{} is {}, not strictly between 0 and 1",
            option_name("sil_prob"),
            options.sil_prob
        )));
    }
    context.begin("building the lang directory", None);
    let encoding = options.lexicon_encoding.as_deref();
    let mut lexicon = source.map_or_else(
        || read_own(folder, encoding, context),
        |path| Lexicon::read_dictionary(path, encoding, context),
    )?;
    let place = source.unwrap_or(folder);
    complete(&mut lexicon, options, context).in_file(place)?;
    let coverage =
        Coverage::judge(counts, lexicon.words(), Some(option("lexicon_case")), context).in_file(place)?;
    let source = source.map(Path::canonicalize).transpose()?;
    let is_source = |name| folder.join(name).canonicalize().is_ok_and(|own| Some(own) == source);
    let copy = source.is_some() && !is_source(PLAIN) && !is_source(WEIGHTED);

    context.install(|| {
        let (marks, (word_ids, unique, words)) =
            rayon::join(|| lexicon.disambiguation_marks(), || number_words(&lexicon));
        let mut texts = vec![("words.txt", words)];
        if copy {
            texts.push((PLAIN, lexicon.to_text()));
            if folder.join(WEIGHTED).exists()
                || (0..lexicon.len()).any(|entry| lexicon.probability(entry) < 1.0)
            {
                texts.push((WEIGHTED, lexicon.text_of(0..lexicon.len(), true)));
            }
        }
        if !overwrite {
            texts.iter().try_for_each(|(name, text)| refuse_to_replace(&folder.join(name), text))?;
        }
        texts.push(("oov.txt", format!("{}\n", options.oov)));

        let mut tokens: Vec<&str> = lexicon.token_names().collect();
        tokens.sort_unstable();
        let id_of = |token: &str| 1 + tokens.partition_point(|other| *other < token) as i32;
        let numbered = Numbered {
            lexicon: &lexicon,
            token_ids: lexicon.token_names().map(id_of).collect(),
            word_ids,
            backoff_token: 1 + tokens.len() as i32,
            backoff_word: 1 + unique.len() as i32,
            silence: Some(Silence { token: id_of(&options.sil_token), probability: options.sil_prob }),
        };
        tokens.insert(0, EPSILON);
        Contents { numbered, tokens, marks, unique, texts }.write(folder, coverage, overwrite, context)
    })
}

/// Each entry's word id, each word's first entry, and `words.txt`.
fn number_words(lexicon: &Lexicon) -> (Vec<i32>, Vec<usize>, String) {
    let word = |entry: u32| lexicon.word(entry as usize);
    // UTF-8 has no byte 255.
    let order = sorted_order(lexicon.len(), 255, |entry| word(entry).as_bytes());
    let (mut ids, mut firsts) = (vec![0; lexicon.len()], Vec::new());
    for (id, entries) in (1..).zip(order.chunk_by(|&a, &b| word(a) == word(b))) {
        entries.iter().for_each(|&entry| ids[entry as usize] = id);
        firsts.push(entries[0] as usize);
    }
    let table = word_table(firsts.iter().map(|&entry| lexicon.word(entry)));
    firsts.sort_unstable();
    (ids, firsts, table)
}
