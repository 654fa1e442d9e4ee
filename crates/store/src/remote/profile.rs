//! A profile in `~/.aws/config` and `~/.aws/credentials`, which the `object_store` crate does not read.
//!
//! No message here quotes either file or a program's output, since all of them hold secrets.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};
use std::{env, fs, thread};

use chrono::DateTime;
use object_store::aws::AwsCredential;
use serde_json::Value;
use voxmill_base::{Error, Result, ResultExt};

use crate::files::if_present;

/// How long a `credential_process` may take.
const PROCESS_LIMIT: Duration = Duration::from_secs(60);

/// A section's settings. One that is indented under `s3 =` is named `s3.NAME`.
type Section = BTreeMap<String, String>;

#[derive(Default, PartialEq)]
pub struct Profile {
    name: String,
    /// Whether the user named it, and neither file has it.
    is_missing: bool,
    values: Section,
}

pub struct Keys {
    pub credential: AwsCredential,
    pub expiry: Option<SystemTime>,
}

impl Profile {
    /// The profile that the `AWS_*` variables choose.
    pub fn read(variables: &BTreeMap<String, String>) -> Result<Self> {
        let file = |variable: &str, name: &str| {
            let usual = || Some(env::home_dir()?.join(".aws").join(name));
            let Some(path) = variables.get(variable).map(PathBuf::from).or_else(usual) else {
                return Ok(String::new());
            };
            // As for the AWS tools, a file that cannot be reached is not there.
            let bytes = if path.is_file() { if_present(fs::read(&path).in_file(&path))? } else { None };
            Ok::<_, Error>(String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned())
        };
        let config = file("AWS_CONFIG_FILE", "config")?;
        let credentials = file("AWS_SHARED_CREDENTIALS_FILE", "credentials")?;
        let named = variables.get("AWS_PROFILE").or(variables.get("AWS_DEFAULT_PROFILE"));
        let name = named.map_or("default", String::as_str);
        let configured = section(&config, &format!("profile {name}"))
            .or_else(|| section(&config, "default").filter(|_| name == "default"));
        let stored = section(&credentials, name);
        let is_missing = named.is_some() && configured.is_none() && stored.is_none();
        let mut values = configured.unwrap_or_default();
        // The order of the AWS tools: keys in `credentials`, then a program, then keys in `config`.
        if values.contains_key("credential_process") || stored.as_ref().is_some_and(has_keys) {
            values.retain(|key, _| !key.starts_with("aws_"));
        }
        values.extend(stored.unwrap_or_default());
        let services = values.get("services").and_then(|name| section(&config, &format!("services {name}")));
        values.extend(services.unwrap_or_default());
        Ok(Self { name: name.to_owned(), is_missing, values })
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    pub fn endpoint(&self) -> Option<&str> {
        self.get("s3.endpoint_url").or(self.get("endpoint_url"))
    }

    /// Its keys, or those that its program gives; `None` if it leaves them to the machine's role.
    pub fn keys(&self) -> Result<Option<Keys>> {
        if self.is_missing {
            return Err(self
                .error("is in neither ~/.aws/config nor ~/.aws/credentials")
                .with_remedy("check AWS_PROFILE"));
        }
        if self.get("web_identity_token_file").is_some() {
            return Ok(None);
        }
        if let Some(key) = ["role_arn", "sso_session", "sso_start_url", "login_session"]
            .iter()
            .find(|key| self.get(key).is_some())
        {
            return Err(self.error(&format!("has {key}, which only the AWS tools can use")).with_remedy(
                format!(
                    "use a profile with `credential_process = aws configure export-credentials --profile {}`",
                    self.name
                ),
            ));
        }
        match (self.get("aws_access_key_id"), self.get("aws_secret_access_key")) {
            (Some(id), Some(secret)) => {
                let credential = credential(id, secret, self.get("aws_session_token"));
                Ok(Some(Keys { credential, expiry: None }))
            }
            (None, None) => self.get("credential_process").map(|line| self.run(line)).transpose(),
            _ => Err(self
                .error("has only one of aws_access_key_id and aws_secret_access_key")
                .with_remedy("give both")),
        }
    }

    fn error(&self, problem: &str) -> Error {
        Error::usage(format!("the AWS profile {:?} {problem}", self.name))
    }

    fn run(&self, line: &str) -> Result<Keys> {
        let failed = |problem: &str| {
            self.error(&format!("has a credential_process that {problem}"))
                .with_remedy("run it in a shell to see why")
        };
        let words = shlex::split(line).unwrap_or_default();
        let (program, arguments) = words.split_first().ok_or_else(|| failed("is not a command"))?;
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().map_err(|error| failed(&format!("did not start: {error}")))?;
        let began = Instant::now();
        // Keys are far smaller than a pipe's buffer, so they can be read once it has exited.
        let status = loop {
            match child.try_wait()? {
                Some(status) => break status,
                None if began.elapsed() < PROCESS_LIMIT => thread::sleep(Duration::from_millis(5)),
                None => {
                    child.kill().and_then(|()| child.wait())?;
                    return Err(failed(&format!("did not finish in {} s", PROCESS_LIMIT.as_secs())));
                }
            }
        };
        if !status.success() {
            return Err(failed(&format!("failed ({status})")));
        }
        // One value is read, and not the whole pipe, which a helper of the program may keep open.
        let output = child
            .stdout
            .take()
            .and_then(|pipe| serde_json::Deserializer::from_reader(pipe).into_iter().next()?.ok());
        output.as_ref().and_then(keys_of).ok_or_else(|| failed("did not print keys as JSON of version 1"))
    }
}

fn has_keys(section: &Section) -> bool {
    section.contains_key("aws_access_key_id")
}

fn credential(id: &str, secret: &str, token: Option<&str>) -> AwsCredential {
    AwsCredential { key_id: id.to_owned(), secret_key: secret.to_owned(), token: token.map(str::to_owned) }
}

/// What a `credential_process` printed.
fn keys_of(output: &Value) -> Option<Keys> {
    let text = |name: &str| output[name].as_str().filter(|text| !text.is_empty());
    let expiry = text("Expiration").map(DateTime::parse_from_rfc3339).transpose().ok()?.map(SystemTime::from);
    let credential = credential(text("AccessKeyId")?, text("SecretAccessKey")?, text("SessionToken"));
    (output["Version"] == 1).then_some(Keys { credential, expiry })
}

/// The settings under `[wanted]`, if the file has that section.
fn section(file: &str, wanted: &str) -> Option<Section> {
    let (mut found, mut is_inside) = (None, false);
    // A setting with no value, and its indentation: deeper lines belong to it.
    let mut parent: Option<(String, usize)> = None;
    for line in file.trim_start_matches('\u{feff}').lines() {
        let indentation = line.len() - line.trim_start().len();
        let line = line.trim();
        if let Some((header, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            is_inside = header.replace('"', "").split_whitespace().eq(wanted.split_whitespace());
            parent = None;
            if is_inside {
                found.get_or_insert_with(Section::new);
            }
        } else if is_inside
            && !line.starts_with(['#', ';'])
            && let Some((key, value)) = line.split_once('=')
        {
            let (key, value) = (key.trim().to_lowercase(), value.trim().to_owned());
            parent = parent.filter(|(_, outer)| indentation > *outer);
            match &parent {
                Some((name, _)) => drop(found.as_mut()?.insert(format!("{name}.{key}"), value)),
                None if value.is_empty() => parent = Some((key, indentation)),
                None => drop(found.as_mut()?.insert(key, value)),
            }
        }
    }
    found
}
