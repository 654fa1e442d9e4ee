//! The options that any source takes once it is read: fields from its directories, from a joined
//! table and from defaults, in that order, and then the choice of splits.

use std::borrow::Cow;
use std::path::Path;

use foldhash::HashMap;
use voxmill_base::{Context, Error, Result, ResultExt, option, option_name};

use super::supervisions;
use crate::builder::Builder;
use crate::manifest::arrow::WHOLE_FILE;
use crate::manifest::stored::CHECKSUM;
use crate::split_names::keyword;
use crate::table::Table;
use crate::tally::Tally;
use crate::{
    Cell, Manifest, ReadOptions, Record, STANDARD_FIELDS, SourceKind, Value, formats, paths, shards,
};

/// The standard fields that say nothing about which audio is read.
const LABELS: [&str; 4] = ["text", "speaker", "language", "split"];

pub fn apply(mut manifest: Manifest, options: &ReadOptions, context: &Context) -> Result<Manifest> {
    if !options.folder_fields.is_empty() {
        manifest = with_folder_fields(&manifest, &options.folder_fields, context)?;
    }
    if let Some(path) = &options.join {
        manifest = match supervisions::kind_of(path) {
            Some(SourceKind::Ctm) => supervisions::with_word_times(&manifest, path, options, context)?,
            _ => joined(&manifest, path, options, context)?,
        };
    }
    if !options.defaults.is_empty() {
        manifest = with_defaults(&manifest, options, context)?;
    }
    if options.splits.is_empty() {
        return Ok(manifest);
    }
    Ok(manifest.select(manifest.rows_in_splits(&options.splits)?))
}

/// Fails if `given` would fill a standard field other than [`LABELS`] and `others`.
fn require_labels<'a>(
    given: &str,
    names: impl IntoIterator<Item = &'a String>,
    others: &[&str],
) -> Result<()> {
    let is_allowed =
        |name: &str| !STANDARD_FIELDS.contains(&name) || LABELS.contains(&name) || others.contains(&name);
    names.into_iter().find(|name| !is_allowed(name)).map_or(Ok(()), |name| {
        let allowed = [&LABELS[..], others].concat().join(", ");
        let error = Error::usage(format!("{} cannot set {name}", option_name(given)));
        Err(error.with_remedy(format!("name a custom field, or one of {allowed}")))
    })
}

fn own_value<'a>(manifest: &'a Manifest, row: usize, name: &str) -> Option<Value<'a>> {
    manifest.field(row, name).filter(|value| !value.is_null())
}

/// The change that gives the row `value`. If it has another, it keeps that and gets this as `PREFIX_NAME`.
fn addition<'a>(
    (manifest, row): (&Manifest, usize),
    (name, value): (Cow<'a, str>, Value<'a>),
    prefix: &str,
    tally: &mut Tally,
) -> Option<(Cow<'a, str>, Cell<'a>)> {
    let own = own_value(manifest, row, &name).filter(|own| !own.as_str().is_empty());
    let Some(own) = own else { return Some((name, Cell::Value(value))) };
    // A table has its numbers as text, which may be spelt another way.
    let number = |value: &Value<'_>| value.as_str().parse::<f64>().ok();
    let is_number = [&own, &value].iter().any(|value| matches!(value, Value::Json(_)));
    if own.as_str() == value.as_str() || is_number && number(&own).is_some() && number(&own) == number(&value)
    {
        return None;
    }
    let other = format!("{prefix}_{name}");
    tally.count(
        format!("utterances that keep their own {name}, and have the other as {other}"),
        manifest.id(row),
    );
    Some((other.into(), Cell::Value(value)))
}

fn with_defaults(manifest: &Manifest, options: &ReadOptions, context: &Context) -> Result<Manifest> {
    require_labels("defaults", options.defaults.keys(), &["sample_rate", "channel"])?;
    let value = |default: &serde_json::Value| match default.as_str() {
        Some(text) => Value::Text(text.to_owned().into()),
        None => Value::Json(default.to_string().into()),
    };
    let changes = |row| {
        let lacking = options.defaults.iter().filter(|(name, _)| own_value(manifest, row, name).is_none());
        Ok(lacking.map(|(name, default)| (name.clone().into(), Cell::Value(value(default)))).collect())
    };
    manifest.map(changes, context)
}

/// The directories between the source's own and the row's audio, less those down to its split's.
fn levels(manifest: &Manifest, row: usize, skips_split: bool) -> Vec<&str> {
    let audio = manifest.table.audio.text(manifest.at(row)).filter(|audio| paths::command(audio).is_none());
    let audio = Path::new(audio.unwrap_or_default());
    let inner =
        audio.strip_prefix(&manifest.origin.roots.folder).unwrap_or(audio).to_str().unwrap_or_default();
    if !paths::is_relative(inner) || inner.starts_with("../") {
        return Vec::new();
    }
    let mut levels: Vec<&str> = inner.split('/').filter(|level| !["", "."].contains(level)).collect();
    levels.pop();
    let of_split = manifest.split(row).filter(|_| skips_split).and_then(|split| {
        let names_it = |level: &&str| keyword(level).is_some() && level.contains(split);
        levels.iter().position(|level| *level == split).or_else(|| levels.iter().position(names_it))
    });
    levels.split_off(of_split.map_or(0, |at| at + 1))
}

fn with_folder_fields(manifest: &Manifest, names: &[String], context: &Context) -> Result<Manifest> {
    require_labels("folder_fields", names, &[])?;
    let skips_split = !names.iter().any(|name| name == "split");
    if !manifest.is_empty()
        && (0..manifest.len()).all(|row| levels(manifest, row, skips_split).len() < names.len())
    {
        let (given, count) = (option_name("folder_fields"), names.len());
        let message = format!(
            "{given} names {count} levels, but no audio lies that deep below the source and its splits"
        );
        return Err(Error::usage(message).with_remedy("name fewer").in_file(manifest.source()));
    }
    let changes = |row, tally: &mut Tally| {
        let levels = levels(manifest, row, skips_split);
        // Which level is missing would be a guess.
        if levels.len() < names.len() {
            tally.count(
                "utterances with too few levels of directories to get fields from them",
                manifest.id(row),
            );
            return Ok(Record::new());
        }
        let named = names.iter().zip(levels).filter(|(name, _)| !name.is_empty());
        let fields = named.map(|(name, level)| (name.clone().into(), Value::Text(level.into())));
        Ok(fields.filter_map(|field| addition((manifest, row), field, "folder", tally)).collect())
    };
    manifest.map_counting(changes, context)
}

/// The rows of a table that has ids, and need have no audio.
fn read_table(path: &Path, options: &ReadOptions, context: &Context) -> Result<Table> {
    let options = ReadOptions { encoding: options.encoding.clone(), ..ReadOptions::default() };
    let mut builder = Builder::new(&options, context, false);
    formats::joined::read(&shards::mirror::of_file(path, context)?, &mut builder)
        .map_err(super::name_encoding_flag)?;
    builder.drop_byte_order_marks();
    Ok(builder.finish()?.0)
}

fn joined(manifest: &Manifest, path: &Path, options: &ReadOptions, context: &Context) -> Result<Manifest> {
    let table = read_table(path, options, context).in_file(path)?;
    let places: HashMap<&str, usize> =
        (0..table.len).filter_map(|at| Some((table.id.text(at)?, at))).collect();
    if !manifest.is_empty() && !(0..manifest.len()).any(|row| places.contains_key(manifest.id(row))) {
        let theirs = table.id.text(0).map_or("it has no rows".into(), |id| format!("its first is {id:?}"));
        let message =
            format!("none of its ids is the source's: {theirs}, and the source's is {:?}", manifest.id(0));
        let remedy = format!("give {} a table with the source's ids", option("join"));
        return Err(Error::lookup(message).with_remedy(remedy).in_file(path));
    }
    let lacking = format!("utterances that {} lacks", path.file_name().unwrap_or_default().display());
    let changes = |row, tally: &mut Tally| {
        let Some(&at) = places.get(manifest.id(row)) else {
            tally.count(lacking.clone(), manifest.id(row));
            return Ok(Record::new());
        };
        let labels = LABELS.into_iter().filter_map(|name| Some((name.into(), table.field(at, name)?)));
        let fields =
            labels.chain(table.row(at).custom.into_iter().map(|(name, value)| (joined_name(name), value)));
        // A spreadsheet cannot tell an empty transcript from none.
        let filled = fields.filter(|(_, value)| !value.is_null() && !value.as_str().is_empty());
        Ok(filled.filter_map(|field| addition((manifest, row), field, "joined", tally)).collect())
    };
    let mut manifest = manifest.map_counting(changes, context)?;
    manifest.change_origin(|origin| origin.inputs.push(path.to_owned()));
    Ok(manifest)
}

/// A joined table never changes which audio is read, so its paths and times become custom fields.
fn joined_name(name: Cow<'_, str>) -> Cow<'_, str> {
    let own =
        name.strip_prefix("original_").filter(|own| STANDARD_FIELDS.contains(own) && !LABELS.contains(own));
    let own = own.or([crate::TRACKS, WHOLE_FILE, CHECKSUM].into_iter().find(|own| name == *own));
    own.map(|own| format!("joined_{own}")).map_or(name, Cow::Owned)
}
