# From the repository's root:
#   docker build -f deploy/Dockerfile --build-arg TORCH=cuda -t sweep-service:cuda .
FROM python:3.11-slim-bookworm

# Triton and torch.compile call a compiler at run time. KubeRay probes with wget if a manifest
# gives no rayVersion, and the Compose health checks use it too.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ wget \
    && rm -rf /var/lib/apt/lists/*

# cpu or cuda. PyPI's torch brings its own CUDA libraries, so the host supplies only the driver.
ARG TORCH=cpu
COPY constraints.txt /src/
RUN torch="$(grep '^torch==' /src/constraints.txt)" \
    && case "$TORCH" in \
        cpu) pip install --no-cache-dir --no-deps "$torch+cpu" \
            --index-url https://download.pytorch.org/whl/cpu ;; \
        cuda) pip install --no-cache-dir --constraint /src/constraints.txt "$torch" ;; \
        *) echo "TORCH must be cpu or cuda, not '$TORCH'" >&2; exit 1 ;; \
    esac

COPY . /src
RUN --mount=type=cache,target=/root/.cache/pip \
    cd /src && DS_BUILD_OPS=0 pip install --constraint constraints.txt ".[cluster,mathematics,rwku]"

# A head posts one report even with statistics off. An address that is no URL fails before it
# connects.
ENV RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    HF_HUB_DISABLE_TELEMETRY=1 \
    DO_NOT_TRACK=true

# Ray would kill a stopped job after 3 s; the driver needs time to stop its trials.
ENV RAY_AUTH_MODE=token \
    RAY_JOB_STOP_WAIT_TIME_S=60 \
    PYTHONUNBUFFERED=1

# By number, because Kubernetes cannot check runAsNonRoot against a name.
RUN useradd --create-home --uid 1000 --user-group sweep
USER 1000:1000
ENV HOME=/home/sweep
WORKDIR /home/sweep

# Without the bootstrap file, a head asks cloud metadata addresses who hosts it. The folders are
# mount points: a new volume takes its owner from them.
RUN echo '{}' > ray_bootstrap_config.yaml && mkdir -p .cache/huggingface artifacts

CMD ["sweep", "--help"]
