//! A client for one store, made from the environment as it is now.

use std::collections::BTreeMap;
use std::env;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::http::HttpBuilder;
use object_store::multipart::MultipartStore;
use object_store::{ClientConfigKey, ObjectStore, RetryConfig, StaticCredentialProvider};
use voxmill_base::{Error, Result};

use super::attempt::Connector;
use super::explain::misconfigured;
use super::hub::{Files, HubSettings, Server};
use super::profile::Profile;

pub const OUTAGE_SECONDS: &str = "VOXMILL_OUTAGE_SECONDS";
const STALL_SECONDS: &str = "VOXMILL_STALL_SECONDS";
pub const DEFAULT_OUTAGE: Duration = Duration::from_secs(1800);
const DEFAULT_STALL: Duration = Duration::from_secs(30);
/// Keys are renewed this long before they expire, or halfway there if that is later.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Provider {
    S3,
    Google,
    Azure,
    Web,
    Hub,
}

impl Provider {
    pub fn of(scheme: &str) -> Result<Self> {
        match scheme {
            "s3" => Ok(Self::S3),
            "gs" => Ok(Self::Google),
            "az" => Ok(Self::Azure),
            "http" | "https" => Ok(Self::Web),
            "hf" => Ok(Self::Hub),
            _ => Err(Error::unsupported(format!("{scheme}:// is not a kind of store that voxmill reads"))
                .with_remedy("use s3://, gs://, az://, hf:// or https://")),
        }
    }

    /// What the names of its variables start with.
    fn prefix(self) -> Option<&'static str> {
        match self {
            Self::S3 => Some("AWS_"),
            Self::Google => Some("GOOGLE_"),
            Self::Azure => Some("AZURE_"),
            Self::Web | Self::Hub => None,
        }
    }
}

/// All that a connection is made from, so that a change can be seen.
#[derive(PartialEq)]
pub struct Settings {
    /// The provider's variables that are not empty.
    variables: BTreeMap<String, String>,
    profile: Profile,
    hub: Option<HubSettings>,
    pub outage: Duration,
    pub stall: Duration,
}

impl Settings {
    pub fn read(provider: Provider) -> Result<Self> {
        let mut variables = BTreeMap::new();
        if let Some(prefix) = provider.prefix() {
            let all = env::vars_os()
                .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
            variables.extend(all.filter(|(name, value)| name.starts_with(prefix) && !value.is_empty()));
        }
        let profile = if provider == Provider::S3 { Profile::read(&variables)? } else { Profile::default() };
        let outage = seconds(OUTAGE_SECONDS, 0)?.unwrap_or(DEFAULT_OUTAGE);
        let hub = (provider == Provider::Hub).then(HubSettings::read).transpose()?;
        Ok(Self {
            variables,
            profile,
            hub,
            outage,
            stall: seconds(STALL_SECONDS, 1)?.unwrap_or(DEFAULT_STALL),
        })
    }

    /// Whoever names an `http://` endpoint means it, as the providers' own tools assume.
    fn names_plain_endpoint(&self) -> bool {
        let mut values = self.variables.values().map(String::as_str).chain(self.profile.endpoint());
        values.any(|value| value.starts_with("http://"))
    }

    /// Whether the variables say how to sign requests, which a profile then does not.
    fn has_aws_credentials(&self) -> bool {
        let is_on = |value: &String| ["1", "true", "on", "yes", "y"].contains(&&*value.to_lowercase());
        let names = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_WEB_IDENTITY_TOKEN_FILE"];
        names.iter().any(|name| self.variables.contains_key(*name))
            || self.variables.get("AWS_SKIP_SIGNATURE").is_some_and(is_on)
    }
}

fn seconds(variable: &str, least: u32) -> Result<Option<Duration>> {
    let Some(text) = env::var_os(variable).filter(|text| !text.is_empty()) else { return Ok(None) };
    match text.to_string_lossy().parse::<u32>() {
        Ok(seconds) if seconds >= least => Ok(Some(Duration::from_secs(seconds.into()))),
        _ => Err(Error::usage(format!("{variable} is {text:?}"))
            .with_remedy(format!("give a whole number of seconds, at least {least}"))),
    }
}

pub struct Connection {
    pub objects: Arc<dyn ObjectStore>,
    /// `None` for a web server and the Hub.
    parts: Option<Arc<dyn MultipartStore>>,
    hub: Option<Arc<Server>>,
    pub settings: Settings,
    /// Whether the keys are from a file or a program, which can give new ones while we wait.
    pub has_profile_keys: bool,
    renew_at: Option<SystemTime>,
}

impl Connection {
    pub fn new(provider: Provider, url: &str, settings: Settings) -> Result<Self> {
        // Retries are ours, since each may need a new signature or new keys.
        let once = RetryConfig { max_retries: 0, ..RetryConfig::default() };
        let plain = settings.names_plain_endpoint();
        match provider {
            Provider::S3 => {
                let builder = AmazonS3Builder::from_env().with_url(url).with_retry(once);
                Self::to_s3(builder.with_http_connector(Connector).with_allow_http(plain), settings)
            }
            Provider::Google => {
                let builder = GoogleCloudStorageBuilder::from_env().with_url(url).with_retry(once);
                let allow_http = GoogleConfigKey::Client(ClientConfigKey::AllowHttp);
                let builder =
                    builder.with_http_connector(Connector).with_config(allow_http, plain.to_string());
                Self::to_bucket(builder.build(), "the GOOGLE_* variables", settings)
            }
            Provider::Azure => {
                let builder = MicrosoftAzureBuilder::from_env().with_url(url).with_retry(once);
                let builder = builder.with_http_connector(Connector).with_allow_http(plain);
                Self::to_bucket(builder.build(), "the AZURE_* variables", settings)
            }
            Provider::Web | Provider::Hub => {
                let hub = settings.hub.clone().map(Server::new).transpose()?.map(Arc::new);
                let builder = match &hub {
                    Some(server) => HttpBuilder::new().with_http_connector(Files::new(Arc::clone(server))),
                    None => HttpBuilder::new().with_http_connector(Connector),
                };
                let builder = builder.with_url(url).with_retry(once);
                let builder =
                    builder.with_config(ClientConfigKey::AllowHttp, url.starts_with("http:").to_string());
                let objects = Arc::new(builder.build().map_err(|error| misconfigured(&error, "the URL"))?);
                Ok(Self { objects, parts: None, hub, settings, has_profile_keys: false, renew_at: None })
            }
        }
    }

    fn to_bucket(
        built: object_store::Result<impl ObjectStore + MultipartStore>,
        made_from: &str,
        settings: Settings,
    ) -> Result<Self> {
        let store = Arc::new(built.map_err(|error| misconfigured(&error, made_from))?);
        Ok(Self {
            objects: store.clone(),
            parts: Some(store),
            hub: None,
            settings,
            has_profile_keys: false,
            renew_at: None,
        })
    }

    /// The profile gives what the variables leave open.
    fn to_s3(mut builder: AmazonS3Builder, settings: Settings) -> Result<Self> {
        let profile = &settings.profile;
        let mut defaults = vec![
            (AmazonS3ConfigKey::Region, profile.get("region")),
            (AmazonS3ConfigKey::Endpoint, profile.endpoint()),
        ];
        let mut keys = None;
        if !settings.has_aws_credentials() {
            keys = profile.keys()?;
            defaults.push((AmazonS3ConfigKey::RoleArn, profile.get("role_arn")));
            defaults.push((AmazonS3ConfigKey::WebIdentityTokenFile, profile.get("web_identity_token_file")));
        }
        for (key, value) in defaults {
            if let (None, Some(value)) = (builder.get_config_value(&key), value) {
                builder = builder.with_config(key, value);
            }
        }
        let (has_profile_keys, mut renew_at) = (keys.is_some(), None);
        if let Some(keys) = keys {
            builder = builder.with_credentials(Arc::new(StaticCredentialProvider::new(keys.credential)));
            renew_at = keys.expiry.map(|expiry| {
                let life = expiry.duration_since(SystemTime::now()).unwrap_or_default();
                expiry - RENEWAL_MARGIN.min(life / 2)
            });
        }
        let connection = Self::to_bucket(builder.build(), "the AWS_* variables and the profile", settings)?;
        Ok(Self { has_profile_keys, renew_at, ..connection })
    }

    pub fn expires_soon(&self) -> bool {
        self.renew_at.is_some_and(|time| time <= SystemTime::now())
    }

    pub fn hub(&self) -> object_store::Result<&Server> {
        self.hub
            .as_deref()
            .ok_or_else(|| object_store::Error::NotSupported { source: "this is not the Hub".into() })
    }

    pub fn parts(&self) -> object_store::Result<&dyn MultipartStore> {
        let source = || "a web server takes no uploads in parts".into();
        self.parts.as_deref().ok_or_else(|| object_store::Error::Generic { store: "HTTP", source: source() })
    }
}
