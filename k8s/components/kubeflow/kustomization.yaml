# The account that the pipeline runs as. `docgraph k8s --pipeline` prints the pipeline itself.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - account.yaml
patches:
  # The overlay's RayJob is only the pattern for those that the pipeline launches.
  - target: {kind: RayJob}
    patch: |
      - {op: add, path: /spec/suspend, value: true}
