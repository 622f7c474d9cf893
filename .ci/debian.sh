# Provides the review page's browser, PostgreSQL's server, and `ip` for Ray's network namespace.

install_debian_packages() {
    local missing=()
    command -v chromium >/dev/null || missing+=(chromium)
    command -v ip >/dev/null || missing+=(iproute2)
    compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || missing+=(postgresql)
    if [ "${#missing[@]}" != 0 ]; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
    fi
}
