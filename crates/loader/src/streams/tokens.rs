//! The ids of a template over the row's fields. The plain case is the transcript's.

use std::sync::OnceLock;

use rayon::prelude::*;
use serde_json::{Map, Value};
use voxmill_base::random::Rng;
use voxmill_base::{Context, Error, Result, ResultExt, join_transcripts, option, option_name};
use voxmill_corpus::{Axes, Buffer, Manifest};
use voxmill_labels::{LabelEncoder, Labels, Request, Units, sample_texts};
use voxmill_text::{Neighbours, Tokenizer};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::template::{Part, Template, Text};
use super::{Needs, Output, Stream, TokensOptions, lacks, require_field};
use crate::model::NO_LOSS;
use crate::run::timed;
use crate::source::Source;
use crate::{Example, Fill, Hooks, Layout};

/// The tokens that are kept spare where two texts touch with no space, since a tokenizer may cut
/// across the seam.
pub const SEAM_TOKENS: usize = 2;
/// The key of the draws for subword sampling. Checkpoints resume with the same draws, so it is fixed.
const SAMPLING: u64 = 11;
const TRANSCRIPT: &str = "text";

/// One source's rows, and what is done to its transcripts.
struct Texts {
    manifest: Manifest,
    labels: Labels,
    /// Each row's tokens without those of its audio, as `u32`s.
    counts: OnceLock<Buffer>,
}

pub struct Tokens {
    options: TokensOptions,
    /// The template, and the target if there is one.
    templates: Vec<Template>,
    sources: Vec<Texts>,
    /// For fields other than the transcript: only the normalisation that the units were made for.
    other_fields: Labels,
    /// The placeholder's id, and how many of it stand for a second.
    audio: Option<(i32, f64)>,
    bos_eos: Option<(i32, i32)>,
    /// Whether rows are concatenated. Each count then has room for the seam with the text before.
    concatenates: bool,
}

/// One thread's encoder, and its space for a row.
struct Encoding {
    encoder: LabelEncoder,
    text: String,
    ids: Vec<i32>,
    /// Where the target starts in `ids`.
    target: usize,
    unknown: usize,
}

impl Encoding {
    /// How many more tokens `text` may take after another text than alone.
    fn seam_tokens(&mut self, text: &str) -> Result<usize> {
        let mut count = |text: &str| {
            self.ids.clear();
            self.encoder.encode_any_length(text, None, &mut self.ids).map(|_| self.ids.len())
        };
        let word = text.split_whitespace().next().unwrap_or_default();
        let spare = if join_transcripts([word, word]).contains(' ') { 0 } else { SEAM_TOKENS };
        Ok(count(&format!("{word} {word}"))?.saturating_sub(2 * count(word)?).max(spare))
    }
}

/// The units that `options` or `hooks` name, if they name any.
pub fn named_units(options: &TokensOptions, hooks: &Hooks) -> Result<Option<Units>> {
    let has_object = hooks.tokenizer.is_some() || hooks.encode.is_some();
    if let Some(lexicon) = options.lexicon.as_ref().filter(|_| has_object || options.tokenizer.is_some()) {
        return Err(Error::usage(format!(
            "both a tokenizer and the lexicon {} were given",
            lexicon.display()
        ))
        .with_remedy(format!(
            "pass only one of {} and {}",
            option_name("tokenizer"),
            option_name("lexicon")
        )));
    }
    Ok(match (&hooks.tokenizer, &hooks.encode, &options.tokenizer, &options.lexicon) {
        (Some(tokenizer), None, None, _) => Some(Units::Tokenizer(tokenizer.clone())),
        (None, Some(encode), None, _) => Some(Units::Function(encode.clone())),
        (None, None, Some(path), _) => Some(Units::Tokenizer(Tokenizer::load(path)?)),
        (None, None, None, lexicon) => lexicon.as_deref().map(Units::lexicon).transpose()?,
        _ => return Err(Error::usage("several tokenizers were given").with_remedy("pass only one")),
    })
}

impl Tokens {
    /// Without `units`, the sources' own tokenizer is used; `None` if they have none.
    pub fn new(options: &TokensOptions, units: Option<Units>, sources: &[Source]) -> Result<Option<Self>> {
        if !options.bos_eos && options.bos_id.or(options.eos_id).is_some() {
            return Err(Error::usage(format!(
                "{} and {} do nothing alone",
                option_name("bos_id"),
                option_name("eos_id")
            ))
            .with_remedy(format!("pass {} too", option("bos_eos").set(true))));
        }
        let request = Request { units, subword_sampling: options.subword_sampling, ..Request::default() };
        let labels = request.resolve_all(sources.iter().map(|source| Some(&source.manifest)))?;
        let Some(units) = labels[0].units().cloned() else { return Ok(None) };
        let other_fields = Request { units: Some(units), ..request }.resolve(None)?;
        let texts = [Some(&options.template), options.target.as_ref()].into_iter().flatten();
        let templates =
            texts.map(|text| Template::parse(text, other_fields.tokenizer())).collect::<Result<Vec<_>>>()?;
        for (Source { manifest, .. }, labels) in sources.iter().zip(&labels) {
            for field in templates.iter().flat_map(Template::fields) {
                if field == TRANSCRIPT {
                    labels.require_mostly_known(sample_texts(manifest)).in_file(manifest.source())?;
                    continue;
                }
                require_field(manifest, field)?;
                let rows = (0..manifest.len()).step_by(manifest.len() / 64 + 1);
                let sample: Vec<_> = rows.filter_map(|row| manifest.field(row, field)).collect();
                other_fields
                    .require_mostly_known(sample.iter().map(|value| value.as_str()))
                    .in_file(manifest.source())?;
            }
        }
        let texts = |(source, labels): (&Source, _)| Texts {
            manifest: source.manifest.clone(),
            labels,
            counts: OnceLock::new(),
        };
        Ok(Some(Self {
            options: options.clone(),
            audio: placeholder(options, &templates, other_fields.tokenizer())?,
            bos_eos: options
                .bos_eos
                .then(|| other_fields.bos_eos(options.bos_id, options.eos_id))
                .transpose()?,
            sources: sources.iter().zip(labels).map(texts).collect(),
            templates,
            other_fields,
            concatenates: false,
        }))
    }

    pub fn concatenating(self, concatenates: bool) -> Self {
        Self { concatenates, ..self }
    }

    /// Refuses text in a template that the units lack. Notes what looks like a special token and is
    /// not one, since some models do spell such tags out.
    pub fn check_literals(&self, context: &Context) -> Result<()> {
        let mut encoder = self.encoding().encoder;
        for literal in self.templates.iter().flat_map(Template::literals) {
            let mut unknown = None;
            encoder.each_unknown(literal, |unit| unknown = unknown.take().or(Some(unit.to_owned())));
            if let Some(unit) = unknown {
                return Err(Error::usage(format!(
                    "the tokenizer lacks {unit:?}, in the template's {literal:?}"
                ))
                .with_remedy(
                    "write a special token whole, as the tokenizer spells it; none is made from a field",
                ));
            }
            let is_tag = |word: &&str| {
                [('<', '>'), ('[', ']')]
                    .iter()
                    .any(|&(open, close)| word.contains(open) && word.contains(close))
            };
            // A checkpoint's tokenizer finds its ordinary added tokens in the text itself.
            let is_spelt_out = |tag: &&str| {
                self.other_fields
                    .tokenizer()
                    .is_some_and(|it| !it.pieces(tag).iter().any(|piece| is_tag(&&**piece)))
            };
            if let Some(tag) = literal.split_whitespace().filter(is_tag).find(is_spelt_out) {
                context.note(format!(
                    "{tag} in a template is not a token of the tokenizer's, so it is encoded as text"
                ));
            }
        }
        Ok(())
    }

    /// Whether it encodes the transcript, which a crop would no longer match.
    pub fn has_transcript(&self) -> bool {
        self.templates.iter().flat_map(Template::fields).any(|field| field == TRANSCRIPT)
    }

    /// What is done to the transcripts of a source.
    pub fn labels(&self, source: usize) -> &Labels {
        &self.sources[source].labels
    }

    fn encoding(&self) -> Encoding {
        let encoder = self.other_fields.encoder().expect("a stream is made only where there are units");
        Encoding { encoder, text: String::new(), ids: Vec::new(), target: 0, unknown: 0 }
    }

    /// How many placeholders each `{audio}` becomes.
    fn audio_tokens(&self, example: &Example<'_>) -> usize {
        // A product that is whole but for rounding must not gain a token.
        self.audio.map_or(0, |(_, per_second)| (example.seconds() * per_second - 1e-9).ceil() as usize)
    }

    /// Leaves the row's ids in `into`. `transcript` is normalised. Without `rng`, no subwords are sampled.
    fn encode(
        &self,
        (manifest, row): (&Manifest, usize),
        transcript: Option<&str>,
        audio_tokens: usize,
        mut rng: Option<Rng>,
        into: &mut Encoding,
    ) -> Result<()> {
        into.ids.clear();
        into.unknown = 0;
        for template in &self.templates {
            into.target = into.ids.len();
            for (index, part) in template.0.iter().enumerate() {
                match part {
                    Part::Special(id) => into.ids.push(*id),
                    Part::Audio => into
                        .ids
                        .extend(self.audio.iter().flat_map(|&(id, _)| std::iter::repeat_n(id, audio_tokens))),
                    Part::Text(pieces) => {
                        self.fill_in(pieces, (manifest, row), transcript, &mut into.text)?;
                        let neighbours = Neighbours {
                            before: self.id_of(template.0[..index].last()),
                            after: self.id_of(template.0.get(index + 1)),
                        };
                        into.unknown += into.encoder.encode_between(
                            &into.text,
                            neighbours,
                            rng.clone(),
                            &mut into.ids,
                        )?;
                        rng = rng.map(|rng| rng.fork(SAMPLING));
                    }
                }
            }
        }
        Ok(())
    }

    /// The token that a part of a template is, or is made of.
    fn id_of(&self, part: Option<&Part>) -> Option<i32> {
        match part? {
            Part::Special(id) => Some(*id),
            Part::Audio => self.audio.map(|(id, _)| id),
            Part::Text(_) => None,
        }
    }

    fn fill_in(
        &self,
        pieces: &[Text],
        (manifest, row): (&Manifest, usize),
        transcript: Option<&str>,
        filled: &mut String,
    ) -> Result<()> {
        filled.clear();
        for piece in pieces {
            match piece {
                Text::Literal(literal) => *filled += literal,
                Text::Field(name) if name == TRANSCRIPT => {
                    *filled += transcript.ok_or_else(|| {
                        Error::malformed("has no transcript").with_remedy(format!(
                            "add one, leave the utterance out, or load with {}",
                            option("tokens").set(false)
                        ))
                    })?;
                }
                Text::Field(name) => {
                    let value = manifest.field(row, name).filter(|value| !value.is_null());
                    *filled += &self.other_fields.normalize(value.ok_or_else(|| lacks(name))?.as_str());
                }
            }
        }
        Ok(())
    }

    /// A prepared dataset keeps the counts, unless the tokenizer is the user's function.
    fn count(&self, texts: &Texts, context: &Context) -> Result<Buffer> {
        let manifest = &texts.manifest;
        let count_all = || -> Result<Vec<u32>> {
            context.begin("counting tokens", Some(manifest.len() as u64));
            let count = |encoding: &mut Encoding, row| {
                // A row that lacks a field fails, or is skipped, when its batch is made.
                let has = |field: &str| manifest.field(row, field).is_some_and(|value| !value.is_null());
                if !self.templates.iter().flat_map(Template::fields).all(has) {
                    return context.advance(1).map(|()| 0);
                }
                let transcript = manifest.text(row).map(|text| texts.labels.normalize(text));
                let count =
                    self.encode((manifest, row), transcript.as_deref(), 0, None, encoding).and_then(|()| {
                        let (own, seam) = (encoding.ids.len(), transcript.filter(|_| self.concatenates));
                        Ok(own + seam.map_or(Ok(0), |text| encoding.seam_tokens(&text))?)
                    });
                context.advance(1)?;
                count.map(|count| count as u32).map_err(|error| manifest.locate(row, error))
            };
            let rows = (0..manifest.len()).into_par_iter().with_min_len(1024);
            context.install(|| rows.map_init(|| self.encoding(), count).collect())
        };
        let Some(labels) = texts.labels.fingerprint() else { return count_all().map(Buffer::from_vec) };
        let templates = format!("{:?}", self.templates);
        let key = xxh3_64_with_seed(templates.as_bytes(), self.other_fields.hash_normalization(labels));
        let name = format!("token-counts-3-{key:016x}{}", if self.concatenates { "-joined" } else { "" });
        manifest.cache(&name, context, |file| Ok(file.write_all(bytemuck::cast_slice(&count_all()?))?))
    }
}

fn placeholder(
    options: &TokensOptions,
    templates: &[Template],
    tokenizer: Option<&Tokenizer>,
) -> Result<Option<(i32, f64)>> {
    let is_used = templates.iter().any(|template| template.audio_parts() > 0);
    match (is_used, &options.audio_token, options.audio_tokens_per_second) {
        (false, None, None) => Ok(None),
        (true, Some(token), Some(rate)) if rate > 0.0 && rate <= 1e3 => {
            let id = tokenizer.and_then(|tokenizer| tokenizer.piece_to_id(token));
            let unknown = || {
                Error::lookup(format!("the tokenizer has no token {token:?}"))
                    .with_remedy("give one of its own as audio_token")
            };
            Ok(Some((id.ok_or_else(unknown)?, rate)))
        }
        _ => Err(Error::usage("{audio} in a template, audio_token and audio_tokens_per_second go together")
            .with_remedy("give all three or none, with a rate above 0 and up to 1000")),
    }
}

fn widen(row: &mut [i64], ids: impl Iterator<Item = i32>) {
    row.iter_mut().zip(ids).for_each(|(to, id)| *to = id.into());
}

impl Stream for Tokens {
    fn layouts(&self) -> Vec<Layout> {
        let TokensOptions { pad_id, padding_side: side, .. } = self.options;
        let layout = |suffix, padding| Layout {
            fill: Fill::Integer(padding),
            side,
            suffix,
            ..Layout::integers(Axes::List)
        };
        let mut layouts = vec![layout("", pad_id)];
        layouts.extend(self.options.target.as_ref().map(|_| layout("_labels", NO_LOSS)));
        layouts.extend(self.bos_eos.iter().flat_map(|_| [layout("_bos", pad_id), layout("_eos", pad_id)]));
        layouts
    }

    fn needs(&self) -> Needs {
        // Another field may be a translation, which would have to be joined, or a tag, which must not be.
        let joins = self
            .templates
            .iter()
            .flat_map(Template::fields)
            .all(|field| [TRANSCRIPT, "language"].contains(&field));
        Needs { counts_as_tokens: true, joins_on: joins.then(Vec::new), ..Needs::default() }
    }

    fn tokenizer(&self) -> Option<&Tokenizer> {
        self.other_fields.tokenizer()
    }

    fn measure(&self, context: &Context) -> Result<()> {
        for texts in self.sources.iter().filter(|texts| texts.counts.get().is_none()) {
            let counts = self.count(texts, context)?;
            texts.counts.get_or_init(|| counts);
        }
        Ok(())
    }

    fn len(&self, example: &Example<'_>) -> Option<usize> {
        let counts = self.sources[example.source()].counts.get()?.typed_data::<u32>();
        let count: usize = example.parts().map(|part| counts[part.row()] as usize).sum();
        let parts = || self.templates.iter().map(Template::audio_parts).sum::<usize>();
        Some(count + self.audio.map_or(0, |_| parts() * self.audio_tokens(example)))
    }

    fn write(&self, example: &Example<'_>, _: &mut [f32], out: &mut Output<'_>) -> Result<()> {
        let encoding = out.scratch.get_or_make(|| Ok(self.encoding()))?;
        let (texts, rng) = (&self.sources[example.source()], Some(out.rng.fork(SAMPLING)));
        let encode = || {
            let (row, transcript) = ((&texts.manifest, example.row()), example.text_with(&texts.labels));
            self.encode(row, transcript.as_deref(), self.audio_tokens(example), rng, encoding)
        };
        timed(&mut out.stats.seconds.tokens, encode)?;
        out.stats.unknown_tokens += encoding.unknown as u64;
        let (ids, len, mut slots) = (encoding.ids.iter().copied(), encoding.ids.len(), out.slots.iter_mut());
        let mut next = |len| slots.next().expect("there is a slot for each layout").integers(len);
        widen(next(len)?, ids.clone());
        if self.options.target.is_some() {
            let labels = next(len)?;
            widen(labels, ids.clone());
            labels[..encoding.target].fill(NO_LOSS);
        }
        if let Some((bos, eos)) = self.bos_eos {
            widen(next(len + 1)?, [bos].into_iter().chain(ids.clone()));
            widen(next(len + 1)?, ids.chain([eos]));
        }
        Ok(())
    }

    fn identity(&self) -> Map<String, Value> {
        let template = Some(self.options.template.as_str()).filter(|template| *template != "{text}");
        let replaced = [("tokenizer", self.other_fields.setting()), ("template", template.map(Value::from))];
        // These change no row's own ids.
        let free = ["lexicon", "pad_id", "padding_side", "bos_eos", "bos_id", "eos_id"];
        crate::run::settings(&self.options, replaced.into_iter().chain(free.map(|name| (name, None))))
    }
}
