# What the node runs beside the product. images.py builds each stage, and gathers the files.
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM scratch AS pause
COPY catatonit /pause
CMD ["/pause", "-P"]

FROM scratch AS busybox
COPY busybox /bin/busybox
RUN ["/bin/busybox", "sh", "-c", "/bin/busybox --install -s /bin && /bin/busybox mkdir -p -m 1777 /tmp"]
ENV PATH=/bin
CMD ["sh"]

FROM ${BASE} AS neighbours
COPY dask-requirements.txt /
RUN python3 -m venv /opt/dask \
 && /opt/dask/bin/pip install --quiet --no-cache-dir --no-compile --no-deps -r /dask-requirements.txt
# This compiles only the modules that the operator needs.
RUN /opt/dask/bin/python -c "import kopf.cli, dask_kubernetes.operator.controller"
COPY prometheus /usr/local/bin/
# kopf asks for the user's name, and the chart's user has none.
ENV USER=dask
ENTRYPOINT ["/opt/dask/bin/kopf", "run", "-m", "dask_kubernetes.operator.controller"]
