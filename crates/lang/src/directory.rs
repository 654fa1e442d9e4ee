//! What phone and BPE lang directories share: their checks, their files and their report.

use std::fmt;
use std::path::Path;

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;
use voxmill_base::atomic::write_unsynced;
use voxmill_base::output::{self, Folder};
use voxmill_base::{Context, Error, ErrorKind, Result, option, text_file};

use crate::graph::Numbered;
use crate::{CLOSING_WORDS, Coverage, EPSILON, SymbolTable};

/// What went into a lang directory.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Report {
    /// Lines of the lexicon.
    pub entries: usize,
    /// Distinct words among them.
    pub words: usize,
    /// Tokens, `<eps>` or the blank included and disambiguation symbols not.
    pub tokens: usize,
    /// The largest `k` of a symbol `#k`.
    pub max_disambig: u32,
    /// How well the lexicon covers the transcripts, if there were any.
    pub coverage: Option<Coverage>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { entries, words, tokens, max_disambig, .. } = self;
        write!(
            f,
            "{entries} entries, {words} words, {tokens} tokens, disambiguation symbols up to #{max_disambig}"
        )
    }
}

/// A `words.txt` for these sorted words.
pub(crate) fn word_table<'a>(words: impl Iterator<Item = &'a str>) -> String {
    let mut text = String::new();
    let symbols = [EPSILON].into_iter().chain(words).chain(CLOSING_WORDS);
    (0..).zip(symbols).for_each(|(id, symbol)| SymbolTable::write_line(symbol, id, &mut text));
    text
}

/// Whether this is `#` and a number.
pub(crate) fn is_disambiguation(token: &str) -> bool {
    token
        .strip_prefix('#')
        .is_some_and(|rest| !rest.is_empty() && rest.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Fails if `path` holds other lines than `text`, which is to replace it.
pub(crate) fn refuse_to_replace(path: &Path, text: &str) -> Result<()> {
    match text_file::read(path, None) {
        Err(error) if error.kind() == ErrorKind::Io(std::io::ErrorKind::NotFound) => Ok(()),
        Ok(old) if old == text || text_file::words(&old).eq(text_file::words(text)) => Ok(()),
        _ => Err(would_replace(path)),
    }
}

/// Fails if the table at `path` gives a token another id than `tokens` do. It may lack some, as the
/// one that icefall's trainer leaves does.
fn refuse_to_renumber(path: &Path, tokens: &[&str]) -> Result<()> {
    let stays =
        |&(id, token): &(i32, &str)| is_disambiguation(token) || tokens.get(id as usize) == Some(&token);
    let is_kept = !path.exists() || SymbolTable::read(path).is_ok_and(|old| old.entries().iter().all(stays));
    if is_kept { Ok(()) } else { Err(would_replace(path)) }
}

fn would_replace(path: &Path) -> Error {
    Error::occupied("it would be replaced by a different one")
        .with_remedy(format!("use another folder, or pass {}", option("overwrite").set(true)))
        .in_file(path)
}

/// Everything that a lang directory is made from.
pub(crate) struct Contents<'a> {
    pub numbered: Numbered<'a>,
    /// By id.
    pub tokens: Vec<&'a str>,
    pub marks: Vec<u32>,
    /// Each word's first entry, in order.
    pub unique: Vec<usize>,
    /// Further files, by name.
    pub texts: Vec<(&'static str, String)>,
}

impl Contents<'_> {
    /// Writes all files side by side, and publishes them together. Call it inside [`Context::install`].
    pub fn write(
        &self,
        dest: &Path,
        coverage: Option<Coverage>,
        overwrite: bool,
        context: &Context,
    ) -> Result<Report> {
        let claimed = Folder::claim(dest, "lang", context)?;
        let folder = claimed.staging();
        if !overwrite {
            refuse_to_renumber(&dest.join("tokens.txt"), &self.tokens)?;
        }
        let (lexicon, max_disambig) = (self.numbered.lexicon, self.marks.iter().copied().max().unwrap_or(0));
        if lexicon.tokens().values().len() + 2 * lexicon.len() > (i32::MAX - 8) as usize {
            return Err(Error::limit("the lexicon needs more arcs than a graph can hold"));
        }
        let plain = || {
            let graph = self.numbered.graph(None);
            graph.save(folder.join("L.pt"))?;
            graph.save_openfst(folder.join("L.fst"))?;
            // After L.pt, or it would count as stale.
            graph.invert().arc_sort().save(folder.join("Linv.pt"))
        };
        let marked = || {
            let graph = self.numbered.graph(Some(&self.marks));
            graph.save(folder.join("L_disambig.pt"))?;
            graph.save_openfst(folder.join("L_disambig.fst"))
        };
        let lexicons = || {
            let mut text = String::new();
            self.marks
                .iter()
                .enumerate()
                .for_each(|(entry, &mark)| lexicon.write_line(entry, false, mark, &mut text));
            write_unsynced(folder.join("lexicon_disambig.txt"), &text)?;
            write_unsynced(
                folder.join("uniq_lexicon.txt"),
                lexicon.text_of(self.unique.iter().copied(), false),
            )
        };
        let tables = || {
            let mut text = String::new();
            let marks = (0..=max_disambig).map(|mark| format!("#{mark}"));
            let tokens = self.tokens.iter().map(|&token| token.to_owned()).chain(marks);
            (0..).zip(tokens).for_each(|(id, token)| SymbolTable::write_line(&token, id, &mut text));
            write_unsynced(folder.join("tokens.txt"), &text)?;
            self.texts.iter().try_for_each(|(name, text)| write_unsynced(folder.join(name), text))
        };
        context.check()?;
        let parts: [&(dyn Fn() -> Result<()> + Sync); 4] = [&plain, &tables, &marked, &lexicons];
        parts.into_par_iter().try_for_each(|part| part())?;
        claimed.publish("L.pt", &[], |name| match self.texts.iter().find(|(own, _)| *own == name) {
            // A table is the same if its entries are, however they are laid out.
            _ if overwrite || name == "tokens.txt" => Ok(()),
            Some((_, text)) => refuse_to_replace(&dest.join(name), text),
            None => output::permit(&dest.join(name), false),
        })?;
        Ok(Report {
            entries: lexicon.len(),
            words: self.unique.len(),
            tokens: self.tokens.len(),
            max_disambig,
            coverage,
        })
    }
}
