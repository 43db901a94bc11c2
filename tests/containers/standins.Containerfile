# Stand-ins for the public images that compose.yaml names, so that the tests need no registry.
FROM localhost/tqcflow-test-base AS minio
COPY --from=programs bin/minio /usr/local/bin/minio

FROM localhost/tqcflow-test-base AS postgres
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends postgresql \
    && install -d -o postgres -m 700 /var/lib/postgresql/data
ENV PATH=/usr/lib/postgresql/15/bin:$PATH PGDATA=/var/lib/postgresql/data
USER postgres
CMD if [ ! -e "$PGDATA/PG_VERSION" ]; then \
      echo "$POSTGRES_PASSWORD" > /tmp/password \
      && initdb --encoding UTF8 --auth scram-sha-256 --username "$POSTGRES_USER" --pwfile /tmp/password \
      && echo "CREATE DATABASE $POSTGRES_DB" | postgres --single postgres; \
    fi && exec postgres -c listen_addresses=127.0.0.1
