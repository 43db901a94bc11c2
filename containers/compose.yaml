# A Prefect server on PostgreSQL, MinIO with the bucket `runs`, and a worker for the pool `tqcflow`.
# `make up` writes random passwords to containers/.env, and starts it.
name: tqcflow

x-service: &service
  restart: unless-stopped

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 12
  start_period: 60s

services:
  postgres:
    <<: *service
    image: ${POSTGRES_IMAGE:-postgres:17}
    environment:
      POSTGRES_USER: prefect
      POSTGRES_DB: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?make up sets it}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host=127.0.0.1, --username=prefect]

  minio:
    <<: *service
    image: ${MINIO_IMAGE:-minio/minio:RELEASE.2025-09-07T16-13-09Z}
    entrypoint: [sh, -c]
    command: ['mkdir -p /data/runs && exec minio server /data --address "$$LISTEN"']
    environment:
      LISTEN: :9000
      MINIO_ROOT_USER: tqcflow
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD:?make up sets it}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
      MINIO_CALLHOME_ENABLE: "off"
    ports:
      - 127.0.0.1:9000:9000
    volumes:
      - minio:/data
    healthcheck:
      <<: *health
      test: [CMD-SHELL, 'curl -fs "http://127.0.0.1:$${LISTEN##*:}/minio/health/cluster"']

  server:
    <<: *service
    image: tqcflow-worker
    pull_policy: never
    command: [prefect, server, start]
    environment:
      PREFECT_SERVER_API_HOST: 0.0.0.0
      PREFECT_SERVER_API_PORT: 4200
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD}@postgres/prefect
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_UI_URL: http://127.0.0.1:4200
      PREFECT_SERVER_ANALYTICS_ENABLED: "false"
      DO_NOT_TRACK: "1"
    ports:
      - 127.0.0.1:4200:4200
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *health
      test:
        - CMD-SHELL
        - python -c "from urllib.request import urlopen; urlopen('http://127.0.0.1:$$PREFECT_SERVER_API_PORT/api/ready')"

  worker:
    <<: *service
    # Build your simulator onto this image, as examples/Containerfile shows.
    image: ${WORKER_IMAGE:-tqcflow-worker}
    command: [prefect, worker, start, --pool, tqcflow, --type, process, --with-healthcheck]
    environment:
      PREFECT_API_URL: http://server:4200/api
      PREFECT_WORKER_WEBSERVER_HOST: 127.0.0.1
      PREFECT_WORKER_WEBSERVER_PORT: 8080
      AWS_ENDPOINT_URL: http://minio:9000
      AWS_ACCESS_KEY_ID: tqcflow
      AWS_SECRET_ACCESS_KEY: ${MINIO_PASSWORD}
      AWS_EC2_METADATA_DISABLED: "true"
      DO_NOT_TRACK: "1"
    volumes:
      - cache:/cache
    depends_on:
      server: {condition: service_healthy}
      minio: {condition: service_healthy}
    healthcheck:
      <<: *health
      test:
        - CMD-SHELL
        - python -c "from urllib.request import urlopen; urlopen('http://127.0.0.1:$$PREFECT_WORKER_WEBSERVER_PORT/health')"

volumes:
  postgres:
  minio:
  cache:
