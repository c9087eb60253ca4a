# docker build -t mynah .                      for CPUs
# docker build -t mynah:cuda --target cuda .   for NVIDIA GPUs too
# docs/container.md has the rest.

# Any Debian or Ubuntu with Python 3.11 to 3.14 and its venv module.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS common

# tini collects the processes that a killed child leaves behind, which process 1 must do.
# The folders are open to group 0, for platforms that choose a user id of their own.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --gid 0 --no-create-home --home-dir /tmp --shell /usr/sbin/nologin mynah \
    && install -d -o mynah -g 0 -m 770 /var/lib/mynah /var/cache/mynah

# Such as zh,ja.
ARG EXTRAS=""
RUN --mount=type=bind,target=/source \
    python3 -m venv /opt/mynah \
    && /opt/mynah/bin/pip install --no-cache-dir "/source${EXTRAS:+[$EXTRAS]}"

ENV PATH=/opt/mynah/bin:$PATH \
    HOME=/tmp \
    MYNAH_HOST=0.0.0.0 \
    MYNAH_DATA_DIR=/var/lib/mynah \
    MYNAH_CACHE=/var/cache/mynah/graphs \
    HF_HOME=/var/cache/mynah/hub
WORKDIR /var/lib/mynah
VOLUME ["/var/lib/mynah", "/var/cache/mynah"]
EXPOSE 8080
# The first start downloads and converts the models.
HEALTHCHECK --interval=30s --timeout=10s --start-period=30m CMD ["mynah", "health"]
ENTRYPOINT ["tini", "--", "mynah"]
CMD ["serve"]


FROM common AS cuda

# CUDA's libraries come from pip, and the container runtime adds the host's driver.
RUN PIP_NO_CACHE_DIR=1 mynah gpu install
ENV MYNAH_DEVICE=cuda \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001


# Last, so that it is the default target.
FROM common AS cpu

USER 10001
