# Temporal on PostgreSQL, its web UI and slipway's workers, on one host. See docs/compose.md.
name: slipway

x-database-password: &database-password ${POSTGRES_PASSWORD:?choose a password for the database}

x-setup: &setup
  image: temporalio/admin-tools:1.31.2
  restart: 'no'
  volumes:
    - ./deploy/compose:/etc/slipway:ro

services:
  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: *database-password
    volumes:
      - postgres:/var/lib/postgresql/data
    networks: [database]
    healthcheck:
      # Over TCP: during its first start the image runs a temporary server on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, temporal]
      interval: 3s
      retries: 40

  schema:
    <<: *setup
    entrypoint: [/bin/sh, /etc/slipway/schema.sh]
    environment:
      SQL_PASSWORD: *database-password
    networks: [database]
    depends_on:
      postgres: { condition: service_healthy }

  temporal:
    image: temporalio/server:1.31.2
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: '5432'
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *database-password
      BIND_ON_IP: 0.0.0.0
      # This can never change once the database exists.
      NUM_HISTORY_SHARDS: '16'
      DYNAMIC_CONFIG_FILE_PATH: /etc/slipway/dynamic-config.yaml
    volumes:
      - ./deploy/compose:/etc/slipway:ro
    networks: [default, database]
    # Neither Temporal nor its UI asks who is calling, so both stay on loopback.
    ports:
      - 127.0.0.1:${TEMPORAL_PORT:-7233}:7233
    healthcheck:
      test: [CMD, nc, -z, localhost, '7233']
      interval: 3s
      retries: 40
    depends_on:
      schema: { condition: service_completed_successfully }

  namespace:
    <<: *setup
    entrypoint: [/bin/sh, /etc/slipway/namespace.sh]
    environment: &temporal-client
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: default
    depends_on:
      temporal: { condition: service_healthy }

  ui:
    image: temporalio/ui:2.52.0
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports:
      - 127.0.0.1:${TEMPORAL_UI_PORT:-8233}:8080
    depends_on:
      namespace: { condition: service_completed_successfully }

  worker:
    build: .
    restart: unless-stopped
    init: true
    user: ${SLIPWAY_USER:-1000:1000}
    command:
      - worker
      - --lifecycles
      - ${SLIPWAY_LIFECYCLES:?name the lifecycles to run, such as catalog}
      - --health-listen
      - 127.0.0.1:8081
    environment:
      <<: *temporal-client
      KUBECONFIG: /etc/slipway/kubeconfig
      SLIPWAY_UI_URL: http://127.0.0.1:${TEMPORAL_UI_PORT:-8233}
    volumes:
      - type: bind
        source: ${SLIPWAY_KUBECONFIG:?give the path of the kubeconfig that the workers use}
        target: /etc/slipway/kubeconfig
        read_only: true
        # A mistyped path is an error, not a new empty folder.
        bind: { create_host_path: false }
    cap_drop: [ALL]
    security_opt: ['no-new-privileges:true']
    stop_grace_period: 30s
    deploy:
      replicas: ${SLIPWAY_WORKERS:-2}
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:8081/readyz').then((reply) => process.exit(reply.ok ? 0 : 1))"]
      interval: 10s
      start_period: 30s
    depends_on:
      namespace: { condition: service_completed_successfully }

networks:
  database:
    internal: true

volumes:
  postgres:
