#!/bin/bash
# Builds the kernel program into crates/filter/glacis.bpf.o, which is committed so that users need only stable Rust.
#   --check    fail if the committed object is not what the source builds
#   --clippy   lint the source for its real target
# It needs the compiler and the linker named below, and the compiler's rust-src.
set -euo pipefail

RUST_VERSION=1.95.0
LINKER_VERSION=0.10.4

root=$(cd "$(dirname "$0")/.." && pwd -P)
cd "$root"
object=crates/filter/glacis.bpf.o
target_dir=${CARGO_TARGET_DIR:-$root/target}/bpf

fail() {
    echo "ebpf/build.sh: $*" >&2
    exit 1
}

if [[ $(rustc --version) != "rustc $RUST_VERSION "* ]]; then
    export RUSTUP_TOOLCHAIN=$RUST_VERSION
    [[ $(rustc --version 2>/dev/null) == "rustc $RUST_VERSION "* ]] ||
        fail "the object is built with Rust $RUST_VERSION: rustup toolchain install $RUST_VERSION -c rust-src,clippy"
fi
sysroot=$(rustc --print sysroot)
[[ -d $sysroot/lib/rustlib/src ]] || fail "rust-src is missing: rustup component add rust-src"
[[ $(bpf-linker --version 2>/dev/null) == *"$LINKER_VERSION"* ]] ||
    fail "bpf-linker $LINKER_VERSION is missing: cargo install --locked bpf-linker@$LINKER_VERSION"

cargo fetch --quiet --locked
flags=(
    -Ctarget-cpu=v3
    # The verifier needs BTF to tell a global function, and the linker makes BTF from the debug information.
    -Cdebuginfo=2
    -Clink-arg=--btf
    # Without this, clearing a structure is a call to a loop that writes one byte at a time.
    -Clink-arg=--disable-expand-memcpy-in-order
    -Clink-arg=--cpu-features=+allows-misaligned-mem-access
    '--cfg=bpf_target_arch="x86_64"'
    "--remap-path-prefix=$root=/glacis"
    "--remap-path-prefix=$sysroot=/rust"
)
for sources in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do
    flags+=("--remap-path-prefix=$sources=/crates")
done
CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}")
export CARGO_ENCODED_RUSTFLAGS RUSTC_BOOTSTRAP=1
arguments=(--locked --package glacis-ebpf --profile ebpf --target bpfel-unknown-none -Zbuild-std=core
    --target-dir "$target_dir")
linked=$target_dir/bpfel-unknown-none/ebpf/glacis-ebpf
built=$linked.o

build() {
    cargo build "${arguments[@]}"
    LD_LIBRARY_PATH=$sysroot/lib "$(rustc --print target-libdir)/../bin/rust-objcopy" --strip-debug "$linked" "$built"
}

case ${1:-} in
'')
    build
    install -m 644 "$built" "$object"
    ;;
--check)
    build
    cmp --silent "$built" "$object" || fail "$object is not what its source builds: run make ebpf"
    ;;
--clippy) cargo clippy "${arguments[@]}" -- -D warnings ;;
*) fail "usage: ebpf/build.sh [--check | --clippy]" ;;
esac
