# A cluster on one machine. docs/how-to/deploy.md says how to write the secrets to deploy/.env.
name: sweep

x-image: &image
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args:
      TORCH: cpu
  init: true

# Named S3_* outside, because the shell overrides .env and often holds keys to a real AWS account.
x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?write it to deploy/.env, as docs/how-to/deploy.md shows}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?write it to deploy/.env, as docs/how-to/deploy.md shows}

x-s3-client: &s3-client
  <<: *s3-keys
  AWS_ENDPOINT_URL: http://s3:8333
  # AWS's clients would otherwise ask the cloud metadata address for a region.
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"

x-checks: &checks
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 3m

x-ray-node: &ray-node
  <<: *image
  restart: unless-stopped
  environment:
    <<: *s3-client
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?write it to deploy/.env, as docs/how-to/deploy.md shows}
    HF_TOKEN: # No value: passed on only if it is set.
  # Docker's 64 MB holds neither Ray's object store nor NCCL's buffers.
  shm_size: 2gb
  ulimits:
    nofile: 65536
  volumes:
    - models:/home/sweep/.cache/huggingface

services:
  ray-head:
    <<: *ray-node
    # No resources for trials: one that ran out of memory here would take the driver with it.
    command: >-
      ray start --head --block --port=6379 --dashboard-host=0.0.0.0
      --num-cpus=0 --num-gpus=0 --object-store-memory=500000000
    ports:
      - 127.0.0.1:8265:8265
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, --tries=1, -O, /dev/null, "http://127.0.0.1:8265/api/gcs_healthz"]
    # Not on MLflow, without which a sweep goes on.
    depends_on:
      bucket:
        condition: service_completed_successfully

  ray-worker:
    <<: *ray-node
    # Left to count for itself, every replica would offer all of the host's cores.
    command: >-
      ray start --block --address=ray-head:6379
      --num-cpus=${WORKER_CPUS:-2} --object-store-memory=500000000
    deploy:
      replicas: ${WORKERS:-2}
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, --tries=1, -O, /dev/null, "http://127.0.0.1:52365/api/healthz"]
    depends_on:
      ray-head:
        condition: service_healthy

  mlflow:
    <<: *image
    restart: unless-stopped
    # The driver is named because SQLAlchemy's default is psycopg 3. MLflow answers 403 to any
    # Host header that is not listed, a service's name included.
    command: >-
      mlflow server --host=0.0.0.0 --port=5000 --workers=1
      --backend-store-uri=postgresql+psycopg2://mlflow@postgres/mlflow
      --artifacts-destination=/home/sweep/artifacts
      --allowed-hosts=mlflow:5000,localhost:*,127.0.0.1:*
    environment:
      PGPASSWORD: &postgres-password ${POSTGRES_PASSWORD:?write it to deploy/.env, as docs/how-to/deploy.md shows}
      # Its job runners take gigabytes, and a sweep gives them nothing to do.
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports:
      - 127.0.0.1:5000:5000
    networks: [default, database]
    volumes:
      - artifacts:/home/sweep/artifacts
    healthcheck:
      <<: *checks
      # A query under the name that drivers use: /health passes with a refused host or no database.
      test:
        - CMD
        - wget
        - -q
        - --tries=1
        - -O
        - /dev/null
        - http://mlflow:5000/api/2.0/mlflow/experiments/search?max_results=1
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_DB: mlflow
      POSTGRES_PASSWORD: *postgres-password
    networks: [database]
    shm_size: 256mb
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      <<: *checks
      # Over TCP, since the image's first start runs a temporary server on the Unix socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow, --dbname=mlflow]

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # The master, volume server and filer ask for no credentials, so only the S3 gateway listens
    # beyond the container's loopback.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1
      -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=0
      -volume.preStopSeconds=0
      -s3 -s3.ip.bind=0.0.0.0 -s3.port=8333 -s3.port.iceberg=0 -s3.iam=false
    # With no keys, SeaweedFS would let anyone in.
    environment: *s3-keys
    # After large uploads, a clean stop has taken 28 s; Docker allows 10.
    stop_grace_period: 45s
    ports:
      - 127.0.0.1:8333:8333
    volumes:
      - s3:/data
    healthcheck:
      <<: *checks
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8333/healthz"]

  bucket:
    <<: *image
    command:
      - python
      - -c
      - import s3fs; s3 = s3fs.S3FileSystem(); s3.exists("sweeps") or s3.mkdir("sweeps")
    environment: *s3-client
    depends_on:
      s3:
        condition: service_healthy

networks:
  database:
    internal: true

volumes:
  artifacts:
  models:
  postgres:
  s3:
