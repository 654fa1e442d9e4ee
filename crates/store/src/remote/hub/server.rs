//! Requests to the Hub. Redirects are followed here, so that the token goes to the Hub alone.

use std::io;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, HeaderMap, LOCATION};
use http::{Method, StatusCode};
use http_body_util::{BodyExt, Limited};
use object_store::client::{
    HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody, HttpResponse,
};
use url::Url;
use voxmill_base::{Error, Result};

use super::pacing::Paced;
use super::refusal::{not_a_hub, offline, refusal};
use super::settings::HubSettings;
use crate::hub::is_plain_part;
use crate::remote::attempt;
use crate::remote::explain::failure;

const MAX_REDIRECTS: usize = 10;
/// The most that is read of an answer in one piece. The largest `tokenizer.json` has some tens of MiB.
const MAX_BODY_BYTES: usize = 512 << 20;

pub struct Server {
    pub settings: HubSettings,
    /// Held to ask for a commit, which many requests may need at once.
    pub resolving: tokio::sync::Mutex<()>,
    client: HttpClient,
}

/// The end of a chain of redirects.
pub struct Answer {
    pub response: HttpResponse,
    /// Where the chain led. A signed link is a secret.
    pub url: Url,
    /// The headers of the Hub's own last answer, which may have been a redirect to another host.
    from_hub: HeaderMap,
}

impl Answer {
    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub fn hub_header(&self, name: &str) -> Option<&str> {
        self.from_hub.get(name)?.to_str().ok()
    }

    pub fn error_code(&self) -> &str {
        self.hub_header("x-error-code").unwrap_or_default()
    }

    /// The hash that names the file's blob.
    pub fn etag(&self) -> Option<&str> {
        let etag = self.hub_header("x-linked-etag").or_else(|| self.hub_header("etag"))?;
        Some(etag.trim_start_matches("W/").trim_matches('"')).filter(|etag| is_plain_part(etag))
    }

    pub fn size(&self) -> Option<u64> {
        let own = || {
            self.response
                .headers()
                .get(CONTENT_LENGTH)
                .filter(|_| self.status() == StatusCode::OK)?
                .to_str()
                .ok()
        };
        self.hub_header("x-linked-size").or_else(own)?.parse().ok()
    }

    pub async fn bytes(self) -> Result<Bytes, HttpError> {
        match Limited::new(self.response.into_body(), MAX_BODY_BYTES).collect().await {
            Ok(body) => Ok(body.to_bytes()),
            Err(error) => Err(HttpError::new(HttpErrorKind::Interrupted, io::Error::other(error))),
        }
    }
}

/// Whether asking again may bring another answer.
pub fn may_pass(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500..)
}

/// Ends the current request with `error`.
pub fn give_up(error: Error) -> HttpError {
    attempt::refuse(error);
    HttpError::new(HttpErrorKind::Unknown, io::Error::other("the request was refused"))
}

pub fn store_error(error: HttpError) -> object_store::Error {
    object_store::Error::Generic { store: "HTTP", source: error.into() }
}

impl Server {
    pub fn new(settings: HubSettings) -> Result<Self> {
        // With HTTP/2, all ranges would share one connection.
        let client = reqwest::Client::builder()
            .user_agent(concat!("voxmill/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .http1_only()
            .build()
            .map_err(failure)?;
        let paced = HttpClient::new(Paced::new(HttpClient::new(client)));
        Ok(Self { settings, resolving: tokio::sync::Mutex::new(()), client: attempt::watched(paced) })
    }

    /// The URL on the Hub with these parts, each escaped.
    pub fn url<'a>(&self, parts: impl IntoIterator<Item = &'a str>) -> Url {
        let mut url = self.settings.endpoint.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(parts);
        }
        url
    }

    pub fn is_own(&self, url: &Url) -> bool {
        url.origin() == self.settings.endpoint.origin()
    }

    /// The error of an answer about a dataset. The attempt has seen its status, if that may pass.
    pub fn failed(&self, answer: &Answer) -> HttpError {
        match answer.status() {
            status if may_pass(status) => {
                HttpError::new(HttpErrorKind::Request, io::Error::other(status.to_string()))
            }
            status => give_up(refusal(&self.settings, "dataset", status, answer.error_code())),
        }
    }

    /// Follows all redirects.
    pub async fn send(&self, method: Method, url: Url, headers: &HeaderMap) -> Result<Answer, HttpError> {
        self.follow(method, url, headers, |_| true).await
    }

    /// Asks where a file is, and does not go there. A link that was asked for with a range would be
    /// signed for that range alone.
    pub async fn locate(&self, url: Url) -> Result<Answer, HttpError> {
        self.follow(Method::HEAD, url, &HeaderMap::new(), |next| self.is_own(next)).await
    }

    async fn follow(
        &self,
        method: Method,
        mut url: Url,
        headers: &HeaderMap,
        goes_to: impl Fn(&Url) -> bool,
    ) -> Result<Answer, HttpError> {
        if self.settings.is_offline {
            return Err(give_up(offline()));
        }
        let mut from_hub = HeaderMap::new();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = HttpRequest::new(HttpRequestBody::empty());
            *request.method_mut() = method.clone();
            *request.uri_mut() = url.as_str().parse().map_err(|_| give_up(not_a_hub()))?;
            *request.headers_mut() = headers.clone();
            if let Some(token) = self.settings.authorization.as_ref().filter(|_| self.is_own(&url)) {
                request.headers_mut().insert(AUTHORIZATION, token.clone());
            }
            let response = self.client.execute(request).await?;
            if self.is_own(&url) {
                from_hub = response.headers().clone();
            }
            let target = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            let Some(target) = target else { return Ok(Answer { response, url, from_hub }) };
            url = url.join(&String::from_utf8_lossy(target.as_bytes())).map_err(|_| give_up(not_a_hub()))?;
            if !goes_to(&url) {
                return Ok(Answer { response, url, from_hub });
            }
        }
        Err(give_up(not_a_hub()))
    }
}
