# Notes that all commits and tags have a copy somewhere.
cd "$folder"
[ -e .git ] || export GIT_DIR=. GIT_WORK_TREE=.
list=$(git rev-parse --git-path host-copied 2>/dev/null) || exit 0
{ git rev-list --no-walk --all && git for-each-ref --format='%(objectname)' refs/tags; } >>"$list"
