//! What a checkpoint says of its tokenizer, in the files that any version of transformers writes.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use voxmill_base::{Error, Result, ResultExt, text_file};

use super::{ADDED, AddedToken, ROLES, Roles, field};

/// The roles that transformers knows, in the order in which it gives ids to tokens that have none.
const ROLE_NAMES: [&str; 7] =
    ["bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"];
/// The lists of special tokens that have no role, in versions 4 and 5.
const LISTS: [&str; 2] = ["additional_special_tokens", "extra_special_tokens"];

pub fn read_json(path: &Path) -> Result<Value> {
    serde_json::from_str(&text_file::read(path, None)?).map_err(Error::malformed).in_file(path)
}

/// The object in a file that need not exist.
fn read_object(path: &Path) -> Result<Value> {
    let json = if path.exists() { read_json(path)? } else { json!({}) };
    if json.is_object() { Ok(json) } else { Err(Error::malformed("it is not a JSON object").in_file(path)) }
}

/// A token that is written as its text, or as an object with its flags.
fn token_of(json: &Value) -> Option<AddedToken> {
    let token = match json {
        Value::String(content) => AddedToken { content: content.clone(), ..AddedToken::default() },
        _ => serde_json::from_value(json.clone()).ok()?,
    };
    Some(token).filter(|token| !token.content.is_empty())
}

pub struct Config {
    /// `tokenizer_config.json`, with the names in `special_tokens_map.json` where those apply.
    pub settings: Value,
    /// The tokenizer's class without `Tokenizer` or `TokenizerFast`, or else the model's type; in lower case.
    pub family: Option<String>,
    added: BTreeMap<i32, AddedToken>,
}

impl Config {
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join("tokenizer_config.json");
        let mut settings = read_object(&path)?;
        let mut added: BTreeMap<i32, AddedToken> = field(&settings, "added_tokens_decoder").in_file(&path)?;
        // That key took the place of the next two files.
        if settings.get("added_tokens_decoder").is_none() {
            let names = read_object(&folder.join("special_tokens_map.json"))?;
            for (name, token) in names.as_object().into_iter().flatten() {
                settings[name] = token.clone();
            }
            let path = folder.join("added_tokens.json");
            let ids: BTreeMap<String, i32> =
                serde_json::from_value(read_object(&path)?).map_err(Error::malformed).in_file(&path)?;
            let ordinary = |content| AddedToken { content, normalized: true, ..AddedToken::default() };
            added.extend(ids.into_iter().map(|(content, id)| (id, ordinary(content))));
        }
        let model = if settings["tokenizer_class"].is_string() {
            Value::Null
        } else {
            read_object(&folder.join("config.json"))?
        };
        let names = [&settings["tokenizer_class"], &model["tokenizer_class"], &model["model_type"]];
        let family = names.into_iter().find_map(Value::as_str);
        let family =
            family.map(|name| name.trim_end_matches("Fast").trim_end_matches("Tokenizer").to_lowercase());
        Ok(Self { settings, family, added })
    }

    /// Gives these roles their tokens, unless the checkpoint names others or none.
    pub fn default_roles(&mut self, defaults: &[(&str, &str)]) {
        for &(role, token) in defaults {
            if self.settings.get(role).is_none() {
                self.settings[role] = token.into();
            }
        }
    }

    /// The special tokens that the settings name.
    fn specials(&self) -> impl Iterator<Item = AddedToken> {
        let listed = LISTS.iter().flat_map(|key| {
            let list = &self.settings[key];
            list.as_array()
                .into_iter()
                .flatten()
                .chain(list.as_object().into_iter().flat_map(|it| it.values()))
        });
        ROLE_NAMES.iter().map(|role| &self.settings[role]).chain(listed).filter_map(token_of)
    }

    /// Writes the roles into `document`, and the added tokens that it lacks. `vocab` is the model's.
    pub fn complete(&self, document: &mut Value, vocab: &[(String, i32)]) -> Result<()> {
        let mut added: Vec<AddedToken> = field(document, ADDED)?;
        let mut ids: foldhash::HashMap<String, i32> = vocab.iter().cloned().collect();
        ids.extend(added.iter().map(|token| (token.content.clone(), token.id)));
        let mut taken: foldhash::HashSet<i32> = ids.values().copied().collect();
        let mut places: foldhash::HashMap<String, usize> =
            added.iter().enumerate().map(|(place, token)| (token.content.clone(), place)).collect();
        let declared = self.added.iter().map(|(&id, token)| (Some(id), token.clone()));
        let named = self.specials().map(|token| (None, AddedToken { special: true, ..token }));
        for (id, token) in declared.chain(named) {
            if let Some(&place) = places.get(&token.content) {
                added[place].special |= token.special;
                continue;
            }
            let id = match (ids.get(&token.content), id) {
                (Some(&listed), _) => listed,
                // It was added to another language's vocabulary.
                (None, Some(id)) if taken.contains(&id) => continue,
                (None, Some(id)) => id,
                (None, None) => taken.iter().max().map_or(0, |id| id.saturating_add(1)),
            };
            taken.insert(id);
            places.insert(token.content.clone(), added.len());
            added.push(AddedToken { id, ..token });
        }
        added.sort_by_key(|token| token.id);
        document[ADDED] = json!(added);

        let mut roles: Roles = field(document, ROLES)?;
        for role in ROLE_NAMES.into_iter().chain(["word_delimiter_token"]) {
            roles.extend(token_of(&self.settings[role]).map(|token| (role.to_owned(), token.content)));
        }
        if !roles.is_empty() {
            document[ROLES] = json!(roles);
        }
        Ok(())
    }
}
