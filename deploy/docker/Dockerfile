# The cluster's own image, so that the commands match its Slurm.
ARG SLURM_VERSION=26.05.2
FROM slurm-docker-cluster:${SLURM_VERSION}

# The libraries come first, so that an edit of our source does not fetch them again.
# With the checkout's versions of numba, llvmlite and NumPy, its compiled kernels fit here too.
ARG VERSIONS=""
COPY setup.cfg /tmp/source/
RUN python3 -m venv /opt/slurm-advisor \
    && python3 -c "import configparser; c = configparser.ConfigParser(); c.read('/tmp/source/setup.cfg'); print(c['options']['install_requires'])" \
    | /opt/slurm-advisor/bin/pip install --quiet --no-cache-dir --no-compile -r /dev/stdin 'setuptools>=70.1' ${VERSIONS} \
    && install -d -m 700 -o slurm -g slurm /var/lib/slurm-advisor

# The user slurm has no home for any kernel that it has to compile itself.
ENV XDG_CACHE_HOME=/var/lib/slurm-advisor/cache OPENBLAS_NUM_THREADS=1

# These first runs, as root, also leave the bytecode of the libraries' modules that we use.
COPY . /tmp/source
RUN cd /opt/slurm-advisor \
    && bin/pip install --quiet --no-cache-dir --no-index --no-build-isolation /tmp/source \
    && if [ -d /tmp/source/slurm_advisor/compiled/kernels ]; then \
        cp -r --no-preserve=mode /tmp/source/slurm_advisor/compiled/kernels lib/python*/site-packages/slurm_advisor/compiled/; \
    fi \
    && XDG_CACHE_HOME=/tmp/source bin/slurm-advisor compile \
    && bin/python -c 'import slurm_advisord.service, slurm_advisord.agent.main' \
    && rm -r /tmp/source \
    && ln -s /opt/slurm-advisor/bin/slurm-advisor* /usr/local/bin/
