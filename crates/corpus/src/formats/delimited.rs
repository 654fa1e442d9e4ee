//! CSV, TSV and lists: SpeechBrain's, Common Voice's, and whatever a spreadsheet saves.

pub mod write;

use std::borrow::Cow;
use std::path::Path;

use voxmill_base::text_file::trim;
use voxmill_base::{Error, Result, ResultExt};

use super::formula;
use super::header::Header;
use super::list::ORIGINAL_TEXT;
use super::records::{Quoting, line_len};
use crate::builder::Builder;
use crate::fields::{Role, RowMaker, shorten};
use crate::file_names::audio_stem;
use crate::{Row, Value};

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
    // Common Voice's Spontaneous Speech leaves the cell empty until a clip is transcribed.
    let empty_is_absent = header.is_common_voice && header.names.iter().any(|name| name == "prompt");
    builder.extend(header.syntax.whole_records([Ok(first)].into_iter().chain(blocks)), |block, builder| {
        let (mut rest, mut line, mut cells) = (&*block.text, block.first_line, Vec::new());
        while !rest.is_empty() {
            // Files joined by `cat` keep their byte order marks.
            rest = rest.strip_prefix('\u{feff}').unwrap_or(rest);
            let record = header.syntax.record(rest, &mut cells);
            let (len, line_count) = record.as_ref().map_or_else(|_| (line_len(rest), 1), |taken| *taken);
            if record.is_err() || !cells.iter().all(|cell| trim(cell).is_empty()) {
                let mut row = record.and_then(|_| header.row(&mut cells, maker));
                if let Ok(row) = &mut row {
                    header.move_to_audio_directory(row);
                    if empty_is_absent && row.text.take_if(|text| text.is_empty()).is_some() {
                        let audio = row.audio.as_deref().unwrap_or_default();
                        builder.tally.count("audio files with no transcript", audio);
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

impl Header {
    fn move_to_audio_directory(&self, row: &mut Row<'_>) {
        if let Some(directory) = &self.audio_directory
            && let Some(name) = row.audio.take_if(|name| !self.is_common_voice || !name.contains('/'))
        {
            let stem = audio_stem(&name);
            // The first releases of Common Voice left the extension out.
            let extension = if stem.is_none() && self.is_common_voice { ".mp3" } else { "" };
            row.audio = Some(format!("{directory}{name}{extension}").into());
            row.id.get_or_insert_with(|| stem.unwrap_or(&name).to_owned().into());
        }
    }

    fn row<'a>(&'a self, cells: &mut Vec<Cow<'a, str>>, maker: RowMaker<'_>) -> Result<Row<'a>> {
        if self.has_optional_fields && cells.len() > 1 {
            self.fill_optional_fields(cells);
        }
        self.require_width(cells)?;
        if cells.iter().zip(&self.names).all(|(cell, name)| cell == name) {
            return Err(Error::malformed("the header appears again").with_remedy("remove this line"));
        }
        if self.is_own {
            for cell in cells.iter_mut() {
                if let Some(text) = formula::unescaped(cell) {
                    *cell = text.to_owned().into();
                }
            }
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

    /// A row with no normalised transcript has its original one.
    fn fill_optional_fields(&self, cells: &mut Vec<Cow<'_, str>>) {
        cells.resize(cells.len().max(self.syntax.width), Cow::default());
        if self.names[1] == ORIGINAL_TEXT
            && let Some(text) = self.column(Role::Text).filter(|text| trim(&cells[*text]).is_empty())
        {
            cells[text] = std::mem::take(&mut cells[1]);
        }
    }

    fn require_width(&self, cells: &[Cow<'_, str>]) -> Result<()> {
        let width = self.syntax.width;
        let remedy = if cells.len() < width {
            "complete the row"
        } else if cells[width..].iter().all(|cell| cell.is_empty()) {
            return Ok(());
        } else if matches!(self.syntax.quoting, Quoting::Literal | Quoting::IfEscaped) {
            "take the delimiter out of the cell that holds it"
        } else {
            "put quotes around a cell that holds the delimiter"
        };
        let names = self.names.join(", ");
        let message = format!("{} fields, but the header has {width}: {}", cells.len(), shorten(&names));
        Err(Error::malformed(message).with_remedy(remedy))
    }
}
