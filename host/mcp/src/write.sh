# Gives the file $1 the $2 bytes of stdin. If that fails, as on a full disk, the file is as it was.
set -e
file=$1
size=$2
fail() { echo "$1" >&2; exit 1; }

case $file in */) fail "$1 names a folder" ;; esac
mkdir -p "${file%/*}/"
if [ -L "$file" ]; then file=$(readlink -f "$file") || fail "$1 is a link that leads nowhere"; fi
folder=${file%/*}
if [ -e "$file" ]; then
    [ -f "$file" ] || fail "$1 is not a plain file"
    [ -w "$file" ] || fail "$1 is read-only"
    [ -w "$folder/" ] || folder=${TMPDIR:-/tmp}
fi

draft=$(mktemp "$folder/.evermore-write.XXXXXX")
trap 'rm -f "$draft"' EXIT
trap 'exit 1' HUP INT TERM
cat >"$draft"
[ "$(wc -c <"$draft")" -eq "$size" ] || fail "the content did not all arrive"

if [ ! -e "$file" ]; then
    # With no letter before it, `=` goes by the umask.
    chmod =rw "$draft"
    mv -f "$draft" "$file"
    exit
fi

# A rename would part the file from its hard links, and can't replace one that is mounted.
if [ "$folder" = "${file%/*}" ] && [ "$(stat -c %h "$file")" -eq 1 ] &&
    chown "$(stat -c %u:%g "$file")" "$draft" 2>/dev/null &&
    chmod "$(stat -c %a "$file")" "$draft" && mv -f "$draft" "$file" 2>/dev/null; then
    exit
fi

# In place, then. The file grows to its new size first, which is the step that needs room.
trap '' HUP INT TERM
cut_to() { dd if=/dev/null of="$file" bs=1 seek="$1" 2>/dev/null; }
before=$(stat -c %s "$file")
tail -c "+$((before + 1))" "$draft" >>"$file" || { cut_to "$before"; exit 1; }
if ! cat "$draft" 1<>"$file"; then
    trap - EXIT
    fail "$1 is partly written, and all of its new content is in $draft"
fi
cut_to "$size"
