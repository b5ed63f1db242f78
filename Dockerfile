# No test builds this image.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path services/sandlot --root /usr/local

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/sandlot sandlot
# RDS signs with authorities of its own. They are trusted only where a database address names this file.
ADD --chmod=644 https://truststore.pki.rds.amazonaws.com/global/global-bundle.pem /etc/ssl/rds.pem
COPY --from=build /usr/local/bin/sandlot /usr/local/bin/sandlot
USER 10001
WORKDIR /var/lib/sandlot
# The default database is here, and without it no installation will touch the sandboxes.
VOLUME /var/lib/sandlot
EXPOSE 8080
ENTRYPOINT ["sandlot"]
CMD ["serve"]
