//! What every client of the network needs.

use std::error::Error;

/// Comes before the first client is built.
pub fn install_tls() {
    #[expect(deprecated, reason = "aws-lc is slow to build")]
    let provider = rustls::crypto::ring::default_provider();
    // It fails only if a provider is installed already.
    drop(provider.install_default());
}

/// The innermost error, which the others only wrap.
pub fn first_cause(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&it| it.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
