//! Joins manifests.

use std::sync::Arc;

use voxmill_base::{Context, Error, Result};

use crate::builder::Builder;
use crate::manifest::Origin;
use crate::paths::Roots;
use crate::{Manifest, ReadOptions, SourceKind, StoredLabels};

impl Manifest {
    /// The rows of all `parts`, in order. An id in two of them is an error, unless `prefix_ids`
    /// puts each part's number, from 1, before its ids. The result has the labels that the parts agree on.
    pub fn merge(parts: &[Self], prefix_ids: bool, context: &Context) -> Result<Self> {
        let parts = &Self::with_implied_splits(parts, context)?;
        let first = parts.first().ok_or_else(|| Error::usage("there is nothing to merge"))?;
        let (options, roots) = (ReadOptions::default(), Roots::only(&first.origin.roots.folder)?);
        let mut builder = Builder::new(&options, context, false);
        for (number, part) in (1..).zip(parts) {
            let part = &if part.kind().is_corpus() { part.probe(context)? } else { part.clone() };
            builder.extend((0..part.len()).step_by(4096).map(Ok), |first, builder| {
                for row in first..part.len().min(first + 4096) {
                    let mut fields = part
                        .rebased_row(row, Some(&roots.folder))
                        .map_err(|error| part.locate(row, error))?;
                    if prefix_ids {
                        fields.id = Some(format!("{number}-{}", part.id(row)).into());
                    }
                    let (file, line) = part.table.place(part.at(row));
                    builder.push(file, line.unwrap_or(0), Ok(fields))?;
                }
                Ok(())
            })?;
        }
        let inputs = parts.iter().flat_map(|part| part.origin.inputs.clone()).collect();
        let allow_commands = parts.iter().all(|part| part.origin.allow_commands);
        let merged_labels = Some(StoredLabels::shared(
            parts.iter().map(Self::stored_labels).collect::<Result<_>>()?,
            context,
        )?);
        let origin = Origin {
            allow_commands,
            merged_labels,
            ..Origin::new(SourceKind::Jsonl, inputs, roots, &options)
        };
        Ok(Self::new(builder.finish()?.0, None, Arc::new(origin)))
    }
}
