//! Real tools in the default sandbox.

use super::as_both_users;

#[test]
fn package_managers_git_and_a_nested_sandbox_work() {
    as_both_users(
        r#"mkdir $home/rust; mount --bind -o ro "$(rustc --print sysroot)" $home/rust"#,
        r#"PATH=~/rust/bin:$PATH
        mkdir -p ~/{package,wheel/greet-1.0.dist-info,crate/src}
        (cd ~/package; echo '{"name": "greet", "version": "1.0.0"}' > package.json
         echo 'console.log("node")' > index.js; tar -C .. -czf ../greet.tgz package)
        (cd ~/wheel; echo 'print("python")' > greet.py; cd *-info; touch RECORD
         printf 'Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n' > METADATA
         printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > WHEEL
         cd ..; python3 -m zipfile -c ../greet-1.0-py3-none-any.whl *)
        (cd ~/crate; printf '[package]\nname = "greet"\nedition = "2021"\n' | tee ../project/Cargo.toml > Cargo.toml
         echo 'pub const WORD: &str = "rust";' > src/lib.rs; git init -q; git add .; git commit -qm crate)
        sed -i s/greet/app/ Cargo.toml; echo "dependencies.greet.git = 'file://$HOME/crate'" | cat - Cargo.toml > new; mv new Cargo.toml
        echo 'fn main() { println!("{}", greet::WORD) }' > src/main.rs; echo '{}' > package.json
        inside <<'END'
        is rust cargo run -q
        npm install --silent --offline --no-audit --no-update-notifier ~/greet.tgz; is node node -e 'require("greet")'
        python3 -m pip install -q --no-index --disable-pip-version-check --target vendor ~/*.whl
        is python env PYTHONPATH=vendor python3 -m greet
        git add src; git commit -qm second
        ((UID == 0)) || is one bwrap --ro-bind / / --dev /dev --unshare-all -- cat src/a
END
        is 1 git rev-list --count HEAD; fails test -e target
        test -n "$(ls ~/.cargo/git/db)"; is "" ls ~/.cargo/git/checkouts"#,
    );
}
