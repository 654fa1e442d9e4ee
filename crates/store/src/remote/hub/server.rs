//! Requests to the Hub. Redirects are followed here, so that the token goes to the Hub alone.

use std::io;

use http::header::{AUTHORIZATION, HeaderMap, LOCATION};
use http::{Method, StatusCode};
use object_store::client::{
    HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody, HttpResponse,
};
use url::Url;
use voxmill_base::Result;

use super::settings::HubSettings;
use crate::remote::attempt;
use crate::remote::explain::failure;

const MAX_REDIRECTS: usize = 10;

pub struct Server {
    pub settings: HubSettings,
    client: HttpClient,
}

/// The end of a chain of redirects.
pub struct Answer {
    pub response: HttpResponse,
    /// The headers of the Hub's own last answer, which may have been a redirect to another host.
    pub from_hub: HeaderMap,
}

impl Answer {
    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub fn hub_header(&self, name: &str) -> Option<&str> {
        self.from_hub.get(name)?.to_str().ok()
    }
}

/// The error of an answer that the Hub would not give. Asking again will not help.
pub fn unexpected(message: &'static str) -> HttpError {
    HttpError::new(HttpErrorKind::Decode, io::Error::other(message))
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
        Ok(Self { settings, client: attempt::watched(HttpClient::new(client)) })
    }

    /// The URL on the Hub with these parts, each escaped.
    pub fn url<'a>(&self, parts: impl IntoIterator<Item = &'a str>) -> Url {
        let mut url = self.settings.endpoint.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(parts);
        }
        url
    }

    pub async fn send(&self, method: Method, mut url: Url, headers: HeaderMap) -> Result<Answer, HttpError> {
        let mut from_hub = HeaderMap::new();
        for _ in 0..=MAX_REDIRECTS {
            let is_hub = url.origin() == self.settings.endpoint.origin();
            let mut request = HttpRequest::new(HttpRequestBody::empty());
            *request.method_mut() = method.clone();
            *request.uri_mut() = url.as_str().parse().map_err(|_| unexpected("a link is not valid"))?;
            *request.headers_mut() = headers.clone();
            if let Some(token) = self.settings.authorization.as_ref().filter(|_| is_hub) {
                request.headers_mut().insert(AUTHORIZATION, token.clone());
            }
            let response = self.client.execute(request).await?;
            if is_hub {
                from_hub = response.headers().clone();
            }
            let target = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            let Some(target) = target else { return Ok(Answer { response, from_hub }) };
            let target = url.join(&String::from_utf8_lossy(target.as_bytes())).ok();
            url = target.ok_or_else(|| unexpected("a link is not valid"))?;
        }
        Err(unexpected("there were too many redirects"))
    }
}
