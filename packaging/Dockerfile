# From the repository's root: docker build --file packaging/Dockerfile --tag kerolox .
FROM rust:1.100-slim-trixie AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --package kerolox --bin kerolox \
    && strip -o /kerolox target/release/kerolox

FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10911 kerolox \
    && useradd --uid 10911 --gid kerolox --home-dir /var/lib/kerolox --shell /usr/sbin/nologin kerolox \
    && install -d -o kerolox -g kerolox -m 750 /var/lib/kerolox
COPY --from=build /kerolox /usr/bin/kerolox
COPY packaging/broker.conf /etc/kerolox/broker.conf
COPY LICENSE /usr/share/doc/kerolox/LICENSE

# By number, so that Kubernetes can tell that it is not root.
USER 10911:10911
VOLUME /var/lib/kerolox
EXPOSE 5672 8081 9092 9876 10909 10911 10914
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["curl", "--fail", "--silent", "--show-error", "--noproxy", "*", "http://127.0.0.1:10914/readyz"]
ENTRYPOINT ["kerolox"]
# It refuses to start until it is given credentials or allowAnonymous=true.
CMD ["serve", "-c", "/etc/kerolox/broker.conf", "bindAddress=0.0.0.0"]
