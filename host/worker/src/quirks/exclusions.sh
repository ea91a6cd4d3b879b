# Argument: the workspace, which is a new clone of the project.
cd "$1"

# For Claude Code on `acp`, the host writes the last of these into the project itself.
set -- .paperclip-runtime .evermore-runtime .claude/settings.local.json
mkdir -p .git/info
printf '\n/%s' "$@" >>.git/info/exclude
echo >>.git/info/exclude
# A project may have committed some already, and no ignore rule holds for those.
git ls-files -z -- "$@" | git update-index --skip-worktree -z --stdin

as_committed='cat >/dev/null; git cat-file blob :0:%f 2>/dev/null'

# No ignore rule holds for `git add --force` or `git stash --all` either. A filter that fails for
# a new file stops both.
printf '\n/%s/** filter=of-host\n' .paperclip-runtime .evermore-runtime >>.git/info/attributes
git config filter.of-host.required true
git config filter.of-host.smudge cat
git config filter.of-host.clean "$as_committed ||
  { echo 'This folder has the keys and files of the host. Name the paths to add, or use git stash -u.' >&2; exit 1; }"

# The host sends uncommitted files in clear text, and not the filter that encrypts them for a commit.
# In its place git gets one that gives the file as it was committed, or an empty one.
git grep -hoE 'filter=[[:alnum:]_-]*crypt[[:alnum:]_-]*' -- '*.gitattributes' | while IFS== read -r _ name; do
  git config "filter.$name.clean" "$as_committed || true"
done

# This also marks the repository as the one that the host brought.
git rev-parse HEAD >.git/evermore-base
