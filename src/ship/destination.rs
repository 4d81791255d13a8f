//! What a URL names. No error repeats the URL, which may hold a password.

use std::fmt;
use std::path::PathBuf;

use reqwest::Url;

use super::directory::check_place;
use super::headers::Headers;
use super::protocol::{Elasticsearch, Loki, Otlp, Protocol};
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;

pub const URLS: &str = "\
The end of a URL says what is there:
  https://HOST:3100/loki/api/v1/push     Loki
  https://HOST:9200/INDEX/_bulk          Elasticsearch or OpenSearch
  https://HOST:4318/v1/logs              An OTLP/HTTP collector
  file:///DIRECTORY                      A directory of JSON lines
So does loki+, elasticsearch+ or otlp+ before it, with which the path may be left out.";

const FORMS: &str = "give file:///DIRECTORY, or an http or https URL that ends in \
    /loki/api/v1/push, /INDEX/_bulk or /v1/logs, or begins with loki+, elasticsearch+ or otlp+";

const PROTOCOLS: [(&str, &str); 3] =
    [("loki", "/loki/api/v1/push"), ("elasticsearch", "/_bulk"), ("otlp", "/v1/logs")];

pub struct Destination {
    pub(super) place: Place,
}

pub(super) enum Place {
    Directory(PathBuf),
    Collector { protocol: Box<dyn Protocol>, url: Url, headers: Headers },
}

fn bad_url(cause: impl fmt::Display) -> Error {
    Error::new(Reason::BadUsage, format!("the URL {cause}")).hint(FORMS)
}

impl Destination {
    /// `headers` is the text of a file with one on each line.
    pub fn parse(url: &str, headers: Option<&[u8]>) -> Result<Self> {
        let (scheme, rest) = url.split_once("://").ok_or_else(|| bad_url("has no scheme"))?;
        let place = match &*scheme.to_lowercase() {
            "file" if headers.is_some() => {
                return Err(Error::new(Reason::BadUsage, "a directory takes no headers")
                    .hint("leave them out"));
            }
            "file" => Place::Directory(directory(rest)?),
            scheme => {
                let (named, scheme) = scheme.split_once('+').unwrap_or(("", scheme));
                let (protocol, url) = collector(named, &format!("{scheme}://{rest}"))?;
                let headers = headers.map(Headers::parse).transpose()?.unwrap_or_default();
                Place::Collector { protocol, url, headers }
            }
        };
        Ok(Self { place })
    }

    /// Destinations that differ in this have cursors of their own. A new password changes nothing.
    pub(super) fn identity(&self) -> Vec<u8> {
        match &self.place {
            Place::Directory(dir) => RawPath::from(dir).0,
            Place::Collector { url, headers, .. } => {
                [url.as_str().as_bytes(), b"\n", headers.tenant()].concat()
            }
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::Directory(dir) => write!(f, "file://{}", RawPath::from(dir).encoded()),
            Place::Collector { url, .. } => url.fmt(f),
        }
    }
}

fn directory(encoded: &str) -> Result<PathBuf> {
    if !encoded.starts_with('/') {
        return Err(bad_url("names a directory that is not absolute"));
    }
    let dir = PathBuf::from_iter(RawPath::decode(encoded).as_path().components());
    check_place(&dir).map(|()| dir)
}

fn collector(named: &str, url: &str) -> Result<(Box<dyn Protocol>, Url)> {
    let mut url = Url::parse(url).map_err(|error| bad_url(format!("is malformed: {error}")))?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
        let cause = "the URL has a user, a password or a query, which every process could read";
        return Err(Error::new(Reason::BadUsage, cause)
            .hint("put an Authorization header in a file; see `wardfs ship --help`"));
    }
    let path = url.path().trim_end_matches('/').to_owned();
    let found = PROTOCOLS.into_iter().find(|(name, end)| match named {
        "" => path.ends_with(end),
        named => named == *name,
    });
    let (name, end) = found
        .filter(|_| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| bad_url("names no kind of destination that wardfs knows"))?;
    // OTLP alone lets a collector choose its path.
    let is_whole = path.ends_with(end) || (name == "otlp" && !path.is_empty());
    url.set_path(&[&*path, if is_whole { "" } else { end }].concat());
    let protocol: Box<dyn Protocol> = match name {
        "loki" => Box::new(Loki),
        "otlp" => Box::new(Otlp),
        _ => Box::new(Elasticsearch { has_index: url.path() != end }),
    };
    Ok((protocol, url))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_completed_for_its_protocol() {
        for (given, whole) in [
            ("loki+http://h:3100", "http://h:3100/loki/api/v1/push"),
            ("LOKI+https://h/proxy/", "https://h/proxy/loki/api/v1/push"),
            ("https://h/loki/api/v1/push/#a", "https://h/loki/api/v1/push#a"),
            ("elasticsearch+https://h/audit", "https://h/audit/_bulk"),
            ("otlp+http://h", "http://h/v1/logs"),
            ("otlp+http://h/own", "http://h/own"),
            ("file:///no/such%20dir//", "file:///no/such dir"),
        ] {
            assert_eq!(Destination::parse(given, None).unwrap().to_string(), whole);
        }
    }

    #[test]
    fn a_bad_url_is_refused_and_not_repeated() {
        for url in [
            "hunter2",
            "https://hunter2",
            "splunk+https://hunter2",
            "loki+ftp://hunter2",
            "file://hunter2",
            "https://me:hunter2@h/v1/logs",
            "https://me:hunter2/@h/v1/logs",
            "https://h/v1/logs?token=hunter2",
        ] {
            let error = Destination::parse(url, None).err().unwrap();
            assert_eq!(error.reason(), Reason::BadUsage);
            assert!(!error.to_string().contains("hunter2"), "{error}");
        }
    }
}
