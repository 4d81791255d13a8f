//! Recognises the secret files that a view hides without being told to.

use std::sync::LazyLock;

use regex::bytes::{RegexSet, RegexSetBuilder};

use super::pattern::names;

/// How much of a file [`is_secret`] wants to see.
pub const SAMPLE_BYTES: usize = 64 * 1024;

/// What a file must hold to be a secret, given its name. Indexes [`EVIDENCE`].
#[derive(Clone, Copy)]
enum Needs {
    PrivateKey,
    Credential,
    Nothing,
}

/// Each ends in enough of a value to tell it from a placeholder such as `${TOKEN}` or `...`.
const EVIDENCE: [&str; 2] = [
    r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----(\s|\\[rn])*[\w+/]|PuTTY-User-Key-File-|AGE-SECRET-KEY-1",
    r#"(?im)^[ \t]*([^#;\s].*)?(_auth|"auth|token|password|secret|(api|access|secret)_?key|key-data)["']?[ \t]*[=:][ \t]*["']?[\w+/!@#^&*-]|://[^/\s:@]+:[^/\s@$]+@"#,
];

/// Other people's files, whose keys are test data that a package may need.
const FOREIGN_DIRS: &[&str] = &[".git", "node_modules", "site-packages"];

/// Words that mark a dotenv file as one to copy and fill in.
const SAMPLE_WORDS: &[&str] =
    &["example", "examples", "sample", "template", "tmpl", "tpl", "dist", "defaults", "schema"];

/// Code and prose about the environment, such as `.env.d.ts`.
const SOURCE_EXTENSIONS: &[&str] = &["ts", "md"];

const SSH_KEYS: &[&str] = &["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];

/// The last names of a path.
const KNOWN_FILES: &[(&str, Needs)] = &[
    (".netrc", Needs::Nothing),
    ("_netrc", Needs::Nothing),
    (".pgpass", Needs::Nothing),
    (".git-credentials", Needs::Nothing),
    (".htpasswd", Needs::Nothing),
    (".vault-token", Needs::Nothing),
    (".s3cfg", Needs::Nothing),
    (".dockercfg", Needs::Nothing),
    (".dev.vars", Needs::Nothing),
    (".aws/credentials", Needs::Nothing),
    (".cargo/credentials", Needs::Nothing),
    (".cargo/credentials.toml", Needs::Nothing),
    (".gem/credentials", Needs::Nothing),
    (".streamlit/secrets.toml", Needs::Nothing),
    ("config/master.key", Needs::Nothing),
    ("application_default_credentials.json", Needs::Nothing),
    ("credentials.tfrc.json", Needs::Nothing),
    (".npmrc", Needs::Credential),
    (".yarnrc.yml", Needs::Credential),
    (".pypirc", Needs::Credential),
    (".envrc", Needs::Credential),
    (".boto", Needs::Credential),
    (".my.cnf", Needs::Credential),
    (".docker/config.json", Needs::Credential),
    (".kube/config", Needs::Credential),
    ("kubeconfig", Needs::Credential),
];

/// Whether the name alone makes the file worth a look by [`is_secret`].
pub fn may_be_secret(path: &[u8]) -> bool {
    needs(path).is_some()
}

/// Whether a regular file is a secret, given up to [`SAMPLE_BYTES`] from its start.
pub fn is_secret(path: &[u8], first_bytes: &[u8]) -> bool {
    static SET: LazyLock<Option<RegexSet>> =
        LazyLock::new(|| RegexSetBuilder::new(EVIDENCE).unicode(false).build().ok());
    match needs(path) {
        None => false,
        Some(Needs::Nothing) => true,
        Some(needs) => SET.as_ref().is_none_or(|set| {
            let found = set.matches(first_bytes);
            found.matched(needs as usize) || found.matched(Needs::PrivateKey as usize)
        }),
    }
}

fn needs(path: &[u8]) -> Option<Needs> {
    let mut upwards = names(path).rev();
    let name = upwards.next()?;
    let known = KNOWN_FILES
        .iter()
        .find(|(known, _)| matches!(path.strip_suffix(known.as_bytes()), Some([] | [.., b'/'])));
    let needs = known.map(|&(_, needs)| needs).or_else(|| needs_by_name(name))?;
    (!upwards.any(|dir| is_among(dir, FOREIGN_DIRS))).then_some(needs)
}

fn needs_by_name(name: &[u8]) -> Option<Needs> {
    let words = || name.split(|byte| b".-_".contains(byte));
    let extension = name.rsplit(|&byte| byte == b'.').next()?;
    let has_extension = |among| extension.len() < name.len() && is_among(extension, among);
    let is_dotenv = name.split_at_checked(4).is_some_and(|(start, rest)| {
        is_among(start, &[".env"]) && matches!(rest, [] | [b'.' | b'-' | b'_' | b'~', ..])
    });
    if is_dotenv || has_extension(&["env"]) {
        let is_sample = words().any(|word| is_among(word, SAMPLE_WORDS));
        (!is_sample && !has_extension(SOURCE_EXTENSIONS)).then_some(Needs::Nothing)
    } else if is_among(name, SSH_KEYS) || has_extension(&["p12", "pfx", "ppk"]) {
        Some(Needs::Nothing)
    } else if has_extension(&["pem", "key", "p8", "asc"])
        || (SSH_KEYS.iter().any(|key| name.starts_with(key.as_bytes())) && !has_extension(&["pub"]))
    {
        Some(Needs::PrivateKey)
    } else if has_extension(&["json"]) {
        let mentions = |word: &str| name.windows(word.len()).any(|part| is_among(part, &[word]));
        if mentions("credentials") || mentions("secret") {
            Some(Needs::Credential)
        } else {
            ["account", "adminsdk", "key"].into_iter().any(mentions).then_some(Needs::PrivateKey)
        }
    } else {
        None
    }
}

fn is_among(word: &[u8], list: &[&str]) -> bool {
    list.iter().any(|listed| word.eq_ignore_ascii_case(listed.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Put together here so that secret scanners pass over this file.
    fn pem(kind: &str) -> String {
        format!("-----BEGIN {kind}-----\r\nMIIEvQ\r\n-----END {kind}-----\r\n")
    }

    fn secret(path: &str, text: &str) -> bool {
        is_secret(path.as_bytes(), text.as_bytes())
    }

    #[test]
    fn some_names_are_enough() {
        let names = ".env api/.env.local .env.production.local .env-prod .ENV .env~ prod.env \
            .ssh/id_rsa id_ed25519 .netrc a/.pgpass .git-credentials .aws/credentials client.P12";
        for path in names.split(' ') {
            assert!(may_be_secret(path.as_bytes()) && secret(path, ""), "{path}");
        }
    }

    #[test]
    fn samples_ordinary_files_and_packages_are_not_even_read() {
        let names = ".env.example .env.sample .env.local.template .env.dist example.env .env.d.ts \
            .environment env key src/env.rs id_rsa.pub credentials my.netrc package.json .env/bin/pip \
            .git/.env node_modules/a/.env venv/lib/site-packages/a/test.key";
        for path in names.split(' ') {
            assert!(!may_be_secret(path.as_bytes()), "{path}");
            assert!(!secret(path, &pem("PRIVATE KEY")), "{path}");
        }
    }

    #[test]
    fn key_files_must_hold_a_private_key() {
        for path in ["tls.pem", "a/tls.KEY", "id_rsa_work"] {
            for kind in ["PRIVATE KEY", "RSA PRIVATE KEY", "OPENSSH PRIVATE KEY"] {
                assert!(secret(path, &(pem("CERTIFICATE") + &pem(kind))), "{path} {kind}");
            }
            assert!(!secret(path, &(pem("CERTIFICATE") + &pem("PUBLIC KEY"))), "{path}");
        }
        let account = serde_json::json!({"private_key": pem("PRIVATE KEY")}).to_string();
        assert!(secret("service-account.json", &account) && secret("credentials.json", &account));
        assert!(!secret("accounts.json", r#"{"password": "Your password"}"#));
    }

    #[test]
    fn settings_files_must_hold_a_credential() {
        for (path, text, expected) in [
            (".npmrc", "//example.com/:_authToken=abc\n", true),
            (".npmrc", "\u{FEFF}_auth = \"YWJj\"\r\n", true),
            (".npmrc", "registry=https://me:abc@example.com/\n", true),
            (".npmrc", "//example.com/:_authToken=${NPM_TOKEN}\n", false),
            (".npmrc", "always-auth=true\nsave-exact=true\n; _authToken=abc\n", false),
            (".pypirc", "[main]\nusername = me\npassword = abc\n", true),
            (".pypirc", "[main]\npassword =\nusername = me\n", false),
            (".envrc", "export SEARCH_API_KEY=abc\n", true),
            (".envrc", "use flake\n", false),
            (".docker/config.json", r#"{"auths": {"example.com": {"auth": "YWJj"}}}"#, true),
            (".docker/config.json", r#"{"auths": {}}"#, false),
            ("client_secret_1.json", r#"{"web":{"client_secret":"abc"}}"#, true),
        ] {
            assert_eq!(secret(path, text), expected, "{path}: {text}");
        }
    }
}
