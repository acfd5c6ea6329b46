# docker build --target TARGET --tag custody-TARGET:VERSION .
#
# The targets are journal, retrieval, sandbox-snapshot, audit, credential-broker, cli and evaluation.
# scripts/image-root.sh chooses each one's files, and the chart's tests run the services from those alone.

FROM docker.io/library/rust:1.95-trixie AS build
COPY --from=docker.io/mambaorg/micromamba:2.9.0 /bin/micromamba /usr/local/bin/
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target,sharing=locked \
    cargo build --release --locked --workspace --exclude custody-tests --bins \
    && find target/release -maxdepth 1 -type f -name 'custody*' ! -name '*.d' -exec cp -t /usr/local/bin {} +
# A mirror of Hugging Face, for the model.
ARG HF_ENDPOINT
ENV CUSTODY_CACHE=/opt/custody
RUN for target in journal retrieval sandbox-snapshot audit credential-broker cli; do \
        scripts/image-root.sh "$target" /usr/local/bin "/roots/$target" || exit; \
    done

FROM build AS build-evaluation
RUN scripts/image-root.sh evaluation /usr/local/bin /roots/evaluation && rm -r /opt/custody/mamba /opt/custody/models

FROM scratch AS service
USER 65532:65532
EXPOSE 8443 9090

FROM service AS journal
COPY --from=build /roots/journal /
# Otherwise the C library keeps the freed memory of large requests apart for each thread.
ENV MALLOC_ARENA_MAX=2
ENTRYPOINT ["/usr/local/bin/custody-journal"]

FROM service AS retrieval
COPY --from=build /roots/retrieval /
ENTRYPOINT ["/usr/local/bin/custody-retrieval"]

FROM service AS sandbox-snapshot
COPY --from=build /roots/sandbox-snapshot /
ENTRYPOINT ["/usr/local/bin/custody-sandbox-snapshot"]

FROM service AS audit
COPY --from=build /roots/audit /
ENTRYPOINT ["/usr/local/bin/custody-audit"]

FROM service AS credential-broker
COPY --from=build /roots/credential-broker /
ENTRYPOINT ["/usr/local/bin/custody-credential-broker"]

FROM docker.io/library/debian:trixie-slim AS shell
RUN groupadd --gid 65532 custody && useradd --uid 65532 --gid custody --home-dir /tmp custody
USER 65532:65532

# The stores of the chart's evaluation profile: the same builds that the local fleet runs.
FROM shell AS evaluation
COPY --from=build-evaluation /opt/custody /opt/custody
COPY --from=build-evaluation /roots/evaluation /

FROM shell AS cli
COPY --from=build /roots/cli /
ENTRYPOINT ["/usr/local/bin/custody"]
