# A Prefect server on PostgreSQL, and a worker that runs the pool `tqcflow` as Jobs.
# docs/kubernetes.md says what to put in store.env and database.env.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tqcflow
resources: [namespace.yaml, database.yaml, server.yaml, worker.yaml]
images:
  - name: tqcflow-worker
    newName: registry.example.com/tqcflow-worker
configMapGenerator:
  - name: job-template
    files: [job-template.json]
secretGenerator:
  - name: store
    envs: [store.env]
    options: {disableNameSuffixHash: true} # the job template names it
  - name: database
    envs: [database.env]
