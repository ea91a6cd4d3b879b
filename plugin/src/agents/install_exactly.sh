# Follows install.sh, for the host's Runner, which refuses any other version than its own.

# add_exactly PROGRAM PACKAGE VERSION
add_exactly() {
  if has "$1" && HOME=$scratch "$1" --version 2>/dev/null | grep -Fqw "$3"; then return; fi
  # The host looks there before it looks on PATH, so the image's own version can stay.
  add --force --prefix "$HOME/.local" "$2@$3"
  HOME=$scratch "$HOME/.local/bin/$1" --version
}
