ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
# Install the dependencies before copying the source, so that a code change reuses this layer.
COPY deploy/serving-requirements.txt .
RUN python -m venv --without-pip /opt/loe \
    && pip --python /opt/loe/bin/python install --no-deps --only-binary :all: \
        -r serving-requirements.txt
COPY pyproject.toml README.md ./
COPY loe_serve loe_serve
COPY exporters exporters
# --no-deps leaves out the training libraries.
RUN pip wheel --no-deps --wheel-dir dist . \
    && pip --python /opt/loe/bin/python install --no-deps dist/*.whl

FROM ${BASE}
COPY --from=build /opt/loe /opt/loe
# A new named volume takes this folder's owner, so that a SQLite log can live in it.
RUN install -d /models && install -d -o 10001 -g 10001 /audit
# Beyond loopback the server demands authentication, or LOE_ALLOW_UNAUTHENTICATED=true.
ENV PATH=/opt/loe/bin:$PATH \
    PYTHONDONTWRITEBYTECODE=1 \
    LOE_MODELS=/models \
    LOE_HOST=0.0.0.0 \
    LOE_PORT=50051 \
    LOE_HTTP_PORT=8080 \
    LOE_HEALTH_PORT=50052
# The user is given by number, so that Kubernetes can check runAsNonRoot.
USER 10001:10001
EXPOSE 8080 50051 50052
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s \
    CMD ["sh", "-c", "exec python -m loe_serve.service.probe 127.0.0.1:$LOE_HEALTH_PORT"]
ENTRYPOINT ["loe"]
CMD ["serve"]
