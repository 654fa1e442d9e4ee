//! Joins transcripts as their language is written.

use crate::text_file::trim;

/// The parts as one text: trimmed, without the empty ones, and with a space between two of them
/// unless both sides of that seam are in a script that is written without spaces.
///
/// ```
/// use voxmill_base::join_transcripts;
///
/// assert_eq!(join_transcripts(["good ", "", "morning"]), "good morning");
/// assert_eq!(join_transcripts(["你好。", "今天", "OK"]), "你好。今天 OK");
/// ```
pub fn join_transcripts<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut joined = String::new();
    let mut ends_unspaced = false;
    for part in parts.into_iter().map(trim).filter(|part| !part.is_empty()) {
        let touches = ends_unspaced && starts_unspaced(part.chars());
        if !touches && !joined.is_empty() {
            joined.push(' ');
        }
        joined.push_str(part);
        ends_unspaced = starts_unspaced(part.chars().rev());
    }
    joined
}

/// Whether the first character that belongs to a script is of an unspaced one. Punctuation that
/// many scripts share, such as quotation marks, is passed over.
fn starts_unspaced(mut characters: impl Iterator<Item = char>) -> bool {
    characters.find(|&c| c.is_alphanumeric() || is_unspaced(c)).is_some_and(is_unspaced)
}

/// Whether `character` is of a script with no spaces between words. Korean has them.
fn is_unspaced(character: char) -> bool {
    matches!(character,
        '\u{0e00}'..='\u{109f}' // Thai, Lao, Tibetan, Myanmar
        | '\u{1780}'..='\u{17ff}' // Khmer
        | '\u{2e80}'..='\u{312f}' // Han radicals, CJK punctuation, kana, Bopomofo
        | '\u{31a0}'..='\u{31ff}' // more Bopomofo and katakana
        | '\u{3400}'..='\u{9fff}' // Han
        | '\u{f900}'..='\u{faff}' // Han compatibility forms
        | '\u{ff01}'..='\u{ff9f}' // full-width forms, half-width katakana
        | '\u{20000}'..='\u{3ffff}' // rare Han
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_seam_follows_the_scripts_on_its_two_sides() {
        for (parts, joined) in [
            (&["one,", " two\n", " ", "three"][..], "one, two three"),
            (&["今日は", "ラーメン。", "「はい」"], "今日はラーメン。「はい」"),
            (&["他说,", "“好”", "吧"], "他说,“好”吧"),
            (&["สวัสดี", "ครับ"], "สวัสดีครับ"),
            (&["안녕", "하세요"], "안녕 하세요"),
            (&["我用", "Python", "写"], "我用 Python 写"),
            (&[], ""),
        ] {
            assert_eq!(join_transcripts(parts.iter().copied()), joined);
        }
    }
}
