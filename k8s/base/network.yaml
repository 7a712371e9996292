# docgraph's pods may look up names, and do nothing else that isn't allowed below.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: docgraph-default
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: docgraph}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
# Downloads and buckets. The clouds' metadata services, on port 80, stay out of reach.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: docgraph-https
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: docgraph}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [head, worker, stage]}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 443}]
---
# Ray's processes choose their ports as they start.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: docgraph-ray
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: docgraph}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [head, worker]}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [head, worker]}
  egress:
    - to:
        - podSelector:
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [head, worker]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: docgraph-head
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: docgraph, app.kubernetes.io/component: head}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: submitter}
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/name: kuberay-operator}
      ports: [{port: 8265}]
  egress:
    # Kubernetes' API, for the autoscaler, where it isn't on 443.
    - ports: [{port: 6443}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: docgraph-submitter
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: docgraph, app.kubernetes.io/component: submitter}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: head}
      ports: [{port: 8265}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: docgraph-mlflow-clients
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: docgraph}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [head, mlflow-user]}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: mlflow}
      ports: [{port: 5000}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: docgraph-mlflow
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: docgraph, app.kubernetes.io/component: mlflow}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [head, mlflow-user, pipeline]}
      ports: [{port: 5000}]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: postgres}
      ports: [{port: 5432}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: docgraph-postgres
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: docgraph, app.kubernetes.io/component: postgres}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: mlflow}
      ports: [{port: 5432}]
