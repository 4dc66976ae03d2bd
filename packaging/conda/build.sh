#!/usr/bin/env bash
set -euo pipefail
export LIBCLANG_PATH=$BUILD_PREFIX/lib
# conda-forge builds PostgreSQL on a glibc that still had this header.
mkdir -p shim && echo '#include <locale.h>' >shim/xlocale.h
export BINDGEN_EXTRA_CLANG_ARGS="--sysroot=$CONDA_BUILD_SYSROOT -I$PREFIX/include -I$PWD/shim"
export CFLAGS="${CFLAGS:-} -I$PWD/shim"
export RUSTFLAGS="-C link-arg=-Wl,-rpath,$PREFIX/lib -C strip=debuginfo"
# With a target named, cargo would build in another folder than make expects.
unset CARGO_BUILD_TARGET
make install PG_CONFIG="$PREFIX/bin/pg_config" PREFIX="$PREFIX" STORE_PG_CONFIG=
