# For the scripts beside this file.

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

need_engine() {
    local answer
    command -v docker >/dev/null || fail "docker is not on PATH; install Docker Engine"
    answer=$(docker version 2>&1 >/dev/null) && return
    [[ ${answer,,} != *"permission denied"* ]] ||
        fail "you may not use the Docker engine; join the group docker, or use sudo"
    fail "no Docker engine answers; start it, or check DOCKER_HOST"
}
