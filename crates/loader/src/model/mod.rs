//! A pretrained transformers checkpoint: what its `forward` takes, read from its configuration.

mod languages;
mod preprocessor;
mod settings;
mod whisper;

use indexmap::IndexMap;
use voxmill_base::{Context, Error, Result, option};
use voxmill_corpus::Axes;
use voxmill_corpus::{Manifest, STANDARD_FIELDS};
use voxmill_dsp::{Extractor, Resampler};
use voxmill_store::hub::checkpoint_file;
use voxmill_text::Tokenizer;

pub(crate) use self::preprocessor::Preprocessor;
use self::settings::Settings;
pub use self::whisper::{Task, WhisperLabelFormat};
use crate::{Array, Elements, Layout};

/// What transformers' losses ignore.
pub(crate) const NO_LOSS: i64 = -100;
/// The name of the stream of labels.
pub(crate) const LABELS: &str = "labels";
/// What follows that name for Whisper's `decoder_input_ids`, until the batch is finished.
pub(crate) const DECODER_INPUTS: &str = "_inputs";

/// The models that take wav2vec2's inputs and labels.
const WAV2VEC2_KIN: [&str; 9] = [
    "wav2vec2",
    "data2vec-audio",
    "hubert",
    "sew",
    "sew-d",
    "unispeech",
    "unispeech-sat",
    "wav2vec2-conformer",
    "wavlm",
];
/// A tokenizer is one of the first two, with any of the others.
const TOKENIZER_FILES: [&str; 6] = [
    "tokenizer.json",
    "vocab.json",
    "merges.txt",
    "added_tokens.json",
    "special_tokens_map.json",
    "tokenizer_config.json",
];

/// A layer that shortens a CTC model's frames.
#[derive(Clone, Copy)]
struct Convolution {
    kernel: usize,
    stride: usize,
    /// At each end.
    padding: usize,
}

enum Output {
    Whisper { most_labels: usize, is_multilingual: bool },
    Ctc(Vec<Convolution>),
}

/// What a checkpoint says about its inputs. Its weights are never read.
pub struct Model {
    name: String,
    pub(crate) preprocessor: Preprocessor,
    /// `None` if the model takes the waveform.
    extractor: Option<Extractor>,
    output: Output,
}

impl Model {
    /// For rows with no text: notes their custom fields, if they have any, since one may be the transcript.
    pub fn note_lack_of_text(manifest: &Manifest, context: &Context) {
        let is_text = |name: &&str| matches!(manifest.field(0, name), Some(voxmill_corpus::Value::Text(_)));
        let custom =
            manifest.field_names().filter(|name| !manifest.is_empty() && !STANDARD_FIELDS.contains(name));
        let names: Vec<&str> = custom.filter(is_text).collect();
        if !names.is_empty() {
            context.note(format!(
                "no row has text, so the model gets no labels; if one of the fields {} is the transcript, pass {}",
                names.join(", "),
                option("columns").entry("text", "NAME")
            ));
        }
    }

    /// Reads the checkpoint in a folder, or of that name on the Hugging Face Hub.
    pub fn load(name: &str) -> Result<Self> {
        let config = Settings::read(name, "config.json")?.ok_or_else(|| {
            Error::lookup(format!("the checkpoint {name:?} has no config.json"))
                .with_remedy("give a folder that save_pretrained wrote, or a model's name on the Hub")
        })?;
        let family: String = config.get("model_type", String::new())?;
        let (preprocessor, output) = match family.as_str() {
            "whisper" => (Preprocessor::whisper(name, &config)?, whisper_output(name, &config)?),
            "wav2vec2-bert" => (Preprocessor::w2v_bert(name)?, Output::Ctc(w2v_bert_layers(&config)?)),
            "parakeet_ctc" => (Preprocessor::parakeet(name)?, Output::Ctc(parakeet_layers(&config)?)),
            kin if WAV2VEC2_KIN.contains(&kin) => {
                (Preprocessor::wav2vec2(name)?, Output::Ctc(wav2vec2_layers(&config)?))
            }
            _ => {
                let known = format!("whisper, {}, wav2vec2-bert and parakeet_ctc", WAV2VEC2_KIN.join(", "));
                let error =
                    Error::unsupported(format!("its model_type is {family:?}, and voxmill knows {known}"));
                return Err(config
                    .locate(error.with_remedy(format!("describe its inputs with {}", option("streams")))));
            }
        };
        let extractor = preprocessor.features.as_ref().map(Extractor::new).transpose()?;
        Ok(Self { name: name.to_owned(), preprocessor, extractor, output })
    }

    /// The checkpoint's own tokenizer. `language` chooses among MMS's vocabularies.
    pub fn tokenizer(&self, language: Option<&str>) -> Result<Tokenizer> {
        let files = TOKENIZER_FILES
            .iter()
            .map(|file| checkpoint_file(&self.name, file))
            .collect::<Result<Vec<_>>>()?;
        let folder = files[..2].iter().flatten().find_map(|file| file.parent()).ok_or_else(|| {
            Error::lookup(format!("the checkpoint {:?} has no tokenizer.json or vocab.json", self.name))
                .with_remedy(format!("pass {}", option("tokenizer")))
        })?;
        Tokenizer::load_checkpoint(folder, language)
    }

    /// Whether it is a Whisper, and so has no CTC.
    pub fn is_whisper(&self) -> bool {
        matches!(self.output, Output::Whisper { .. })
    }

    /// How a Whisper's labels are written; `None` for other models. `language` is for rows with none.
    pub fn whisper_labels(
        &self,
        tokenizer: &Tokenizer,
        language: Option<&str>,
        task: Task,
    ) -> Result<Option<WhisperLabelFormat>> {
        let Output::Whisper { most_labels, is_multilingual } = self.output else { return Ok(None) };
        WhisperLabelFormat::new(tokenizer, most_labels, is_multilingual, language, task).map(Some)
    }

    /// Fails if the model's inputs cannot hold `len` samples at `rate`.
    pub fn require_length(&self, len: u64, rate: u32) -> Result<()> {
        let own_rate = self.preprocessor.sample_rate;
        let most = self.extractor.as_ref().and_then(Extractor::padded_samples);
        let Some(most) = most.filter(|&most| Resampler::converted_len(len, rate, own_rate) > most as u64)
        else {
            return Ok(());
        };
        let (seconds, most) = (len as f64 / f64::from(rate), most as f64 / f64::from(own_rate));
        Err(Error::limit(format!("lasts {seconds:.2} s, and the model takes at most {most} s"))
            .with_remedy("cut it into shorter utterances, or leave it out"))
    }

    /// How many frames CTC has to align labels to, for `len` samples at `rate`; `None` without CTC.
    pub fn output_frames(&self, len: u64, rate: u32) -> Option<usize> {
        let Output::Ctc(layers) = &self.output else { return None };
        let samples = Resampler::converted_len(len, rate, self.preprocessor.sample_rate) as usize;
        let inputs = self.extractor.as_ref().map_or(samples, |extractor| extractor.num_audio_frames(samples));
        Some(layers.iter().fold(inputs, |frames, Convolution { kernel, stride, padding }| {
            (frames + 2 * padding).checked_sub(*kernel).map_or(0, |rest| rest / stride.max(&1) + 1)
        }))
    }

    /// Makes the streams' arrays the arguments of `forward`.
    pub(crate) fn finish(&self, arrays: &mut IndexMap<String, Array>) {
        if let Some(inputs) = arrays.shift_remove(&format!("{LABELS}{DECODER_INPUTS}")) {
            arrays.insert("decoder_input_ids".into(), inputs);
        }
        if self.preprocessor.has_mask {
            let mask = attention_mask(&arrays[self.preprocessor.input_name]);
            arrays.shift_insert(1, "attention_mask".into(), mask);
        }
    }
}

/// 1 where `inputs` is not padding.
fn attention_mask(inputs: &Array) -> Array {
    let (lengths, positions) = (inputs.lengths.as_deref().unwrap_or_default(), inputs.positions());
    let mut mask = vec![0; lengths.len() * positions];
    for (row, &len) in mask.chunks_exact_mut(positions.max(1)).zip(lengths) {
        row[..len as usize].fill(1);
    }
    let shape = vec![lengths.len(), positions];
    Array { elements: Elements::Integers(mask), shape, lengths: None, layout: Layout::integers(Axes::List) }
}

fn whisper_output(name: &str, config: &Settings) -> Result<Output> {
    /// The English-only models have one token less.
    const MULTILINGUAL_VOCABULARY: usize = 51865;
    let by_size = config.get("vocab_size", MULTILINGUAL_VOCABULARY)? >= MULTILINGUAL_VOCABULARY;
    let generation = Settings::read(name, "generation_config.json")?;
    Ok(Output::Whisper {
        most_labels: config.get("max_target_positions", 448)?,
        is_multilingual: generation
            .map_or(Ok(by_size), |generation| generation.get("is_multilingual", by_size))?,
    })
}

/// The layers that some checkpoints add after the encoder. Each keeps one frame in `adapter_stride`.
fn adapter_layers(config: &Settings, usual_count: usize, kernel: usize) -> Result<Vec<Convolution>> {
    let count =
        if config.get("add_adapter", false)? { config.get("num_adapter_layers", usual_count)? } else { 0 };
    let layer = Convolution { kernel, stride: config.get("adapter_stride", 2)?, padding: kernel / 2 };
    Ok(vec![layer; count.min(usize::BITS as usize)])
}

fn wav2vec2_layers(config: &Settings) -> Result<Vec<Convolution>> {
    let kernels = config.get("conv_kernel", vec![10, 3, 3, 3, 3, 2, 2])?;
    let strides = config.get("conv_stride", vec![5, 2, 2, 2, 2, 2, 2])?;
    let layers =
        kernels.into_iter().zip(strides).map(|(kernel, stride)| Convolution { kernel, stride, padding: 0 });
    Ok(layers.chain(adapter_layers(config, 3, 1)?).collect())
}

fn w2v_bert_layers(config: &Settings) -> Result<Vec<Convolution>> {
    adapter_layers(config, 1, config.get("adapter_kernel_size", 3)?)
}

fn parakeet_layers(config: &Settings) -> Result<Vec<Convolution>> {
    let encoder = config.section("encoder_config").unwrap_or_else(|| config.clone());
    let kernel: usize = encoder.get("subsampling_conv_kernel_size", 3)?;
    let layer = Convolution {
        kernel,
        stride: encoder.get("subsampling_conv_stride", 2)?,
        padding: kernel.saturating_sub(1) / 2,
    };
    Ok(vec![layer; encoder.get("subsampling_factor", 8usize)?.max(1).ilog2() as usize])
}
