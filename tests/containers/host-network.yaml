# Over compose.yaml, for machines without container networking: free ports on the host's loopback.
services:
  postgres:
    network_mode: host
    environment:
      PGPORT: ${POSTGRES_PORT}
  minio:
    network_mode: host
    ports: !reset []
    environment:
      LISTEN: 127.0.0.1:${MINIO_PORT}
      MINIO_CONSOLE_ADDRESS: 127.0.0.1:${CONSOLE_PORT}
  server:
    network_mode: host
    ports: !reset []
    environment:
      PREFECT_SERVER_API_HOST: 127.0.0.1
      PREFECT_SERVER_API_PORT: ${SERVER_PORT}
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD}@127.0.0.1:${POSTGRES_PORT}/prefect
      PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS: 10
  worker:
    network_mode: host
    environment:
      PREFECT_API_URL: http://127.0.0.1:${SERVER_PORT}/api
      PREFECT_WORKER_WEBSERVER_PORT: ${WORKER_PORT}
      PREFECT_WORKER_QUERY_SECONDS: 2
      AWS_ENDPOINT_URL: http://127.0.0.1:${MINIO_PORT}
      OPENBLAS_CORETYPE:
