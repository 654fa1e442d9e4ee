//! The commands that we write into `wav.scp`, and read back as the plain file and channel.
//!
//! Kaldi reads only 16-bit PCM in WAV, and its scripts want one channel for each recording.

use crate::file_names::audio_stem;

const FLAC: (&str, &str) = ("flac -c -d -s ", " |");
const FFMPEG: (&str, &str) = ("ffmpeg -v error -i ", " -f wav - |");
/// What comes before the channels in FFmpeg's arguments. `<` scales their sum to a mean.
const PAN: &str = " -af 'pan=mono|c0<";

/// How a recording becomes what Kaldi reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Decoding {
    /// It is that already.
    None,
    /// It is mono 16-bit FLAC.
    Flac,
    /// It is any other mono audio.
    Ffmpeg,
    /// This channel is taken, counted from 0.
    Channel(u16),
    /// The mean of this many channels is taken.
    Mean(u16),
}

impl Decoding {
    /// What a file of this name is likely to need, if its header cannot be read.
    pub fn by_name(path: &str) -> Self {
        match audio_stem(path).map(|stem| path[stem.len()..].to_lowercase()).as_deref() {
            None | Some(".wav" | ".wave") => Self::None,
            Some(".flac") => Self::Flac,
            Some(_) => Self::Ffmpeg,
        }
    }

    /// The value in `wav.scp` for `audio`, a path or a command that ends in `|`.
    pub fn apply(self, audio: &str) -> Option<String> {
        let channels = match self {
            Self::None => return Some(audio.to_owned()),
            Self::Flac => return Some([FLAC.0, &shlex::try_quote(audio).ok()?, FLAC.1].concat()),
            Self::Ffmpeg => 0..0,
            Self::Channel(channel) => channel..channel.checked_add(1)?,
            Self::Mean(channels) => 0..channels,
        };
        let sum = channels.map(|channel| format!("c{channel}")).collect::<Vec<_>>().join("+");
        let pan = if sum.is_empty() { sum } else { format!("{PAN}{sum}'") };
        Some(match audio.ends_with('|') {
            true => [audio, " ", FFMPEG.0, "-", &pan, FFMPEG.1].concat(),
            false => [FFMPEG.0, &shlex::try_quote(audio).ok()?, &pan, FFMPEG.1].concat(),
        })
    }

    /// The audio that `line` does no more than decode, as [`Decoding::apply`] has it, and its channel.
    pub fn undo(line: &str) -> Option<(String, Option<u16>)> {
        let (input, decoding) = match line.strip_suffix(FFMPEG.1) {
            None => (line.strip_suffix(FLAC.1)?, Self::Flac),
            Some(rest) => match rest.strip_suffix('\'').and_then(|rest| rest.rsplit_once(PAN)) {
                None => (rest, Self::Ffmpeg),
                Some((input, sum)) if sum.contains('+') => {
                    (input, Self::Mean(sum.split('+').count().try_into().ok()?))
                }
                Some((input, only)) => (input, Self::Channel(only.strip_prefix('c')?.parse().ok()?)),
            },
        };
        let channel = if let Self::Channel(channel) = decoding { Some(channel) } else { None };
        let audio = match input.strip_suffix('-').and_then(|input| input.strip_suffix(FFMPEG.0)) {
            Some(command) => command.strip_suffix(' ').filter(|_| decoding != Self::Ffmpeg)?.to_owned(),
            None => {
                let quoted = [FLAC.0, FFMPEG.0].iter().find_map(|before| input.strip_prefix(before))?;
                shlex::split(quoted)?.pop()?
            }
        };
        (decoding.apply(&audio)? == line).then_some((audio, channel))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_commands_are_undone() {
        for audio in ["/it's/a b.wav", "sph2pipe -f wav a.sph |"] {
            for (decoding, channel) in [(Decoding::Channel(1), Some(1)), (Decoding::Mean(3), None)] {
                assert_eq!(
                    Decoding::undo(&decoding.apply(audio).unwrap()),
                    Some((audio.to_owned(), channel))
                );
            }
        }
        for line in [
            "ffmpeg -v error -i a.mp3 -ss 3 -f wav - |",
            "ffmpeg -v error -i a.wav -af 'pan=mono|c0<c0+c2' -f wav - |",
            "flac -c -d -s a.flac b.flac |",
            "a.wav",
        ] {
            assert_eq!(Decoding::undo(line), None, "{line}");
        }
    }
}
