# Starts a throw-away PostgreSQL server on loopback, and exports TEST_POSTGRES_URL.

as_server_user() {
    # The server refuses to run as root.
    if [ "$(id -u)" = 0 ]; then (cd / && runuser -u postgres -- "$@"); else "$@"; fi
}

start_postgres() {
    postgres_bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
    postgres_data=$(as_server_user mktemp -d /tmp/coquina-postgres.XXXXXX)
    local port
    port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    as_server_user "$postgres_bin/initdb" -D "$postgres_data" -U test -A trust -E UTF8 --no-sync >/dev/null
    as_server_user "$postgres_bin/pg_ctl" -D "$postgres_data" -l "$postgres_data/log" -w start \
        -o "-h 127.0.0.1 -p $port -k $postgres_data -c fsync=off"
    export TEST_POSTGRES_URL="postgresql://test@127.0.0.1:$port/postgres"
}

stop_postgres() {
    [ -n "${postgres_data:-}" ] || return 0
    as_server_user "$postgres_bin/pg_ctl" -D "$postgres_data" -m immediate stop
    rm -rf "$postgres_data"
}
