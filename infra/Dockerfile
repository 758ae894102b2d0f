# One image for the job, Spark, Ray and MLflow, since all must run the same Lexloom. From the clone's root:
#   docker build --file infra/Dockerfile --tag lexloom:0.1.0 .
FROM python:3.14-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends default-jre-headless procps tini \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY lib lib
COPY registry registry
COPY jobs jobs
COPY infra/gensim infra/gensim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ \
    && pip install --no-cache-dir --constraint constraints.txt ".[jobs]" "psycopg[binary]" \
    && apt-get purge --yes --auto-remove g++ \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 lexloom
COPY infra/entrypoint.sh infra/nightly.sh infra/ray_node.py /opt/lexloom/

USER 10001
WORKDIR /home/lexloom
ENV HF_HUB_DISABLE_TELEMETRY=1 MLFLOW_DISABLE_TELEMETRY=true RAY_USAGE_STATS_ENABLED=0 RAY_AUTH_MODE=token \
    NUMBA_CACHE_DIR=/home/lexloom/.cache/numba
ENTRYPOINT ["tini", "-g", "--", "/opt/lexloom/entrypoint.sh"]
CMD ["lexloom", "--help"]
