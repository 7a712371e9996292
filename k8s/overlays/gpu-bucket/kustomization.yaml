# The gpu overlay, with an S3-compatible bucket in place of the shared volume.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: docgraph
resources:
  - ../gpu
components:
  - ../../components/bucket
patches:
  - patch: |
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: docgraph, namespace: docgraph}
      data:
        DOCGRAPH_STORAGE: s3://YOUR-BUCKET/docgraph
        AWS_DEFAULT_REGION: us-east-1
        # For a store other than Amazon's:
        # AWS_ENDPOINT_URL: https://s3.example.com
