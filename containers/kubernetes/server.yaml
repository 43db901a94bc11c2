apiVersion: apps/v1
kind: Deployment
metadata:
  name: server
spec:
  selector: {matchLabels: {app: server}}
  strategy: {type: Recreate} # two servers must not migrate the database at once
  template:
    metadata: {labels: {app: server}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true}
      containers:
        - name: server
          image: tqcflow-worker
          args: [prefect, server, start, --host=0.0.0.0, --port=4200]
          env:
            - name: PASSWORD
              valueFrom: {secretKeyRef: {name: database, key: POSTGRES_PASSWORD}}
            - name: PREFECT_SERVER_DATABASE_CONNECTION_URL
              value: postgresql+asyncpg://prefect:$(PASSWORD)@postgres/prefect
            - {name: PREFECT_SERVER_UI_API_URL, value: /api}
            - {name: PREFECT_SERVER_ANALYTICS_ENABLED, value: "false"}
          readinessProbe:
            httpGet: {path: /api/health, port: 4200}
---
# The server has no login, so nothing outside the cluster is given a way to it.
apiVersion: v1
kind: Service
metadata:
  name: server
spec:
  selector: {app: server}
  ports: [{port: 4200}]
