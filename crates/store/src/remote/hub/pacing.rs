//! Sends the Hub no request once it has said that none remains in its window of five minutes.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Instant;

use async_trait::async_trait;
use bytes::Bytes;
use http::StatusCode;
use http::header::RETRY_AFTER;
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse, HttpService};

use crate::remote::attempt::until_rate_limit_ends;
use crate::remote::lock;

/// Answers 429 itself meanwhile, so that the wait is announced and limited like any other.
#[derive(Debug)]
pub struct Paced {
    client: HttpClient,
    /// By host and by whether the request is for a file, since those are counted apart.
    not_before: Mutex<HashMap<(String, bool), Instant>>,
}

impl Paced {
    pub fn new(client: HttpClient) -> Self {
        Self { client, not_before: Mutex::default() }
    }
}

#[async_trait]
impl HttpService for Paced {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let host = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        let quota = (host, request.uri().path().contains("/resolve"));
        let not_before = lock(&self.not_before).get(&quota).copied();
        if let Some(left) = not_before.and_then(|time| time.checked_duration_since(Instant::now())) {
            let mut response = HttpResponse::new(Bytes::new().into());
            *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
            response.headers_mut().insert(RETRY_AFTER, (left.as_secs() + 1).into());
            return Ok(response);
        }
        let response = self.client.execute(request).await?;
        if let Some(pause) = until_rate_limit_ends(response.headers()) {
            lock(&self.not_before).insert(quota, Instant::now() + pause);
        }
        Ok(response)
    }
}
