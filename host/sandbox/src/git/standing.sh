# Reports what has been done with git here since the host last sent its state.
cd "$folder"
# What a sending has left half done is no work of the sandbox's.
[ -f .git/host-staged ] && [ ! -e .git/host-receiver ] || exit 0
sent=$(git rev-parse --quiet --verify refs/host/refs/HEAD) || :
branch=$(git cat-file blob refs/host/files/branch)
head=$(git rev-parse --quiet --verify HEAD) || :
report sent "${sent:--}" "${branch:--}"

made_here() {
    sed 's/^/^/' .git/host-heads | git rev-list --count --ignore-missing "$@" --stdin
}

if [ "$head" != "$sent" ] || [ "$(git symbolic-ref --quiet HEAD)" != "$branch" ] ||
    [ "$(git ls-files --stage | cksum)" != "$(cat .git/host-staged)" ]; then
    report touched
fi
for name in rebase-merge rebase-apply CHERRY_PICK_HEAD REVERT_HEAD BISECT_START; do
    [ ! -e ".git/$name" ] || report under-way
done
[ ! -e .git/MERGE_HEAD ] || [ -n "$(git for-each-ref refs/host/refs/merging)" ] || report under-way
report commits "$(made_here --exclude='kept-*' --branches $head)"
if [ -n "$head" ] && [ "$(made_here "$head")" != 0 ]; then
    report own "$head"
elif [ "$head" != "$sent" ]; then
    # Its files are those of an earlier commit, which on the user's HEAD would be a revert.
    report under-way
fi
