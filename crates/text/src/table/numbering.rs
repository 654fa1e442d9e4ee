//! A SentencePiece model whose pieces take their ids from a table, as in WeNet, ESPnet and fairseq.

use voxmill_base::random::Rng;
use voxmill_base::{Error, Result, text_file};

use super::{Tokens, is_han};
use crate::model::proto::Kind;
use crate::model::{Model, Scratch};

pub struct NumberedModel {
    pub model: Model,
    pub tokens: Tokens,
    /// Whether the table adds Han characters to a model that has none. Each is then a token, and
    /// the model cuts the text between them, as in WeNet's recipes for Chinese with English.
    adds_han: bool,
}

impl NumberedModel {
    pub fn new(model: Model, table: &str) -> Result<Self> {
        let tokens = Tokens::parse(table)?;
        let pieces =
            model.pieces.iter().filter(|piece| piece.kind() == Kind::Normal).map(|piece| &*piece.text);
        let has_han = |token: &str| token.contains(is_han);
        let adds_han = tokens.ordinary().any(has_han) && !pieces.clone().any(has_han);
        let listed = tokens.ordinary().filter(|token| !(adds_han && has_han(token))).count();
        let common = pieces.clone().filter(|piece| tokens.symbols.id(piece).is_some()).count();
        if 2 * common <= listed.min(pieces.clone().count()) {
            let message = format!("the table has only {common} of the model's {} pieces", pieces.count());
            return Err(Error::malformed(message).with_remedy("give the table that was made with this model"));
        }
        Ok(Self { model, tokens, adds_han })
    }

    /// Visits each piece of `text`, cut at random given an `alpha`, with its id if the table has it.
    pub fn each_unit(
        &self,
        text: &str,
        mut random: Option<(f64, &mut Rng)>,
        scratch: &mut Scratch,
        visit: &mut dyn FnMut(&str, Option<i32>),
    ) {
        let mut visit = |piece: &str| visit(piece, self.tokens.symbols.id(piece));
        if !self.adds_han {
            return self.model.each_piece(text, random, scratch, visit);
        }
        for part in text.split_inclusive(is_han) {
            let (before, han) = part.split_at(part.trim_end_matches(is_han).len());
            if !text_file::trim(before).is_empty() {
                let random = random.as_mut().map(|(alpha, rng)| (*alpha, &mut **rng));
                self.model.each_piece(before, random, scratch, &mut visit);
            }
            if !han.is_empty() {
                visit(han);
            }
        }
    }
}
