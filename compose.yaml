# Servers for factkeep, reachable from this machine only. See docs/reference/stores.md.
#
#   docker compose up -d --wait postgres
#   FACTKEEP_STORE=postgres
#   FACTKEEP_DATABASE_URL=postgresql://factkeep:factkeep@127.0.0.1:5432/factkeep
#
#   docker compose up -d chroma
#   FACTKEEP_CHROMA_URL=http://127.0.0.1:8000
services:
  postgres:
    image: pgvector/pgvector:0.8.1-pg18
    restart: unless-stopped
    environment:
      POSTGRES_USER: factkeep
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-factkeep}
      POSTGRES_DB: factkeep
    command: postgres -c shared_buffers=512MB
    shm_size: 256mb
    ports:
      - "127.0.0.1:5432:5432"
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      # Over TCP, because the server that sets up a new volume listens on its socket alone.
      test: pg_isready -h 127.0.0.1 -U factkeep
      interval: 2s
      retries: 30

  chroma:
    image: chromadb/chroma:1.5.9
    profiles: [chroma]
    restart: unless-stopped
    ports:
      - "127.0.0.1:8000:8000"
    volumes:
      - chroma:/data

volumes:
  postgres:
  chroma:
