//! CSV and TSV: SpeechBrain's, Common Voice's, and whatever a spreadsheet saves.

use std::borrow::Cow;
use std::path::Path;

use voxmill_base::text_file::{Block, trim};
use voxmill_base::{Error, Result, ResultExt};

use super::records::{Quoting, Syntax, line_len};
use crate::builder::Builder;
use crate::fields::{Role, RowMaker, shorten};
use crate::{Row, Value};

/// How many lines may come before the header.
const MAX_TITLE_LINES: usize = 30;
const DELIMITERS: [u8; 4] = *b",\t;|";

struct Header {
    syntax: Syntax,
    names: Vec<String>,
    roles: Vec<Option<Role>>,
    /// The column of old SpeechBrain's `start:N stop:N`.
    audio_options: Option<usize>,
    common_voice: bool,
}

/// `adjust` sees each row first.
pub fn read(
    path: &Path,
    maker: RowMaker<'_>,
    builder: &mut Builder<'_>,
    adjust: impl Fn(&mut Row<'_>) + Sync,
) -> Result<()> {
    let mut blocks = super::blocks(path, maker.options)?;
    let first =
        blocks.next().transpose()?.ok_or_else(|| Error::malformed("the file is empty").in_file(path))?;
    let (header, first) = Header::take(&first, maker, builder, path).in_file(path)?;
    let in_clips = header.common_voice && maker.roots.folder.join("clips").is_dir();
    builder.extend(header.syntax.whole_records([Ok(first)].into_iter().chain(blocks)), |block, builder| {
        let (mut rest, mut line, mut cells) = (&*block.text, block.first_line, Vec::new());
        while !rest.is_empty() {
            let record = header.syntax.record(rest, &mut cells);
            let (len, line_count) = record.as_ref().map_or_else(|_| (line_len(rest), 1), |taken| *taken);
            if record.is_err() || !cells.iter().all(|cell| trim(cell).is_empty()) {
                let mut row = record.and_then(|_| header.row(&mut cells, maker));
                if let Ok(row) = &mut row {
                    if in_clips {
                        move_to_clips(row);
                    }
                    adjust(row);
                }
                builder.push(path, line, row)?;
            }
            (rest, line) = (&rest[len..], line + line_count);
        }
        Ok(())
    })
}

/// Common Voice gives only the names of the files in `clips`.
fn move_to_clips(row: &mut Row<'_>) {
    if let Some(name) = row.audio.take_if(|name| !name.contains('/')) {
        let stem = crate::layouts::audio_stem(&name);
        row.audio = Some(format!("clips/{name}{}", if stem.is_some() { "" } else { ".mp3" }).into());
        row.id.get_or_insert_with(|| stem.unwrap_or(&name).to_owned().into());
    }
}

impl Header {
    /// Finds the header and the delimiter, and returns what follows them too.
    fn take(
        block: &Block,
        maker: RowMaker<'_>,
        builder: &mut Builder<'_>,
        path: &Path,
    ) -> Result<(Self, Block)> {
        let (options, mut at, mut titles) = (maker.options, 0, Vec::new());
        let mut widest: Option<(u64, Error, usize)> = None;
        for (number, line) in block.lines().take(MAX_TITLE_LINES) {
            let (delimiter, cells) = split_best(line, options.header.len());
            let names = if options.header.is_empty() { cells.clone() } else { options.header.clone() };
            let filled = cells.iter().filter(|cell| !cell.is_empty()).count();
            let end = at + line_len(&block.text[at..]);
            match maker.dialect.require(&names, options) {
                _ if filled == 0 => {}
                // A title such as "Audio" is not the header of the wider lines below it.
                Ok(()) if filled > 1 || !has_wider_header(&block.text[end..], maker) => {
                    let header = Self::new(line, delimiter, names, maker).at_line(number)?;
                    for title in titles {
                        builder
                            .tally
                            .count(format!("{}: skipped lines above the header", path.display()), title);
                    }
                    let (taken, first_line) =
                        if options.header.is_empty() { (end, number + 1) } else { (at, number) };
                    return Ok((header, Block { first_line, text: block.text[taken..].to_owned() }));
                }
                outcome => {
                    titles.push(&line[..line.floor_char_boundary(60)]);
                    if let Some(error) =
                        outcome.err().filter(|_| widest.as_ref().is_none_or(|known| filled > known.2))
                    {
                        widest = Some((number, error, filled));
                    }
                }
            }
            at = end;
        }
        Err(match widest {
            Some((_, error, _)) if error.kind() == voxmill_base::ErrorKind::Usage => error,
            Some((number, error, _)) => {
                Error::lookup(format!("a table or plain text with {}", error.message()))
                    .with_remedy(format!(
                        "{}, or give a table that has no header row one with --header",
                        error.remedy().unwrap_or_default()
                    ))
                    .at_line(number)
            }
            None => Error::malformed("the table has no header row").with_remedy("add one"),
        })
    }

    fn new(line: &str, delimiter: u8, mut names: Vec<String>, maker: RowMaker<'_>) -> Result<Self> {
        let named: Vec<String> =
            names.iter().filter(|name| !name.is_empty()).map(|name| name.to_lowercase()).collect();
        // SpeechBrain's `ID` may stand beside a custom `id`.
        let exact: Vec<String> = named.iter().filter(|name| *name != "id").cloned().collect();
        if let Some(name) = super::repeated(&exact) {
            return Err(
                Error::malformed(format!("two columns are called {name:?}")).with_remedy("rename one")
            );
        }
        let common_voice = named.iter().any(|name| name.replace([' ', '-'], "_") == "client_id");
        let quoting = match delimiter {
            b'\t' if common_voice && !line.starts_with('"') => Quoting::Literal,
            b'\t' | b'|' => Quoting::IfClosed,
            _ => Quoting::Strict,
        };
        let roles = maker.dialect.roles_to_read(&names, maker.options)?;
        let audio = roles.iter().position(|role| *role == Some(Role::Audio));
        let audio_options =
            audio.and_then(|audio| names.iter().position(|name| *name == format!("{}_opts", names[audio])));
        let width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        names.truncate(width);
        for (column, name) in names.iter_mut().enumerate().filter(|(_, name)| name.is_empty()) {
            *name = format!("column_{}", column + 1);
        }
        Ok(Self { syntax: Syntax { delimiter, quoting, width }, names, roles, audio_options, common_voice })
    }

    fn row<'a>(&'a self, cells: &mut Vec<Cow<'a, str>>, maker: RowMaker<'_>) -> Result<Row<'a>> {
        let width = self.syntax.width;
        if cells.len() < width || cells[width..].iter().any(|cell| !cell.is_empty()) {
            let message = format!(
                "{} fields, but the header has {width}: {}",
                cells.len(),
                shorten(&self.names.join(", "))
            );
            let remedy = if cells.len() < width {
                "complete the row"
            } else {
                "put quotes around a cell that holds the delimiter"
            };
            return Err(Error::malformed(message).with_remedy(remedy));
        }
        if cells.iter().zip(&self.names).all(|(cell, name)| cell == name) {
            return Err(Error::malformed("the header appears again").with_remedy("remove this line"));
        }
        let mut bounds = Vec::new();
        if let Some(column) = self.audio_options {
            for option in std::mem::take(&mut cells[column]).split_whitespace() {
                match option.split_once(':') {
                    Some((name @ ("start" | "stop"), value)) => {
                        let role = if name == "start" { Role::Start } else { Role::Stop };
                        bounds.push((
                            Some(role),
                            name.to_owned().into(),
                            Value::Text(value.to_owned().into()),
                        ));
                    }
                    _ => cells[column] = format!("{} {option}", cells[column]).trim().to_owned().into(),
                }
            }
        }
        let fields = self.roles.iter().zip(&self.names).zip(cells.drain(..));
        // An empty cell is a custom field's absence. The maker knows what it is in each role.
        let fields = fields.filter(|((role, _), cell)| !cell.is_empty() || role.is_some());
        maker.row(fields.map(|((role, name), cell)| (*role, name.into(), Value::Text(cell))).chain(bounds))
    }
}

/// The delimiter that cuts `line` into `wanted` cells, or else into most, and those cells.
fn split_best(line: &str, wanted: usize) -> (u8, Vec<String>) {
    let split = |delimiter| {
        let mut cells = Vec::new();
        Syntax { delimiter, quoting: Quoting::IfClosed, width: 0 }.record(line, &mut cells).ok()?;
        Some((
            delimiter,
            cells
                .iter()
                .take(crate::table::MAX_FIELDS + 64)
                .map(|cell| trim(cell).to_owned())
                .collect::<Vec<_>>(),
        ))
    };
    let score = |(delimiter, cells): &(u8, Vec<String>)| {
        (
            cells.len() == wanted,
            cells.len() == wanted && wanted > 1 && b"\t|".contains(delimiter),
            cells.len(),
        )
    };
    DELIMITERS.into_iter().rev().filter_map(split).max_by_key(score).unwrap_or_default()
}

fn has_wider_header(text: &str, maker: RowMaker<'_>) -> bool {
    let mut below =
        voxmill_base::text_file::lines(text).take(MAX_TITLE_LINES).map(|line| split_best(line, 0).1);
    maker.options.header.is_empty()
        && below.any(|names| names.len() > 1 && maker.dialect.require(&names, maker.options).is_ok())
}
