//! A tokenizer: a SentencePiece model, a token table or a checkpoint's, shared between threads.

use std::fmt::{self, Write as _};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use prost::Message;
use prost::bytes::Bytes;
use voxmill_base::atomic::{self, AtomicFile};
use voxmill_base::{Error, Result, ResultExt, inputs, text_file};

use crate::model::extension::{self, Extension};
use crate::model::proto::{Kind, ModelProto, ModelType};
use crate::model::{Model, Scratch, own_map};
use crate::pretrained::{self, Pretrained, checkpoint};
use crate::table::{NumberedModel, Table, TableUnit, Tokens};
use crate::{Normalization, SymbolTable};

const MAX_MODEL_BYTES: u64 = 256 << 20;

/// Turns text into ids and back. Clones are cheap, and share the model.
#[derive(Clone)]
pub struct Tokenizer(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub units: Units,
    normalization: Normalization,
    /// The file that it was, or would be, loaded from.
    bytes: Bytes,
    path: OnceLock<PathBuf>,
    /// What dropped encoders leave for later ones, word caches included.
    pub idle: Mutex<Vec<Scratch>>,
}

pub(crate) enum Units {
    Model(Box<Model>),
    Numbered(Box<NumberedModel>),
    Table(Box<Table>),
    Pretrained(Box<Pretrained>),
}

/// What gives a tokenizer's pieces their ids.
enum Ids<'a> {
    Model(&'a Model),
    Table(&'a Tokens),
}

impl Tokenizer {
    fn new(units: Units, normalization: Normalization, bytes: Bytes) -> Self {
        Self(Arc::new(Shared { units, normalization, bytes, path: OnceLock::new(), idle: Mutex::default() }))
    }

    fn ids(&self) -> Ids<'_> {
        match &self.0.units {
            Units::Model(model) => Ids::Model(model),
            Units::Numbered(numbered) => Ids::Table(&numbered.tokens),
            Units::Table(table) => Ids::Table(&table.tokens),
            Units::Pretrained(pretrained) => Ids::Table(&pretrained.tokens),
        }
    }

    /// Loads a SentencePiece model, a `tokenizer.json`, a checkpoint's `vocab.json` or folder or,
    /// from any other name that ends in `.txt` or `.json`, a token table.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path.is_dir() {
            return Self::load_checkpoint(path, None);
        }
        if has_extension(path, "json") {
            let json = checkpoint::read_json(path)?;
            if pretrained::is_document(&json) {
                let tokenizer = checkpoint::with_companions(json, path).and_then(Self::from_document);
                return Ok(tokenizer.in_file(path)?.loaded_from(path));
            }
            if let Some(folder) = path.parent().filter(|_| checkpoint::is_vocab(path)) {
                return Ok(Self::from_checkpoint(folder, None).in_file(path)?.loaded_from(path));
            }
        }
        if has_extension(path, "txt") || has_extension(path, "json") {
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
        // It may be a model's name on the Hub.
        let remedy = "give a tokenizer's file, a checkpoint's folder or, in Python, a transformers tokenizer";
        let explain = |error: Error| if path.exists() { error } else { error.with_remedy(remedy) };
        Ok(read().map_err(explain).in_file(path)?.loaded_from(path))
    }

    /// Loads the tokenizer of a transformers checkpoint. If it has a vocabulary for each language,
    /// as MMS does, `target_lang` takes the place of the one that its configuration names.
    pub fn load_checkpoint(folder: impl AsRef<Path>, target_lang: Option<&str>) -> Result<Self> {
        let folder = folder.as_ref();
        Ok(Self::from_checkpoint(folder, target_lang).in_file(folder)?.loaded_from(folder))
    }

    /// As [`Tokenizer::load_checkpoint`], for a folder that will not last: the tokenizer has no path.
    pub fn from_checkpoint(folder: &Path, target_lang: Option<&str>) -> Result<Self> {
        checkpoint::read(folder, target_lang).and_then(Self::from_document)
    }

    fn from_document(document: serde_json::Value) -> Result<Self> {
        let (pretrained, text) = Pretrained::new(document)?;
        Ok(Self::new(Units::Pretrained(Box::new(pretrained)), Normalization::default(), text.into()))
    }

    /// Loads a table of characters or words: a `tokens.txt`, `vocab.txt`, `vocab.json`, alphabet or
    /// fairseq dictionary. Without a `unit`, the tokens show which it is.
    pub fn load_table(path: impl AsRef<Path>, unit: Option<TableUnit>) -> Result<Self> {
        let path = path.as_ref();
        Ok(Self::from_table(read_table(path)?, unit).in_file(path)?.loaded_from(path))
    }

    /// As [`Tokenizer::load`]. With a `table`, the model's pieces take their ids from that file.
    pub fn load_with_table(path: impl AsRef<Path>, table: Option<&Path>) -> Result<Self> {
        let tokenizer = Self::load(&path)?;
        let Some(table) = table else { return Ok(tokenizer) };
        if !tokenizer.is_sentencepiece() {
            let error = Error::usage("only a SentencePiece model takes a table, and this is a table itself");
            return Err(error.in_file(path));
        }
        let table_field = extension::table_field(&read_table(table)?);
        let normalization_field = extension::normalization_field(tokenizer.normalization());
        let bytes = [tokenizer.bytes_of_units(), &table_field, &normalization_field].concat();
        Ok(Self::from_bytes(bytes).in_file(table)?.loaded_from(path.as_ref()))
    }

    /// This tokenizer, with `normalization` as part of its file. Only a SentencePiece model has a
    /// place for it, and any other stays as it is.
    pub fn with_normalization(&self, normalization: &Normalization) -> Result<Self> {
        if !self.is_sentencepiece() || normalization == self.normalization() {
            return Ok(self.clone());
        }
        let mut bytes = self.bytes_of_units().to_vec();
        let mut proto = ModelProto::decode(&bytes[..]).map_err(Error::malformed)?;
        if let Units::Model(_) = self.0.units
            && let Some(normalizer) = proto.normalizer.as_mut().filter(|it| it.name() == own_map::NAME)
        {
            let ordinary = proto.pieces.iter().filter(|piece| piece.kind() == Kind::Normal);
            let alphabet = ordinary.flat_map(|piece| piece.text.chars()).collect();
            normalizer.character_map = Some(own_map::with_normalization(normalization, &alphabet).into());
            bytes = proto.encode_to_vec();
        }
        bytes.extend(extension::normalization_field(normalization));
        Self::from_bytes(bytes)
    }

    /// What is done to all text before it is cut.
    pub fn normalization(&self) -> &Normalization {
        &self.0.normalization
    }

    /// Its file, less the normalisation.
    fn bytes_of_units(&self) -> &[u8] {
        let field = extension::normalization_field(self.normalization());
        self.as_bytes().strip_suffix(&field[..]).unwrap_or(self.as_bytes())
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

    /// The tokenizer of the contents of a `.model` file or a `tokenizer.json`.
    pub fn from_bytes(model: Vec<u8>) -> Result<Self> {
        // No field of a SentencePiece model starts with this byte.
        if model.starts_with(b"{") {
            return Self::from_document(serde_json::from_slice(&model).map_err(Error::malformed)?);
        }
        let bytes = Bytes::from(model);
        let (model, extension) = (Model::parse(bytes.clone())?, Extension::of(&bytes)?);
        let units = match &extension.table {
            Some(table) => Units::Numbered(Box::new(NumberedModel::new(model, table)?)),
            None => Units::Model(Box::new(model)),
        };
        Ok(Self::new(units, extension.normalization()?, bytes))
    }

    /// The tokenizer of a token table's text; see [`Tokenizer::load_table`].
    pub fn from_table(text: String, unit: Option<TableUnit>) -> Result<Self> {
        Ok(Self::new(
            Units::Table(Box::new(Table::parse(&text, unit)?)),
            Normalization::default(),
            text.into(),
        ))
    }

    /// The contents of its file: a `.model`, a token table, or JSON that holds all of a checkpoint's tokenizer.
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

    /// A hash that differs between tokenizers whose ids for normalised text may differ.
    pub fn fingerprint(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64_with_seed(self.bytes_of_units(), self.model_type() as u64)
    }

    /// How it cuts text. A token table is `Char` or `Word`, and WordPiece counts as `Word`.
    pub fn model_type(&self) -> ModelType {
        match &self.0.units {
            Units::Model(model) => model.model_type,
            Units::Numbered(numbered) => numbered.model.model_type,
            Units::Table(table) if table.unit == TableUnit::Word => ModelType::Word,
            Units::Table(_) => ModelType::Char,
            Units::Pretrained(pretrained) => pretrained.model_type,
        }
    }

    /// Whether it is a SentencePiece model, with or without a table.
    pub fn is_sentencepiece(&self) -> bool {
        matches!(self.0.units, Units::Model(_) | Units::Numbered(_))
    }

    /// Whether it is a `tokenizer.json` or a checkpoint's `vocab.json`.
    pub fn is_pretrained(&self) -> bool {
        matches!(self.0.units, Units::Pretrained(_))
    }

    /// The special token that `text` starts with, and its length. Unless a checkpoint lists them,
    /// those are the tokens in angle or square brackets.
    pub fn special_at(&self, text: &str) -> Option<(i32, usize)> {
        if let Units::Pretrained(pretrained) = &self.0.units {
            return pretrained.special_at(text);
        }
        let close = [('<', '>'), ('[', ']')].into_iter().find(|(open, _)| text.starts_with(*open))?.1;
        let len = text.find(close)? + 1;
        Some((self.piece_to_id(&text[..len])?, len))
    }

    /// The unit of a token table; `None` for any other tokenizer.
    pub fn table_unit(&self) -> Option<TableUnit> {
        if let Units::Table(table) = &self.0.units { Some(table.unit) } else { None }
    }

    /// One more than the largest id.
    pub fn vocab_size(&self) -> usize {
        match self.ids() {
            Ids::Model(model) => model.pieces.len(),
            Ids::Table(tokens) => tokens.symbols.largest_id() as usize + 1,
        }
    }

    /// The piece that `id` stands for.
    pub fn id_to_piece(&self, id: i32) -> Result<&str> {
        let piece = match self.ids() {
            Ids::Model(model) => model.pieces.get(id as usize).map(|piece| &*piece.text),
            Ids::Table(tokens) => tokens.symbols.symbol(id),
        };
        piece.ok_or_else(|| {
            Error::lookup(format!("no piece has id {id}; the vocabulary's size is {}", self.vocab_size()))
        })
    }

    /// The id of `piece`.
    pub fn piece_to_id(&self, piece: &str) -> Option<i32> {
        match self.ids() {
            Ids::Model(model) => model.id(piece),
            Ids::Table(tokens) => tokens.symbols.id(piece),
        }
    }

    /// Every id with its piece, in order.
    pub fn vocabulary(&self) -> impl Iterator<Item = (i32, &str)> {
        let entries = match self.ids() {
            Ids::Model(model) => (0..).zip(model.pieces.iter().map(|piece| &*piece.text)).collect(),
            Ids::Table(tokens) => tokens.symbols.entries(),
        };
        entries.into_iter()
    }

    /// The text of a `tokens.txt`: each piece and its id.
    pub fn table_text(&self) -> String {
        let mut text = String::new();
        self.vocabulary().for_each(|(id, piece)| SymbolTable::write_line(piece, id, &mut text));
        text
    }

    /// The id of text that it lacks.
    pub fn unk_id(&self) -> Option<i32> {
        match self.ids() {
            Ids::Model(model) => Some(model.unk_id).filter(|&id| id >= 0),
            Ids::Table(tokens) => tokens.unk_id,
        }
    }

    /// The id that starts a sentence: the model's own, else that of `<sos/eos>`, `<s>` or `<sos>`.
    pub fn bos_id(&self) -> Option<i32> {
        self.special_id("bos_token", |model| model.spec.bos_piece(), &["<sos/eos>", "<s>", "<sos>"])
    }

    /// The id that ends a sentence: the model's own, else that of `<sos/eos>`, `</s>` or `<eos>`.
    pub fn eos_id(&self) -> Option<i32> {
        self.special_id("eos_token", |model| model.spec.eos_piece(), &["<sos/eos>", "</s>", "<eos>"])
    }

    /// The id of the padding piece.
    pub fn pad_id(&self) -> Option<i32> {
        self.special_id("pad_token", |model| model.spec.pad_piece(), &["<pad>", "[PAD]"])
    }

    fn special_id(&self, role: &str, own: fn(&Model) -> &str, usual: &[&str]) -> Option<i32> {
        if let Units::Pretrained(pretrained) = &self.0.units
            && let Some(id) = pretrained.id_for(role)
        {
            return Some(id);
        }
        let Ids::Model(model) = self.ids() else {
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
            Units::Numbered(numbered) => {
                numbered.model.decode(pieces.map(|(piece, _)| (piece, numbered.model.id(piece))))
            }
            Units::Table(table) => table.decode(pieces.map(|(piece, _)| piece)),
            Units::Pretrained(pretrained) => pretrained.decode(pieces),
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

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

fn read_table(path: &Path) -> Result<String> {
    let text = text_file::read(path, None)?;
    // Broken JSON could pass for a token on each line.
    if has_extension(path, "json") {
        serde_json::from_str::<serde::de::IgnoredAny>(&text).map_err(Error::malformed).in_file(path)?;
    }
    Ok(text)
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tokenizer({:?}, {} pieces)", self.model_type(), self.vocab_size())
    }
}
