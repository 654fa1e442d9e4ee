//! Parquet and Arrow files, on a disk or in a store. Audio that they hold stays where it is.
//!
//! A file with audio in it is read once, to make its [`index`]. Rows are then made from that, so
//! opening the file again reads none of its audio.

mod index;
mod ipc;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use bytes::Bytes;
use rayon::prelude::*;
use voxmill_base::{Context, Result, ResultExt};
use voxmill_store::is_remote;

use self::index::Version;
#[cfg(feature = "parquet")]
pub use self::index::{Clips, Scanned};
pub use self::index::{Visit, found_clip};
use super::arrow::{Columns, Scratch};
use super::audio_columns::Choice;
use super::embedded::BINARY_LEFT_OUT;
use super::hub_features::ClassNames;
use super::parquet;
use crate::Row;
use crate::builder::Builder;
use crate::fields::{Role, RowMaker};

/// One file of a source.
pub struct Shard<'a> {
    pub path: PathBuf,
    /// For rows that name none.
    pub split: Option<&'a str>,
}

/// Whether `name` is that of a Parquet or an Arrow file.
pub fn is_named(name: impl AsRef<Path>) -> bool {
    is_arrow(name.as_ref())
        || name.as_ref().extension().is_some_and(|end| end.eq_ignore_ascii_case("parquet"))
}

pub fn is_arrow(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "arrow")
}

/// A file whose columns are known.
struct File {
    /// Absolute, so that its cells outlast a change of the working directory.
    path: Arc<Path>,
    version: Version,
    schema: SchemaRef,
    /// `None` for Arrow.
    parquet: Option<parquet::Footer>,
}

impl File {
    fn open(path: &Path, context: &Context) -> Result<Self> {
        let path: Arc<Path> = if is_remote(path) { path.into() } else { std::path::absolute(path)?.into() };
        let version = Version::of(&path)?;
        let read = || if is_arrow(&path) { ipc::read_schema(&path) } else { parquet::read_footer(&path) };
        let bytes: Bytes = match is_remote(&path) {
            true => {
                version.cached(&path, "schema", context, &|out| Ok(out.write_all(&read()?)?))?.to_vec().into()
            }
            false => read()?,
        };
        let parquet = (!is_arrow(&path)).then(|| parquet::Footer::parse(&bytes)).transpose()?;
        let schema =
            parquet.as_ref().map_or_else(|| ipc::parse_schema(&bytes), |footer| Ok(footer.schema()))?;
        Ok(Self { path, version, schema, parquet })
    }
}

/// A file that is ready to give its rows.
struct Opened {
    file: File,
    choice: Choice,
    /// `None` if it is a local Parquet file with no audio in it, which is quick to read as it is.
    index: Option<Vec<RecordBatch>>,
}

impl Opened {
    fn new(path: &Path, maker: RowMaker<'_>, context: &Context) -> Result<Self> {
        let file = File::open(path, context)?;
        let choice = Choice::new(&file.schema, maker)?;
        // A missing column is reported before the audio is read.
        Columns::new(&file.schema, &choice, maker, &ClassNames::default())?;
        let is_quick = file.parquet.is_some() && choice.recordings.is_empty() && !is_remote(path);
        let index = (!is_quick).then(|| index::open(&file, &choice, context)).transpose()?;
        Ok(Self { file, choice, index })
    }
}

/// Whether a column of the file gives each row its split.
pub fn has_split_column(path: &Path, maker: RowMaker<'_>, context: &Context) -> Result<bool> {
    let schema = File::open(path, context).in_file(path)?.schema;
    let names: Vec<&String> = schema.fields().iter().map(|field| field.name()).collect();
    Ok(maker.dialect.roles(&names, maker.options)?.contains(&Some(Role::Split)))
}

/// Reads one file. `adjust` first sees each row whose audio is a path.
pub fn read(
    path: &Path,
    maker: RowMaker<'_>,
    builder: &mut Builder<'_>,
    adjust: impl Fn(&mut Row<'_>) + Sync,
) -> Result<()> {
    read_all(&[Shard { path: path.to_owned(), split: None }], &ClassNames::default(), maker, builder, adjust)
}

/// As [`read`], for several files. `class_names` come before those that the files have.
pub fn read_all(
    shards: &[Shard<'_>],
    class_names: &ClassNames,
    maker: RowMaker<'_>,
    builder: &mut Builder<'_>,
    adjust: impl Fn(&mut Row<'_>) + Sync,
) -> Result<()> {
    let context = builder.context;
    let open = |shard: &Shard<'_>| Opened::new(&shard.path, maker, context).in_file(&shard.path);
    for shards in shards.chunks(16 * context.threads()) {
        let opened: Vec<Result<Opened>> = context.install(|| shards.par_iter().map(open).collect());
        for (shard, opened) in shards.iter().zip(opened) {
            add_rows(shard, &opened?, class_names, maker, builder, &adjust).in_file(&shard.path)?;
        }
    }
    Ok(())
}

fn add_rows(
    shard: &Shard<'_>,
    Opened { file, choice, index }: &Opened,
    class_names: &ClassNames,
    maker: RowMaker<'_>,
    builder: &mut Builder<'_>,
    adjust: &(impl Fn(&mut Row<'_>) + Sync),
) -> Result<()> {
    let columns = Columns::new(&file.schema, choice, maker, class_names)?.in_place(&file.path);
    choice.binary.iter().for_each(|name| builder.tally.count(BINARY_LEFT_OUT, name));
    let stem = shard.path.file_stem().unwrap_or_default().to_string_lossy().replace('.', "-");
    // `save_to_disk` gives the files of every split the same names.
    let stem = shard
        .split
        .filter(|_| file.parquet.is_none())
        .map_or(stem.clone(), |split| format!("{split}-{stem}"));
    let add = |batch: &RecordBatch, rows_before: u64, builder: &mut Builder<'_>| {
        builder.context.check()?;
        let (cells, mut scratch) = (columns.cells(batch)?, Scratch::default());
        for at in 0..batch.num_rows() {
            let number = rows_before.saturating_add(at as u64 + 1);
            let mut row = columns.row(&cells, at, || format!("{stem}-{number}"), &mut scratch, builder);
            if let Ok(row) = &mut row {
                row.split = row.split.take().or(shard.split.map(Into::into));
                if row.embedded.is_none() {
                    adjust(row);
                }
            }
            builder.push(&shard.path, number, row)?;
        }
        Ok(())
    };
    match (index, &file.parquet) {
        (Some(batches), _) => {
            let parts = with_rows_before(batches.iter().map(|batch| batch.num_rows() as u64));
            builder.extend(parts, |(part, before), builder| add(&batches[part], before, builder))
        }
        (None, Some(footer)) => {
            builder.extend(with_rows_before(footer.group_lens()), |(group, mut before), builder| {
                footer.read_group(&file.path, group, choice, &mut |batch| {
                    add(batch, before, builder)?;
                    before = before.saturating_add(batch.num_rows() as u64);
                    Ok(())
                })
            })
        }
        (None, None) => Ok(()),
    }
}

/// Each part's number, with the sum of the `lens` before it.
fn with_rows_before(lens: impl Iterator<Item = u64>) -> impl Iterator<Item = Result<(usize, u64)>> {
    lens.enumerate().scan(0u64, |before, (part, len)| {
        Some(Ok((part, std::mem::replace(before, before.saturating_add(len)))))
    })
}
