# The environment of docgraph's pods. Its name has no hash, so that `docgraph k8s` can refer to it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: docgraph
data:
  # Holds cache/, runs/, mlflow/ and data/.
  DOCGRAPH_STORAGE: /shared
  # /opt/huggingface for the encoders that are baked into the image.
  HF_HOME: /shared/huggingface
  HF_HUB_DISABLE_TELEMETRY: "1"
  MLFLOW_TRACKING_URI: http://mlflow:5000
  MLFLOW_TRACKING_USERNAME: sweeps
  MLFLOW_DISABLE_TELEMETRY: "true"
  MLFLOW_MODEL_CATALOG_URI: ""
