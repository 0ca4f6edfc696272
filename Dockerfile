FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package hookwal

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 hookwal \
    && install -d -o hookwal -m 0700 /data
COPY --from=build /source/target/release/hookwal /usr/local/bin/
USER hookwal
ENV HOOKWAL_DATA_DIR=/data HOOKWAL_LISTEN=0.0.0.0:3000
VOLUME /data
EXPOSE 3000
ENTRYPOINT ["hookwal"]
CMD ["serve"]
