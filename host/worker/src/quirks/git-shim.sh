#!/bin/sh
# Stands before the host's launcher of git or gh, and again behind it, where it undoes the empty
# identity that the launcher sets.
here=${0%/*}
program=${0##*/}
if [ -z "${EVERMORE_BEHIND_LAUNCHER-}" ]; then
  EVERMORE_BEHIND_LAUNCHER=1 PATH=$here:$PATH exec "$here/host/$program" "$@"
fi
unset EVERMORE_BEHIND_LAUNCHER

[ -n "${GIT_AUTHOR_NAME-}" ] || unset GIT_AUTHOR_NAME
[ -n "${GIT_AUTHOR_EMAIL-}" ] || unset GIT_AUTHOR_EMAIL
[ -n "${GIT_COMMITTER_NAME-}" ] || unset GIT_COMMITTER_NAME
[ -n "${GIT_COMMITTER_EMAIL-}" ] || unset GIT_COMMITTER_EMAIL
export GIT_CONFIG_GLOBAL="$here/gitconfig"

rest=$PATH:
PATH=
while [ -n "$rest" ]; do
  folder=${rest%%:*}
  rest=${rest#*:}
  [ "$folder" -ef "$here" ] || PATH=${PATH:+$PATH:}$folder
done
exec "$program" "$@"
