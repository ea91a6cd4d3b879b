# Argument: the workspace, which is a new clone of the project.
cd "$1"

# For Claude Code on `acp`, the host writes the last of these into the project itself.
set -- .paperclip-runtime .evermore-runtime .claude/settings.local.json
mkdir -p .git/info
printf '\n/%s' "$@" >>.git/info/exclude
echo >>.git/info/exclude
# A project may have committed some already, and no ignore rule holds for those.
git ls-files -z -- "$@" | git update-index --skip-worktree -z --stdin

# This also marks the repository as the one that the host brought.
git rev-parse HEAD >.git/evermore-base
