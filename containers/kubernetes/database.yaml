apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
spec:
  serviceName: postgres
  selector: {matchLabels: {app: postgres}}
  template:
    metadata: {labels: {app: postgres}}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: postgres
          image: postgres:17
          envFrom: [{secretRef: {name: database}}]
          env:
            - {name: POSTGRES_USER, value: prefect}
            - {name: PGDATA, value: /data/postgres}
          volumeMounts: [{name: data, mountPath: /data}]
          readinessProbe:
            exec: {command: [pg_isready, --host=127.0.0.1, --username=prefect]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 10Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: postgres
spec:
  selector: {app: postgres}
  ports: [{port: 5432}]
