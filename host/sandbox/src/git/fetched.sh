# Notes the commits on stdin, or with a second argument all, as having a copy outside the sandbox.
cd "$folder"
[ -e .git ] || export GIT_DIR=. GIT_WORK_TREE=.
list=$(git rev-parse --git-path host-fetched 2>/dev/null) || exit 0
if [ $# = 2 ]; then git rev-list --no-walk --all && git for-each-ref --format='%(objectname)' refs/tags; else cat; fi >>"$list"
