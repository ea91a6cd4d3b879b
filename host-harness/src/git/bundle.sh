# Writes a bundle of the commits made in the sandbox, or nothing if there are none.
cd "$folder"
set -- --branches
! git rev-parse --quiet --verify HEAD >/dev/null || set -- "$@" HEAD
if [ -n "$(not_from_host rev-list -n 1 --ignore-missing "$@" --stdin)" ]; then
    not_from_host bundle create --quiet - --ignore-missing "$@" --stdin
fi
