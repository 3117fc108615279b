# Adds the daemon to giovtorres/slurm-docker-cluster, or to compose.yml. See docs/reference/docker.md.
services:
  advisor:
    image: slurm-advisor:${SLURM_VERSION:-26.05.2}
    build:
      context: ${SLURM_ADVISOR_SOURCE:?set it to the folder of slurm-advisor}
      dockerfile: deploy/docker/Dockerfile
      args:
        SLURM_VERSION: ${SLURM_VERSION:-26.05.2}
    init: true
    container_name: advisor
    hostname: advisor
    # The image's entry point starts munged as root, then runs this.
    command: [gosu, slurm, slurm-advisord, --config, /etc/slurm-advisor/config.toml]
    stop_grace_period: 2m # the daemon reverts when it is stopped
    restart: on-failure:5 # after a crash it takes up its journal, and so its values
    security_opt: ["no-new-privileges:true"]
    cap_drop: [ALL]
    cap_add: [SETUID, SETGID, KILL]
    volumes:
      - etc_munge:/etc/munge
      - etc_slurm:/etc/slurm:ro
      - advisor_state:/var/lib/slurm-advisor
      - ${SLURM_ADVISOR_SOURCE}/deploy/docker/config.toml:/etc/slurm-advisor/config.toml:ro,z
    depends_on:
      slurmctld:
        condition: service_healthy
    networks:
      - slurm-network

volumes:
  advisor_state:
