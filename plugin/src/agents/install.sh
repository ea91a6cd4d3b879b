# Opens the script that installs an agent. What the sandbox has already is left as it is.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

has() {
  command -v "$1" >/dev/null
}

# Node ignores the system's authorities, among which may be that of the network's own proxy.
if [ -z "${NODE_EXTRA_CA_CERTS-}" ] && [ -r /etc/ssl/certs/ca-certificates.crt ]; then
  export NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt
fi

add() {
  if ! has npm; then
    echo "the sandbox has no npm: put Node.js in its image, or under /usr on a local bridge's machine"
    exit 1
  fi
  npm install --global --cache "$scratch" --loglevel error --no-audit --no-fund --no-update-notifier \
    --fetch-retries 2 --fetch-retry-mintimeout 1000 --fetch-retry-factor 2 "$@"
}

# add_cli PROGRAM PACKAGE
added_cli=
add_cli() {
  if has "$1"; then return; fi
  add "$2"
  # npm passes over an optional package that it could not fetch, and the program itself is in one.
  HOME=$scratch "$1" --version
  added_cli=$1
}

# add_acp PROGRAM PACKAGE VARIABLE
add_acp() {
  if has "$1"; then return; fi
  if [ -z "$added_cli" ]; then
    add "$2"
    return
  fi
  # It comes with a copy of the CLI, of another version and of some hundred megabytes.
  add --omit optional "$2"
  rm -rf "$(npm root --global)/${2%@*}"/node_modules/@*/*-linux-*
  printf '\nexport %s="${%s:-$(command -v %s)}"\n' "$3" "$3" "$added_cli" >>"$HOME/.profile"
}

