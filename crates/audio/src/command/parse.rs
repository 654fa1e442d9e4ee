//! Recognises the `wav.scp` commands that only decode, resample or pick a channel.
//!
//! Anything not known to be one of those, down to a single flag, makes the command not native.

use crate::Channels;

/// What a command does.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Recipe {
    pub path: String,
    pub channels: Option<Channels>,
    pub sample_rate: Option<u32>,
    /// FFmpeg mixes more than two channels by weights that depend on their layout.
    pub mixes_by_layout: bool,
}

type Words<'a> = std::slice::Iter<'a, &'a str>;

impl Recipe {
    pub fn parse(line: &str) -> Option<Self> {
        let line = line.trim().trim_end_matches('|');
        if line.contains(['$', '`', ';', '&', '<', '*', '?', '~', '#', '{', '[', '\n']) {
            return None;
        }
        let mut recipe = Self::default();
        for (index, stage) in line.split('|').enumerate() {
            let stage = stage.replace(" 2>/dev/null", " ").replace(" 2> /dev/null", " ");
            let words = shlex::split(&stage).filter(|_| !stage.contains('>'))?;
            let words: Vec<_> = words.iter().map(String::as_str).collect();
            let (program, arguments) = words.split_first()?;
            let input = match program.rsplit('/').next()? {
                "cat" => only(arguments.to_vec()).filter(|path| !path.starts_with('-'))?,
                "flac" => flac(arguments)?,
                "sph2pipe" => recipe.sph2pipe(arguments.iter())?,
                "sox" => recipe.sox(arguments.iter())?,
                "ffmpeg" => recipe.ffmpeg(arguments.iter())?,
                _ => return None,
            };
            match (index, matches!(input, "-" | "pipe:" | "pipe:0")) {
                (0, false) if !input.contains("://") => recipe.path = input.into(),
                (1.., true) => {}
                _ => return None,
            }
        }
        Some(recipe)
    }

    /// Once there is one channel, mixing it or picking it changes nothing.
    fn select(&mut self, channels: Channels) -> Option<()> {
        let allowed = self.channels.is_none() || matches!(channels, Channels::Mean | Channels::One(0));
        self.channels.get_or_insert(channels);
        allowed.then_some(())
    }

    /// Picks the channel with this number, counted from `first`.
    fn pick(&mut self, number: &str, first: u16) -> Option<()> {
        self.select(Channels::One(number.parse::<u16>().ok()?.checked_sub(first)?))
    }

    /// Going through two rates is not the same as going to the last.
    fn resample(&mut self, rate: &str) -> Option<()> {
        let rate = match rate.strip_suffix('k') {
            Some(kilohertz) => (kilohertz.parse::<f64>().ok()? * 1000.0).round() as u32,
            None => rate.parse().ok()?,
        };
        (*self.sample_rate.get_or_insert(rate) == rate).then_some(())
    }

    fn sph2pipe<'a>(&mut self, mut words: Words<'a>) -> Option<&'a str> {
        let mut files = Vec::new();
        while let Some(&word) = words.next() {
            match word {
                "-p" => {}
                "-f" => expect(&mut words, &["wav", "rif", "sph"])?,
                "-c" => self.pick(words.next()?, 1)?,
                _ if word.starts_with('-') => return None,
                _ => files.push(word),
            }
        }
        only(files)
    }

    fn sox<'a>(&mut self, mut words: Words<'a>) -> Option<&'a str> {
        const TYPES: &[&str] = &["wav", "flac", "sph", "nist", "mp3", "ogg", "vorbis", "opus"];
        let (mut input, mut mono) = (None, false);
        loop {
            // Options before the input would override its header.
            match (*words.next()?, input) {
                ("-q" | "-R" | "-D" | "-V0" | "-V1" | "-V2" | "--no-dither", _) => {}
                ("-t" | "--type", None) => expect(&mut words, TYPES)?,
                ("-t" | "--type", Some(_)) => expect(&mut words, &["wav", "wavpcm", "flac"])?,
                ("-r" | "--rate", Some(_)) => self.resample(words.next()?)?,
                ("-c" | "--channels", Some(_)) => mono = expect(&mut words, &["1"]).map(|()| true)?,
                ("-c1", Some(_)) => mono = true,
                ("-b" | "--bits", Some(_)) => expect(&mut words, &["16", "24", "32"])?,
                ("-b16", Some(_)) => {}
                ("-e" | "--encoding", Some(_)) => expect(&mut words, &["signed", "signed-integer"])?,
                ("-", Some(_)) => break,
                (word, None) if word == "-" || !word.starts_with('-') => input = Some(word),
                _ => return None,
            }
        }
        while let Some(&effect) = words.next() {
            match (effect, *words.find(|word| effect != "rate" || !matches!(**word, "-h" | "-v"))?) {
                ("remix", "-") | ("channels", "1") => self.select(Channels::Mean)?,
                ("remix", number) => self.pick(number, 1)?,
                ("rate", rate) => self.resample(rate)?,
                _ => return None,
            }
        }
        if mono {
            self.select(Channels::Mean)?;
        }
        input
    }

    fn ffmpeg<'a>(&mut self, mut words: Words<'a>) -> Option<&'a str> {
        let (mut input, mut mono) = (None, false);
        loop {
            match (*words.next()?, input) {
                ("-nostdin" | "-hide_banner" | "-nostats" | "-y" | "-vn", _) => {}
                ("-v" | "-loglevel" | "-threads" | "-ab" | "-b:a", _) => words.next().map(drop)?,
                ("-i", None) => input = Some(*words.next()?),
                ("-f", _) => expect(&mut words, &["wav", "flac"])?,
                ("-acodec" | "-c:a", Some(_)) => expect(&mut words, &["pcm_s16le", "pcm_f32le"])?,
                ("-ar", Some(_)) => self.resample(words.next()?)?,
                ("-ac", Some(_)) => mono = expect(&mut words, &["1"]).map(|()| true)?,
                ("-map_channel", Some(_)) if self.channels.is_none() => {
                    self.pick(words.next()?.strip_prefix("0.0.")?, 0)?;
                }
                ("-" | "pipe:" | "pipe:1" | "/dev/stdout", Some(_)) => break,
                _ => return None,
            }
        }
        if mono && self.channels.is_none() {
            (self.channels, self.mixes_by_layout) = (Some(Channels::Mean), true);
        }
        input.filter(|_| words.next().is_none())
    }
}

fn flac<'a>(arguments: &[&'a str]) -> Option<&'a str> {
    let (mut letters, mut files) = (String::new(), Vec::new());
    for &word in arguments {
        match word {
            "--decode" => letters.push('d'),
            "--stdout" => letters.push('c'),
            "--silent" | "--totally-silent" => {}
            _ if word.len() > 1 && word.starts_with('-') => letters.push_str(&word[1..]),
            _ => files.push(word),
        }
    }
    let decodes = letters.contains('c')
        && letters.contains('d')
        && letters.chars().all(|letter| "cds".contains(letter));
    only(files).filter(|_| decodes)
}

fn only(files: Vec<&str>) -> Option<&str> {
    <[_; 1]>::try_from(files).ok().map(|[file]| file)
}

fn expect(words: &mut Words<'_>, allowed: &[&str]) -> Option<()> {
    allowed.contains(words.next()?).then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_commands_are_native() {
        let (mean, second) = (Some(Channels::Mean), Some(Channels::One(1)));
        for (line, channels, rate) in [
            ("flac -c -d -s 'a b'", None, None),
            ("/opt/kaldi/sph2pipe -f wav -p -c 2 'a b' |", second, None),
            ("sph2pipe -f wav -c 2 a\\ b | sox -t wav - -r 16k -t wav -", second, Some(16000)),
            ("sox 'a b' -c 1 -t wav - remix 2 rate -v 8000", second, Some(8000)),
            ("sox \"a b\" -r 16000 -b 16 -c 1 -t wav -", mean, Some(16000)),
            ("ffmpeg -v 8 -i 'a b' -ar 16000 -ac 1 -f wav - 2>/dev/null", mean, Some(16000)),
            ("ffmpeg -threads 1 -i 'a b' -ar 8000 -map_channel 0.0.1 -f wav pipe:1", second, Some(8000)),
        ] {
            let recipe = Recipe::parse(line).expect(line);
            assert_eq!(
                (&*recipe.path, recipe.channels, recipe.sample_rate),
                ("a b", channels, rate),
                "{line}"
            );
        }
    }

    #[test]
    fn anything_more_is_not() {
        for line in [
            "flac -c a",
            "flac -cd --skip=5 a",
            "flac -cd a; true",
            "flac -cd $HOME/a",
            "sox a -t wav - speed 1.1",
            "sox -v 2 a -t wav -",
            "sox -r 8000 a -t wav -",
            "sox a b -t wav -",
            "sox a -t wav - remix 1 2",
            "sox a -r 8000 -t wav - | sox - -r 16000 -t wav -",
            "sph2pipe -t 1:2 a",
            "ffmpeg -ss 3 -i a -f wav -",
            "cat a b",
            "",
        ] {
            assert_eq!(Recipe::parse(line), None, "{line}");
        }
    }
}
