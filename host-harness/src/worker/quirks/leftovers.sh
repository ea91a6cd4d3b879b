# Run in the workspace after the host's copy back, which takes HEAD and most of the files.
# It fails if there is other work. Otherwise it prints the commits at which the run began and ended.
[ -e .git ] || exit 0
git() {
  command git --no-optional-locks -c core.fsmonitor= "$@"
}

# The host takes no commit from a repository that it did not bring.
if [ ! -f .git/evermore-base ]; then
  commit=$(git rev-list --max-count=1 --branches --not --remotes)
  [ -z "$commit" ]
  exit
fi

base=$(cat .git/evermore-base)
commit=$(git rev-list --max-count=1 --branches --glob='refs/stas[h]' --not HEAD --remotes "$base")
[ -z "$commit" ]

# It passes over folders of these names, whether or not git ignores them.
changes=$(git status --porcelain --untracked-files=all -- \
  ':(glob)**/build/**' ':(glob)**/dist/**' ':(glob)**/out/**' ':(glob)**/vendor/**' \
  ':(glob,exclude)**/node_modules/**')
[ -z "$changes" ]

echo "$base" "$(git rev-parse HEAD)"
