# What every sweep shares. An overlay adds the RayJob.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: docgraph
resources:
  - namespace.yaml
  - settings.yaml
  - volume.yaml
  - postgres.yaml
  - mlflow.yaml
  - mlflow-user.yaml
  - stage.yaml
  - network.yaml
configMapGenerator:
  - name: mlflow-auth
    files: [basic_auth.ini]
labels:
  - pairs:
      app.kubernetes.io/part-of: docgraph
      sidecar.istio.io/inject: "false"
    includeTemplates: true
patches:
  - path: confine.yaml
    target: {kind: Deployment|StatefulSet|Job}
  - target: {kind: StatefulSet, name: postgres}
    # The user that PostgreSQL's image is built for.
    patch: |
      - {op: replace, path: /spec/template/spec/securityContext/runAsUser, value: 999}
      - {op: replace, path: /spec/template/spec/securityContext/runAsGroup, value: 999}
      - {op: replace, path: /spec/template/spec/securityContext/fsGroup, value: 999}
