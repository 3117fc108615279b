# Debian's Slurm, with the users and the entry point that our overlay finds in slurm-docker-cluster.
ARG BASE=debian:bookworm-slim
FROM ${BASE}

# iproute2 and systemd are for the tests, which cut links and run our units.
# The key that munge makes on installation must not be in an image.
RUN groupadd --system --gid 990 slurm && useradd --system --uid 990 --gid slurm slurm \
    && useradd --system --user-group --uid 991 slurmrest \
    && useradd --system --user-group mysql \
    && for name in phys1 phys2 bio1 bio2; do useradd --home-dir /data --shell /bin/bash $name; done \
    && apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        slurmctld slurmd slurmdbd slurmrestd slurm-wlm-jwt-plugin mariadb-server-core \
        mariadb-client-core gosu python3-venv procps iproute2 systemd >/dev/null \
    && rm -rf /etc/munge/munge.key /etc/slurm/* /var/lib/apt/lists/* /var/cache/apt/archives/*.deb \
    && install -d -o munge -g munge /run/munge && install -d -m 1777 /data

# How the host's pip reaches its index, for the image that is built on this one.
COPY pip.* /etc/
COPY entrypoint /usr/local/bin/
ENTRYPOINT ["entrypoint"]
