//! A stream from outside the loader: the level of each tenth of a second, in decibels.
//!
//! `cargo run --release -p voxmill --example loudness_stream -- SOURCE`

use std::sync::Arc;

use serde_json::{Map, Value};
use voxmill::corpus::{Axes, Manifest};
use voxmill::loader::{AudioNeed, Example, Hooks, Layout, Loader, LoaderOptions, Needs, Output, Stream};
use voxmill::{Context, Error, Result};

const SAMPLE_RATE: u32 = 16_000;

struct Levels {
    block: usize,
}

impl Stream for Levels {
    fn layouts(&self) -> Vec<Layout> {
        vec![Layout::floats(Axes::List)]
    }

    /// The loader's features want the same audio, so it is decoded once for both.
    fn needs(&self) -> Needs {
        Needs { audio: Some(AudioNeed::mono(SAMPLE_RATE)), ..Needs::default() }
    }

    fn write(&self, _: &Example<'_>, audio: &mut [f32], out: &mut Output<'_>) -> Result<()> {
        let levels = out.slots[0].floats(audio.len() / self.block)?;
        for (level, block) in levels.iter_mut().zip(audio.chunks_exact(self.block)) {
            let power = block.iter().map(|sample| sample * sample).sum::<f32>() / self.block as f32;
            *level = 10.0 * power.max(1e-10).log10();
        }
        Ok(())
    }

    fn identity(&self) -> Map<String, Value> {
        Map::from_iter([("block".to_owned(), self.block.into())])
    }
}

fn main() -> Result<()> {
    let source = std::env::args().nth(1).ok_or_else(|| Error::usage("name a source"))?;
    let context = Context::default();
    let manifest = Manifest::read(source, &Default::default(), &context)?;
    let levels: Arc<dyn Stream> = Arc::new(Levels { block: SAMPLE_RATE as usize / 10 });
    let hooks = Hooks { own_streams: vec![("levels".into(), levels)], ..Hooks::default() };
    let options = LoaderOptions { batch_size: Some(4), crop: Some(1.0), ..LoaderOptions::default() };
    for batch in Loader::new(vec![manifest], &options, hooks, &context)?.iter()? {
        let batch = batch?;
        println!("{:?} {:?}", batch["levels"].shape, batch["levels"].floats().unwrap_or_default());
    }
    Ok(())
}
