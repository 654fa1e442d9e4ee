//! Finds the audio that a corpus's transcripts name.

use std::collections::BTreeMap;
use std::path::Path;

use voxmill_base::Result;

use crate::builder::Builder;
use crate::file_names::audio_rank;
use crate::listing::Listing;

/// Audio files by stem, to be claimed by transcripts.
pub struct AudioFiles<'a>(BTreeMap<&'a str, (&'a Listing, &'a str, bool)>);

impl<'a> AudioFiles<'a> {
    pub fn new(listings: &'a [Listing], builder: &mut Builder<'_>) -> Self {
        let mut files = BTreeMap::new();
        for listing in listings {
            for (name, (stem, rank)) in
                listing.files.iter().filter_map(|name| Some((name, audio_rank(name)?)))
            {
                let known = files.entry(stem).or_insert((listing, name.as_str(), false));
                if !std::ptr::eq(known.0, listing) {
                    builder.tally.count(
                        "audio files left out for having the name of another",
                        &format!("{}{name}", listing.prefix),
                    );
                } else if known.1 != name {
                    let is_better = audio_rank(known.1).is_some_and(|(_, best)| rank < best);
                    let other = if is_better { std::mem::replace(&mut known.1, name) } else { name };
                    builder
                        .tally
                        .count("audio files left out for having the name of another", &listing.path(other));
                }
            }
        }
        Self(files)
    }

    /// The folder and path of the file with this stem.
    pub fn claim(&mut self, stem: &str) -> Option<(&'a Listing, String)> {
        let (listing, name, claimed) = self.0.get_mut(stem)?;
        *claimed = true;
        Some((listing, [&listing.prefix, *name].concat()))
    }

    /// The path of the file with this stem, or else the one that it should have.
    pub fn claim_or(&mut self, stem: &str, prefix: &str, extension: &str) -> String {
        self.claim(stem).map_or_else(|| format!("{prefix}{stem}.{extension}"), |(_, path)| path)
    }

    pub fn report_unclaimed(self, builder: &mut Builder<'_>) {
        for (listing, name, _) in self.0.into_values().filter(|(_, _, claimed)| !claimed) {
            builder
                .tally
                .count("audio files left out for having no transcript", &[&listing.prefix, name].concat());
        }
    }
}

/// The listings of a corpus of `split/speaker/chapter` folders, or of a part of one, that the options want.
pub fn chapters(folder: &Path, builder: &Builder<'_>) -> Result<(std::path::PathBuf, Vec<Listing>)> {
    let root = crate::paths::real(folder)?;
    // A split that is a link keeps the name that it was given.
    let named = folder.file_name().map_or(root.clone(), |name| root.with_file_name(name));
    let mut listings = Listing::walk(folder, "", builder.context)?;
    listings.retain(|listing| {
        !listing.files.is_empty() && super::is_wanted(listing.ancestor(&named, 2).unwrap_or(""), builder)
    });
    Ok((named, listings))
}
