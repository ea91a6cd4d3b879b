# Puts on branches all the work that is on none, and changes neither the index nor a file.
if [ ! -e "$folder/.git" ]; then
    report no-repository
    exit 0
fi
cd "$folder"
export GIT_AUTHOR_NAME=host-harness GIT_AUTHOR_EMAIL=host-harness@localhost
export GIT_COMMITTER_NAME=host-harness GIT_COMMITTER_EMAIL=host-harness@localhost

number=0
for stash in $(git stash list --format=%H); do
    git update-ref "refs/heads/stashed-$number" "$stash"
    number=$((number + 1))
done

# A copy of the index, which knows the files that git is to pass over.
index=$(git rev-parse --git-path index)
export GIT_INDEX_FILE="$index.uncommitted"
rm -f "$GIT_INDEX_FILE" "$GIT_INDEX_FILE.lock"
if [ -f "$index" ]; then cp -p "$index" "$GIT_INDEX_FILE"; fi
git add --all
tree=$(git write-tree)
rm -f "$GIT_INDEX_FILE"

head=$(git rev-parse --quiet --verify HEAD) || head=
for known in HEAD refs/heads/uncommitted-work; do
    if [ "$(git rev-parse --quiet --verify "$known^{tree}")" = "$tree" ]; then exit 0; fi
done
commit=$(git commit-tree --no-gpg-sign ${head:+-p "$head"} -m "Work that was not committed" "$tree")
git update-ref refs/heads/uncommitted-work "$commit"
