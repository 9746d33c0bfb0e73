# Added to compose.yaml, gives the machine's NVIDIA GPUs to Ray.
services:
  ray-head: &cuda
    build:
      args:
        TORCH: cuda

  ray-worker:
    <<: *cuda
    deploy:
      # A second replica would offer the same GPUs again.
      replicas: 1
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
