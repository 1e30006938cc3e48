# An agent whose only way out is Postern. docs/deployment.md has the commands.
name: postern

services:
  postern:
    image: postern
    build: { context: ../.., dockerfile: deploy/Dockerfile }
    restart: unless-stopped
    # Open exchanges get 25 seconds to finish.
    stop_grace_period: 30s
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    sysctls: { net.ipv4.ip_forward: 0 }
    environment:
      GITHUB_TOKEN: ${GITHUB_TOKEN:-}
    volumes:
      # The folder, not the file: a mounted file does not follow an editor that replaces it.
      - ./config:/etc/postern:ro
      - state:/var/lib/postern
      - certs:/var/lib/postern/certs
    networks: [agents, outside]
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:8878/readyz').then((answer) => process.exit(answer.ok ? 0 : 1))"]
      interval: 5s

  agent:
    image: ${AGENT_IMAGE:-node:24}
    command: [bash]
    profiles: [agent]
    depends_on:
      postern: { condition: service_healthy }
    user: "1000:1000"
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    env_file:
      - { path: agent.env, format: raw, required: false }
    volumes:
      - certs:/certs:ro
    networks: [agents]
    # Docker answers for "postern". Any other name goes to the container's own loopback, where nothing listens.
    dns: [127.0.0.1]

networks:
  agents:
    internal: true
    # Gives the host no address on this network, so that its services are out of reach too.
    driver_opts: { com.docker.network.bridge.inhibit_ipv4: "true" }
  outside: {}

volumes:
  state: {}
  certs: {}
