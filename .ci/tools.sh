# shellcheck shell=bash
# Sourced by every stage: the tools that CI needs, and a scratch folder that goes when the stage ends.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/setup.sh"
cd "$root"

cache=${GPUREPORT_CI_CACHE:-${XDG_CACHE_HOME:-${HOME:-/var/tmp}/.cache}/gpureport-ci}
mkdir -p "$cache"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
PATH=$venv/bin:$PATH

# install_program NAME=VERSION [COMMAND]: a program from conda-forge, put on PATH.
install_program() {
    local name=${2:-${1%=*}} prefix=$cache/${1/=/-}
    [[ -x $prefix/bin/$name ]] || micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$1"
    PATH=$prefix/bin:$PATH
}

# need_shared WHAT: sets $shared. With no such folder, it ends the stage as skipped; one that lacks WHAT fails later.
need_shared() {
    shared=$root/../shared
    if [[ -e $shared || -L $shared ]]; then
        shared=$(realpath "$shared")
        return 0
    fi
    echo "Skipped: there is no ../shared for $1."
    echo "no ../shared for $1" >"${GPUREPORT_CI_SKIPPED:-/dev/null}"
    exit 0
}

# Where no Docker engine answers, podman stands in for it, and a bootstrapped Debian for the registry's base image.
provide_docker() {
    if docker info &>/dev/null; then return 0; fi
    install_packages ca-certificates catatonit debian-archive-keyring gpg mmdebstrap podman runc
    export RIG_STORAGE=$cache/containers
    PATH=$root/.ci/rig/bin:$PATH
    if ! docker image exists docker.io/library/debian:trixie-slim; then
        mmdebstrap --quiet --variant=apt trixie "$scratch/base.tar"
        docker import --quiet --change ENV=PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
            "$scratch/base.tar" docker.io/library/debian:trixie-slim
    fi
}

image=gpureport:ci

build_image() {
    provide_docker
    docker build --tag "$image" . &>"$scratch/build.log" || die "the image did not build: $(tail -n 40 "$scratch/build.log")"
}
