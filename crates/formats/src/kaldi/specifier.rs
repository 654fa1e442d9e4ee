//! Kaldi's names for tables and streams. No shell runs: the few pipes that recipes use to
//! (de)compress are recognised and done here.

use std::fs::File;
use std::io::{self, BufRead, BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::write::GzEncoder;
use voxmill_base::atomic::{self, AtomicFile};
use voxmill_base::{Error, Result, ResultExt, text_file};

const STANDARD: &str = "-";

pub(super) struct Specifier<'a> {
    pub ark: bool,
    pub scp: bool,
    pub text: bool,
    pub target: &'a str,
}

impl<'a> Specifier<'a> {
    /// A name without `ark:` or `scp:` goes by its extension.
    pub fn parse(specifier: &'a str) -> Result<Self> {
        let is_kind = |option: &str| matches!(option.trim(), "ark" | "scp");
        let prefixed = specifier.split_once(':').filter(|(options, _)| options.split(',').any(is_kind));
        let by_name = if specifier.trim_end_matches(".gz").ends_with(".scp") { "scp" } else { "ark" };
        let (options, target) = prefixed.unwrap_or((by_name, specifier));
        let mut parsed = Self { ark: false, scp: false, text: false, target };
        for option in options.split(',').map(str::trim) {
            match option {
                "ark" => parsed.ark = true,
                "scp" => parsed.scp = true,
                "t" | "b" => parsed.text = option == "t",
                // Promises about order, and hints about buffering.
                "s" | "ns" | "cs" | "ncs" | "o" | "no" | "f" | "nf" | "np" | "bg" => {}
                _ => {
                    let message = format!("{specifier:?} has the option {option:?}, which is not supported");
                    return Err(Error::usage(message).with_remedy("remove it"));
                }
            }
        }
        Ok(parsed)
    }
}

fn no_shell(command: &str, way_out: &str) -> Error {
    Error::usage(format!("{command:?} needs a shell, and none is run")).with_remedy(way_out)
}

fn needs_shell(word: &str) -> bool {
    word.contains(['|', ';', '&', '<', '>', '$', '`', '"', '\'', '\\'])
}

/// The files that `target` names: one file, `-`, a pattern, or `gunzip -c FILES |`.
pub(super) fn input_files(target: &str) -> Result<Vec<PathBuf>> {
    let names = match target.trim_end().strip_suffix('|') {
        None => vec![if target.is_empty() { STANDARD } else { target }],
        Some(command) => match &command.split_whitespace().collect::<Vec<_>>()[..] {
            ["gunzip", "-c", names @ ..]
            | ["gzip", "-cd" | "-dc", names @ ..]
            | ["zcat" | "cat", names @ ..]
                if !names.is_empty() && !names.iter().copied().any(needs_shell) =>
            {
                names.to_vec()
            }
            _ => return Err(no_shell(target, "name the file, gzipped or not, or pipe into ark:-")),
        },
    };
    let mut files = Vec::new();
    for name in names {
        let before = files.len();
        if !Path::new(name).exists() {
            files.extend(glob::glob(name).into_iter().flatten().flatten());
        }
        if files.len() == before {
            files.push(name.into());
        }
    }
    Ok(files)
}

/// A file or, for `-`, standard input; decompressed if it is gzip.
pub fn open_input(path: &Path) -> Result<Box<dyn BufRead + Send>> {
    let source = if path == Path::new(STANDARD) {
        text_file::gunzip(io::stdin())
    } else {
        File::open(path).and_then(text_file::gunzip)
    };
    source.in_file(path)
}

/// Where output goes: a file that appears only when finished, gzipped if its name ends in `.gz`;
/// standard output for `-`; or a device or named pipe.
pub struct Sink {
    path: PathBuf,
    stream: Stream,
}

enum Stream {
    Plain(AtomicFile),
    Gzip(Box<GzEncoder<AtomicFile>>),
    Direct(BufWriter<Box<dyn Write + Send>>),
}

impl Sink {
    /// Opens a file name, `-`, or `| gzip -c > FILE`.
    pub fn create(target: &str) -> Result<Self> {
        let (name, gzip) = match target.trim_start().strip_prefix('|') {
            None => (if target.is_empty() { STANDARD } else { target }, target.ends_with(".gz")),
            Some(command) => match command
                .split_once('>')
                .map(|(program, name)| (program.trim(), name.trim()))
            {
                Some(("gzip -c" | "gzip", name)) if !needs_shell(name) => (name, true),
                _ => return Err(no_shell(target, "name a file, which .gz compresses, or pipe from ark:-")),
            },
        };
        let direct = |stream| Stream::Direct(BufWriter::with_capacity(1 << 16, stream));
        let stream = if name == STANDARD {
            direct(Box::new(io::stdout()))
        } else if !atomic::is_replaceable(name.as_ref()) {
            direct(Box::new(File::options().append(true).open(name).in_file(name)?))
        } else if gzip {
            Stream::Gzip(Box::new(GzEncoder::new(AtomicFile::create(name)?, flate2::Compression::new(3))))
        } else {
            Stream::Plain(AtomicFile::create(name)?)
        };
        Ok(Self { path: name.into(), stream })
    }

    pub(super) fn seekable_file(&self) -> Option<&Path> {
        matches!(self.stream, Stream::Plain(_)).then_some(&self.path)
    }

    /// Appends bytes.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.stream {
            Stream::Plain(file) => file.write_all(bytes),
            Stream::Gzip(file) => file.write_all(bytes),
            Stream::Direct(stream) => stream.write_all(bytes),
        }
        .in_file(&self.path)
    }

    /// Ends the output. A file is returned whole, for the caller to put in place.
    pub fn close(self) -> Result<Option<AtomicFile>> {
        match self.stream {
            Stream::Plain(file) => Ok(Some(file)),
            Stream::Gzip(file) => file.finish().map(Some),
            Stream::Direct(mut stream) => stream.flush().map(|()| None),
        }
        .in_file(&self.path)
    }
}
