//! The YAML at the top of a Hugging Face dataset's `README.md`.
//!
//! Its `configs` say which files make up each configuration and split:
//!
//! ```yaml
//! configs:
//! - config_name: de
//!   default: true
//!   data_files:
//!   - split: train
//!     path: de/train-*
//! ```

use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use regex::RegexSet;
use voxmill_base::{Error, Result, ResultExt, option};
use voxmill_store::files;
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::{Yaml, YamlLoader};

use crate::ReadOptions;
use crate::formats::hub_features::ClassNames;
use crate::paths::matches_pattern;
use crate::split_names::splits_of;

pub const CARD: &str = "README.md";
/// Aliases can make a few lines stand for any amount of memory.
const MAX_NODES: u64 = 1 << 22;
const MAX_DEPTH: usize = 64;

/// A file, with its split if it has one.
pub type Member<'a> = (&'a str, Option<String>);

/// A dataset's card. One that is missing says nothing.
pub struct Card(Yaml);

/// The files of one configuration.
pub struct Config<'a> {
    pub name: String,
    /// A file that is in two splits is here twice.
    pub members: Vec<Member<'a>>,
    /// The splits for which there is no file.
    pub missing_splits: Vec<String>,
}

impl Card {
    /// The card in `folder`.
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(CARD);
        let bytes = files::if_present(files::read(&path))?.unwrap_or_default();
        Self::parse(&String::from_utf8_lossy(&bytes)).in_file(path)
    }

    pub fn none() -> Self {
        Self(Yaml::Null)
    }

    fn parse(text: &str) -> Result<Self> {
        let mut lines = text.trim_start_matches('\u{feff}').trim_start().split(['\r', '\n']);
        if lines.next().map(str::trim_end) != Some("---") {
            return Ok(Self::none());
        }
        let front: Vec<&str> = lines.take_while(|line| line.trim_end() != "---").collect();
        // Any README may start with a rule.
        if !front.iter().any(|line| line.starts_with("configs") || line.starts_with("dataset_info")) {
            return Ok(Self::none());
        }
        let front = front.join("\n");
        require_small(&front)?;
        Ok(Self(YamlLoader::load_from_str(&front).map_err(malformed)?.pop().unwrap_or(Yaml::Null)))
    }

    pub fn has_configs(&self) -> bool {
        !items(&self.0["configs"]).is_empty()
    }

    /// Whether any configuration has one of `paths`.
    pub fn names_any(&self, paths: &[String]) -> Result<bool> {
        for config in items(&self.0["configs"]) {
            if !members(config, paths, &ReadOptions::default())?.0.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Those of `paths` that are in the chosen configuration; `None` if the card names none of them.
    pub fn config<'a>(&self, paths: &'a [String], options: &ReadOptions) -> Result<Option<Config<'a>>> {
        if !self.names_any(paths)? {
            return Ok(None);
        }
        let configs = items(&self.0["configs"]);
        let names: Vec<String> = configs.iter().map(config_name).collect();
        let is_default = |at: usize| configs[at]["default"].as_bool() == Some(true);
        let chosen = choose(&names, is_default, options)?;
        let (members, missing_splits) = members(&configs[chosen], paths, options)?;
        if members.is_empty() {
            let error = Error::lookup(format!("no file of the configuration {} is here", names[chosen]));
            return Err(
                error.with_remedy(format!("download them, or choose another with {}", option("config")))
            );
        }
        Ok(Some(Config { name: names[chosen].clone(), members, missing_splits }))
    }

    /// The classes of the `ClassLabel` columns of a configuration.
    pub fn class_names(&self, config: Option<&str>) -> ClassNames {
        let all = items(&self.0["dataset_info"]);
        let is_its = |info: &&Yaml| config.map_or(all.len() == 1, |config| config_name(info) == config);
        let features = all.iter().find(is_its).map_or(&[][..], |info| items(&info["features"]));
        let classes = |feature: &Yaml| {
            let mut names = ["dtype", "list", "sequence", "large_list"]
                .into_iter()
                .map(|key| &feature[key]["class_label"]["names"]);
            let names: Option<Arc<[String]>> = match names.find(|names| !names.is_badvalue())? {
                Yaml::Array(names) => names.iter().map(scalar).collect(),
                Yaml::Hash(by_number) => {
                    let pair = |(number, name)| Some((scalar(number)?.parse().ok()?, scalar(name)?));
                    let mut pairs: Vec<(usize, String)> =
                        by_number.iter().map(pair).collect::<Option<_>>()?;
                    pairs.sort_unstable();
                    pairs
                        .into_iter()
                        .enumerate()
                        .map(|(at, (number, name))| (at == number).then_some(name))
                        .collect()
                }
                _ => None,
            };
            Some((scalar(&feature["name"])?, names?))
        };
        features.iter().filter_map(classes).collect()
    }
}

/// Of `paths`, which are audio files or tars in `folder`, those in the configuration that its card
/// chooses, each with its split. `None` if there is no card, or it names none of them.
pub fn splits_by_card<'a>(
    folder: &Path,
    paths: &'a [String],
    options: &ReadOptions,
) -> Result<Option<HashMap<&'a str, Option<String>>>> {
    let Some(Config { mut members, .. }) = Card::read(folder)?.config(paths, options)? else {
        return Ok(None);
    };
    // A file is read once, so of two splits it gets the one that is wanted, or else the first.
    let patterns = || options.splits.iter().chain(options.needed.splits.iter().flatten());
    let is_wanted = |split: &String| patterns().any(|pattern| matches_pattern(pattern, split));
    members.reverse();
    members.sort_by_key(|(_, split)| split.as_ref().is_some_and(is_wanted));
    Ok(Some(members.into_iter().collect()))
}

/// Which of the configurations `names` to read: the one asked for, the only one, or the default.
pub fn choose(names: &[String], is_default: impl Fn(usize) -> bool, options: &ReadOptions) -> Result<usize> {
    let remedy = format!("choose one of {} with {}", names.join(", "), option("config"));
    let Some(asked) = &options.config else {
        let defaults =
            (0..names.len()).filter(|&at| names.len() == 1 || names[at] == "default" || is_default(at));
        let [only] = defaults.collect::<Vec<_>>()[..] else {
            return Err(Error::usage("has several configurations, and no one default").with_remedy(remedy));
        };
        return Ok(only);
    };
    let unknown = || Error::lookup(format!("has no configuration {asked:?}")).with_remedy(remedy);
    names.iter().position(|name| name == asked).ok_or_else(unknown)
}

/// Fails if a configuration is asked for, of a source that has none.
pub fn refuse_config(options: &ReadOptions) -> Result<()> {
    options.config.as_ref().map_or(Ok(()), |asked| {
        let error = Error::lookup(format!("has no configurations, so no {asked:?}"));
        Err(error.with_remedy(format!("leave out {}", option("config"))))
    })
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::malformed(format!("the dataset card is malformed: {cause}"))
        .with_remedy("correct it, or name the data's own directory")
}

fn require_small(yaml: &str) -> Result<()> {
    // Each open collection's anchor, with the count of nodes before it; and the nodes of each anchor.
    let (mut parser, mut open, mut sizes) = (Parser::new_from_str(yaml), Vec::new(), HashMap::default());
    let mut nodes = 0;
    while nodes <= MAX_NODES && open.len() <= MAX_DEPTH {
        match parser.next_token().map_err(malformed)?.0 {
            Event::StreamEnd => return Ok(()),
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => open.push((anchor, nodes)),
            Event::SequenceEnd | Event::MappingEnd => {
                sizes.extend(open.pop().map(|(anchor, before)| (anchor, nodes - before)));
            }
            Event::Scalar(text, _, anchor, _) => {
                nodes += text.len() as u64 / 64;
                sizes.insert(anchor, text.len() as u64 / 64);
            }
            Event::Alias(anchor) => nodes += sizes.get(&anchor).copied().unwrap_or(0),
            _ => {}
        }
        nodes += 1;
    }
    Err(Error::limit("the dataset card's YAML is too large, or nests too deep").with_remedy("shorten it"))
}

/// The items of a list. A single value stands for a list of itself.
fn items(yaml: &Yaml) -> &[Yaml] {
    match yaml {
        Yaml::Array(items) => items,
        Yaml::Null | Yaml::BadValue => &[],
        one => std::slice::from_ref(one),
    }
}

fn scalar(yaml: &Yaml) -> Option<String> {
    match yaml {
        Yaml::String(text) | Yaml::Real(text) => Some(text.clone()),
        Yaml::Integer(number) => Some(number.to_string()),
        Yaml::Boolean(truth) => Some(truth.to_string()),
        _ => None,
    }
}

fn config_name(config: &Yaml) -> String {
    scalar(&config["config_name"]).unwrap_or_else(|| "default".into())
}

/// Those of `paths` that `config` has, in its own order, and its splits that have none.
fn members<'a>(
    config: &Yaml,
    paths: &'a [String],
    options: &ReadOptions,
) -> Result<(Vec<Member<'a>>, Vec<String>)> {
    let directory = scalar(&config["data_dir"]).unwrap_or_default();
    let directory: String = parts(&directory).map(|part| format!("{part}/")).collect();
    let inside = paths.iter().filter_map(|path| Some((path.as_str(), path.strip_prefix(&directory)?)));
    let (inside, inner): (Vec<&str>, Vec<&str>) = inside.unzip();
    let entries = items(&config["data_files"]);
    if entries.is_empty() {
        let splits = splits_of(&inner, options).into_iter().map(|split| split.map(str::to_owned));
        return Ok((inside.into_iter().zip(splits).collect(), Vec::new()));
    }
    let splits: Vec<(Option<String>, &[Yaml])> = match entries[0] {
        Yaml::Hash(_) => {
            entries.iter().map(|entry| (scalar(&entry["split"]), items(&entry["path"]))).collect()
        }
        _ => vec![(Some("train".into()), entries)],
    };
    let (mut members, mut missing) = (Vec::new(), Vec::new());
    for (split, patterns) in splits {
        let patterns: Option<Vec<String>> =
            patterns.iter().map(|glob| Some(to_regex(&scalar(glob)?))).collect();
        let (split, patterns) =
            split.zip(patterns).ok_or_else(|| malformed("data_files needs a split and a path"))?;
        let patterns = RegexSet::new(patterns)
            .map_err(|_| malformed(format!("a path of the split {split} is no pattern")))?;
        let first_match = |at: usize| Some((patterns.matches(inner[at]).into_iter().next()?, at));
        let mut found: Vec<(usize, usize)> = (0..inner.len()).filter_map(first_match).collect();
        found.sort_unstable();
        missing.extend(found.is_empty().then(|| split.clone()));
        let split = Some(split).filter(|_| !options.turns_off("split"));
        members.extend(found.into_iter().map(|(_, at)| (inside[at], split.clone())));
    }
    Ok((members, missing))
}

fn parts(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|part| !["", "."].contains(part))
}

/// The regular expression for one of fsspec's patterns, in which only `**` crosses directories.
fn to_regex(glob: &str) -> String {
    let glob = parts(glob).collect::<Vec<_>>().join("/");
    let (mut regex, mut rest) = (String::from("^"), glob.as_str());
    while let Some(next) = rest.chars().next() {
        let class = rest.strip_prefix('[').and_then(|class| Some(class.split_once(']')?.0));
        let (len, part) = match (next, class) {
            _ if rest.starts_with("**/") => (3, "(?:.*/)?".into()),
            _ if rest.starts_with("**") => (2, ".*".into()),
            ('*', _) => (1, "[^/]*".into()),
            ('?', _) => (1, "[^/]".into()),
            (_, Some(class)) => {
                let (not, members) = class.strip_prefix('!').map_or(("", class), |members| ("^", members));
                (class.len() + 2, format!("[{not}{}]", regex::escape(members).replace("\\-", "-")))
            }
            _ => (next.len_utf8(), regex::escape(&rest[..next.len_utf8()])),
        };
        regex += &part;
        rest = &rest[len..];
    }
    regex + "$"
}
