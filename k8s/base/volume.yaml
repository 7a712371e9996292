apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: shared
spec:
  accessModes: [ReadWriteMany]
  storageClassName: docgraph-shared
  resources:
    requests: {storage: 100Gi}
