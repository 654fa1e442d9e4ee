//! Keeps text that comes from data, such as a path or a split's name, from driving a terminal.

use std::borrow::Cow;
use std::fmt::Write;

/// `text` with its control characters, other than line feeds and tabs, spelt as in `\u001b`. That
/// is also JSON's spelling, so JSON keeps its meaning.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_hidden = |character: char| character.is_control() && !matches!(character, '\n' | '\t');
    if !text.contains(is_hidden) {
        return text.into();
    }
    let mut shown = String::new();
    for character in text.chars() {
        if is_hidden(character) {
            write!(shown, "\\u{:04x}", u32::from(character)).expect("a string takes anything");
        } else {
            shown.push(character);
        }
    }
    shown.into()
}
