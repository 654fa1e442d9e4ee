//! Makes flags from a library's options struct, so that an option has one name, one default and
//! one description.
//!
//! Field `vocab_size` becomes `--vocab-size` (and `--vocab_size`), with its doc comment as help.
//!
//! | Field type | Flag |
//! |---|---|
//! | `bool` | `--flag`, `--flag=false` |
//! | list | `--flag a,b` or repeated; `extend("x-list" = "spaces")` takes `--flag a b` instead, and `"repeated"` keeps commas |
//! | map | `--flag name=value`, repeated |
//! | struct | `--flag '{"json": 1}'` |
//!
//! `#[schemars(extend("x-flag" = "var"))]` renames a flag, and `#[schemars(skip)]` leaves a field
//! without one.

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use voxmill::base::option;

/// An options struct as flags. Use it with `#[command(flatten)]`.
pub struct Flags<T>(pub T);

/// One field of an options struct, as its JSON schema describes it.
struct Field {
    name: String,
    schema: Value,
}

fn fields<T: JsonSchema>() -> Vec<Field> {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    let Some(Value::Object(properties)) = schema.remove("properties") else { return Vec::new() };
    properties.into_iter().map(|(name, schema)| Field { name, schema }).collect()
}

/// The first alternative of `schema`, which for an `Option` is the value's.
fn required(schema: &Value) -> &Value {
    schema["anyOf"].get(0).unwrap_or(schema)
}

fn type_of(schema: &Value) -> &str {
    // An enum has the type of its variants: an object, if they hold options.
    let schema = required(schema);
    let types = &schema["oneOf"].get(0).unwrap_or(schema)["type"];
    types.get(0).unwrap_or(types).as_str().unwrap_or("string")
}

/// The names of an enum's variants.
fn choices(schema: &Value) -> Vec<&str> {
    let schema = required(schema);
    let list = |key: &str| schema[key].as_array().into_iter().flatten();
    let plain = list("enum").chain([&schema["const"]]).filter_map(Value::as_str);
    plain.chain(list("oneOf").flat_map(choices)).collect()
}

fn parse(text: &str, schema: &Value) -> Value {
    let json = match type_of(schema) {
        "string" => None,
        "boolean" => serde_json::from_str(&text.to_lowercase()).ok(),
        "number" => text.parse::<f64>().ok().map(Value::from).filter(Value::is_number),
        _ => serde_json::from_str(text).ok(),
    };
    // What does not parse stays text, for the struct's own error to name.
    json.unwrap_or_else(|| text.into())
}

impl Field {
    fn map_values(&self) -> Option<&Value> {
        required(&self.schema).get("additionalProperties").filter(|values| values.is_object())
    }

    fn help(&self) -> String {
        let mut help = self.schema["description"].as_str().unwrap_or("").replace('\n', " ");
        if let names @ [_, ..] = &choices(&self.schema)[..] {
            help += &format!(" [one of: {}]", names.join(", "));
        }
        match &self.schema["default"] {
            Value::String(text) if !text.is_empty() => help + &format!(" [default: {text}]"),
            // Widened, 0.9995 would show as 0.9994999766349792.
            Value::Number(number) if self.schema["format"] == "float" => {
                help + &format!(" [default: {:?}]", number.as_f64().unwrap_or_default() as f32)
            }
            value @ (Value::Number(_) | Value::Bool(true)) => help + &format!(" [default: {value}]"),
            Value::Array(values) if !values.is_empty() => {
                let values: Vec<_> = values.iter().map(|value| value.to_string().replace('"', "")).collect();
                help + &format!(" [default: {}]", values.join(","))
            }
            _ => help,
        }
    }

    fn arg(&self) -> Arg {
        let long = self.schema["x-flag"].as_str().unwrap_or(&self.name).replace('_', "-");
        let alias = (long != self.name).then(|| self.name.clone());
        let arg =
            Arg::new(&self.name).long(long).aliases(alias).help(self.help()).allow_negative_numbers(true);
        match type_of(&self.schema) {
            "boolean" => {
                arg.num_args(0..=1).require_equals(true).default_missing_value("true").value_name("BOOL")
            }
            "array" if self.schema["x-list"] == "spaces" => {
                arg.action(ArgAction::Append).num_args(1..).value_name("VALUE")
            }
            "array" if self.schema["x-list"] == "repeated" => {
                arg.action(ArgAction::Append).value_name("VALUE")
            }
            "array" => {
                // To clap, `-6,6` is not a negative number.
                let numbers = type_of(&required(&self.schema)["items"]) == "number";
                arg.action(ArgAction::Append)
                    .value_delimiter(',')
                    .allow_hyphen_values(numbers)
                    .value_name("A,B")
            }
            "object" if self.map_values().is_some() => arg.action(ArgAction::Append).value_name("NAME=VALUE"),
            "object" => arg.value_name("JSON"),
            "integer" => arg.value_name("N"),
            "number" => arg.value_name("X"),
            _ => arg.value_name("VALUE"),
        }
    }

    fn value(&self, texts: &[&String]) -> Result<Value, String> {
        if type_of(&self.schema) == "array" {
            return Ok(texts.iter().map(|text| parse(text, &required(&self.schema)["items"])).collect());
        }
        let Some(values) = self.map_values() else { return Ok(parse(texts[0], &self.schema)) };
        let entries = texts.iter().map(|text| match text.split_once('=') {
            Some((name, value)) => Ok((name, parse(value, values))),
            None => Err(format!("{}: expected NAME=VALUE", option(&self.name).set(text))),
        });
        entries.collect()
    }
}

impl<T: JsonSchema + DeserializeOwned> clap::FromArgMatches for Flags<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let usage = |message: String| clap::Error::raw(ErrorKind::InvalidValue, message);
        let mut given = Map::new();
        for field in fields::<T>() {
            if let Some(texts) = matches.get_many::<String>(&field.name) {
                let value = field.value(&texts.collect::<Vec<_>>()).map_err(usage)?;
                given.insert(field.name, value);
            }
        }
        voxmill::base::options::from_map(given).map(Self).map_err(|error| usage(error.to_string()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

/// As [`Flags`], but `None` if not one of them was given.
pub struct OptionalFlags<T>(pub Option<T>);

impl<T: JsonSchema + DeserializeOwned> clap::FromArgMatches for OptionalFlags<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let is_given = fields::<T>().iter().any(|field| matches.contains_id(&field.name));
        Flags::from_arg_matches(matches).map(|Flags(options)| Self(is_given.then_some(options)))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl<T: JsonSchema + DeserializeOwned> clap::Args for OptionalFlags<T> {
    fn augment_args(command: Command) -> Command {
        Flags::<T>::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<T: JsonSchema + DeserializeOwned> clap::Args for Flags<T> {
    fn augment_args(command: Command) -> Command {
        command.args(fields::<T>().iter().map(Field::arg))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
