# shellcheck shell=bash
# The Debian packages that a build needs, and the way to get them. Sourced by the scripts that build.

# shellcheck disable=SC2034
BUILD_PACKAGES=(
    gcc help2man libc6-dev meson ninja-build pkg-config protobuf-c-compiler
    check libjemalloc-dev liblua5.1-0-dev libprotobuf-c-dev libssl-dev libsystemd-dev libuv1-dev libxxhash-dev
    libisal-dev liblzf-dev libmicrohttpd-dev libzstd-dev lua-bitop-dev lua-cjson-dev
)

# Such as bookworm, which is Debian 12.
debian_release() { sed -n 's/^VERSION_CODENAME=//p' /etc/os-release; }

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

# Installs those of the named packages that are missing. Needs root or sudo only if there are any.
install_packages() {
    local package missing=()
    for package in "$@"; do
        [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    if ! command -v apt-get >/dev/null; then
        echo "This script installs packages with Debian's apt-get. Elsewhere, install these yourself: $*" >&2
        return 1
    fi
    if ((EUID != 0)) && ! command -v sudo >/dev/null; then
        echo "There is no sudo here. Run this as root, then try again: apt-get install ${missing[*]}" >&2
        return 1
    fi
    echo "Installing ${missing[*]}"
    # The lock makes scripts that run side by side take turns, where apt-get would fail.
    as_root flock --close /var/lib/apt apt-get update -qq
    as_root flock --close /var/lib/apt env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -o Dpkg::Use-Pty=0 --no-install-recommends "${missing[@]}" >/dev/null
}
