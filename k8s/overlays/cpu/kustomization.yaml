# A small cluster: the default sweep on up to three CPU workers. `make manifests` writes rayjob.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: docgraph
resources:
  - ../../base
  - rayjob.yaml
images:
  - name: docgraph
    newName: registry.example.com/docgraph
    newTag: cpu
