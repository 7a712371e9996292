# The paper's sweep on up to eight spot workers with a GPU each. `make manifests` writes rayjob.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: docgraph
resources:
  - ../../base
  - rayjob.yaml
images:
  - name: docgraph
    newName: registry.example.com/docgraph
    newTag: cuda
patches:
  - target: {kind: Job, name: stage}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/args
        value: [--data, 20ng, r8, r52, ohsumed, mr, --encoder, FacebookAI/roberta-base, google-bert/bert-base-uncased]
