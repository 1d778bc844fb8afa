# docker build --target cpu --tag paracache:cpu .    (or gpu). See docs/operations.md.
FROM python:3.11-slim AS base
# KubeRay's probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home paracache && install -d -o paracache -m 700 /data
COPY . /source
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/source/constraints.txt PARACACHE_DATA_DIR=/data
WORKDIR /home/paracache
# A container is reached from outside, so the server insists on PARACACHE_KEYS_FILE.
RUN sed 's/host: 127.0.0.1/host: 0.0.0.0/' /source/config.yaml > config.yaml
VOLUME /data
EXPOSE 8000
STOPSIGNAL SIGINT
CMD ["serve", "run", "config.yaml"]

FROM base AS gpu
# faiss-cpu and faiss-gpu own the same files, so the first must be gone before the second comes.
RUN pip install '/source[postgresql,mysql]' && pip uninstall --yes faiss-cpu && pip install 'faiss-gpu>=1.15,<2'
USER paracache
RUN paracache explain "Fetch the models" "Download the models"

FROM base AS cpu
RUN pip install --index-url https://download.pytorch.org/whl/cpu --no-deps torch \
    && pip install '/source[postgresql,mysql]'
USER paracache
RUN paracache explain "Fetch the models" "Download the models"
