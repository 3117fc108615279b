# The cluster's own image, so that the commands match its Slurm.
ARG SLURM_VERSION=26.05.2
FROM slurm-docker-cluster:${SLURM_VERSION}

COPY LICENSE README.md pyproject.toml setup.cfg setup.py /tmp/source/
COPY slurm_advisor /tmp/source/slurm_advisor
COPY daemon /tmp/source/daemon
RUN python3.12 -m venv /opt/slurm-advisor \
    && /opt/slurm-advisor/bin/pip install --no-cache-dir /tmp/source \
    && /opt/slurm-advisor/bin/slurm-advisor compile \
    && rm -r /tmp/source \
    && ln -s /opt/slurm-advisor/bin/slurm-advisor /opt/slurm-advisor/bin/slurm-advisord /usr/local/bin/ \
    && install -d -m 700 -o slurm -g slurm /var/lib/slurm-advisor

# The user slurm has no home for any kernel that it has to compile itself.
ENV XDG_CACHE_HOME=/var/lib/slurm-advisor/cache
