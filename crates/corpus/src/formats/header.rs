//! Finds a table's delimiter, its quoting and the names of its columns.

use std::path::Path;

use voxmill_base::text_file::{Block, lines, trim};
use voxmill_base::{Error, ErrorKind, Result, ResultExt, option, option_name};

use super::formula;
use super::list::{self, ORIGINAL_TEXT, Sample};
use super::records::{Quoting, Syntax, line_len};
use crate::builder::Builder;
use crate::fields::{Role, RowMaker};
use crate::file_names::audio_stem;

/// How many lines may come before the header.
const MAX_TITLE_LINES: usize = 30;
/// How many of a list's rows are looked for, to learn where its audio is.
const ROWS_TO_FIND: usize = 8;
const DELIMITERS: [u8; 4] = *b",\t;|";

pub struct Header {
    pub syntax: Syntax,
    pub names: Vec<String>,
    pub roles: Vec<Option<Role>>,
    /// The column of old SpeechBrain's `start:N stop:N`.
    pub audio_options: Option<usize>,
    /// Where audio that is given by its name alone lies, ending in `/`.
    pub audio_directory: Option<String>,
    pub is_common_voice: bool,
    /// Whether the columns have voxmill's own names, and so cells may be [escaped](formula).
    pub is_own: bool,
    /// Whether this is a list whose second field is a transcript, after which a row may stop.
    pub has_optional_fields: bool,
}

impl Header {
    /// Finds the header or the first row of a list, and returns the rows too.
    pub fn take(
        block: &Block,
        maker: RowMaker<'_>,
        builder: &mut Builder<'_>,
        path: &Path,
    ) -> Result<(Self, Block)> {
        let (options, mut at, mut titles) = (maker.options, 0, Vec::<&str>::new());
        let mut widest: Option<(u64, Error, usize)> = None;
        for (number, line) in block.lines().take(MAX_TITLE_LINES) {
            let end = at + line_len(&block.text[at..]);
            let (delimiter, cells) = split_best(line, options.header.len());
            let filled = cells.iter().filter(|cell| !cell.is_empty()).count();
            let list_delimiter = match options.header[..] {
                _ if filled == 0 => None,
                // Below a line with as many fields, these are the rows of a table with an unknown header.
                [] => list::delimiter_of(line, path, maker)
                    .filter(|&delimiter| titles.iter().all(|title| is_title(title, delimiter))),
                _ => Some(delimiter),
            };
            let found = if let Some(delimiter) = list_delimiter {
                Some((Self::of_list(&block.text[at..], delimiter, maker, builder, path), number, at))
            } else {
                match maker.dialect.require(&cells, options) {
                    _ if filled == 0 => None,
                    // A title such as "Audio" is not the header of the wider lines below it.
                    Ok(()) if filled > 1 || !has_wider_header(&block.text[end..], maker) => {
                        Some((Self::of_table(&block.text[at..], delimiter, cells, maker), number + 1, end))
                    }
                    outcome => {
                        titles.push(line);
                        if let Some(error) =
                            outcome.err().filter(|_| widest.as_ref().is_none_or(|known| filled > known.2))
                        {
                            widest = Some((number, error, filled));
                        }
                        None
                    }
                }
            };
            if let Some((header, first_line, start)) = found {
                for title in titles.iter().map(|title| &title[..title.floor_char_boundary(60)]) {
                    builder.tally.count(format!("{}: skipped lines above the header", path.display()), title);
                }
                return Ok((
                    header.at_line(number)?,
                    Block { first_line, text: block.text[start..].to_owned() },
                ));
            }
            at = end;
        }
        Err(match widest {
            Some((_, error, _)) if error.kind() == ErrorKind::Usage => error,
            Some((number, error, _)) => {
                Error::lookup(format!("a table or plain text with {}", error.message()))
                    .with_remedy(format!(
                        "{}, or give a table that has no header row one with {}",
                        error.remedy().unwrap_or_default(),
                        option("header")
                    ))
                    .at_line(number)
            }
            None => Error::malformed("the table has no header row").with_remedy("add one"),
        })
    }

    /// `text` starts with the header row, which holds `names`.
    fn of_table(text: &str, delimiter: u8, names: Vec<String>, maker: RowMaker<'_>) -> Result<Self> {
        let mut header = Self::new(Syntax { delimiter, quoting: Quoting::Strict, width: 0 }, names, maker)?;
        if b"\t|".contains(&delimiter) {
            let rows = &text[line_len(text)..];
            let is_literal =
                !text.starts_with('"') && (header.is_common_voice || has_literal_quotes(rows, delimiter));
            header.syntax.quoting = if is_literal { Quoting::IfEscaped } else { Quoting::IfClosed };
        }
        let exists = |directory: &&str| header.is_common_voice && maker.roots.folder.join(directory).is_dir();
        header.audio_directory = ["clips/", "audios/"].into_iter().find(exists).map(Into::into);
        header.is_own = ["id", "audio"].iter().all(|own| header.names.iter().any(|name| name == own));
        for name in header.names.iter_mut().filter(|name| header.is_own && formula::unescaped(name).is_some())
        {
            name.remove(0);
        }
        Ok(header)
    }

    /// `text` starts with the first row.
    fn of_list(
        text: &str,
        delimiter: u8,
        maker: RowMaker<'_>,
        builder: &Builder<'_>,
        path: &Path,
    ) -> Result<Self> {
        let quoting = match delimiter {
            b',' | b';' => Quoting::Strict,
            _ if lines(text).map(trim).all(|line| line.is_empty() || line.starts_with('"')) => {
                Quoting::IfClosed
            }
            // The tools that read such lists only cut at bars.
            b'|' => Quoting::Literal,
            _ if has_literal_quotes(text, delimiter) => Quoting::IfEscaped,
            _ => Quoting::IfClosed,
        };
        let syntax = Syntax { delimiter, quoting, width: 0 };
        let sample = Sample::of(text, syntax);
        let note = |what: String| builder.context.note(format!("{}: {what}", path.display()));
        let mut names = maker.options.header.clone();
        if names.is_empty() {
            names = sample.names(path)?;
            if let Some(at) = names.iter().position(|name| name == "speaker") {
                note(format!(
                    "field {} is taken for the speaker; {} names the fields otherwise",
                    at + 1,
                    option_name("header")
                ));
            }
        } else if quoting != Quoting::Strict {
            // Among commas, one more field is more likely to be part of the text.
            for column in sample.filled_columns(names.len()) {
                names.resize(column + 1, String::new());
                names[column] = format!("column_{}", column + 1);
                note(format!(
                    "{} does not name field {}, which is kept as {}",
                    option_name("header"),
                    column + 1,
                    names[column]
                ));
            }
        }
        maker.dialect.require(&names, maker.options)?;
        let mut header = Self::new(syntax, names, maker)?;
        header.has_optional_fields = quoting != Quoting::Strict
            && header.names.get(1).is_some_and(|second| second == "text" || second == ORIGINAL_TEXT);
        if let Some(audio) = header.column(Role::Audio) {
            let names = sample.rows.iter().take(ROWS_TO_FIND).filter_map(|cells| cells.get(audio));
            let mut directories = names.filter_map(|name| list::directory_of(name, path, maker.roots));
            header.audio_directory = directories.next().filter(|directory| !directory.is_empty());
        }
        Ok(header)
    }

    fn new(syntax: Syntax, mut names: Vec<String>, maker: RowMaker<'_>) -> Result<Self> {
        let named: Vec<String> =
            names.iter().filter(|name| !name.is_empty()).map(|name| name.to_lowercase()).collect();
        // SpeechBrain's `ID` may stand beside a custom `id`.
        let exact: Vec<String> = named.iter().filter(|name| *name != "id").cloned().collect();
        if let Some(name) = super::repeated(&exact) {
            return Err(
                Error::malformed(format!("two columns are called {name:?}")).with_remedy("rename one")
            );
        }
        let roles = maker.dialect.roles_to_read(&names, maker.options)?;
        let audio = roles.iter().position(|role| *role == Some(Role::Audio));
        let audio_options =
            audio.and_then(|audio| names.iter().position(|name| *name == format!("{}_opts", names[audio])));
        let width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        names.truncate(width);
        for (column, name) in names.iter_mut().enumerate().filter(|(_, name)| name.is_empty()) {
            *name = format!("column_{}", column + 1);
        }
        Ok(Self {
            syntax: Syntax { width, ..syntax },
            names,
            roles,
            audio_options,
            audio_directory: None,
            is_common_voice: named.iter().any(|name| name.replace([' ', '-'], "_") == "client_id"),
            is_own: false,
            has_optional_fields: false,
        })
    }

    pub fn column(&self, role: Role) -> Option<usize> {
        self.roles.iter().position(|known| *known == Some(role))
    }
}

/// Whether the quotes in these rows cannot have come from a CSV writer, and so are part of the text.
fn has_literal_quotes(rows: &str, delimiter: u8) -> bool {
    let syntax = Syntax { delimiter, quoting: Quoting::IfClosed, width: 0 };
    let (mut has_needless_quotes, mut has_plain_row) = (false, false);
    for line in lines(rows).filter(|line| !trim(line).is_empty()) {
        if !line.contains('"') {
            has_plain_row = true;
            continue;
        }
        let mut rest = Some(line);
        while let Some(cell) = rest.map(|rest| rest.trim_start_matches(' ')) {
            let quoted = syntax.quoted(cell).ok().flatten();
            let after = &cell[quoted.as_ref().map_or(0, |quoted| quoted.len)..];
            let (bare, next) = after.split_once(char::from(delimiter)).unzip();
            if bare.unwrap_or(after).contains('"') {
                return true;
            }
            // Spreadsheets quote commas and semicolons, whatever the delimiter.
            let is_needless = |inside: &str| {
                !inside.is_empty()
                    && inside.trim() == inside
                    && !inside.contains(['"', ',', ';', char::from(delimiter)])
            };
            has_needless_quotes |= quoted.is_some_and(|quoted| is_needless(quoted.inside));
            rest = next;
        }
    }
    // Some writers quote a column in every row.
    has_needless_quotes && has_plain_row
}

/// The delimiter that cuts `line` best, and its cells. `wanted` is the length of `--header`.
fn split_best(line: &str, wanted: usize) -> (u8, Vec<String>) {
    let split = |delimiter| {
        let mut cells = Vec::new();
        Syntax { delimiter, quoting: Quoting::IfClosed, width: 0 }.record(line, &mut cells).ok()?;
        let cells = cells.iter().take(crate::table::MAX_FIELDS + 64).map(|cell| trim(cell).to_owned());
        Some((delimiter, cells.collect::<Vec<_>>()))
    };
    let score = |(delimiter, cells): &(u8, Vec<String>)| {
        let is_enough = wanted > 1 && cells.len() >= wanted;
        (
            is_enough && cells.iter().any(|cell| audio_stem(cell).is_some()),
            is_enough && *delimiter == b'\t',
            is_enough && *delimiter == b'|',
            cells.len() == wanted,
            cells.len(),
        )
    };
    DELIMITERS.into_iter().rev().filter_map(split).max_by_key(score).unwrap_or_default()
}

/// Whether `line` has at most one filled cell.
pub fn is_title(line: &str, delimiter: u8) -> bool {
    super::keyed::cells(line, delimiter).iter().filter(|cell| !cell.is_empty()).count() < 2
}

fn has_wider_header(text: &str, maker: RowMaker<'_>) -> bool {
    let mut below = lines(text).take(MAX_TITLE_LINES).map(|line| split_best(line, 0).1);
    below.any(|names| names.len() > 1 && maker.dialect.require(&names, maker.options).is_ok())
}
