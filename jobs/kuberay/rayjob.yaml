# One sweep on Kubernetes, with the KubeRay operator. The cluster is made for the job and ends with it.
# The service account `wmscore` must be allowed to list, read and write the bucket.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: wmscore
spec:
  entrypoint: python -m wmscore.run
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  rayClusterSpec:
    rayVersion: "2.61.0"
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
        rayStartParams: {num-cpus: "6"}
        template:
          spec:
            serviceAccountName: wmscore
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: "7", memory: 48Gi, nvidia.com/gpu: "1"}
