# Any image with glibc, libstdc++, and Python 3.11 or later with venv will do as the base.
ARG BASE=docker.io/library/python:3.13.15-slim-trixie

FROM ${BASE} AS dependencies
ENV UV_PROJECT_ENVIRONMENT=/opt/teardown UV_PYTHON_DOWNLOADS=never UV_NO_CACHE=1
# Bytecode is compiled here, since a read-only root could not keep it.
ENV UV_COMPILE_BYTECODE=1
WORKDIR /src
COPY pyproject.toml uv.lock ./
RUN python3 -m venv /opt/uv \
 && /opt/uv/bin/pip install --quiet --no-cache-dir uv==0.13.15 \
 && /opt/uv/bin/uv sync --frozen --no-dev --no-install-project --python python3

# The project has a layer of its own, so that a change to it is small to build, push and pull.
FROM dependencies AS project
COPY . .
RUN /opt/uv/bin/uv pip install --no-deps --python /opt/teardown/bin/python --prefix /project .

FROM ${BASE}
LABEL org.opencontainers.image.title="kube-teardown" \
      org.opencontainers.image.description="Kubernetes deletion you can preview, explain and take back."
COPY --from=dependencies /opt/teardown /opt/teardown
COPY --from=project /project /opt/teardown
ENV PATH=/opt/teardown/bin:$PATH
# A base that lacks a shared library fails here, and not in the cluster.
RUN python -B -c "import controller.reconcilers.process"
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["teardown"]
CMD ["run"]
