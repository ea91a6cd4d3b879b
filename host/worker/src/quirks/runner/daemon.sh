# Argument: the daemon's name. Prints where to put the host's own, or nothing if the image has one.
ours=$HOME/.local/lib/evermore/$1
link=$HOME/.local/bin/$1
if [ -x "/opt/${1%d}/bin/$1" ]; then exit; fi
if [ "$(readlink "$link")" != "$ours" ] && command -v "$1" >/dev/null; then exit; fi
mkdir -p "${ours%/*}" "${link%/*}"
ln -sfn "$ours" "$link"
printf %s "$ours"
