# Opens each script that runs in a sandbox. $1 is a repository's folder, from the workspace.
set -eu

# Paths are exact bytes and arguments are text, so the host writes them with printf's escapes.
unescape() {
    unescaped=$(printf '%b.' "$1")
    unescaped=${unescaped%.}
}

# Tells the host a fact. Stdout is taken by git's protocol.
report() {
    printf '\nhost-harness: %s\n' "$*" >&2
}

if ! command -v git >/dev/null; then
    report no-git
    exit 1
fi

# What the host asks for runs none of the sandbox's hooks, and leaves nothing in the background.
git() {
    command git -c core.hooksPath=/dev/null -c core.fsmonitor= -c gc.auto=0 -c maintenance.auto=false "$@"
}

# Git must not wander up to a repository around the folder.
export GIT_DIR=.git
unescape "$1"
folder=./$unescaped
