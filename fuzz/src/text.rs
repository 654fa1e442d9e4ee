//! SentencePiece models, checkpoints' tokenizers, lexicons and tables of symbols.

use voxmill_base::Result;
use voxmill_base::random::Rng;
use voxmill_lang::{PhoneOptions, SymbolTable, WordCounts, WordLookup, build_phone};
use voxmill_text::Tokenizer;

use crate::scratch::{self, context, files, folder};

const TEXT: &str = "  the mill  grinds▁ａｂ ﬁne e\u{301} 语音\t\0<s>😀 TWO 12 ";

/// Encodes and decodes fixed text, and text that is made of the tokenizer's own pieces.
fn exercise(tokenizer: &Tokenizer) -> Result<()> {
    let (all, pieces): (Vec<i32>, String) = tokenizer.vocabulary().take(400).unzip();
    tokenizer.decode(&all).unwrap();
    let _ = (tokenizer.bos_id(), tokenizer.eos_id(), tokenizer.pad_id());
    for text in [TEXT, &pieces.replace('▁', " "), &pieces, ""] {
        let (mut encoder, mut ids) = (tokenizer.encoder(), Vec::new());
        encoder.each_unknown(text, |_| ());
        tokenizer.decode_pieces(tokenizer.pieces(text).iter().map(String::as_str));
        if let Ok(sampling) = tokenizer.sampling(0.3) {
            encoder.sample(text, sampling, &mut Rng::new(&[1]), &mut ids)?;
        }
        encoder.encode(text, &mut ids)?;
        tokenizer.decode(&ids).expect("the tokenizer knows its own ids");
    }
    Ok(())
}

pub fn model(input: &[u8]) -> Result<()> {
    exercise(&Tokenizer::from_bytes(input.to_vec())?)
}

/// The files of a transformers checkpoint's tokenizer.
pub fn checkpoint(input: &[u8]) -> Result<()> {
    let names = [
        "tokenizer.json",
        "vocab.json",
        "merges.txt",
        "tokenizer_config.json",
        "special_tokens_map.json",
        "added_tokens.json",
    ];
    let checkpoint = folder();
    for (name, contents) in files(input, &names) {
        scratch::write(checkpoint.join(name), contents);
    }
    let tokenizer = Tokenizer::load(&checkpoint)?;
    let copy = Tokenizer::from_bytes(tokenizer.as_bytes().to_vec()).expect("a tokenizer reads its own file");
    assert_eq!(copy.vocab_size(), tokenizer.vocab_size());
    exercise(&tokenizer)
}

/// A lang directory to load, or a dictionary to make one from.
pub fn lexicon(input: &[u8]) -> Result<()> {
    let lang = folder();
    for (name, contents) in files(input, &["dictionary", "lexicon.txt", "words.txt", "tokens.txt", "oov.txt"])
    {
        let path = scratch::write(lang.join(name), contents);
        if name == "dictionary" {
            build_phone(
                &lang,
                Some(&path),
                &WordCounts::default(),
                &PhoneOptions::default(),
                true,
                &context(),
            )?;
        } else if name == "tokens.txt" {
            if let Ok(table) = SymbolTable::read(&path) {
                assert_eq!(SymbolTable::parse(&table.to_text()).unwrap().entries(), table.entries());
            }
            drop(Tokenizer::load_table(&path, None).and_then(|tokenizer| exercise(&tokenizer)));
        }
    }
    WordLookup::load(&lang)?.encode(TEXT, &mut Vec::new()).map(drop)
}
