//! A lang directory of word pieces, from a SentencePiece model and a word table.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::{Context, Error, Result, ResultExt, option, text_file};
use voxmill_text::Tokenizer;

use crate::directory::{Contents, is_disambiguation, refuse_to_replace, word_table};
use crate::graph::Numbered;
use crate::{
    BACKOFF, CLOSING_WORDS, Coverage, EPSILON, Lexicon, NOISE_WORD, Report, SILENCE_WORD, SymbolTable,
    UNKNOWN_WORD, WordCounts,
};

const WORDS: &str = "words.txt";
/// The piece that starts a word.
const WORD_START: &str = "\u{2581}";

/// How a SentencePiece model becomes a lang directory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BpeOptions {
    /// The word that stands for those not in words.txt
    pub oov: String,
}

impl Default for BpeOptions {
    fn default() -> Self {
        Self { oov: UNKNOWN_WORD.into() }
    }
}

/// The pieces by id, if `tokens.txt` can hold them.
fn pieces(tokenizer: &Tokenizer) -> Result<Vec<&str>> {
    let pieces: Vec<&str> = tokenizer.vocabulary().map(|(_, piece)| piece).collect();
    if !tokenizer.is_sentencepiece()
        || pieces.first() != Some(&"<blk>")
        || pieces.len() != tokenizer.vocab_size()
    {
        return Err(Error::unsupported(
            "a lang directory needs a SentencePiece model whose piece 0 is <blk>",
        )
        .with_remedy("train one with `voxmill prepare`"));
    }
    match pieces.iter().find(|piece| is_disambiguation(piece) || piece.contains(text_file::is_whitespace)) {
        Some(piece) => {
            Err(Error::unsupported(format!("the piece {piece:?} is reserved or holds whitespace"))
                .with_remedy(format!(
                    "train a model without it; preparing with {} makes all spaces plain",
                    option("whitespace").set("collapse")
                )))
        }
        None => Ok(pieces),
    }
}

/// The lexicon of the table's words, sorted by text, with the unknown word last.
fn spell(
    words: &SymbolTable,
    tokenizer: &Tokenizer,
    pieces: &[&str],
    oov: &str,
    context: &Context,
) -> Result<Lexicon> {
    let mut spelt = words.symbols();
    spelt.retain(|word| {
        ![EPSILON, SILENCE_WORD, NOISE_WORD, oov].contains(word) && !CLOSING_WORDS.contains(word)
    });
    let (ids, mut lexicon) = (tokenizer.encode_batch(&spelt, context)?, Lexicon::default());
    for (word, ids) in spelt.iter().zip(ids.rows()) {
        if ids.is_empty() {
            return Err(Error::malformed(format!("the model leaves nothing of the word {word:?}"))
                .with_remedy("remove it"));
        }
        lexicon.push_line(word, ids.iter().map(|&id| pieces[id as usize]), 1.0, 0)?;
    }
    let unknown = tokenizer.unk_id().ok_or_else(|| Error::unsupported("the model has no unknown piece"))?;
    let mut uncovered = spelt.iter().zip(ids.rows()).filter(|(_, ids)| ids.contains(&unknown));
    if let Some((word, _)) = uncovered.next() {
        context.note(format!(
            "{} words hold characters that the model lacks, such as {word:?}",
            1 + uncovered.count()
        ));
    }
    let start = tokenizer.piece_to_id(WORD_START).map(|_| WORD_START);
    lexicon.push(oov, start.into_iter().chain([pieces[unknown as usize]]))?;
    Ok(lexicon)
}

/// Fills `folder` from the SentencePiece `model`, or else its own `bpe.model`, and its `words.txt`.
/// Without that table one is made from `counts`, the transcripts' words.
///
/// Only with `overwrite` is a different `lexicon.txt` or `tokens.txt` replaced.
pub fn build_bpe(
    folder: &Path,
    model: Option<&Path>,
    counts: &WordCounts,
    options: &BpeOptions,
    overwrite: bool,
    context: &Context,
) -> Result<Report> {
    context.begin("building the lang directory", None);
    let model = model.map_or_else(|| folder.join("bpe.model"), Path::to_owned);
    let (tokenizer, table) = (Tokenizer::load(&model)?, folder.join(WORDS));
    let tokens = pieces(&tokenizer).in_file(&model)?;
    let mut texts = Vec::new();
    let words = if table.exists() || counts.is_empty() {
        SymbolTable::read(&table).map_err(|error| match table.exists() {
            true => error,
            false => error.with_remedy(format!("give {} to make it from", option("transcripts"))),
        })?
    } else {
        let special = [SILENCE_WORD, NOISE_WORD, &options.oov];
        let mut words: Vec<&str> = counts.keys().map(String::as_str).chain(special).collect();
        words.retain(|word| *word != EPSILON && !CLOSING_WORDS.contains(word));
        words.sort_unstable();
        words.dedup();
        context.note(format!("made {WORDS} from the transcripts, with {}", special.join(", ")));
        texts.push((WORDS, word_table(words.into_iter())));
        SymbolTable::parse(&texts[0].1)?
    };
    let required = |word, remedy| {
        words.require(word, "the table").map_err(|error| error.with_remedy(remedy)).in_file(&table)
    };
    required(&options.oov, format!("name the unknown word with {}", option("oov")))?;
    let backoff_word = required(BACKOFF, "add it after the last word".into())?;
    let coverage = Coverage::judge(counts, words.symbols().into_iter(), None, context).in_file(&table)?;
    let lexicon = spell(&words, &tokenizer, &tokens, &options.oov, context).in_file(&table)?;

    let text = lexicon.to_text();
    if !overwrite {
        refuse_to_replace(&folder.join("lexicon.txt"), &text)?;
    }
    texts.extend([("lexicon.txt", text), ("oov.txt", format!("{}\n", options.oov))]);
    let numbered = Numbered {
        lexicon: &lexicon,
        token_ids: lexicon.token_names().filter_map(|piece| tokenizer.piece_to_id(piece)).collect(),
        word_ids: lexicon.words().filter_map(|word| words.id(word)).collect(),
        backoff_token: tokens.len() as i32,
        backoff_word,
        silence: None,
    };
    let (marks, unique) = (lexicon.disambiguation_marks(), (0..lexicon.len()).collect());
    context.install(|| {
        Contents { numbered, tokens, marks, unique, texts }.write(folder, coverage, overwrite, context)
    })
}
