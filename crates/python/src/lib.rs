//! `voxmill._native`: translates arguments, results and errors, and does nothing else.
//!
//! Each file with a `register` is a submodule, whose stub is `python/voxmill/_native/NAME.pyi`.

mod audio;
mod checking;
mod command;
mod dataio;
mod dsp;
mod error;
mod fsa;
mod job;
mod json;
mod kaldi;
mod lexicon;
mod librispeech;
mod loader;
mod manifest;
mod pack;
mod pt;
mod ragged;
mod records;
mod schema;
mod string_batches;
mod symbols;
mod text;
mod tokenizer;
mod tokenizer_training;
mod values;

use pyo3::prelude::*;
use voxmill::base::spelling::Spelling;

type Register = fn(&Bound<'_, PyModule>) -> PyResult<()>;

#[rustfmt::skip]
const SUBMODULES: &[(&str, Register)] = &[
    ("audio", audio::register),
    ("checking", checking::register),
    ("command", command::register),
    ("dataio", dataio::register),
    ("kaldi", kaldi::register),
    ("lexicon", lexicon::register),
    ("librispeech", librispeech::register),
    ("pack", pack::register),
    ("pt", pt::register),
    ("dsp", dsp::register),
    ("loader", loader::register),
    ("manifest", manifest::register),
    ("ragged", ragged::register),
    ("schema", schema::register),
    ("text", text::register),
    ("tokenizer", tokenizer::register),
];

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    Spelling::Keywords.choose();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    let imported = py.import("sys")?.getattr("modules")?;
    for (name, register) in SUBMODULES {
        let full_name = format!("voxmill._native.{name}");
        let submodule = PyModule::new(py, &full_name)?;
        register(&submodule)?;
        imported.set_item(full_name, &submodule)?;
        module.add(*name, submodule)?;
    }
    Ok(())
}
