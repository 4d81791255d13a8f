//! A bucket's prefix or a directory, through calls that block. Its runtime ends with it.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Setting};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientOptions, ListResult, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use tokio::runtime::Runtime;

use super::{first_cause, install_tls};
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::transfer::require;

const FORMS: &str = "give s3://BUCKET/PREFIX, file:///DIRECTORY or a directory's path";
const SILENCE: Duration = Duration::from_secs(30);
const SLOWEST_REQUEST: Duration = Duration::from_secs(300);

pub struct Storage {
    store: Box<dyn ObjectStore>,
    runtime: Runtime,
    is_s3: bool,
}

fn bad_url(cause: impl Into<String>) -> Error {
    Error::new(Reason::BadUsage, cause).hint(FORMS)
}

impl Storage {
    /// Makes no request. `creates` makes a directory that is missing.
    pub fn open(url: &str, creates: bool) -> Result<Self> {
        let scheme = url.split_once("://").map(|(scheme, rest)| (scheme.to_lowercase(), rest));
        let (store, is_s3) = match scheme.as_ref().map(|(scheme, rest)| (&**scheme, *rest)) {
            Some(("s3", rest)) => (s3(rest)?, true),
            Some(("file", rest)) if rest.starts_with('/') => {
                (directory(RawPath::decode(rest).as_path().into(), creates)?, false)
            }
            // `s3:/bucket` and `host:dir` must not end up on this machine.
            None if !url.is_empty() && !url.split('/').take(1).any(|first| first.contains(':')) => {
                (directory(url.into(), creates)?, false)
            }
            _ => return Err(bad_url("it names no kind of remote that wardfs knows")),
        };
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        Ok(Self { store, runtime, is_s3 })
    }

    /// None if there is no such object.
    pub fn get(&self, name: &str, limit: usize) -> Result<Option<Vec<u8>>> {
        self.runtime.block_on(async {
            let found = match self.store.get(&name.into()).await {
                Err(object_store::Error::NotFound { .. }) => return Ok(None),
                found => found.map_err(|error| self.explain(error))?,
            };
            require(found.meta.size <= limit as u64, "one of its objects is too large")?;
            Ok(Some(found.bytes().await.map_err(|error| self.explain(error))?.into()))
        })
    }

    pub fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let put = self.runtime.block_on(self.store.put(&name.into(), bytes.into()));
        put.map(drop).map_err(|error| self.explain(error))
    }

    /// A conditional write. False if the name was taken.
    pub fn create(&self, name: &str, bytes: Vec<u8>) -> Result<bool> {
        let (name, how) = (name.into(), PutMode::Create.into());
        match self.runtime.block_on(self.store.put_opts(&name, bytes.into(), how)) {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(self.explain(error)),
        }
    }

    /// The last names of the objects directly under a prefix.
    pub fn objects(&self, prefix: &str) -> Result<Vec<String>> {
        Ok(last_names(self.list(prefix)?.objects.into_iter().map(|object| object.location)))
    }

    pub fn directories(&self, prefix: &str) -> Result<Vec<String>> {
        Ok(last_names(self.list(prefix)?.common_prefixes.into_iter()))
    }

    fn list(&self, prefix: &str) -> Result<ListResult> {
        let listed = self.runtime.block_on(self.store.list_with_delimiter(Some(&prefix.into())));
        listed.map_err(|error| self.explain(error))
    }

    fn explain(&self, error: object_store::Error) -> Error {
        use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
        let text = first_cause(&error);
        // Of S3's XML, only the code says something.
        let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<'));
        let text = code.map_or(&*text, |(code, _)| code);
        let hint = match error {
            _ if !self.is_s3 => "check the directory's permissions and its disk, then try again",
            PermissionDenied { .. } | Unauthenticated { .. } => {
                "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and what they may do in the bucket"
            }
            NotFound { .. } => "create the bucket, or check its name",
            _ => "check AWS_ENDPOINT_URL, AWS_REGION and the network; trying again loses nothing",
        };
        let text = String::from_iter(text.chars().take(300));
        Error::new(Reason::RemoteFailed, format!("a request failed: {text}")).hint(hint)
    }
}

fn last_names(paths: impl Iterator<Item = Path>) -> Vec<String> {
    paths.filter_map(|path| path.filename().map(str::to_owned)).collect()
}

fn directory(dir: PathBuf, creates: bool) -> Result<Box<dyn ObjectStore>> {
    if creates && !dir.exists() {
        let made = std::fs::create_dir_all(&dir);
        made.map_err(|error| bad_url(format!("the directory cannot be made: {error}")))?;
    }
    let opened = LocalFileSystem::new_with_prefix(&dir).ok().filter(|_| dir.is_dir());
    Ok(Box::new(opened.ok_or_else(|| bad_url("there is no such directory"))?.with_fsync(true)))
}

fn s3(rest: &str) -> Result<Box<dyn ObjectStore>> {
    let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    let is_bucket = bucket.starts_with(|c: char| c.is_ascii_alphanumeric())
        && bucket.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    let prefix = Path::parse(prefix).ok().filter(|_| is_bucket);
    let prefix = prefix.ok_or_else(|| bad_url("its bucket or its prefix is malformed"))?;
    let builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
    check_has_credentials(&builder)?;

    let endpoint =
        [Setting::S3Endpoint, Setting::Endpoint].iter().find_map(|it| builder.get_config_value(it));
    let is_plain = endpoint.as_ref().is_some_and(|url| url.starts_with("http://"));
    if endpoint.is_some_and(|url| {
        !reqwest::Url::parse(&url).is_ok_and(|url| url.scheme().starts_with("http"))
    }) {
        return Err(Error::new(Reason::BadUsage, "AWS_ENDPOINT_URL is not a URL")
            .hint("begin it with https:// or http://"));
    }
    let options = ClientOptions::new()
        .with_allow_http(is_plain)
        .with_no_system_certificates(is_plain)
        .with_connect_timeout(SILENCE / 3)
        .with_timeout(SLOWEST_REQUEST);
    let retry = RetryConfig { max_retries: 5, retry_timeout: SILENCE, ..RetryConfig::default() };
    install_tls();
    let store = builder.with_client_options(options).with_retry(retry).build();
    let store = store.map_err(|error| {
        Error::new(Reason::BadUsage, error.to_string()).hint("check the AWS_ variables")
    })?;
    Ok(Box::new(PrefixStore::new(store, prefix)))
}

/// Without any, the client would ask the instance's metadata service, which is slow to fail on
/// any other machine. So that takes asking for.
fn check_has_credentials(builder: &AmazonS3Builder) -> Result<()> {
    let has = |setting| builder.get_config_value(&setting).is_some_and(|value| !value.is_empty());
    if (has(Setting::AccessKeyId) && has(Setting::SecretAccessKey))
        || (has(Setting::WebIdentityTokenFile) && has(Setting::RoleArn))
        || has(Setting::ContainerCredentialsRelativeUri)
        || (has(Setting::ContainerCredentialsFullUri)
            && has(Setting::ContainerAuthorizationTokenFile))
        || env::var("AWS_EC2_METADATA_DISABLED").is_ok_and(|it| it.eq_ignore_ascii_case("false"))
    {
        return Ok(());
    }
    Err(Error::new(Reason::BadUsage, "there are no S3 credentials").hint(
        "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_EC2_METADATA_DISABLED=false for an instance's role",
    ))
}
