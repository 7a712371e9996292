# No shared volume: /shared is each pod's own. The overlay names the bucket in DOCGRAPH_STORAGE.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: shared, namespace: docgraph}
  # Each node downloads its encoders, unless they are baked into the image.
  - patch: |
      $patch: delete
      apiVersion: batch/v1
      kind: Job
      metadata: {name: stage, namespace: docgraph}
  - target: {kind: RayJob}
    patch: |
      - op: replace
        path: /spec/rayClusterSpec/headGroupSpec/template/spec/volumes/0
        value: {name: shared, emptyDir: {}}
      - op: replace
        path: /spec/rayClusterSpec/workerGroupSpecs/0/template/spec/volumes/0
        value: {name: shared, emptyDir: {}}
  - target: {kind: Deployment, name: mlflow}
    patch: |
      - {op: replace, path: /spec/template/spec/volumes/0, value: {name: shared, emptyDir: {}}}
  - target: {kind: NetworkPolicy, name: docgraph-https}
    patch: |
      - {op: replace, path: /spec/podSelector/matchExpressions/0/values, value: [head, worker, mlflow]}
  # The network policies block the metadata service, so a missing key should fail at once.
  - target: {kind: ConfigMap, name: docgraph}
    patch: |
      - {op: add, path: /data/AWS_EC2_METADATA_DISABLED, value: "true"}
