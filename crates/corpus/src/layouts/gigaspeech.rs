//! GigaSpeech and WenetSpeech: a directory with the corpus's JSON file, and the audio below it.

use super::Layout;
use crate::SourceKind::{Gigaspeech, Wenetspeech};
use crate::formats::gigaspeech::read;

const GIGASPEECH_FILE: &str = "GigaSpeech.json";
const WENETSPEECH_FILE: &str = "WenetSpeech.json";

pub const GIGASPEECH: Layout = Layout {
    kind: Gigaspeech,
    is_at: |folder| folder.join(GIGASPEECH_FILE).is_file(),
    read: |folder, _, builder| read(&folder.join(GIGASPEECH_FILE), Gigaspeech, builder),
};

pub const WENETSPEECH: Layout = Layout {
    kind: Wenetspeech,
    is_at: |folder| folder.join(WENETSPEECH_FILE).is_file(),
    read: |folder, _, builder| read(&folder.join(WENETSPEECH_FILE), Wenetspeech, builder),
};
