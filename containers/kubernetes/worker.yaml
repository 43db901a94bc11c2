apiVersion: v1
kind: ServiceAccount
metadata:
  name: worker
---
# It makes and ends Jobs, and watches them and their pods. It reads no Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: worker
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, delete, get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: worker
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: worker}
subjects: [{kind: ServiceAccount, name: worker}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker}}
    spec:
      serviceAccountName: worker
      securityContext: {runAsNonRoot: true}
      # A worker reads the template only when it creates the pool, so edits would never arrive.
      initContainers:
        - name: pool
          image: tqcflow-worker
          args:
            - prefect
            - work-pool
            - create
            - tqcflow
            - --type=kubernetes
            - --base-job-template=/template/job-template.json
            - --overwrite
          env: [{name: PREFECT_API_URL, value: "http://server:4200/api"}]
          volumeMounts: [{name: template, mountPath: /template}]
      containers:
        - name: worker
          image: tqcflow-worker
          args: [prefect, worker, start, --pool=tqcflow, --type=kubernetes]
          # For the commands that you run in this pod.
          envFrom: [{secretRef: {name: store}}]
          env:
            - {name: PREFECT_API_URL, value: "http://server:4200/api"}
            - {name: PREFECT_WORKER_QUERY_SECONDS, value: "3"}
            - {name: PREFECT_INTEGRATIONS_KUBERNETES_OBSERVER_NAMESPACES, value: tqcflow}
            # For a Job that is being made. Later, the server has it deleted after five minutes.
            - {name: PREFECT_WORKER_ENABLE_CANCELLATION, value: "true"}
      volumes: [{name: template, configMap: {name: job-template}}]
