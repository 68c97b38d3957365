# One server and its PostgreSQL log. docs/serve/deployment.md shows how to create .env, models/ and secrets/.
name: loe-serve

services:
  loe:
    build: ..
    image: loe-serve:0.2.0
    environment:
      LOE_AUDIT: postgresql://loe@postgres/loe
      LOE_TOKENS_FILE: /run/secrets/tokens
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    secrets: [tokens]
    volumes:
      - ./models:/models:ro
    # Loopback only: without TLS, tokens and applications travel in the clear.
    ports:
      - 127.0.0.1:50051:50051
      - 127.0.0.1:8080:8080
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:15-bookworm
    environment:
      POSTGRES_USER: loe
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes:
      - audit:/var/lib/postgresql/data
    read_only: true
    tmpfs: [/tmp, /var/run/postgresql]
    healthcheck:
      # Check over TCP, because the image's first, temporary server listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=loe]
      interval: 2s
      retries: 30
    restart: unless-stopped

secrets:
  tokens:
    file: ./secrets/tokens

volumes:
  audit:
