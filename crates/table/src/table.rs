//! The columns behind a manifest.

use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};
use voxmill_base::{Error, Result};

use crate::cells::TEXT;
use crate::{
    Cells, Column, Embedded, Extent, Field, Number, Recordings, Row, STANDARD_FIELDS, Storage, Value,
};

/// The most custom fields that one manifest may have.
pub const MAX_FIELDS: usize = 1024;

type Names<T> = IndexMap<String, T, foldhash::fast::RandomState>;

/// Declares the columns that mirror [`Row`]'s fields, and the code that is the same for each.
macro_rules! table {
    (text: $($text:ident),*; numbers: $($number:ident: $type:ty),*) => {
        /// Utterances, in columns.
        #[derive(Clone, Debug, Default)]
        pub struct Table {
            /// The number of rows.
            pub len: usize,
            $(#[doc = concat!("Each [`Row::", stringify!($text), "`].")] pub $text: Cells,)*
            $(#[doc = concat!("Each [`Row::", stringify!($number), "`].")] pub $number: Column<$type>,)*
            /// See [`Table::extent`].
            pub extent: Column<u8>,
            /// Indices into `split_names`.
            pub split: Column<u16>,
            /// In order of first appearance.
            pub split_names: IndexSet<String, foldhash::fast::RandomState>,
            /// Every field that is not standard.
            pub custom: Names<Field>,
            /// Each [`Row::embedded`].
            pub embedded: Recordings,
            /// Each [`Row::embedded_fields`].
            pub embedded_fields: Names<Recordings>,
            /// Where each row is in the file that lists it.
            pub line: Column<u32>,
            /// The files that list the rows, each with its first row.
            pub files: Vec<(usize, PathBuf)>,
        }

        impl Table {
            #[inline]
            fn push_plain(&mut self, row: &Row<'_>) {
                $(if let Some(text) = &row.$text {
                    self.$text.push(self.len, TEXT, text);
                })*
                $(self.$number.push(self.len, row.$number);)*
            }

            fn append_plain(&mut self, other: &Self) {
                $(self.$text.append(self.len, &other.$text);)*
                $(self.$number.append(self.len, &other.$number);)*
            }

            /// Every field of a row.
            pub fn row(&self, row: usize) -> Row<'_> {
                let custom = self.custom.iter();
                Row {
                    $($text: self.$text.text(row).map(Into::into),)*
                    split: self.split_name(row).map(Into::into),
                    embedded: self.embedded(row).cloned(),
                    embedded_fields: (self.embedded_fields.iter())
                        .filter_map(|(name, recordings)| Some((name.into(), recordings.get(row)?.clone())))
                        .collect(),
                    custom: custom.filter_map(|(name, field)| Some((name.into(), field.value(row)?))).collect(),
                    ..self.times(row)
                }
            }

            /// The row's numbers and extent alone.
            #[inline]
            pub fn times(&self, row: usize) -> Row<'static> {
                Row { $($number: self.$number.at(row),)* extent: self.extent(row), ..Row::default() }
            }

            /// The column of a text field, if it has a place for every row.
            pub fn cells(&self, name: &str) -> Option<&Cells> {
                match name {
                    $(stringify!($text) => Some(&self.$text),)*
                    _ => self.custom.get(name)?.as_dense(),
                }
            }

            /// One standard or custom field of a row.
            pub fn field(&self, row: usize, name: &str) -> Option<Value<'_>> {
                match name {
                    $(stringify!($text) => self.$text.value(row),)*
                    "split" => self.split_name(row).map(|name| Value::Text(name.into())),
                    _ if STANDARD_FIELDS.contains(&name) => self.times(row).get(name).map(Value::into_owned),
                    _ => self.custom.get(name)?.value(row),
                }
            }

            /// Whether any row has this standard field.
            pub fn has(&self, name: &str) -> bool {
                let counted = name == "duration" && self.has("num_samples") && self.has("sample_rate");
                counted || match name {
                    $(stringify!($text) => !self.$text.kinds.is_empty(),)*
                    $(stringify!($number) => (0..self.$number.len()).any(|row| self.$number.at(row).is_some()),)*
                    _ => !self.split.is_empty(),
                }
            }

            /// Every column, in the order of the index.
            pub fn storage(&mut self) -> Vec<&mut dyn Storage> {
                let mut all: Vec<&mut dyn Storage> =
                    vec![$(&mut self.$number,)* &mut self.extent, &mut self.split, &mut self.line];
                $(all.extend(self.$text.storage());)*
                all.extend(self.custom.values_mut().flat_map(Field::storage));
                all
            }
        }
    };
}

table! {
    text: id, audio, text, speaker, language, features;
    numbers: sample_rate: u32, num_samples: u64, start: u64, duration: f64, offset: f64, channel: u16,
        byte_offset: u64, byte_length: u64
}

impl Table {
    /// How much of its recording the row is.
    pub fn extent(&self, row: usize) -> Extent {
        [Extent::Whole, Extent::Prefix, Extent::Segment][usize::from(self.extent.at(row).unwrap_or(0).min(2))]
    }

    /// Changes [`Table::extent`].
    pub fn set_extent(&mut self, row: usize, extent: Extent) {
        self.extent.set(row, (extent != Extent::Whole).then_some(extent as u8));
    }

    /// The row's split.
    pub fn split_name(&self, row: usize) -> Option<&str> {
        self.split_names.get_index(self.split.at(row)?.into()).map(String::as_str)
    }

    /// The row's recording, if the source holds it.
    pub fn embedded(&self, row: usize) -> Option<&Embedded> {
        self.embedded.get(row)
    }

    /// The recordings that the source holds for `field`, which may be `audio`.
    pub fn recordings(&self, field: &str) -> Option<&Recordings> {
        if field == "audio" { Some(&self.embedded) } else { self.embedded_fields.get(field) }
            .filter(|recordings| !recordings.is_empty())
    }

    /// Whether the source holds any recording.
    pub fn embeds_audio(&self) -> bool {
        !self.embedded.is_empty() || !self.embedded_fields.is_empty()
    }

    /// The file that lists `row`, and the line if the file has lines.
    pub fn place(&self, row: usize) -> (&Path, Option<u64>) {
        let run = self.files.partition_point(|(first, _)| *first <= row);
        let file = self.files[..run].last().map_or(Path::new(""), |(_, file)| file);
        (file, self.line.at(row).map(u64::from))
    }

    /// Adds a row's id and place to an error, which may be about another file.
    pub fn locate(&self, row: usize, error: Error) -> Error {
        let error = error.for_utterance(self.id.text(row).unwrap_or_default());
        match (self.place(row), error.path().is_some()) {
            ((file, Some(line)), true) => error.listed_in(file, line),
            ((file, Some(line)), false) => error.in_file(file).at_line(line),
            ((file, None), _) => error.in_file(file),
        }
    }
    /// The index of a split's name, which is added if it is new.
    pub fn split_code(&mut self, name: &str) -> Result<u16> {
        let known = self.split_names.get_index_of(name);
        let code = known.unwrap_or_else(|| self.split_names.insert_full(name.to_owned()).0);
        let code = u16::try_from(code).ok().filter(|code| *code != u16::ABSENT);
        code.ok_or_else(|| Error::limit("over 65,535 different splits").with_remedy("rename that field"))
    }

    fn custom_field(&mut self, name: &str) -> Result<&mut Field> {
        let known = self.custom.get_index_of(name);
        let index = known.unwrap_or_else(|| self.custom.insert_full(name.to_owned(), Field::default()).0);
        if index >= MAX_FIELDS {
            let error = Error::limit(format!("over {MAX_FIELDS} different fields"));
            return Err(error.with_remedy("nest some of them in one field"));
        }
        Ok(&mut self.custom[index])
    }

    /// Adds a settled row. After an error, which is a limit, the table is of no more use.
    pub fn push(&mut self, row: &mut Row<'_>, line: u64) -> Result<()> {
        let at = self.len;
        self.push_plain(row);
        self.extent.push(at, (row.extent != Extent::Whole).then_some(row.extent as u8));
        self.line.push(at, u32::try_from(line).ok());
        let split = row.split.as_ref().map(|name| self.split_code(name)).transpose()?;
        self.split.push(at, split);
        for (name, value) in &row.custom {
            let field = self.custom_field(name)?;
            // A reader's own field, such as `gender`, yields to an earlier one of the same name.
            if field.end() <= at {
                field.push(at, value);
            }
        }
        if let Some(recording) = row.embedded.take() {
            self.embedded.push(at, recording);
        }
        while let Some((name, recording)) = row.embedded_fields.pop() {
            self.embedded_fields.entry(name.into_owned()).or_default().push(at, recording);
        }
        self.len += 1;
        Ok(())
    }

    /// Adds all of `other`'s rows.
    pub fn append(&mut self, other: Self) -> Result<()> {
        let at = self.len;
        if at + other.len > u32::MAX as usize {
            return Err(Error::limit("over 4,294,967,295 utterances").with_remedy("read the source in parts"));
        }
        self.append_plain(&other);
        self.extent.append(at, &other.extent);
        self.line.append(at, &other.line);
        let codes = other.split_names.iter().map(|name| self.split_code(name)).collect::<Result<Vec<_>>>()?;
        for (row, code) in (at..).zip(other.split.iter()) {
            self.split.set(row, codes.get(usize::from(*code)).copied());
        }
        for (name, field) in &other.custom {
            self.custom_field(name)?.append(at, field);
        }
        self.embedded.append(at, other.embedded);
        for (name, recordings) in other.embedded_fields {
            self.embedded_fields.entry(name).or_default().append(at, recordings);
        }
        for (first, file) in other.files {
            self.list_in(at + first, &file);
        }
        self.len += other.len;
        Ok(())
    }

    /// Says that `file` lists the rows from `first` on.
    pub fn list_in(&mut self, first: usize, file: &Path) {
        if self.files.last().is_none_or(|(_, last)| last.as_os_str() != file.as_os_str()) {
            self.files.push((first, file.to_owned()));
        }
    }

    /// Ends growth, so that clones of the table share its columns.
    pub fn freeze(&mut self) {
        self.storage().into_iter().for_each(|column| drop(column.freeze()));
    }
}
