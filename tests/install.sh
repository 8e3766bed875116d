# shellcheck shell=bash
# What the tests need beyond a build. Sourced by tests/run, at the top of the tree. Downloads are kept in .cache/.
source deploy/packages.sh

# unpack_package PACKAGE DIRECTORY [APT OPTION...], for one that would start a service if it were installed.
unpack_package() {
    [[ ! -d $2 ]] || return 0
    local downloads apt=(apt-get -qq "${@:3}")
    downloads=$(mktemp --directory)
    if ! env --chdir "$downloads" "${apt[@]}" download "$1" 2>/dev/null; then
        as_root "${apt[@]}" update
        env --chdir "$downloads" "${apt[@]}" download "$1"
    fi
    dpkg-deb --extract "$downloads"/*.deb "$2"
    rm -r "$downloads"
}

# The shared libraries that a package needs, whose names differ between releases of Debian.
install_libraries_of() {
    local libraries
    mapfile -t libraries < <(apt-cache depends "$1" | awk '$1 == "Depends:" && $2 ~ /^lib/ { print $2 }')
    install_packages "${libraries[@]}"
}

# unpack_from_suite SUITE PACKAGE DIRECTORY, from another release of Debian on the same mirror, with lists of its own.
unpack_from_suite() {
    [[ ! -d $3 ]] || return 0
    local work mirror
    as_root apt-get update -qq
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    work=$(mktemp --directory)
    mkdir -p "$work/lists/partial"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" >"$work/sources.list"
    local options=(-o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=- -o Dir::State="$work"
        -o Dir::State::status=/dev/null -o Dir::Cache="$work" -o APT::Sandbox::User=root)
    apt-get -qq "${options[@]}" update
    unpack_package "$2" "$3" "${options[@]}"
    rm -r "$work"
}

# install_from_conda FOLDER PACKAGE=VERSION, into .cache/. A folder that holds any other version is made anew.
install_from_conda() {
    local prefix=$PWD/.cache/$1
    ! compgen -G "$prefix/conda-meta/${2/=/-}.*.json" >/dev/null || return 0
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "$2"
}

# The differential tests compare Lapse with .cache/redis-server, which is Redis 7.4. Without micromamba it is Debian's
# 7.0, and the tests that need 7.4 are skipped. That one is run as redis-check-rdb: one binary plays several parts, by
# the name that it is run under, and redis-server's package would start a service.
install_oracle() {
    if command -v micromamba >/dev/null; then
        install_from_conda oracle redis-server=7.4
        ln -sfn oracle/bin/redis-server .cache/redis-server
    elif [[ $(redis-cli --version) == "redis-cli 7."* ]]; then
        ln -sfn /usr/bin/redis-check-rdb .cache/redis-server
    else # Debian 13 has Redis 8, which answers differently
        unpack_from_suite bookworm redis-tools .cache/redis-7
        ln -sfn redis-7/usr/bin/redis-check-rdb .cache/redis-server
    fi
    .cache/redis-server --version
}

# The oracles for newer commands, the other servers whose RDB data the tests read, and a newer libuv. Without
# micromamba those tests are skipped.
install_other_releases() {
    command -v micromamba >/dev/null || return 0
    local source
    for source in libuv:libuv=1.52 redis-6:redis-server=6.2 redis-7.2:redis-server=7.2 redis-8:redis-server=8.8 \
        valkey-9.0:valkey-server=9.0 valkey-9.1:valkey-server=9.1; do
        install_from_conda "${source%:*}" "${source#*:}"
    done
    unpack_from_suite bookworm-backports valkey-tools .cache/valkey-8
    ln -sfn usr/bin/valkey-check-rdb .cache/valkey-8/valkey-server
}

# For tests/kubernetes.
install_kubernetes() {
    install_from_conda helm kubernetes-helm=4.2
    install_from_conda etcd etcd=3.4
    install_from_conda kubernetes kubernetes-server=1.34
}

install_test_packages() {
    install_packages "${BUILD_PACKAGES[@]}" ca-certificates chromium git iproute2 libyaml-0-2 openssl python3-venv \
        redis-tools nodejs node-redis php-cli php-redis ruby ruby-redis
    mkdir -p .cache
    unpack_package haproxy .cache/haproxy
    install_libraries_of haproxy
}

# It installs no package on the system, so a build can run beside it.
fill_cache() {
    [[ -x .cache/venv/bin/pip ]] || python3 -m venv .cache/venv
    .cache/venv/bin/pip install --quiet --requirement tests/requirements.txt
    install_oracle
    install_other_releases
    unpack_package redis-server .cache/debian-redis # for its stock redis.conf
    unpack_package nutcracker .cache/nutcracker
    unpack_package prometheus .cache/prometheus
    if [[ ! -e .cache/prometheus/usr/bin/promtool ]]; then # a package of its own from Debian 13 on
        unpack_package promtool .cache/promtool
        ln -s ../../../promtool/usr/bin/promtool .cache/prometheus/usr/bin/
    fi
    unpack_package prometheus-redis-exporter .cache/redis-exporter
}
