# Puts on branches all the work that is on none.
cd "$folder"

# The commits of a repository that the agent made or cloned go into a file beside it.
find . \( -name node_modules -o -name .paperclip-runtime -o -name .evermore-runtime \) -prune \
    -o -name .git -prune -print 2>/dev/null | while IFS= read -r store; do
    if [ -f "$store/evermore-base" ] || grep -qs /worktrees/ "$store"; then continue; fi
    name=${store%/.git}
    if [ "$name" = . ]; then name=workspace; fi
    # Git refuses to write a bundle with no commit.
    git -C "${store%/.git}" bundle create "$PWD/$name.bundle" --all --not --remotes 2>/dev/null || true
done

if [ ! -e .git ]; then
    report no-repository
    exit 0
fi

keep_worktree uncommitted-work .
branch_hidden_work
