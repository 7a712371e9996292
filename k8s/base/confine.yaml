# For every pod of the base: the `restricted` level, a read-only root, and no access to Kubernetes' API.
- op: add
  path: /spec/template/spec/securityContext
  value:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
- op: add
  path: /spec/template/spec/containers/0/securityContext
  value:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
- {op: add, path: /spec/template/spec/automountServiceAccountToken, value: false}
# The service named mlflow would otherwise set MLFLOW_PORT to a URL, which the server takes for its port.
- {op: add, path: /spec/template/spec/enableServiceLinks, value: false}
- {op: add, path: /spec/template/spec/volumes/-, value: {name: scratch, emptyDir: {}}}
- {op: add, path: /spec/template/spec/containers/0/volumeMounts/-, value: {name: scratch, mountPath: /tmp}}
