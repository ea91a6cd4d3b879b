# Notes the commits on stdin as fetched, or with a second argument all as having a copy somewhere.
cd "$folder"
[ -e .git ] || export GIT_DIR=. GIT_WORK_TREE=.
store=$(git rev-parse --git-dir 2>/dev/null) || exit 0
[ $# = 2 ] || exec cat >>"$store/host-fetched"
{ git rev-list --no-walk --all && git for-each-ref --format='%(objectname)' refs/tags; } >>"$store/host-copied"
