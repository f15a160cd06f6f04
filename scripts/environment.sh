# Sourced by scripts/run and scripts/test. Sets $root, and defines `install UV_SYNC_OPTIONS...`.

root=$(CDPATH= cd -- "$(dirname -- "$0")/.." && pwd)

find_uv() {
    uv=$(command -v uv) && "$uv" --version >/dev/null 2>&1 && return
    uv=$root/.tools/uv/bin/uv
    [ -x "$uv" ] && return
    echo "Installing uv into $root/.tools" >&2
    python=$(command -v python3 || command -v python) || {
        echo "Treadle needs Python 3.11 or later." >&2
        exit 1
    }
    rm -rf "$root/.tools/uv"
    # Some systems ship Python without venv, and others without pip.
    { "$python" -m venv "$root/.tools/uv" >/dev/null 2>&1 && "$root/.tools/uv/bin/python" -m pip -q --disable-pip-version-check install uv >&2; } ||
        { rm -rf "$root/.tools/uv" && "$python" -m pip -q install --target "$root/.tools/uv" uv >&2; } || {
        echo "Could not install uv. Install it yourself (https://docs.astral.sh/uv/), and run this again." >&2
        exit 1
    }
}

# Does nothing, and so needs no network, while pyproject.toml is as it was at the last such install.
install() {
    stamp=$root/.venv/installed-$(echo "$root $*" | cksum | cut -d' ' -f1)
    cmp -s "$root/pyproject.toml" "$stamp" && return
    find_uv
    echo "Setting up $root/.venv" >&2
    (cd "$root" && unset VIRTUAL_ENV UV_PROJECT_ENVIRONMENT && "$uv" sync --quiet --inexact --compile-bytecode "$@") </dev/null >&2
    cp "$root/pyproject.toml" "$stamp"
}
