# Put POSTGRES_PASSWORD (letters and digits) and your provider keys in .env beside this file, then here:
#   docker compose up --build -d
#   docker compose exec web krebs link
name: krebs

x-krebs: &krebs
  image: krebs
  pull_policy: never
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  env_file: .env
  environment:
    DATABASE_URL: postgresql://krebs:${POSTGRES_PASSWORD:?Set it in deploy/.env}@postgres/krebs
    REDIS_URL: redis://valkey:6379/0
    KREBS_URL: ${KREBS_URL:-http://127.0.0.1:3000}
  # Docker's default profiles refuse the namespaces and mounts that the sandbox is made of. Web needs one too, to ask
  # an MCP server for its tools.
  security_opt:
    - seccomp=unconfined
    - apparmor=unconfined
    - systempaths=unconfined
  # Only web fills a new volume from the image, and the others wait for it.
  volumes:
    - {type: volume, source: home, target: /var/lib/krebs, volume: {nocopy: true}}
    - {type: volume, source: cache, target: /var/cache/krebs, volume: {nocopy: true}}
  depends_on:
    - web

services:
  web:
    <<: *krebs
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: web
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - home:/var/lib/krebs
      - cache:/var/cache/krebs
    depends_on:
      postgres:
        condition: service_healthy
      valkey:
        condition: service_healthy

  worker:
    <<: *krebs
    command: worker
    deploy:
      replicas: 2

  scheduler:
    <<: *krebs
    command: scheduler

  postgres:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    command: postgres -c max_connections=200
    environment:
      POSTGRES_USER: krebs
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      test: pg_isready -h 127.0.0.1 -U krebs
      interval: 2s
      retries: 30

  valkey:
    image: valkey/valkey:8
    restart: unless-stopped
    command: ["valkey-server", "--save", ""]
    healthcheck:
      test: valkey-cli ping
      interval: 2s
      retries: 30

volumes:
  home:
  cache:
  postgres:
