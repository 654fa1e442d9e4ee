//! Recognises a source and hands it to its reader.

use std::path::Path;
use std::sync::Arc;

use voxmill_base::{Context, Error, Result, ResultExt, atomic};

use crate::builder::Builder;
use crate::manifest::Origin;
use crate::paths::Roots;
use crate::{Dataset, Fault, Manifest, ReadOptions, SourceKind, dataset, formats, layouts};

pub fn read(
    source: &Path,
    options: &ReadOptions,
    context: &Context,
    collect_faults: bool,
) -> Result<(Manifest, Vec<Fault>)> {
    let metadata = source.metadata().in_file(source)?;
    let (kind, source) = if metadata.is_dir() {
        layouts::recognise(source, options.from, context)?
    } else if !metadata.is_file() {
        let error = Error::unsupported("a source must be a file or a folder, not a pipe or a device");
        return Err(error.with_remedy("save it to a file").in_file(source));
    } else if source.ends_with(Dataset::DESCRIPTION) {
        (SourceKind::Prepared, atomic::folder_of(source).to_owned())
    } else if source.ends_with("wav.scp") {
        (SourceKind::Kaldi, atomic::folder_of(source).to_owned())
    } else if let Some(kind) = layouts::of_listing(source).filter(|_| options.from.is_none()) {
        (kind, atomic::folder_of(source).to_owned())
    } else {
        (options.from.map_or_else(|| formats::recognise(source, options), Ok)?, source.to_owned())
    };
    let (manifest, faults) = match kind {
        SourceKind::Prepared => dataset::read(&source, options, context, collect_faults)?,
        _ => read_as(kind, &source, options, context, collect_faults)?,
    };
    if options.splits.is_empty() {
        return Ok((manifest, faults));
    }
    Ok((manifest.select(manifest.rows_in_splits(&options.splits)?), faults))
}

pub fn read_as(
    kind: SourceKind,
    source: &Path,
    options: &ReadOptions,
    context: &Context,
    collect_faults: bool,
) -> Result<(Manifest, Vec<Fault>)> {
    if options.supervisions.is_some() && kind != SourceKind::Lhotse {
        return Err(Error::usage("--supervisions goes with a Lhotse recordings file").in_file(source));
    }
    context.begin("reading", None);
    let layout = layouts::ALL.iter().find(|layout| layout.kind == kind && source.is_dir());
    let folder = if source.is_dir() { source } else { atomic::folder_of(source) };
    let mut roots = Roots::only(options.audio_root.as_deref().unwrap_or(folder))?;
    let mut builder = Builder::new(options, context, collect_faults);
    builder.inputs.push(source.to_owned());
    match layout {
        Some(layout) if kind != SourceKind::Kaldi => (layout.read)(source, &roots, &mut builder),
        _ => {
            if options.audio_root.is_none() && !formats::is_own(kind, source, options) {
                roots = roots.or_working_folder();
            }
            formats::read(kind, source, &roots, &mut builder)
        }
    }
    .in_file(source)?;
    let mut inputs = std::mem::take(&mut builder.inputs);
    let (table, rows, faults) = builder.finish()?;
    inputs.extend(table.files.iter().map(|(_, file)| file.clone()));
    let origin = Origin { kind, inputs, roots, allow_commands: options.allow_commands, dataset: None };
    Ok((Manifest::new(table, rows, Arc::new(origin)), faults))
}
