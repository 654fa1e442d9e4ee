//! A tokenizer: a SentencePiece model or a token table, shared between threads.

use std::fmt::{self, Write as _};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use prost::bytes::Bytes;
use voxmill_base::atomic::{self, AtomicFile};
use voxmill_base::{Error, Result, ResultExt, inputs, text_file};

use crate::model::proto::{Kind, ModelType};
use crate::model::{Model, Scratch};
use crate::table::{Table, TableUnit};

const MAX_MODEL_BYTES: u64 = 256 << 20;

/// Turns text into ids and back. Clones are cheap, and share the model.
#[derive(Clone)]
pub struct Tokenizer(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub units: Units,
    /// The file that it was, or would be, loaded from.
    bytes: Bytes,
    path: OnceLock<PathBuf>,
    /// What dropped encoders leave for later ones, word caches included.
    pub idle: Mutex<Vec<Scratch>>,
}

pub(crate) enum Units {
    Model(Box<Model>),
    Table(Table),
}

impl Tokenizer {
    fn new(units: Units, bytes: Bytes) -> Self {
        Self(Arc::new(Shared { units, bytes, path: OnceLock::new(), idle: Mutex::default() }))
    }

    /// Loads a SentencePiece model or, from a name that ends in `.txt`, a token table.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("txt")) {
            return Self::load_table(path, None);
        }
        let read = || {
            let file = File::open(path)?;
            let mut bytes = Vec::with_capacity(file.metadata()?.len().min(MAX_MODEL_BYTES) as usize + 1);
            if file.take(MAX_MODEL_BYTES).read_to_end(&mut bytes)? as u64 == MAX_MODEL_BYTES {
                return Err(Error::limit(format!("a model must be under {} MiB", MAX_MODEL_BYTES >> 20)));
            }
            Self::from_bytes(bytes)
        };
        Ok(read().in_file(path)?.loaded_from(path))
    }

    /// Loads a `tokens.txt` (`symbol id` lines) or a `vocab.txt` (ids count the lines from 0).
    /// Without a `unit`, the tokens show which it is.
    pub fn load_table(path: impl AsRef<Path>, unit: Option<TableUnit>) -> Result<Self> {
        Ok(Self::from_table(text_file::read(&path, None)?, unit).in_file(&path)?.loaded_from(path.as_ref()))
    }

    /// Sets [`Tokenizer::path`], unless it has one.
    #[must_use]
    pub fn loaded_from(self, path: &Path) -> Self {
        self.0.path.get_or_init(|| path.canonicalize().unwrap_or_else(|_| path.to_owned()));
        self
    }

    /// The file that it was loaded from, which tells whether it is a prepared dataset's.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.get().map(PathBuf::as_path)
    }

    /// The tokenizer of a `.model` file's contents.
    pub fn from_bytes(model: Vec<u8>) -> Result<Self> {
        let bytes = Bytes::from(model);
        Ok(Self::new(Units::Model(Box::new(Model::parse(bytes.clone())?)), bytes))
    }

    /// The tokenizer of a token table's text; see [`Tokenizer::load_table`].
    pub fn from_table(text: String, unit: Option<TableUnit>) -> Result<Self> {
        Ok(Self::new(Units::Table(Table::parse(&text, unit)?), text.into()))
    }

    /// The contents of its file: a `.model`, or a token table.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    /// Writes its file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        atomic::write(path, self.as_bytes())
    }

    /// The files `PREFIX.model` and `PREFIX.vocab`, ready to be [published](voxmill_base::output::publish).
    /// It fails if either is among `inputs`.
    pub fn files_with_vocab(&self, prefix: &Path, inputs: &[impl AsRef<Path>]) -> Result<Vec<AtomicFile>> {
        let stage = |extension: &str, contents: &[u8]| {
            let mut path = prefix.to_owned();
            path.as_mut_os_string().push(extension);
            inputs::keep_apart(&path, inputs)?;
            AtomicFile::with_contents(path, contents)
        };
        Ok(vec![stage(".model", self.as_bytes())?, stage(".vocab", self.vocab_text().as_bytes())?])
    }

    /// A hash that differs between tokenizers whose ids may differ.
    pub fn fingerprint(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64_with_seed(self.as_bytes(), self.model_type() as u64)
    }

    /// How it cuts text. A token table is `Char` or `Word`.
    pub fn model_type(&self) -> ModelType {
        match &self.0.units {
            Units::Model(model) => model.model_type,
            Units::Table(Table { unit: TableUnit::Char, .. }) => ModelType::Char,
            Units::Table(_) => ModelType::Word,
        }
    }

    /// The unit of a token table; `None` for a SentencePiece model.
    pub fn table_unit(&self) -> Option<TableUnit> {
        match &self.0.units {
            Units::Model(_) => None,
            Units::Table(table) => Some(table.unit),
        }
    }

    /// One more than the largest id.
    pub fn vocab_size(&self) -> usize {
        match &self.0.units {
            Units::Model(model) => model.pieces.len(),
            Units::Table(table) => table.tokens.len(),
        }
    }

    /// The piece that `id` stands for.
    pub fn id_to_piece(&self, id: i32) -> Result<&str> {
        let piece = match &self.0.units {
            Units::Model(model) => model.pieces.get(id as usize).map(|piece| &*piece.text),
            Units::Table(table) => {
                table.tokens.get(id as usize).map(|token| &**token).filter(|token| !token.is_empty())
            }
        };
        piece.ok_or_else(|| {
            Error::lookup(format!("no piece has id {id}; the vocabulary's size is {}", self.vocab_size()))
        })
    }

    /// The id of `piece`.
    pub fn piece_to_id(&self, piece: &str) -> Option<i32> {
        match &self.0.units {
            Units::Model(model) => model.id(piece),
            Units::Table(table) => table.id(piece),
        }
    }

    /// Every id with its piece, in order.
    pub fn vocabulary(&self) -> impl Iterator<Item = (i32, &str)> {
        (0..self.vocab_size() as i32).filter_map(|id| Some((id, self.id_to_piece(id).ok()?)))
    }

    /// The id of text that it lacks.
    pub fn unk_id(&self) -> Option<i32> {
        match &self.0.units {
            Units::Model(model) => Some(model.unk_id).filter(|&id| id >= 0),
            Units::Table(table) => table.unk_id,
        }
    }

    /// The id that starts a sentence: the model's own, else that of `<sos/eos>`, `<s>` or `<sos>`.
    pub fn bos_id(&self) -> Option<i32> {
        self.special_id(|model| model.spec.bos_piece(), &["<sos/eos>", "<s>", "<sos>"])
    }

    /// The id that ends a sentence: the model's own, else that of `<sos/eos>`, `</s>` or `<eos>`.
    pub fn eos_id(&self) -> Option<i32> {
        self.special_id(|model| model.spec.eos_piece(), &["<sos/eos>", "</s>", "<eos>"])
    }

    /// The id of the padding piece.
    pub fn pad_id(&self) -> Option<i32> {
        self.special_id(|model| model.spec.pad_piece(), &["<pad>"])
    }

    fn special_id(&self, own: fn(&Model) -> &str, usual: &[&str]) -> Option<i32> {
        let Units::Model(model) = &self.0.units else {
            return usual.iter().find_map(|name| self.piece_to_id(name));
        };
        let find = |name: &str| {
            model.pieces.iter().position(|piece| piece.kind() != Kind::Normal && piece.text == name)
        };
        find(own(model)).or_else(|| usual.iter().find_map(|name| find(name))).map(|id| id as i32)
    }

    /// The text of `ids`.
    pub fn decode(&self, ids: &[i32]) -> Result<String> {
        let pieces: Result<Vec<_>> = ids.iter().map(|&id| Ok((self.id_to_piece(id)?, Some(id)))).collect();
        Ok(self.join(pieces?.into_iter()))
    }

    /// The text of `pieces`. Those that it lacks are copied.
    pub fn decode_pieces<'a>(&self, pieces: impl IntoIterator<Item = &'a str>) -> String {
        self.join(pieces.into_iter().map(|piece| (piece, self.piece_to_id(piece))))
    }

    fn join<'a>(&self, pieces: impl Iterator<Item = (&'a str, Option<i32>)>) -> String {
        match &self.0.units {
            Units::Model(model) => model.decode(pieces),
            Units::Table(table) => table.decode(pieces),
        }
    }

    /// The text of a `.vocab` file: each piece, with a tab and its score if it has one.
    fn vocab_text(&self) -> String {
        let mut text = String::new();
        for (id, piece) in self.vocabulary() {
            text += piece;
            if let Units::Model(model) = &self.0.units
                && model.spec.vocabulary_output_piece_score()
            {
                // Six significant digits, as SentencePiece writes.
                let score = model.pieces[id as usize].score();
                let _ = write!(text, "\t{}", format!("{score:.5e}").parse().unwrap_or(score));
            }
            text.push('\n');
        }
        text
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tokenizer({:?}, {} pieces)", self.model_type(), self.vocab_size())
    }
}
