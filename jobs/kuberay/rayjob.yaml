# One sweep on Kubernetes, with KubeRay 1.6 or later. The cluster is made for the job and ends with it.
# The service account `wmscore` must be allowed to list, read and write the bucket.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: wmscore
spec:
  entrypoint: python -m wmscore.run
  # Twelve hours, after which the job and its nodes end whatever their state.
  activeDeadlineSeconds: 43200
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  rayClusterSpec:
    rayVersion: "2.61.0"
    # Ray wants a token. The operator makes one, and gives it to every Ray container.
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          serviceAccountName: wmscore
          containers:
            - name: head
              image: &image 000000000000.dkr.ecr.us-west-2.amazonaws.com/wmscore:0.1.0
              env:
                - {name: WMSCORE_DEVICE, value: cuda}
                - {name: WMSCORE_WEIGHTS, value: "s3://wmscore-000000000000/weights"}
              resources:
                limits: {cpu: "3", memory: 12Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: wmscore
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: "14", memory: 48Gi}
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        # Without CPUs to offer, no other work can start a GPU node or keep it alive.
        rayStartParams: {num-cpus: "0"}
        template:
          spec:
            serviceAccountName: wmscore
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: "3", memory: 24Gi, nvidia.com/gpu: "1"}
