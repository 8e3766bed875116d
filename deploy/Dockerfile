# From the top of the tree: docker build --file deploy/Dockerfile --tag lapse .
# Packages come before sources in each stage, so that a change of source installs nothing again.
ARG BASE=debian:bookworm-slim

# A user without privileges, a directory that it may write, and redis-cli for health checks.
FROM $BASE AS common
RUN apt-get update -qq \
    && apt-get install -qq --no-install-recommends redis-tools \
    && rm -r /var/lib/apt/lists/* \
    && useradd --uid 6379 --user-group --home-dir /data --shell /usr/sbin/nologin lapse \
    && install --directory --owner lapse --group lapse /data
WORKDIR /data

# What runs around Lapse in compose.yaml and in the drills, and the Redis that it is compared with.
FROM common AS tools
RUN apt-get update -qq \
    && apt-get install -qq --no-install-recommends \
        haproxy iproute2 nftables prometheus python3-redis redis-sentinel redis-server \
    && rm -r /var/lib/apt/lists/*
COPY --chown=lapse deploy/stack /opt/stack
COPY --chown=lapse deploy/prometheus /opt/prometheus
COPY --chown=lapse deploy/drills /opt/drills
USER lapse

FROM common AS build
WORKDIR /source
COPY deploy/packages.sh .
RUN bash -c 'source packages.sh && install_packages "${BUILD_PACKAGES[@]}"'
COPY meson.build meson_options.txt ./
COPY common common
COPY deploy/service deploy/service
COPY proto proto
COPY replication replication
COPY server server
RUN meson setup build -Ddebug=false -Dsystemd=disabled -Dtests=false \
    && meson compile -C build lapsed

FROM common AS lapse
RUN apt-get update -qq \
    && apt-get install -qq --no-install-recommends \
        libisal2 libjemalloc2 liblzf1 libmicrohttpd12 libprotobuf-c1 libssl3 libuv1 libxxhash0 libzstd1 \
    && rm -r /var/lib/apt/lists/*
# For the Helm chart. The program of redis-tools plays several parts, by the name that it is run under.
RUN ln -s /usr/bin/redis-check-rdb /usr/local/bin/redis-sentinel
COPY --from=build /source/build/lapsed /usr/local/bin/
USER lapse
VOLUME /data
EXPOSE 6379
CMD ["lapsed"]
