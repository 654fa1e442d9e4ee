//! The table of utterances that everything else works from.

pub(crate) mod arrow;
mod file_fields;
pub(crate) mod filter;
mod fingerprint;
pub(crate) mod lhotse_features;
pub(crate) mod locations;
pub(crate) mod map;
mod merge;
mod narrow;
pub(crate) mod probe;
pub(crate) mod segments;
mod snapshot;
pub(crate) mod split;
pub(crate) mod stored;
pub(crate) mod tracks;
mod training;
mod unpacked;
pub(crate) mod windows;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use voxmill_base::{Error, Result, Samples, option};

use crate::paths::{Roots, matches_pattern};
use crate::table::Table;
use crate::table::{Column, Number};
use crate::{Dataset, ReadOptions, Row, SourceKind, StoredLabels, Value};

/// In [`Manifest::num_samples`], a length that has not been probed.
pub const UNKNOWN_LENGTH: u64 = u64::ABSENT;
/// In [`Manifest::split_codes`], a row that belongs to no split.
pub const NO_SPLIT: u16 = u16::ABSENT;

/// Utterances, in columns. Clones and selections share them.
///
/// Methods that take a row panic if it is not below [`Manifest::len`].
#[derive(Clone, Debug)]
pub struct Manifest {
    pub(crate) table: Arc<Table>,
    /// The table's rows that are selected, if not all.
    pub(crate) rows: Option<Arc<Vec<u32>>>,
    pub(crate) origin: Arc<Origin>,
    pub(crate) derived: Arc<Derived>,
}

#[derive(Clone, Debug)]
pub(crate) struct Origin {
    pub kind: SourceKind,
    /// The source, and any file beside it that was read too.
    pub inputs: Vec<PathBuf>,
    pub roots: Roots,
    pub allow_commands: bool,
    pub dataset: Option<Dataset>,
    /// The labels of rows that have no file to keep them beside: what the parts of a merge agree on, say.
    pub merged_labels: Option<StoredLabels>,
    /// The options of a loader's reading, if they may have left other splits' shards unread.
    pub narrowed: Option<Arc<ReadOptions>>,
    /// What this was changed from. A remote dataset's local copy lasts only as long as that does.
    #[expect(dead_code, reason = "it is only kept alive")]
    pub earlier: Option<Arc<Origin>>,
}

impl Origin {
    pub fn new(kind: SourceKind, inputs: Vec<PathBuf>, mut roots: Roots, options: &ReadOptions) -> Self {
        roots.variables = options.variables.clone();
        let allow_commands = options.allow_commands;
        let narrowed = options.needed.splits.is_some().then(|| Arc::new(options.clone()));
        Self {
            kind,
            inputs,
            roots,
            allow_commands,
            dataset: None,
            merged_labels: None,
            narrowed,
            earlier: None,
        }
    }
}

/// What is worked out on first use.
#[derive(Debug, Default)]
pub(crate) struct Derived {
    sample_rates: OnceLock<Vec<u32>>,
    num_samples: OnceLock<Vec<u64>>,
    split_codes: OnceLock<Vec<u16>>,
    /// The fingerprint of the whole table, whichever rows are selected.
    pub table_fingerprint: Arc<OnceLock<u64>>,
    /// Whether every row is known to have its rate and length.
    pub probed: OnceLock<bool>,
    /// The custom fields that name files.
    pub file_fields: OnceLock<Vec<String>>,
}

impl Manifest {
    pub(crate) fn new(mut table: Table, rows: Option<Vec<u32>>, origin: Arc<Origin>) -> Self {
        table.freeze();
        Self { table: Arc::new(table), rows: rows.map(Arc::new), origin, derived: Arc::default() }
    }

    /// What was read.
    pub fn source(&self) -> &Path {
        &self.origin.inputs[0]
    }

    /// What kind of source that was.
    pub fn kind(&self) -> SourceKind {
        self.origin.kind
    }

    /// The prepared dataset that this was read from, if it was.
    pub fn dataset(&self) -> Option<&Dataset> {
        self.origin.dataset.as_ref()
    }

    /// The number of utterances.
    pub fn len(&self) -> usize {
        self.rows.as_ref().map_or(self.table.len, |rows| rows.len())
    }

    /// Whether there are no utterances.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Where `row` is in the table.
    #[inline]
    pub(crate) fn at(&self, row: usize) -> usize {
        assert!(row < self.len(), "no row {row}");
        self.rows.as_ref().map_or(row, |rows| rows[row] as usize)
    }

    /// The utterance's id.
    pub fn id(&self, row: usize) -> &str {
        self.table.id.text(self.at(row)).unwrap_or_default()
    }

    /// The transcript, as written.
    pub fn text(&self, row: usize) -> Option<&str> {
        self.table.text.text(self.at(row))
    }

    /// The speaker.
    pub fn speaker(&self, row: usize) -> Option<&str> {
        self.table.speaker.text(self.at(row))
    }

    /// The name of the row's split.
    pub fn split(&self, row: usize) -> Option<&str> {
        self.table.split_name(self.at(row))
    }

    /// The length in seconds, as stated or probed.
    pub fn seconds(&self, row: usize) -> Option<f64> {
        let (table, at) = (&*self.table, self.at(row));
        let counted = table.num_samples.at(at).zip(table.sample_rate.at(at));
        counted.map(|(len, rate)| Samples(len).to_seconds(rate).0).or(table.duration.at(at))
    }

    /// Every field of a row, with paths as the source spells them.
    pub fn row(&self, row: usize) -> Row<'_> {
        self.table.row(self.at(row))
    }

    /// One standard or custom field, with paths as the source spells them.
    pub fn field(&self, row: usize, name: &str) -> Option<Value<'_>> {
        self.table.field(self.at(row), name)
    }

    /// Whether any row of the source has this field.
    pub fn has_field(&self, name: &str) -> bool {
        self.field_names().any(|field| field == name)
    }

    /// The fields that any row of the source has, standard ones first.
    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        let standard = crate::STANDARD_FIELDS.into_iter().filter(|name| self.table.has(name));
        standard.chain(self.table.custom.keys().map(String::as_str))
    }

    /// Each row's rate in hertz; 0 until [probed](Manifest::probe), if the source does not say.
    pub fn sample_rates(&self) -> &[u32] {
        self.gather(&self.table.sample_rate, &self.derived.sample_rates)
    }

    /// Each row's length at its own rate, or [`UNKNOWN_LENGTH`] until [probed](Manifest::probe).
    pub fn num_samples(&self) -> &[u64] {
        self.gather(&self.table.num_samples, &self.derived.num_samples)
    }

    /// Each row's index into [`Manifest::split_names`], or [`NO_SPLIT`].
    pub fn split_codes(&self) -> &[u16] {
        self.gather(&self.table.split, &self.derived.split_codes)
    }

    /// The splits of the source, in order of first appearance. A selection may use only some.
    pub fn split_names(&self) -> Vec<&str> {
        self.table.split_names.iter().map(String::as_str).collect()
    }

    fn gather<'a, T: Number>(&self, column: &'a Column<T>, copy: &'a OnceLock<Vec<T>>) -> &'a [T] {
        if self.rows.is_none() && column.len() == self.table.len {
            return column;
        }
        copy.get_or_init(|| (0..self.len()).map(|row| column.at(self.at(row)).unwrap_or(T::ABSENT)).collect())
    }

    /// The rows whose split fits any of `patterns`, in which `*` and `?` are wildcards. A pattern
    /// that fits no split is an error.
    pub fn rows_in_splits(&self, patterns: &[impl AsRef<str>]) -> Result<Vec<u32>> {
        let names = self.split_names();
        let mut wanted = vec![false; names.len()];
        for pattern in patterns.iter().map(AsRef::as_ref) {
            let fits = (0..names.len()).filter(|code| matches_pattern(pattern, names[*code]));
            if fits.map(|code| wanted[code] = true).count() == 0 {
                return Err(no_such_split(pattern, &names).in_file(self.source()));
            }
        }
        let is_wanted = |row: &u32| {
            let code = self.table.split.at(self.at(*row as usize));
            code.is_some_and(|code| wanted.get(usize::from(code)) == Some(&true))
        };
        Ok((0..self.len() as u32).filter(is_wanted).collect())
    }

    /// These rows, in this order. It costs four bytes a row: no column is copied.
    #[must_use]
    pub fn select(&self, mut rows: Vec<u32>) -> Self {
        if rows.iter().copied().eq(0..self.len() as u32) {
            return self.clone();
        }
        rows.iter_mut().for_each(|row| *row = self.at(*row as usize) as u32);
        let table_fingerprint = Arc::clone(&self.derived.table_fingerprint);
        let derived = Derived { table_fingerprint, ..Derived::default() };
        if self.derived.probed.get() == Some(&true) {
            derived.probed.get_or_init(|| true);
        }
        Self { rows: Some(Arc::new(rows)), derived: Arc::new(derived), ..self.clone() }
    }

    pub(crate) fn change_origin(&mut self, change: impl FnOnce(&mut Origin)) {
        let mut origin = Origin { earlier: Some(Arc::clone(&self.origin)), ..Origin::clone(&self.origin) };
        change(&mut origin);
        self.origin = Arc::new(origin);
        // Which fields name files depends on where paths start.
        let table_fingerprint = Arc::clone(&self.derived.table_fingerprint);
        self.derived = Arc::new(Derived {
            table_fingerprint,
            probed: self.derived.probed.clone(),
            ..Derived::default()
        });
    }

    /// Adds the row's id, and the file and line that list it, to an error.
    pub fn locate(&self, row: usize, error: Error) -> Error {
        self.table.locate(self.at(row), error)
    }
}

/// The error of a loader that was not told which of the splits `names` to take.
pub fn several_splits(names: &[&str]) -> Error {
    Error::usage(format!("has several splits: {}", names.join(", ")))
        .with_remedy(format!("choose with {}, which takes patterns such as \"train*\"", option("split")))
}

pub(crate) fn no_such_split(pattern: &str, names: &[&str]) -> Error {
    let error = Error::lookup(format!("no split matches {pattern:?}"));
    match names {
        [] => error.with_remedy("this source has no splits, so name none"),
        _ => error.with_remedy(format!("choose from {}", names.join(", "))),
    }
}
