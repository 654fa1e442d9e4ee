//! `balance`: an epoch that is shared among the values of a field.

use bytemuck::cast_slice;
use voxmill_base::spelling::option_name;
use voxmill_base::{Error, Result};
use xxhash_rust::xxh3::Xxh3;

use crate::ClassOptions;
use crate::plan::Mix;
use crate::source::Source;
use crate::streams::class::Class;

/// The mix in which each value of `field` has a share of its count to `power`, and a fingerprint of
/// which rows have which value.
pub fn mix(field: &str, power: f64, sources: &[Source]) -> Result<(Mix, u64)> {
    let Class { classes, ids, .. } =
        Class::new(&ClassOptions { field: field.into(), classes: None }, sources)?;
    let mix = Mix::balanced(&ids, classes.len(), power).map_err(|class| {
        let value = &classes[class];
        Error::usage(format!(
            "{} is {power}, so the {field} {value} would give nothing to an epoch",
            option_name("balance_power")
        ))
        .with_remedy("use a power from 0 to 1")
    })?;
    let mut hash = Xxh3::new();
    ids.iter().for_each(|ids| hash.update(cast_slice(ids)));
    Ok((mix, hash.digest()))
}
