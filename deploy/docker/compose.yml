# A Slurm cluster with the names of giovtorres/slurm-docker-cluster. deploy/docker/cluster lays it
# over compose.advisor.yml, and sets the variables. See docs/reference/docker.md.
x-ours: &ours
  labels: [slurm-advisor.cluster]

x-host: &host
  <<: *ours
  image: slurm-docker-cluster:${SLURM_VERSION}
  init: true
  networks: [slurm-network]
  # No name is looked up outside, where a real slurmdbd or c1 might answer to it.
  dns: [127.0.0.1]
  security_opt: ["no-new-privileges:true"]
  cap_drop: [ALL]
  # To start munged and the daemon as their own users, and to signal them.
  cap_add: [SETUID, SETGID, KILL]
  depends_on:
    setup: {condition: service_completed_successfully}

x-node: &node
  <<: *host
  image: slurm-advisor:${SLURM_VERSION}
  command: [slurmd]
  working_dir: /data
  # slurmd makes files for users, and the agent reads their /proc entries.
  cap_add: [SETUID, SETGID, KILL, CHOWN, FOWNER, DAC_OVERRIDE, SYS_PTRACE]
  volumes:
    - etc_munge:/etc/munge:ro
    - etc_slurm:/etc/slurm:ro
    - slurm_jobdir:/data
    - var_log_slurm:/var/log/slurm
    - node_keys:/etc/slurm-advisor/keys:ro

services:
  setup:
    <<: *ours
    image: slurm-advisor:${SLURM_VERSION}
    entrypoint: [bash, /settings/setup]
    network_mode: none
    security_opt: ["no-new-privileges:true"]
    cap_drop: [ALL]
    cap_add: [CHOWN, FOWNER, DAC_OVERRIDE]
    volumes:
      - ${CLUSTER_ETC}:/settings:ro,z
      - etc_munge:/etc/munge
      - etc_slurm:/etc/slurm
      - var_lib_mysql:/var/lib/mysql
      - var_lib_slurm:/var/lib/slurm
      - var_log_slurm:/var/log/slurm
      - site_key:/keys/site
      - node_keys:/keys/nodes

  mysql:
    <<: *host
    container_name: ${PREFIX}mysql
    hostname: mysql
    command: [mysql]
    user: mysql
    cap_add: []
    volumes:
      - var_lib_mysql:/var/lib/mysql

  slurmdbd:
    <<: *host
    container_name: ${PREFIX}slurmdbd
    hostname: slurmdbd
    command: [slurmdbd]
    volumes:
      - etc_munge:/etc/munge:ro
      - etc_slurm:/etc/slurm:ro
      - var_log_slurm:/var/log/slurm

  slurmctld:
    <<: *host
    container_name: ${PREFIX}slurmctld
    hostname: slurmctld
    command: [slurmctld]
    working_dir: /data
    volumes:
      - etc_munge:/etc/munge:ro
      - etc_slurm:/etc/slurm
      - slurm_jobdir:/data
      - var_lib_slurm:/var/lib/slurm
      - var_log_slurm:/var/log/slurm
    healthcheck:
      test: [CMD, sinfo]
      interval: 5s
      retries: 60
    # It gives up on a node whose name it cannot look up at its start.
    depends_on:
      setup: {condition: service_completed_successfully}
      c1: {condition: service_started}
      c2: {condition: service_started}

  slurmrestd:
    <<: *host
    container_name: ${PREFIX}slurmrestd
    hostname: slurmrestd
    command: [slurmrestd]
    # It looks up each client's address, which would else take ten seconds to fail.
    dns_opt: ["timeout:1", "attempts:1"]
    ports: ["127.0.0.1:${REST_PORT}:6820"]
    volumes:
      - etc_munge:/etc/munge:ro
      - etc_slurm:/etc/slurm:ro
    depends_on:
      slurmctld: {condition: service_healthy}

  c1:
    <<: *node
    container_name: ${CLUSTER}-cpu-worker-1
    hostname: c1

  c2:
    <<: *node
    container_name: ${CLUSTER}-cpu-worker-2
    hostname: c2

  # The login node. The overlay has the rest.
  advisor:
    <<: *ours
    container_name: ${PREFIX}advisor
    build:
      args:
        VERSIONS: ${VERSIONS}
      labels:
        slurm-advisor.image: ${CLUSTER}
    working_dir: /data
    dns: [127.0.0.1]
    ports: ["127.0.0.1:${METRICS_PORT}:9761"]
    volumes:
      - ${CLUSTER_ETC}/advisor.toml:/etc/slurm-advisor/config.toml:ro,z
      - site_key:/etc/slurm-advisor/keys:ro
      - slurm_jobdir:/data

volumes:
  advisor_state: *ours
  etc_munge: *ours
  etc_slurm: *ours
  node_keys: *ours
  site_key: *ours
  slurm_jobdir: *ours
  var_lib_mysql: *ours
  var_lib_slurm: *ours
  var_log_slurm: *ours

networks:
  slurm-network: *ours
