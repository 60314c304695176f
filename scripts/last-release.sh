#!/usr/bin/env bash
# Prints the path of the last release's `glacis`, having built it from this repository's history.
set -euo pipefail
cd "$(dirname "$0")/.."

commit=306528b
target=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}")
binary=$target/last-release/glacis-$commit
if [ ! -x "$binary" ]; then
  if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
    echo "This clone lacks commit $commit: \`git fetch --unshallow\` gets it." >&2
    exit 1
  fi
  source=$(mktemp --directory)
  trap 'rm -rf "$source"' EXIT
  git archive "$commit" | tar --extract --directory "$source"
  # Under the same version, cargo would take the release's crates for the workspace's own.
  sed --in-place "s/^version = \"[0-9.]*/&-$commit/" "$source/Cargo.toml"
  # Under sudo, cargo.sh builds as the user who called it.
  chown --recursive --reference=. "$source"
  # The build folder has the compiled dependencies, and another target folder keeps target/debug/glacis as it is.
  # There are no examples, but asking for them gives the dependencies the features that they have for the tests.
  CARGO_BUILD_BUILD_DIR=$target scripts/cargo.sh build --manifest-path "$source/Cargo.toml" \
    --target-dir "$source/target" --workspace --bin glacis --examples >&2
  install -D "$source/target/debug/glacis" "$binary.new"
  mv "$binary.new" "$binary"
fi
echo "$binary"
