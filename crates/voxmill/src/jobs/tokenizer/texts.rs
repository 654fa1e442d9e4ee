//! Text to learn from: the lines of a file, or the transcripts of a source.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::text_file::TextReader;
use voxmill_base::{Context, Result, option};
use voxmill_corpus::{AnySource, Manifest, ReadOptions};
use voxmill_labels::{Labels, Request};
use voxmill_text::{file_blocks, line_blocks};

/// A kind of input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum InputFormat {
    /// A sentence on each line.
    Text,
    /// A corpus, a manifest or a dataset, whose transcripts are taken.
    Source,
}

/// An input, and the labels whose normalisation its text gets.
pub struct Texts<'a> {
    /// Empty unless the input is a path.
    path: &'a Path,
    encoding: Option<&'a str>,
    /// The rows for training, if it is a source.
    manifest: Option<Manifest>,
    pub labels: Labels,
}

/// Whether the file's first line is a JSON object. PaddleSpeech names such manifests `manifest.train`.
fn starts_with_record(path: &Path, encoding: Option<&str>) -> bool {
    // A pipe can be read only once.
    let first = path.is_file().then(|| TextReader::open(path, encoding).ok()?.next()?.ok()).flatten();
    first.is_some_and(|block| {
        block
            .lines()
            .next()
            .is_some_and(|(_, line)| serde_json::from_str::<serde_json::Map<_, _>>(line).is_ok())
    })
}

impl<'a> Texts<'a> {
    pub fn open(
        source: &'a AnySource,
        format: Option<InputFormat>,
        read: &'a ReadOptions,
        request: &Request,
        context: &Context,
    ) -> Result<Self> {
        let encoding = read.encoding.as_deref();
        let path = source.path().unwrap_or(Path::new(""));
        let is_source = match format {
            _ if source.path().is_none() => true,
            Some(format) => format == InputFormat::Source,
            None => read.names_a_source(path) || starts_with_record(path, encoding),
        };
        let manifest = is_source.then(|| {
            training_rows(source, read, context).inspect_err(|_| {
                if format.is_none() && path.is_file() {
                    context.note(format!(
                        "to learn from the lines of a table as they are, pass {}",
                        option("input_format").set("text")
                    ));
                }
            })
        });
        let manifest = manifest.transpose()?;
        Ok(Self { path, encoding, labels: request.resolve(manifest.as_ref())?, manifest })
    }

    /// The normalised text, in blocks of whole lines.
    pub fn blocks(&self) -> Box<dyn Iterator<Item = Result<String>> + Send + '_> {
        let Some(manifest) = &self.manifest else {
            return Box::new(file_blocks(self.path, self.encoding).map(|block| {
                let block = block?;
                if self.labels.normalization().is_identity() {
                    return Ok(block.text);
                }
                Ok(block.lines().flat_map(|(_, line)| [self.labels.normalize(line), "\n".into()]).collect())
            }));
        };
        let texts = (0..manifest.len()).filter_map(|row| manifest.text(row));
        Box::new(line_blocks(texts.map(|text| self.labels.normalize(text))))
    }
}

fn training_rows(source: &AnySource, read: &ReadOptions, context: &Context) -> Result<Manifest> {
    let manifest = Manifest::read(source, read, context)?;
    if !read.splits.is_empty() {
        return Ok(manifest);
    }
    let training = manifest.training_rows().map_err(|error| {
        error.with_remedy(format!("choose with {}", option("splits"))).in_file(manifest.source())
    })?;
    if training.len() < manifest.len() {
        context.note(format!("learning only from the splits train*; name others with {}", option("splits")));
    }
    Ok(training)
}
