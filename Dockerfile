# Untested: this image has not been built or run. docs/operations.md has the `docker run` command.
#
# bubblewrap makes namespaces and mounts /proc, which Docker's defaults forbid. The container needs
#   --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined
# and no added capability. With SAYSO_SANDBOX=daytona or coder it needs none of these.

FROM python:3.13-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/sayso && /opt/sayso/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.13-slim-bookworm
# Sandboxes see this image's /usr, so add your repositories' toolchains here.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /var/lib/sayso sayso \
    && install --directory --owner sayso --group sayso --mode 700 /var/lib/sayso /etc/sayso
COPY --from=build /opt/sayso /opt/sayso

ENV PATH=/opt/sayso/bin:$PATH SAYSO_HOME=/var/lib/sayso SAYSO_HOST=0.0.0.0 SAYSO_PORT=3000
USER sayso
WORKDIR /etc/sayso
VOLUME /var/lib/sayso
EXPOSE 3000
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['SAYSO_PORT']), timeout=5); c.request('GET', '/healthz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["tini", "--", "sayso"]
CMD ["serve"]
