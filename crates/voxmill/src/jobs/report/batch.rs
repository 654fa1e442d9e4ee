//! The page of `epoch`: one batch as the model gets it, with a card for each row.

use maud::{Markup, html};
use voxmill_base::Result;
use voxmill_corpus::Axes;
use voxmill_loader::{Array, Batch, Elements, Loader, SOUND_SUFFIX, Side, Stream};
use voxmill_text::Tokenizer;

use super::clips::{picture, player, transcript};
use super::{document, spectrogram};
use crate::jobs::wording::{brief, counted};

const MAX_ROWS: usize = 256;
/// How much of a row is played.
const MAX_SECONDS: usize = 60;
/// The most frames that are drawn. Browsers refuse much wider pictures.
const MAX_FRAMES: usize = 16_000;
/// The most runs of one value that are listed.
const MAX_RUNS: usize = 500;

/// One of the batch's arrays, with the stream that made it.
struct Shown<'a> {
    name: &'a str,
    array: &'a Array,
    owner: Option<(&'a str, &'a dyn Stream)>,
}

/// One row of an array without its padding, as `[plane][position][value]`.
struct Row<T> {
    planes: Vec<Vec<T>>,
    positions: usize,
}

impl<T: Copy> Row<T> {
    fn of(array: &Array, values: &[T], index: usize) -> Self {
        let (planes, padded) = (array.layout.planes.unwrap_or(1), array.positions());
        let width = if let Axes::Matrix(width) = array.layout.axes { width } else { 1 };
        let positions = array.lengths.as_ref().map_or(padded, |lengths| lengths[index] as usize);
        let first = if array.layout.side == Side::Left { padded - positions } else { 0 };
        let plane = |plane| {
            values[((index * planes + plane) * padded + first) * width..][..positions * width].to_vec()
        };
        Self { planes: (0..planes).map(plane).collect(), positions }
    }

    /// Whether each position has several values.
    fn is_matrix(&self) -> bool {
        self.planes.iter().map(Vec::len).sum::<usize>() > self.positions
    }

    /// A picture with time from left to right.
    fn draw(&self, as_float: fn(T) -> f32) -> Result<Markup> {
        let width = self.planes[0].len() / self.positions;
        let frame = |at: usize| self.planes.iter().flat_map(move |plane| &plane[at * width..][..width]);
        let frames = (0..self.positions.min(MAX_FRAMES)).flat_map(frame);
        let values: Vec<f32> = frames.map(|&value| as_float(value)).collect();
        let png = spectrogram::of_any_values(&values, width * self.planes.len())?;
        Ok(html! {
            (picture(&png, "The values of each frame"))
            @if self.positions > MAX_FRAMES { small { "The first " (counted(MAX_FRAMES, "frame")) "." } }
        })
    }
}

/// A chip for each run of one value.
fn chips<T: PartialEq + ToString>(values: &[T], spell: impl Fn(&T) -> String) -> Markup {
    let runs: Vec<_> = values.chunk_by(|a, b| a == b).collect();
    html! {
        p.chips {
            @for run in runs.iter().take(MAX_RUNS) {
                span title=(run[0].to_string()) { b { (spell(&run[0])) } @if run.len() > 1 { " ×" (run.len()) } }
            }
            @if runs.len() > MAX_RUNS { "…" }
        }
    }
}

/// The text of `ids`, and their pieces. What is no token, such as the -100 of labels, stays a number.
fn tokens(ids: &[i64], tokenizer: &Tokenizer) -> Result<Markup> {
    let piece = |id: i64| tokenizer.id_to_piece(id.try_into().ok()?).ok();
    let known: Vec<i32> = ids.iter().filter(|&&id| piece(id).is_some()).map(|&id| id as i32).collect();
    Ok(html! {
        (transcript(&tokenizer.decode(&known)?, usize::MAX))
        (chips(ids, |&id| piece(id).map_or_else(|| id.to_string(), str::to_owned)))
    })
}

/// A player for each channel.
fn sound(row: Row<f32>, rate: u32) -> Result<Markup> {
    let len = row.positions.min(MAX_SECONDS * rate as usize);
    let peak = row.planes.iter().flatten().fold(0.0, |peak, sample| sample.abs().max(peak));
    let play = |channel: &Vec<f32>| {
        player(&channel[..len].iter().map(|sample| sample / peak.max(1.0)).collect::<Vec<_>>(), rate)
    };
    Ok(html! {
        @for channel in &row.planes { (play(channel)?) }
        small {
            @if len < row.positions { "The first " (MAX_SECONDS) " s of " }
            (brief(row.positions as f64 / f64::from(rate))) " s · " (rate) " Hz · peak " (format!("{peak:.2}"))
            @if peak > 1.0 { ", played at full scale" }
        }
    })
}

impl Shown<'_> {
    /// The rate, if this is the audio that a stream kept to be listened to.
    fn sound_rate(&self) -> Option<u32> {
        let rate = self.owner?.1.needs().audio?.sample_rate;
        (self.array.layout.suffix == SOUND_SUFFIX).then_some(rate)
    }

    /// Whether its positions are samples, which the stream's sound already shows.
    fn is_waveform(&self, batch: &Batch) -> bool {
        let sound = self.owner.and_then(|(name, _)| batch.streams.get(&format!("{name}{SOUND_SUFFIX}")));
        sound.is_some_and(|sound| sound.shape == self.array.shape && sound.lengths == self.array.lengths)
    }

    fn cell(&self, index: usize, batch: &Batch, loader: &Loader) -> Result<Markup> {
        let Self { name, array, owner } = *self;
        let body = match (&array.elements, self.sound_rate()) {
            (Elements::Floats(values), Some(rate)) => {
                let row = Row::of(array, values, index);
                return Ok(html! {
                    @if row.positions > 0 { h4 { (name.trim_end_matches(SOUND_SUFFIX)) ", as heard" } (sound(row, rate)?) }
                });
            }
            _ if self.is_waveform(batch) => return Ok(html! {}),
            (Elements::Floats(values), _) => match Row::of(array, values, index) {
                row if row.is_matrix() => row.draw(|value| value)?,
                row => chips(&row.planes[0], f32::to_string),
            },
            (Elements::Bytes(values), _) => match Row::of(array, values, index) {
                row if row.positions > 0 => row.draw(f32::from)?,
                _ => html! {},
            },
            (Elements::Integers(values), _) => {
                let (row, classes) = (Row::of(array, values, index), loader.classes().get(name));
                let class = |&id: &i64| match classes.and_then(|classes| classes.get(id as usize)) {
                    Some(class) => format!("{id}: {class}"),
                    None => id.to_string(),
                };
                match owner.and_then(|(_, stream)| stream.tokenizer()) {
                    _ if row.is_matrix() => row.draw(|value| value as f32)?,
                    Some(tokenizer) => tokens(&row.planes[0], tokenizer)?,
                    None => chips(&row.planes[0], class),
                }
            }
        };
        Ok(html! {
            h4 { (name) @if let Some(lengths) = &array.lengths { " · length " (lengths[index]) } }
            (body)
        })
    }
}

/// `batch` is from `loader`, which keeps its streams' sound.
pub fn page(loader: &Loader, batch: &Batch) -> Result<String> {
    let mut arrays = Vec::new();
    for (name, array) in &batch.streams {
        let stem = name.strip_suffix(array.layout.suffix);
        arrays.push(Shown { name, array, owner: loader.streams().find(|(name, _)| Some(*name) == stem) });
    }
    // What is heard comes before what is made of it.
    arrays.sort_by_key(|shown| shown.sound_rate().is_none());
    let card = |index: usize| -> Result<Markup> {
        Ok(html! {
            figure.card {
                figcaption {
                    b { (batch.ids[index]) }
                    small {
                        "from " (format!("{:.2}", batch.offsets[index])) " s"
                        @if batch.speeds[index] != 1.0 { " · speed " (batch.speeds[index]) }
                    }
                }
                @if let Some(text) = &batch.texts[index] { h4 { "transcript" } (transcript(text, usize::MAX)) }
                @for shown in &arrays { (shown.cell(index, batch, loader)?) }
            }
        })
    };
    let rows = batch.ids.len();
    let body = html! {
        header { p.brand { "voxmill epoch" } h1 { "The first batch" } }
        div.tiles {
            @for Shown { name, array, .. } in arrays.iter().filter(|shown| shown.sound_rate().is_none()) {
                div.card {
                    b { (array.shape.iter().map(usize::to_string).collect::<Vec<_>>().join("×")) }
                    (name) ", "
                    @match array.elements {
                        Elements::Floats(_) => "float32",
                        Elements::Integers(_) => "int64",
                        Elements::Bytes(_) => "uint8",
                    }
                }
            }
        }
        section #rows {
            h2 { (counted(rows, "row")) }
            p.note {
                "Each is shown without its padding. Audio is after the crop, the change of speed and all augmentation."
                @if rows > MAX_ROWS { " Only the first " (MAX_ROWS) " are here." }
            }
            div.grid { @for index in 0..rows.min(MAX_ROWS) { (card(index)?) } }
        }
    };
    Ok(document("The first batch", &body))
}
