//! From a checkpoint's feature extractor to the options of a stream of audio.
//!
//! Each of its settings is followed, or must have the one value that we match, or is known to change
//! nothing. Any other is an error, so a batch never differs silently from the extractor's own.

use serde_json::{Value, json};
use voxmill_base::{Error, Result, option};
use voxmill_dsp::{FeatureOptions, Preset};

use super::settings::Settings;

const SAMPLE_RATE: u32 = 16000;
/// What any extractor's file may hold, with no effect on its results.
const RECORDS: [&str; 5] =
    ["processor_class", "auto_map", "_processor_class", "transformers_version", "_from_auto"];

/// How a model's audio is prepared.
pub struct Preprocessor {
    /// The argument of `forward` that takes it.
    pub input_name: &'static str,
    pub sample_rate: u32,
    /// `None` for the waveform.
    pub features: Option<FeatureOptions>,
    /// Whether a row is `[bin][frame]`.
    pub bins_first: bool,
    pub normalizes_waveform: bool,
    /// Whether `forward` gets an `attention_mask`.
    pub has_mask: bool,
}

/// The extractor's settings, once all that are not `followed` have their `fixed` values.
fn read(checkpoint: &str, class: &str, followed: &[&str], fixed: &Value) -> Result<Settings> {
    let of_processor = Settings::read(checkpoint, "processor_config.json")?;
    let nested =
        of_processor.and_then(|all| all.section("feature_extractor").or(all.section("audio_processor")));
    let settings = match nested {
        Some(nested) => nested,
        None => Settings::read(checkpoint, "preprocessor_config.json")?.ok_or_else(|| {
            Error::lookup(format!("the checkpoint {checkpoint:?} has no preprocessor_config.json"))
                .with_remedy("save its processor there with save_pretrained, or name the model that it was trained from")
        })?,
    };
    let of_all = json!({"feature_extractor_type": class, "padding_side": "right"});
    for (name, value) in
        settings.entries().filter(|(name, _)| !followed.contains(name) && !RECORDS.contains(name))
    {
        let fault = match fixed.get(name).or(of_all.get(name)) {
            Some(usual)
                if usual == value || usual.as_f64().is_some_and(|usual| value.as_f64() == Some(usual)) =>
            {
                continue;
            }
            Some(usual) => format!("{name} is {value}, and voxmill matches only {usual}"),
            None => format!("voxmill does not know the setting {name}"),
        };
        let remedy = format!("describe the model's inputs with {}", option("streams"));
        return Err(settings.locate(Error::unsupported(fault).with_remedy(remedy)));
    }
    Ok(settings)
}

impl Preprocessor {
    fn of_features(features: FeatureOptions) -> Self {
        Self {
            input_name: "input_features",
            sample_rate: features.sample_rate,
            features: Some(features),
            bins_first: false,
            normalizes_waveform: false,
            has_mask: true,
        }
    }

    pub(super) fn whisper(checkpoint: &str, config: &Settings) -> Result<Self> {
        // The extractor works out the last three again, whatever the file says.
        let followed = [
            "feature_size",
            "chunk_length",
            "return_attention_mask",
            "n_samples",
            "nb_max_frames",
            "mel_filters",
        ];
        let fixed = json!({
            "sampling_rate": SAMPLE_RATE, "hop_length": 160, "n_fft": 400, "padding_value": 0, "dither": 0, "do_normalize": false,
        });
        let settings = read(checkpoint, "WhisperFeatureExtractor", &followed, &fixed)?;
        let (bins, seconds): (usize, u32) =
            (settings.get("feature_size", 80)?, settings.get("chunk_length", 30)?);
        // The encoder has one position for each 20 ms.
        let taken = (config.get("num_mel_bins", 80)?, config.get("max_source_positions", 1500.0)? / 50.0);
        if (bins, f64::from(seconds)) != taken {
            let message = format!(
                "gives {bins} bins for {seconds} s, but the model takes {} for {} s",
                taken.0, taken.1
            );
            return Err(settings
                .locate(Error::malformed(message).with_remedy("save the model's own processor with it")));
        }
        let features = FeatureOptions {
            num_mel_bins: Some(bins),
            pad_to_seconds: seconds.into(),
            ..Preset::Whisper.options()
        };
        Ok(Self { bins_first: true, ..Self::of_features(features) })
    }

    pub(super) fn wav2vec2(checkpoint: &str) -> Result<Self> {
        let followed = ["sampling_rate", "do_normalize", "return_attention_mask"];
        let fixed = json!({"feature_size": 1, "padding_value": 0});
        let settings = read(checkpoint, "Wav2Vec2FeatureExtractor", &followed, &fixed)?;
        Ok(Self {
            input_name: "input_values",
            sample_rate: settings.get("sampling_rate", SAMPLE_RATE)?,
            features: None,
            bins_first: false,
            normalizes_waveform: settings.get("do_normalize", true)?,
            has_mask: settings.get("return_attention_mask", false)?,
        })
    }

    pub(super) fn w2v_bert(checkpoint: &str) -> Result<Self> {
        let followed = ["feature_size", "num_mel_bins", "padding_value"];
        let fixed = json!({"sampling_rate": SAMPLE_RATE, "stride": 2, "return_attention_mask": true});
        let settings = read(checkpoint, "SeamlessM4TFeatureExtractor", &followed, &fixed)?;
        Ok(Self::of_features(FeatureOptions {
            num_mel_bins: Some(settings.get("num_mel_bins", 80)?),
            padding_value: settings.get("padding_value", 0.0)?,
            ..Preset::W2vBert.options()
        }))
    }

    pub(super) fn parakeet(checkpoint: &str) -> Result<Self> {
        let fixed = json!({
            "sampling_rate": SAMPLE_RATE, "hop_length": 160, "n_fft": 512, "win_length": 400, "preemphasis": 0.97, "padding_value": 0,
        });
        let settings =
            read(checkpoint, "ParakeetFeatureExtractor", &["feature_size", "return_attention_mask"], &fixed)?;
        Ok(Self::of_features(FeatureOptions {
            num_mel_bins: Some(settings.get("feature_size", 80)?),
            ..Preset::Nemo.options()
        }))
    }
}
