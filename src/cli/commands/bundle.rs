//! `wardfs bundle`, `wardfs unbundle` and `wardfs keygen`

use std::path::PathBuf;

use crate::cli::transfer::{ReceiveFlags, SendFlags, print_sent, report_received, with_progress};
use crate::cli::{Context, Exit};
use crate::error::Result;
use crate::path::RawPath;
use crate::remote::{self, Bundling, Key, parse_recipient};

#[derive(clap::Args)]
#[command(after_help = "\
Hidden files are left out unless the bundle is encrypted, or --with-secrets is given.

Examples:
  wardfs bundle task.bundle
  wardfs bundle task.bundle --key team.key
  wardfs bundle audit.bundle --record-only --recipient age1…")]
pub struct BundleArgs {
    /// The file to write
    file: PathBuf,

    #[command(flatten)]
    flags: SendFlags,

    /// Encrypt to this age public key; may be repeated
    #[arg(long = "recipient", value_name = "KEY")]
    recipients: Vec<String>,

    /// Only the events, for an auditor: no files and no snapshots
    #[arg(long, conflicts_with = "with_secrets")]
    record_only: bool,
}

pub fn bundle(args: BundleArgs, context: &mut Context) -> Result<Exit> {
    let BundleArgs { file, flags, recipients, record_only } = args;
    let mut recipients =
        recipients.iter().map(|it| parse_recipient(it)).collect::<Result<Vec<_>>>()?;
    recipients
        .extend(flags.key.read()?.map(|key| key.recipients()).transpose()?.into_iter().flatten());
    let (target, with_secrets, mut client) =
        (context.target(), flags.with_secrets, context.client()?);
    let how = Bundling { target, recipients, with_secrets, record_only };
    let sent = with_progress("Bundling", |bar| remote::bundle(&mut client, &file, how, bar))?;
    let verb = if record_only { "Bundled the record of" } else { "Bundled" };
    context.report(&sent, |out| print_sent(out, verb, &sent))
}

#[derive(clap::Args)]
#[command(after_help = "\
Everything is verified before anything changes. The sender's root, contract and sandbox paths are
never used.

Examples:
  wardfs unbundle task.bundle
  wardfs unbundle task.bundle --key team.key --root ~/project")]
pub struct UnbundleArgs {
    /// A file that `wardfs bundle` wrote
    file: PathBuf,

    #[command(flatten)]
    flags: ReceiveFlags,
}

pub fn unbundle(UnbundleArgs { file, flags }: UnbundleArgs, context: &mut Context) -> Result<Exit> {
    let (home, key, name) = (context.home()?, flags.key.read()?, context.workspace.as_deref());
    let received = with_progress("Importing", |bar| {
        remote::unbundle(&home, &file, key.as_ref(), name, |name| flags.own(name), bar)
    })?;
    report_received(context, &received)
}

#[derive(clap::Args)]
pub struct KeygenArgs {
    /// The file to create
    file: PathBuf,
}

pub fn keygen(KeygenArgs { file }: KeygenArgs, context: &mut Context) -> Result<Exit> {
    let (recipient, file) = (Key::generate(&file)?, RawPath::from(&file));
    context.report(&serde_json::json!({"file": file, "recipient": recipient}), |out| {
        out.line(&recipient)?;
        out.note(format_args!(
            "That is the public key. Keep {file} safe: nothing else can decrypt."
        ))
    })
}
