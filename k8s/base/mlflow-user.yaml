# Sweeps log in as an ordinary user, so that their pods never hold the administrator's password.
apiVersion: batch/v1
kind: Job
metadata:
  name: mlflow-user
spec:
  backoffLimit: 3
  # A job can't be changed, so a finished one makes way for the next `kubectl apply`.
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels:
        app.kubernetes.io/component: mlflow-user
    spec:
      restartPolicy: Never
      containers:
        - name: add-user
          image: docgraph
          command: [python, -m, docgraph.deploy, add-user]
          envFrom:
            - configMapRef: {name: docgraph}
          env:
            - name: MLFLOW_AUTH_ADMIN_PASSWORD
              valueFrom: {secretKeyRef: {name: mlflow-server, key: admin-password}}
            - name: MLFLOW_TRACKING_PASSWORD
              valueFrom: {secretKeyRef: {name: mlflow-client, key: password}}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          volumeMounts: []
      volumes: []
