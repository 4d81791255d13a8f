# Installs what is missing on Debian or Ubuntu. The other scripts source it.

project=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$project/target}
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin:$CARGO_TARGET_DIR/tools/seaweedfs/bin

die() {
    echo "error: $*" >&2
    exit 1
}

has() {
    command -v "$1" > /dev/null
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif has sudo; then
        sudo "$@"
    else
        die "there is no sudo; as root, run: $*"
    fi
}

missing_packages=()

# need PACKAGE CHECK…: notes the package for `install_packages`, unless the check succeeds.
need() {
    "${@:2}" &> /dev/null || missing_packages+=("$1")
}

install_packages() {
    ((${#missing_packages[@]})) || return 0
    has apt-get || die "install this system's equivalent of: ${missing_packages[*]}"
    echo "Installing ${missing_packages[*]}" >&2
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qqy --no-install-recommends "${missing_packages[@]}"
    missing_packages=()
}

has_header() {
    cc -E - <<< "#include <$1>"
}

has_rust() {
    local found
    found=$(cargo --version 2> /dev/null) && printf '%s\n' "cargo $1" "$found" | sort -CV
}

# Distributions' Rust is too old, so it comes from rustup. Shell profiles are left alone.
install_rust() {
    local version
    version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$project/Cargo.toml")
    has_rust "$version" && return
    if ! has rustup; then
        need curl has curl
        need ca-certificates test -s /etc/ssl/certs/ca-certificates.crt
        install_packages
        echo "Installing rustup" >&2
        curl --proto =https -fsS https://sh.rustup.rs |
            sh -s -- -qy --no-modify-path --default-toolchain none ||
            die "install Rust $version or later, as https://rustup.rs describes"
    fi
    PATH=$(dirname "$(command -v rustup)"):$PATH
    export RUSTUP_TOOLCHAIN=$version
    has_rust "$version" || rustup toolchain install "$version" --profile minimal --no-self-update
}

has_node() {
    local found
    found=$(node --version 2> /dev/null) && printf '%s\n' "v$1" "$found" | sort -CV
}

# Distributions' Node.js is too old as well.
install_node() {
    local version prefix=$CARGO_TARGET_DIR/tools/node
    version=$(sed -n 's/^ *"node": ">=\(.*\)"/\1/p' "$project/package.json")
    has_node "$version" || PATH=$prefix/bin:$PATH
    has_node "$version" && return
    has micromamba || die "the tests need Node.js $version or later (https://nodejs.org): put it on \
PATH, or install micromamba (https://mamba.readthedocs.io), with which scripts/test fetches it"
    echo "Installing Node.js" >&2
    micromamba create -qy -p "$prefix" -c conda-forge "nodejs>=$version" >&2
    hash -r
}

seaweedfs_advice="the S3 test and benchmark need SeaweedFS: put its \`weed\` on PATH, or install \
micromamba (https://mamba.readthedocs.io), with which scripts/test fetches it from conda-forge"

# Debian has no S3 server. Without one, only what needs it fails.
install_seaweedfs() {
    if has weed; then
        return
    elif has micromamba; then
        echo "Installing SeaweedFS" >&2
        micromamba create -qy -p "$CARGO_TARGET_DIR/tools/seaweedfs" -c conda-forge seaweedfs >&2
    else
        echo "warning: $seaweedfs_advice" >&2
    fi
}

# Installs the packages noted so far, and all that building, mounting and confining take.
install_basics() {
    need build-essential has_header stdio.h
    need fuse3 has fusermount3
    need bubblewrap has bwrap
    install_packages
    install_rust
}
