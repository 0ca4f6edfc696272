FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package hookwal

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 hookwal \
    && useradd --uid 10001 --gid hookwal hookwal \
    && install -d -o hookwal -g hookwal -m 0700 /data
COPY --from=build /source/target/release/hookwal /usr/local/bin/
COPY LICENSE /usr/share/doc/hookwal/
# Numbers, so that Kubernetes can tell that this is not root.
USER 10001:10001
ENV HOOKWAL_DATA_DIR=/data HOOKWAL_LISTEN=0.0.0.0:3000 HEALTHCHECK_URL=http://127.0.0.1:3000/ready
VOLUME /data
EXPOSE 3000
# With TLS, the certificate is not for the loopback address.
HEALTHCHECK --interval=10s --timeout=5s --start-period=1m \
    CMD curl --silent --show-error --fail-with-body --insecure --noproxy '*' "$HEALTHCHECK_URL" || exit 1
ENTRYPOINT ["hookwal"]
CMD ["serve"]
