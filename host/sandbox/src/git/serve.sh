# Answers the host's `git fetch` on stdin and stdout.
if [ ! -e "$folder/.git" ]; then
    report no-repository
    exit 1
fi
cd "$folder"
report uncommitted "$(git --no-optional-locks status --porcelain --ignore-submodules=dirty </dev/null | wc -l)"
unset GIT_DIR
# The timeout ends it if the host has gone without a word.
git upload-pack --timeout=600 .
