# shellcheck shell=bash
# Installers for Debian and Ubuntu, to be sourced. Each does nothing where its work is done, and leaves stdout alone.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

die() {
    echo "error: $*" >&2
    exit 2
}

apt_get() {
    local as_root=()
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "'apt-get $*' needs root or sudo"
        as_root=(sudo)
    fi
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 -o Acquire::Retries=3 "$@" \
        </dev/null >/dev/null
}

install_packages() {
    local package missing=()
    command -v apt-get >/dev/null || die "this script needs apt-get; install your system's equivalent of: $*"
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    apt_get update || true # an unreachable third-party source must not stop the install
    apt_get install --yes --no-install-recommends "${missing[@]}"
}

install_vulkan_driver_if_none() {
    local folder
    install_packages libvulkan1
    [[ -z ${VK_DRIVER_FILES:-}${VK_ICD_FILENAMES:-} ]] || return 0
    for folder in /etc /usr/local/etc /usr/share /usr/local/share; do
        if compgen -G "$folder/vulkan/icd.d/*.json" >/dev/null; then return 0; fi
    done
    install_packages mesa-vulkan-drivers
}

find_python() {
    local python
    for python in python3 python3.{14..11}; do
        # Debian ships Python without ensurepip, which a virtual environment needs.
        if "$python" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$python"
            return 0
        fi
    done
    return 1
}

create_venv() {
    local python
    find_python >/dev/null || install_packages ca-certificates python3 python3-venv
    find_python >/dev/null || install_packages python3.11-venv || true # Ubuntu 22.04, whose python3 is 3.10
    python=$(find_python) || die "gpureport needs Python 3.11 or later, and apt-get offers none"
    "$python" -m venv --clear "$venv"
}

# install_gpureport EXTRA: an editable install in .venv, at the image's versions.
install_gpureport() {
    local stamp=$venv/installed-$1 wanted
    wanted=$(cat "$root/pyproject.toml" "$root/requirements.txt" | cksum)
    "$venv/bin/pip" --version &>/dev/null || create_venv
    [[ $(cat "$stamp" 2>/dev/null) != "$wanted" ]] || return 0
    echo "Installing gpureport[$1] in $venv" >&2
    (cd "$root" && "$venv/bin/pip" install --quiet --constraint requirements.txt --editable ".[$1]" >&2)
    "$venv/bin/python" -m compileall -q "$root/gpureport" >&2
    echo "$wanted" >"$stamp"
}
