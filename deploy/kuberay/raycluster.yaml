# A standing cluster for `sweep submit`. Set the image, and create the two Secrets as
# docs/how-to/deploy.md shows.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: sweep
spec:
  # Must be the image's version: KubeRay chooses its probes by it, and needs it for tokens.
  rayVersion: "2.61.0"
  authOptions:
    mode: token
    secretName: sweep-ray-token
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    # A new pod downloads its models again, so keep one through the gap between two stages.
    idleTimeoutSeconds: 300
  headGroupSpec:
    rayStartParams:
      # No trials here: one that ran out of memory would take the driver with it.
      num-cpus: "0"
      object-store-memory: "500000000"
    template:
      metadata:
        annotations:
          # The driver lives in this pod.
          cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
      spec:
        securityContext: &unprivileged
          runAsNonRoot: true
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: ray-head
            image: &image registry.example.com/sweep-service:cuda
            envFrom: &credentials
              - secretRef: {name: sweep-credentials}
            resources:
              # About 2 GB for Ray and 2 GB for the driver, with room for the report.
              requests: {cpu: "2", memory: 6Gi}
              limits: {memory: 6Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams:
        # Ray would set aside 30% of the memory for objects, and weights go through the run folder.
        object-store-memory: "1000000000"
      template:
        spec:
          securityContext: *unprivileged
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: *image
              envFrom: *credentials
              resources:
                # With no pod running, these are all the autoscaler knows about the group.
                requests: &worker {cpu: "6", memory: 48Gi, nvidia.com/gpu: "1"}
                limits: *worker
