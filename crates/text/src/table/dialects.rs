//! The forms in which toolkits list their tokens.
//!
//! | Form | Ids |
//! |---|---|
//! | `token id` lines (k2, WeNet) | as given |
//! | `token count` lines (fairseq) | 4 onwards, after fairseq's special tokens |
//! | a token on each line (ESPnet, PaddleSpeech, DeepSpeech) | from 0; comments do not count |
//! | a JSON object (wav2vec2's `vocab.json`) or list | as given, or from 0 |

use serde_json::Value;
use voxmill_base::{Error, Result, ResultExt, text_file};

use crate::SymbolTable;
use crate::symbols::{GAPS, numbered};

/// The tokens that fairseq puts before those of a dictionary's file.
const FAIRSEQ_SPECIALS: [&str; 4] = ["<s>", "<pad>", "</s>", "<unk>"];

/// The tokens of a table in any of the forms.
pub fn parse(text: &str) -> Result<SymbolTable> {
    match serde_json::from_str(text) {
        Ok(Value::Object(tokens)) => {
            from_json(tokens.iter().map(|(token, id)| (Some(&**token), id.as_i64())))
        }
        Ok(Value::Array(tokens)) => from_json(tokens.iter().map(Value::as_str).zip((0..).map(Some))),
        _ => {
            let lines = (1..).zip(text_file::lines(text));
            let entries = lines.clone().filter(|(_, line)| !is_blank(line) && !is_comment(line));
            match entries.clone().next().and_then(|(_, line)| numbered(line)) {
                None => from_list(lines),
                Some(_) if has_counts(entries.clone().map(|(_, line)| line)) => from_counts(entries),
                Some(_) => SymbolTable::from_lines(entries),
            }
        }
    }
}

fn is_blank(line: &str) -> bool {
    line.trim_matches(GAPS).is_empty()
}

/// A `#` with words after it. `#`, `#1` and `# 5` are tokens.
fn is_comment(line: &str) -> bool {
    let token = numbered(line).map_or(line.trim_end_matches(GAPS), |(token, _)| token);
    token.starts_with('#') && token.contains(GAPS)
}

fn from_json<'a>(entries: impl Iterator<Item = (Option<&'a str>, Option<i64>)>) -> Result<SymbolTable> {
    let mut table = SymbolTable::empty();
    for (token, id) in entries {
        let token = token.filter(|token| !token.is_empty() && !token.contains(['\n', '\r']));
        let Some((token, id)) = token.zip(id) else {
            return Err(Error::unsupported(
                "a JSON token table is a list of tokens, or an object from token to id",
            )
            .with_remedy("if it holds a table for each language, save one of them to a file of its own"));
        };
        table.insert(token, id)?;
    }
    Ok(table)
}

/// In a file that has comments, as in DeepSpeech's alphabets, any `#` at a line's start opens one,
/// and the token itself is written `\#`.
fn from_list<'a>(lines: impl Iterator<Item = (u64, &'a str)> + Clone) -> Result<SymbolTable> {
    let has_comments = lines.clone().any(|(_, line)| is_comment(line));
    let mut table = SymbolTable::empty();
    for (id, (number, line)) in (0..).zip(lines.filter(|(_, line)| !(has_comments && line.starts_with('#'))))
    {
        let token = match line.trim_matches(GAPS) {
            "" if line == " " => line,
            "" => continue,
            r"\#" if has_comments => "#",
            token if token.contains(GAPS) => {
                return Err(Error::malformed(format!("expected one token, found {line:?}")).at_line(number));
            }
            token => token,
        };
        table.insert(token, id).at_line(number)?;
    }
    Ok(table)
}

/// Whether the numbers say how often each token occurs. Ids start at 0 or rise, and have few gaps;
/// and a table of ids lists the special tokens that fairseq leaves out.
fn has_counts<'a>(lines: impl Iterator<Item = &'a str>) -> bool {
    let (tokens, numbers): (Vec<_>, Vec<_>) = lines.filter_map(numbered).unzip();
    if numbers.len() < 2 || numbers[0] <= 0 || tokens.iter().any(|token| FAIRSEQ_SPECIALS.contains(token)) {
        return false;
    }
    let len = numbers.len() as i64;
    let are_ids_backwards = numbers.iter().copied().eq((0..len).rev());
    let are_sparse = numbers.iter().any(|&number| number > 4 * len);
    let never_rise = numbers.is_sorted_by(|a, b| a >= b);
    (never_rise && !are_ids_backwards) || (are_sparse && !numbers.is_sorted() && !numbers.contains(&0))
}

fn from_counts<'a>(lines: impl Iterator<Item = (u64, &'a str)>) -> Result<SymbolTable> {
    let mut table = SymbolTable::empty();
    (0..).zip(FAIRSEQ_SPECIALS).try_for_each(|(id, token)| table.insert(token, id))?;
    for (number, line) in lines {
        let expected = || Error::malformed(format!("expected a token and its count, found {line:?}"));
        let added = numbered(line)
            .ok_or_else(expected)
            .and_then(|(token, _)| table.insert(token, table.size() as i64));
        added.at_line(number)?;
    }
    Ok(table)
}
