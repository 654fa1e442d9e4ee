//! Reads a prepared or packed dataset, through its index.

use std::path::Path;
use std::sync::Arc;

use voxmill_base::{Context, Error, Result, ResultExt};
use voxmill_dataset::index::{self, Index};

use crate::manifest::Origin;
use crate::paths::Roots;
use crate::{Dataset, Description, Extent, Manifest, Probe, ReadOptions, RowFault, SourceKind, source};

pub(crate) fn read(
    folder: &Path,
    options: &ReadOptions,
    context: &Context,
    collect_faults: bool,
) -> Result<(Manifest, Vec<RowFault>)> {
    let dataset = Dataset::open(folder, context)?;
    let path = folder.join(Dataset::MANIFEST);
    let place = |manifest: Manifest| place(manifest, &dataset, options, context);
    let parse = |collect_faults| {
        let (manifest, faults) = source::read_as(SourceKind::Jsonl, &path, options, context, collect_faults)?;
        Ok::<_, Error>((place(manifest)?, faults))
    };
    if !options.variables.is_empty() || !options.columns.is_empty() {
        return parse(collect_faults);
    }
    let folders = dataset.cache_folders()?;
    let build = |hash: &str| {
        // Rows added by hand get their lengths once. Faults are left for whoever needs the lengths.
        let mut manifest = parse(false)?.0.probe_where_possible(Probe::Missing, context)?.0;
        let Description { whole_files, files, .. } = dataset.description();
        if *whole_files && files.get(Dataset::MANIFEST).is_some_and(|written| written == hash) {
            let table = Arc::make_mut(&mut manifest.table);
            for at in 0..table.len {
                if table.extent(at) == Extent::Prefix {
                    table.set_extent(at, Extent::Whole);
                }
            }
            table.freeze();
        }
        let (fingerprint, probed) = (manifest.fingerprint(), manifest.is_probed());
        Ok(Index { table: Arc::unwrap_or_clone(manifest.table), fingerprint, probed })
    };
    let Index { table, fingerprint, probed } =
        match index::open_or_build(&path, &folders, collect_faults, context, build) {
            Err(_) if collect_faults => return parse(true),
            opened => opened.in_file(&path)?,
        };
    let manifest = place(Manifest::new(table, None, origin(&dataset, Roots::default(), options)))?;
    manifest.derived.table_fingerprint.get_or_init(|| fingerprint);
    manifest.derived.probed.get_or_init(|| probed);
    Ok((manifest, Vec::new()))
}

fn origin(dataset: &Dataset, roots: Roots, options: &ReadOptions) -> Arc<Origin> {
    let mut inputs = vec![dataset.folder().to_owned()];
    let own = [Dataset::MANIFEST, Dataset::DESCRIPTION].into_iter();
    inputs.extend(
        own.chain(dataset.description().files.keys().map(String::as_str))
            .map(|name| dataset.folder().join(name)),
    );
    Arc::new(Origin {
        dataset: Some(dataset.clone()),
        ..Origin::new(SourceKind::Prepared, inputs, roots, options)
    })
}

/// Starts paths at the dataset's folder or, if it was moved away from its audio, at its old one.
fn place(
    mut manifest: Manifest,
    dataset: &Dataset,
    options: &ReadOptions,
    context: &Context,
) -> Result<Manifest> {
    let mut roots = Roots::only(options.audio_root.as_deref().unwrap_or(dataset.folder()))?;
    let old = &dataset.description().location;
    if options.audio_root.is_none()
        && *old != roots.folder
        && old.is_absolute()
        && let Some(first) = manifest.table.audio.text(0)
        && !roots.resolve(first)?.exists()
        && Roots::only(old)?.resolve(first)?.exists()
    {
        context.note(format!("the dataset was moved without its audio, so paths start at {}", old.display()));
        roots = Roots::only(old)?;
    }
    manifest.origin = origin(dataset, roots, options);
    Ok(manifest)
}
