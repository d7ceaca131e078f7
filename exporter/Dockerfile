# Build from the repository's root: docker build -f exporter/Dockerfile .
FROM python:3.13.7-slim-trixie AS base

FROM base AS build
COPY . /source
RUN python -m venv /opt/datapilot && /opt/datapilot/bin/pip install --no-cache-dir /source

FROM base
RUN useradd --uid 10470 --user-group --no-create-home --home-dir /data datapilot \
    && install --directory --owner datapilot --group datapilot /data
COPY --from=build /opt/datapilot /opt/datapilot
# A container's loopback cannot be published. Writes therefore need DATAPILOT_TOKEN.
ENV PATH=/opt/datapilot/bin:$PATH DATAPILOT_DATA_DIR=/data DATAPILOT_LISTEN_ADDRESS=0.0.0.0:10470
USER 10470:10470
WORKDIR /data
VOLUME /data
EXPOSE 10470
ENTRYPOINT ["datapilot"]
CMD ["serve"]
