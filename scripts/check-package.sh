#!/usr/bin/env bash
# Uses the project as an outsider does: from `cargo package`'s output, from a git URL, and through
# `cargo install`.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if cargo tree --locked --package anyaccel --edges normal,build --prefix none |
    grep -E '^(clap|indicatif|console|serde_json|criterion|proptest|fastrand|png|sprs)'; then
    echo "the library depends on a command-line, test or benchmark crate" >&2
    exit 1
fi

cargo package --locked --workspace --exclude anyaccel-benches --exclude anyaccel-random-kernels --allow-dirty --no-verify --target-dir "$scratch/packed"
for archive in "$scratch"/packed/package/*.crate; do tar -xzf "$archive" -C "$scratch"; done

# The program is the README's, and what follows [dependencies] comes on standard input.
run_program() {
    mkdir -p "$scratch/$1/src"
    sed -n '/^```rust/,/^```$/{/^```/!p}' README.md >"$scratch/$1/src/main.rs"
    { printf '[package]\nname = "%s"\nedition = "2024"\n[dependencies]\n' "$1" && cat; } >"$scratch/$1/Cargo.toml"
    (cd "$scratch/$1" && cargo run --quiet)
}
export CARGO_TARGET_DIR=$root/target/outside CARGO_PROFILE_DEV_DEBUG=false

mkdir -p "$scratch/from-packages/examples"
cp "$scratch"/anyaccel-cluster-*/examples/cluster_cg.rs "$scratch/from-packages/examples"
{
    printf 'anyaccel = "*"\nanyaccel-cluster = "*"\n[patch.crates-io]\n'
    for folder in "$scratch"/anyaccel-*; do
        name=${folder##*/}
        [[ $name =~ -(cli|blas)- ]] || echo "${name%-*} = { path = \"$folder\" }"
    done
} | run_program from-packages
(cd "$scratch/from-packages" && cargo run --quiet --example cluster_cg)

# A repository of its own, since cargo cannot fetch from a shallow checkout.
repository=$scratch/repository
mkdir "$repository"
tar -c --exclude=target --exclude=./dist --exclude=./.git . | tar -x -C "$repository"
git -C "$repository" init --quiet
git -C "$repository" add --all
git -C "$repository" -c user.name=check -c user.email= commit --quiet --message=check
printf '%s = { git = "file://%s" }\n' anyaccel "$repository" anyaccel-cluster "$repository" | run_program from-git

# The workspace's own profiles apply here, and `dev` would optimise every dependency again.
cargo install --quiet --profile unoptimised --target-dir "$root/target" --locked \
    --git "file://$repository" anyaccel-cli --root "$scratch/installed"
"$scratch/installed/bin/anyaccel" doctor
