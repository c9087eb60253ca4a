# docker compose up --detach             on CPUs
# docker compose up --detach mynah-cuda  on NVIDIA GPUs
# Settings go in a file named .env beside this one. docs/container.md has the rest.
name: mynah

x-mynah: &mynah
  # Metrics are labelled with it, and a new container would otherwise get a new one.
  hostname: mynah
  ports:
    - "${PUBLISH:-127.0.0.1:8080}:8080"
  env_file:
    - path: .env
      required: false
  environment:
    MYNAH_API_KEY: ${MYNAH_API_KEY:?set it in .env, to any long random text}
  volumes:
    - voices:/var/lib/mynah
    - models:/var/cache/mynah
  # A worker starts for each whole CPU. 0 is no limit.
  cpus: ${CPUS:-0}
  mem_limit: ${MEMORY:-0}
  restart: unless-stopped
  # Open responses get 20 s to finish.
  stop_grace_period: 40s
  read_only: true
  tmpfs:
    - /tmp
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  mynah:
    <<: *mynah
    build: {context: ., target: cpu}

  mynah-cuda:
    <<: *mynah
    build: {context: ., target: cuda}
    profiles: [cuda]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

volumes:
  # Cloned voices: the only state to back up.
  voices:
  # Downloads and conversions.
  models:
