//! The tags and entities in the text of subtitles.

use voxmill_base::text_file::words;

use super::subtitles::clock;

/// Anything else between angle brackets, such as `<unk>`, is text.
const TAGS: [&str; 15] =
    ["b", "i", "u", "s", "c", "v", "em", "strong", "font", "span", "lang", "ruby", "rt", "rp", "br"];
/// No tag is longer, which keeps a line of brackets from taking quadratic time.
const LONGEST_TAG: usize = 256;

/// What the tags of one cue have said so far.
#[derive(Default)]
pub struct Markup {
    voice: Option<String>,
    has_several_voices: bool,
    /// Whether this is inside a ruby annotation, which spells out the characters before it.
    in_reading: bool,
}

impl Markup {
    /// The words of the cue's next line, with single spaces between them.
    pub fn strip(&mut self, line: &str) -> String {
        let (mut plain, mut rest) = (String::with_capacity(line.len()), line);
        while !rest.is_empty() {
            let (text, marked) = rest.split_at(rest.find(['<', '{']).unwrap_or(rest.len()));
            let tag_len = Self::tag_len(marked);
            let bracket = if tag_len.is_some() { 0 } else { marked.len().min(1) };
            if !self.in_reading {
                plain.extend([text, &marked[..bracket]]);
            }
            if let Some(len) = tag_len {
                self.apply(&marked[1..len - 1], &mut plain);
            }
            rest = &marked[tag_len.unwrap_or(bracket)..];
        }
        decode(&plain)
    }

    /// The speaker, if the cue names just one.
    pub fn only_voice(self) -> Option<String> {
        self.voice.filter(|_| !self.has_several_voices)
    }

    /// The length of the tag that `text` starts with: `<i>`, `<00:01.500>`, or `{\an8}` as in SubStation.
    fn tag_len(text: &str) -> Option<usize> {
        let closing = if text.starts_with('<') { b'>' } else { b'}' };
        let end = text.bytes().take(LONGEST_TAG).position(|byte| byte == closing)?;
        let inner = text.get(1..end)?;
        let is_tag = match closing {
            b'>' => TAGS.iter().any(|tag| tag.eq_ignore_ascii_case(name(inner))) || clock(inner).is_some(),
            _ => inner.starts_with('\\') || ["b", "i", "u"].contains(&inner.trim_start_matches('/')),
        };
        is_tag.then_some(end + 1)
    }

    fn apply(&mut self, tag: &str, plain: &mut String) {
        match (&*name(tag).to_ascii_lowercase(), tag.starts_with('/')) {
            ("br", _) => plain.push(' '),
            ("rt" | "rp", false) => self.in_reading = true,
            ("rt" | "rp" | "ruby", true) => self.in_reading = false,
            ("v", false) => {
                let voice = tag.split_once([' ', '\t']).map(|(_, voice)| decode(voice));
                let voice = voice.filter(|voice| !voice.is_empty());
                self.has_several_voices |= self.voice.is_some() && self.voice != voice;
                self.voice = voice;
                plain.push(' ');
            }
            _ => {}
        }
    }
}

/// `v` of `v.loud Ann`, or of `/v`.
fn name(tag: &str) -> &str {
    tag.strip_prefix('/').unwrap_or(tag).split([' ', '\t', '.', '/']).next().unwrap_or_default()
}

/// Decodes entities, and drops the marks that only set the direction of writing.
fn decode(text: &str) -> String {
    let mut text = html_escape::decode_html_entities(text);
    if !text.is_ascii() {
        text.to_mut().retain(|c| !matches!(c, '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}'));
    }
    words(&text).collect::<Vec<_>>().join(" ")
}
