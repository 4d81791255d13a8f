//! `wardfs init` and `wardfs schema`

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use serde_json::json;

use crate::api::Environment;
use crate::cli::{Context, Exit};
use crate::config;
use crate::contract::dry_run::DryRun;
use crate::contract::proposal::propose;
use crate::error::{Context as _, Error, Reason, Result};
use crate::path::RawPath;

#[derive(clap::Args)]
#[command(
    after_help = "It proposes the toolchains that the project's manifests name, and hides the \
                  secret files that it finds. It never replaces a file."
)]
pub struct Args {
    /// The project's directory
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub fn run(args: Args, context: &mut Context) -> Result<Exit> {
    let dir = args.dir.canonicalize().ok().filter(|dir| dir.is_dir()).ok_or_else(|| {
        Error::new(Reason::BadUsage, format!("there is no directory {}", RawPath::from(&args.dir)))
            .hint("give a directory that exists")
    })?;
    let (env, store) = (&Environment::current(), context.home().ok());
    let text = propose(&dir, &DryRun { env, store: store.as_ref(), is_unconfined: false });
    let path = RawPath::from(&dir.join(config::FILE_NAME));
    let written = match File::create_new(path.as_path()) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            return Err(Error::new(Reason::BadUsage, format!("{path} exists already"))
                .hint("edit it, or move it away to start afresh"));
        }
        Err(error) => Err(error),
        // Half a configuration could load, and without its restrictions.
        Ok(mut file) => file.write_all(text.as_bytes()).inspect_err(|_| {
            let _ = fs::remove_file(path.as_path());
        }),
    };
    written.context(|| format!("cannot write {path}"))?;
    context.report(&json!({"path": path}), |out| {
        out.line(format_args!("Wrote {path}."))?;
        out.note("Edit it. The next `wardfs run` or `wardfs create` in that directory reads it.")
    })
}

pub fn schema(context: &mut Context) -> Result<Exit> {
    let schema = config::json_schema();
    context.report(&schema, |out| format!("{schema:#}").lines().try_for_each(|line| out.line(line)))
}
