# Keeps an agent's login in memory, which no snapshot holds, with links to it from the home folder.
# $1 is `restore` or `collect`, $2 the folder in memory, and the rest are the files. `restore` reads a
# line of base64 for each. `collect` prints one, or nothing at all if no restore has been since a start.
set -eu
umask 077
action=$1 store=$2
shift 2
[ "$action" = restore ] || [ -e "$store/$1.restored" ] || exit 0
for file; do
    kept=$store/$file own=$HOME/$file
    mkdir -p "${kept%/*}" "${own%/*}"
    saved=
    [ "$action" = collect ] || read -r saved
    if [ -f "$own" ] && [ ! -L "$own" ]; then
        # The agent has written a file in place of the link.
        mv -f "$own" "$kept"
    elif [ ! -e "$kept.restored" ]; then
        [ -z "$saved" ] || printf %s "$saved" | base64 -d >"$kept"
    elif [ ! -L "$own" ]; then
        # It has logged out.
        rm -f "$kept"
    fi
    ln -sfn "$kept" "$own"
    : >"$kept.restored"
    if [ "$action" = collect ]; then
        [ ! -f "$kept" ] || head -c 4194304 "$kept" | base64 | tr -d '\n'
        echo
    fi
done
