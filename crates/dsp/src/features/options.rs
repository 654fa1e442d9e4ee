//! The feature options: their names, their defaults, and which of them go together.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::{Error, Result, option};

use super::Preset;

/// The longest frame, frame shift and FFT, in samples.
const MAX_FRAME: usize = 1 << 15;
const MAX_MEL_BINS: usize = 1024;
const MAX_STACKED_FRAMES: usize = 64;
const MAX_PADDED_SECONDS: f64 = 3600.0;

/// Which features to compute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FeatureKind {
    /// Log mel filterbank energies.
    #[default]
    Fbank,
    /// Mel-frequency cepstral coefficients.
    Mfcc,
}

/// How the mel filters are spaced and shaped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MelScale {
    /// Triangles of height 1 on the scale 1127 ln(1 + f / 700).
    #[default]
    Kaldi,
    /// Triangles of equal area in hertz, on a scale that is linear below 1 kHz, as librosa's.
    Slaney,
    /// Triangles of height 1 in hertz, with their corners on Kaldi's scale, as torchaudio's.
    Htk,
}

/// What lies beyond the ends of the audio, where edges are not snipped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PadMode {
    /// Kaldi's mirror image and count of frames. With `center` it is `reflect`.
    #[default]
    Kaldi,
    /// The mirror image about the outermost sample.
    Reflect,
    /// Silence.
    Constant,
}

/// Kaldi's window functions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum WindowType {
    #[default]
    Povey,
    #[serde(alias = "hann")]
    Hanning,
    Hamming,
    Sine,
    Blackman,
    Rectangular,
}

/// Declares each option once, with its default, for [`FeatureOptions`] and for [`Given`].
macro_rules! feature_options {
    ($($(#[$attribute:meta])* $name:ident: $type:ty = $default:expr,)*) => {
        /// How features are computed, under Kaldi's names where it has one. The defaults are those of
        /// the default [`Preset`]. In deserialising, what is left out follows the preset that is named.
        #[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct FeatureOptions {
            $($(#[$attribute])* pub $name: $type,)*
        }

        impl Default for FeatureOptions {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        /// Only the options that were given.
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields, expecting = "feature options")]
        pub(super) struct Given {
            $($(#[$attribute])* pub $name: Option<$type>,)*
            /// Kaldi's names for the two times.
            pub frame_length: Option<f64>,
            pub frame_shift: Option<f64>,
        }

        impl Given {
            pub fn over(&self, base: FeatureOptions) -> FeatureOptions {
                FeatureOptions { $($name: self.$name.unwrap_or(base.$name),)* }
            }
        }
    };
}

feature_options! {
    /// Which features to compute
    kind: FeatureKind = FeatureKind::Fbank,
    /// The toolkit whose values stand for the options that are not given
    #[serde(rename = "preset")]
    based_on: Preset = Preset::default(),
    /// The rate of the audio that features are computed from, in hertz
    #[serde(alias = "sample_frequency", alias = "samp_freq")]
    sample_rate: u32 = 16_000,
    /// Mel filters [default: 80 for fbank, 23 for mfcc]
    #[serde(alias = "num_bins")]
    num_mel_bins: Option<usize> = None,
    /// The length of a frame
    frame_length_ms: f64 = 25.0,
    /// The time from one frame to the next
    frame_shift_ms: f64 = 10.0,
    /// The length of a frame in samples, in place of frame_length_ms
    win_length: Option<usize> = None,
    /// The samples from one frame to the next, in place of frame_shift_ms
    hop_length: Option<usize> = None,
    /// The size of the FFT, which frames are padded to [default: by round_to_power_of_two]
    n_fft: Option<usize> = None,
    /// What samples in [-1, 1] are multiplied by
    sample_scale: f64 = 32768.0,
    /// Standard deviation of the noise added to each scaled sample
    dither: f64 = 0.0,
    /// The share of the previous sample that is subtracted
    #[serde(alias = "preemph_coeff")]
    preemphasis_coefficient: f64 = 0.97,
    /// Pre-emphasise the whole signal before its ends are padded, not each frame
    preemphasize_signal: bool = false,
    /// Subtract each frame's mean
    remove_dc_offset: bool = true,
    /// The window function
    window_type: WindowType = WindowType::Povey,
    /// Use the periodic form of the window, as PyTorch does, not the symmetric one
    periodic_window: bool = false,
    /// The constant term of the Blackman window
    blackman_coeff: f64 = 0.42,
    /// Pad frames to a power of two for the FFT
    round_to_power_of_two: bool = true,
    /// Give only frames that lie wholly in the audio; otherwise its ends are padded
    snip_edges: bool = true,
    /// Without snip_edges, centre frames on multiples of the shift, as torch.stft does
    center: bool = false,
    /// How the ends are padded. Without center, reflect and constant add (n_fft - hop) / 2 samples at each
    pad_mode: PadMode = PadMode::Kaldi,
    /// Leave out the last frame
    drop_last_frame: bool = false,
    /// Give the last frame as padding: it holds padding_value, and no length counts it
    mask_last_frame: bool = false,
    /// Pad shorter audio with silence to this length; the loader then refuses longer audio
    pad_to_seconds: f64 = 0.0,
    /// How the filters are spaced and shaped
    mel_scale: MelScale = MelScale::Kaldi,
    /// Give the filters equal areas, not equal heights [default: only for the slaney scale]
    mel_norm: Option<bool> = None,
    /// Make each filter fall as steeply as it rises
    symmetric_filters: bool = false,
    /// Where the lowest filter starts, in hertz
    low_freq: f64 = 20.0,
    /// Where the highest filter ends, in hertz; 0 or less counts from Nyquist
    high_freq: f64 = 0.0,
    /// Vocal tract length warping factor
    vtln_warp: f64 = 1.0,
    /// The lower knee of the warping function, in hertz
    vtln_low: f64 = 100.0,
    /// The upper knee of the warping function, in hertz; a negative one counts from Nyquist
    vtln_high: f64 = -500.0,
    /// Add log energy to fbank, or put it in place of C0 [default: false for fbank, true for mfcc]
    use_energy: Option<bool> = None,
    /// The least energy of a frame
    energy_floor: f64 = 0.0,
    /// Measure energy before pre-emphasis and windowing
    raw_energy: bool = true,
    /// Put energy or C0 last, as HTK does
    htk_compat: bool = false,
    /// Take the log of the filter energies
    use_log_fbank: bool = true,
    /// Filter the power spectrum, not the magnitude
    use_power: bool = true,
    /// What is added to each power before its root gives the magnitude
    power_offset: f64 = 0.0,
    /// The least filter energy that the log is taken of
    log_floor: f64 = f32::EPSILON.into(),
    /// Add log_floor to every energy, instead of raising the lower ones to it
    add_log_floor: bool = false,
    /// Take logs to base 10, not natural ones
    log10: bool = false,
    /// Raise logs to within this much of the utterance's largest; 0 for no limit
    dynamic_range: f64 = 0.0,
    /// What is then added to each log
    log_offset: f64 = 0.0,
    /// What that sum is multiplied by
    log_scale: f64 = 1.0,
    /// Cepstra of mfcc, with C0
    num_ceps: usize = 13,
    /// The liftering constant of mfcc
    cepstral_lifter: f64 = 22.0,
    /// Give each bin zero mean and unit sample variance over the utterance
    normalize_bins: bool = false,
    /// What normalize_bins adds to each variance
    variance_offset: f64 = 0.0,
    /// What normalize_bins adds to each standard deviation
    deviation_offset: f64 = 0.0,
    /// Join this many frames into one; a last one that is not full is padded, and no length counts it
    stack_frames: usize = 1,
    /// What batches of these features are padded with
    padding_value: f64 = 0.0,
}

impl FeatureOptions {
    /// These options with nothing left to follow from the kind, and with times that agree with any
    /// counts of samples: the form to store.
    pub fn resolved(&self) -> Self {
        let milliseconds = |samples: usize| samples as f64 * 1000.0 / f64::from(self.sample_rate);
        Self {
            num_mel_bins: Some(self.bins()),
            frame_length_ms: self.win_length.map_or(self.frame_length_ms, milliseconds),
            frame_shift_ms: self.hop_length.map_or(self.frame_shift_ms, milliseconds),
            use_energy: Some(self.has_energy()),
            ..self.clone()
        }
    }

    pub(super) fn bins(&self) -> usize {
        self.num_mel_bins.unwrap_or(if self.kind == FeatureKind::Mfcc { 23 } else { 80 })
    }

    /// The time from one frame of the output to the next, in seconds, for [resolved](Self::resolved) options.
    pub fn frame_seconds(&self) -> f64 {
        self.frame_shift_ms / 1e3 * self.stack_frames as f64
    }

    pub(super) fn has_mel_norm(&self) -> bool {
        self.mel_norm.unwrap_or(self.mel_scale == MelScale::Slaney)
    }

    pub(super) fn has_energy(&self) -> bool {
        self.use_energy.unwrap_or(self.kind == FeatureKind::Mfcc)
    }

    /// Samples in a frame.
    pub(super) fn frame_len(&self) -> usize {
        self.win_length.unwrap_or_else(|| self.samples_in(self.frame_length_ms))
    }

    /// Samples from one frame to the next.
    pub(super) fn hop(&self) -> usize {
        self.hop_length.unwrap_or_else(|| self.samples_in(self.frame_shift_ms))
    }

    pub(super) fn fft_size(&self) -> usize {
        let len = self.frame_len();
        let rounded = len.checked_next_power_of_two().filter(|_| self.round_to_power_of_two);
        self.n_fft.or(rounded).unwrap_or(len)
    }

    /// Truncates, as Kaldi does: 25 ms at 22,050 Hz is 551 samples.
    pub(super) fn samples_in(&self, milliseconds: f64) -> usize {
        (f64::from(self.sample_rate) * 0.001 * milliseconds + 1e-6) as usize
    }

    /// Whether every value of a frame is the log of a filter's energy.
    pub(super) fn gives_only_logs(&self) -> bool {
        self.kind == FeatureKind::Fbank && self.use_log_fbank && !self.has_energy()
    }

    /// Whether the natural logs are changed further.
    pub(super) fn rescales(&self) -> bool {
        self.log10 || self.dynamic_range > 0.0 || self.log_offset != 0.0 || self.log_scale != 1.0
    }

    pub(super) fn validate(&self) -> Result<()> {
        let (mfcc, defaults) = (self.kind == FeatureKind::Mfcc, Self::default());
        let is_positive = |value: f64| (value as f32).is_normal() && value > 0.0;
        let rules = [
            (self.sample_rate > 0, "sample_rate must be positive"),
            (
                (2..=MAX_FRAME).contains(&self.frame_len()),
                "frame_length_ms or win_length must come to between 2 and 32768 samples",
            ),
            (
                (1..=MAX_FRAME).contains(&self.hop()),
                "frame_shift_ms or hop_length must come to between 1 and 32768 samples",
            ),
            (
                (self.frame_len()..=MAX_FRAME).contains(&self.fft_size()),
                "n_fft must be between the frame's length (win_length) and 32768",
            ),
            ((3..=MAX_MEL_BINS).contains(&self.bins()), "num_mel_bins must be between 3 and 1024"),
            (
                self.dither >= 0.0 && self.energy_floor >= 0.0 && self.dynamic_range >= 0.0,
                "dither, energy_floor and dynamic_range cannot be negative",
            ),
            (
                [self.power_offset, self.variance_offset, self.deviation_offset]
                    .iter()
                    .all(|offset| (0.0..=1e30).contains(offset)),
                "power_offset, variance_offset and deviation_offset must be between 0 and 1e30",
            ),
            ((1..=MAX_STACKED_FRAMES).contains(&self.stack_frames), "stack_frames must be between 1 and 64"),
            (
                is_positive(self.sample_scale) && is_positive(self.log_floor),
                "sample_scale and log_floor must be between 1.2e-38 and 3.4e38",
            ),
            (
                (0.0..=1.0).contains(&self.preemphasis_coefficient),
                "preemphasis_coefficient must be between 0 and 1",
            ),
            (
                (0.0..=MAX_PADDED_SECONDS).contains(&self.pad_to_seconds),
                "pad_to_seconds must be between 0 and 3600",
            ),
            (!(self.center && self.snip_edges), "only one of center and snip_edges can be on"),
            (self.mel_scale == MelScale::Kaldi || self.vtln_warp == 1.0, "vtln_warp needs Kaldi's mel_scale"),
            (
                self.mel_scale != MelScale::Kaldi || !(self.has_mel_norm() || self.symmetric_filters),
                "mel_norm and symmetric_filters need the mel_scale htk or slaney",
            ),
            (!mfcc || self.based_on.has_mfcc(), "this preset is for fbank, not mfcc"),
            (
                !mfcc || (1..=self.bins()).contains(&self.num_ceps),
                "num_ceps must be between 1 and num_mel_bins",
            ),
            (
                !mfcc || (self.use_log_fbank && self.use_power),
                "use_log_fbank and use_power are options of fbank",
            ),
            (
                mfcc || (self.num_ceps, self.cepstral_lifter)
                    == (defaults.num_ceps, defaults.cepstral_lifter),
                "num_ceps and cepstral_lifter are options of mfcc",
            ),
            (
                self.gives_only_logs() || !self.rescales(),
                "log10, dynamic_range, log_offset and log_scale need fbank with use_log_fbank, and no use_energy",
            ),
        ];
        rules.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(self.breaks(rule)))
    }

    /// The error for breaking `rule`. It shows the value of each option that the rule names.
    pub(super) fn breaks(&self, rule: &str) -> Error {
        let values = serde_json::json!(self);
        let named = rule.split(|character: char| !character.is_alphanumeric() && character != '_');
        let set = named.filter(|name| !values[name].is_null());
        let shown: Vec<String> = set.map(|name| option(name).set(&values[name]).to_string()).collect();
        Error::usage(format!("{}: {rule}", shown.join(", ")))
    }
}
