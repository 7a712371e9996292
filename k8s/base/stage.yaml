# Downloads benchmarks and encoders to the shared volume, once, so that no GPU waits for them.
apiVersion: batch/v1
kind: Job
metadata:
  name: stage
spec:
  backoffLimit: 3
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels:
        app.kubernetes.io/component: stage
    spec:
      restartPolicy: Never
      containers:
        - name: stage
          image: docgraph
          command: [python, -m, docgraph.deploy, stage]
          args: [--encoder, sentence-transformers/all-MiniLM-L6-v2]
          envFrom:
            - configMapRef: {name: docgraph}
          env:
            - {name: DOCGRAPH_CACHE, value: $(DOCGRAPH_STORAGE)/cache}
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 3Gi}
          volumeMounts:
            - {name: shared, mountPath: /shared}
      volumes:
        - {name: shared, persistentVolumeClaim: {claimName: shared}}
