# The gpu overlay, for sweeps that a Kubeflow pipeline launches.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: docgraph
resources:
  - ../gpu
components:
  - ../../components/kubeflow
