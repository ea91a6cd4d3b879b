# Ways to put work on branches, which change neither an index nor a file that is there.
export GIT_AUTHOR_NAME=host-harness GIT_AUTHOR_EMAIL=host-harness@localhost
export GIT_COMMITTER_NAME=host-harness GIT_COMMITTER_EMAIL=host-harness@localhost

# keep BRANCH TREE PARENT MESSAGE
keep() {
    if [ "$(git rev-parse --quiet --verify "refs/heads/$1^{tree}")" = "$2" ]; then return; fi
    git update-ref "refs/heads/$1" "$(git commit-tree --no-gpg-sign ${3:+-p "$3"} -m "$4" "$2")"
}

# Each of these works on a copy of the index, which knows the files that git is to pass over.
copy_index() {
    index=$(git rev-parse --git-path index)
    export GIT_INDEX_FILE="$index.uncommitted"
    rm -f "$GIT_INDEX_FILE" "$GIT_INDEX_FILE.lock"
    if [ -f "$index" ]; then cp -p "$index" "$GIT_INDEX_FILE"; fi
}

keep_stash() (
    copy_index
    git read-tree "$2"
    # Its untracked files are in a commit of their own.
    git ls-tree -r -z "$2^3" 2>/dev/null | git update-index -z --index-info
    keep "$1" "$(git write-tree)" "$2^" "Work that was stashed"
)

keep_worktree() (
    cd "$2"
    copy_index
    # Git passes over all that is in the folder of a submodule, even one that is not checked out.
    git -c core.quotePath=false ls-files --stage | grep '^160000 ' | cut -f 2- | while IFS= read -r module; do
        if [ ! -e "$module/.git" ] && [ -n "$(ls -A "./$module" 2>/dev/null)" ]; then
            git update-index --force-remove -- "$module"
        fi
    done
    # It fails for a nested repository with no commit, and adds the rest.
    git add --all --ignore-errors || [ $? = 1 ]
    tree=$(git write-tree)
    head=$(git rev-parse --quiet --verify HEAD) || head=
    if [ "$(git rev-parse --quiet --verify 'HEAD^{tree}')" != "$tree" ]; then
        keep "$1" "$tree" "$head" "Work that was not committed"
    elif ! git symbolic-ref --quiet HEAD >/dev/null; then
        git update-ref "refs/heads/$1" HEAD
    fi
)

# What was staged here, and is neither in HEAD nor in a working file.
keep_staged() (
    sent=$(cat "$(git rev-parse --git-path host-staged)" 2>/dev/null) || :
    [ "$(git ls-files --stage | cksum)" != "$sent" ] || exit 0
    git --no-optional-locks status --porcelain --untracked-files=no --ignore-submodules | grep -q '^[MARCT][MDT]' || exit 0
    copy_index
    # An index with conflicts is no tree, and each side of one is in a commit.
    git diff-files --name-only -z --diff-filter=U | git update-index -z --force-remove --stdin
    tree=$(git write-tree 2>/dev/null) || exit 0
    keep "staged-$(git rev-parse --short "$tree")" "$tree" "$(git rev-parse --quiet --verify HEAD)" "Work that was staged"
)

# Where a rebase or a bisection that has stopped would go back to, if that is on no branch.
keep_suspended() (
    own=$(git rev-parse --git-dir)
    for tip in $(cat "$own/rebase-merge/orig-head" "$own/rebase-apply/orig-head" "$own/BISECT_START" 2>/dev/null); do
        tip=$(git rev-list -n 1 --ignore-missing "$tip" --not --branches --remotes --glob=refs/host/refs --)
        [ -z "$tip" ] || git update-ref "refs/heads/suspended-$(git rev-parse --short "$tip")" "$tip"
    done
)

# No branch can hold what `filter.sh` leaves out, and a pull may not reach another worktree.
refuse_filtered_edits() {
    [ -n "$(ls -A "$(git rev-parse --git-dir)/host-edits" 2>/dev/null)" ] || return 0
    echo "the worktree $PWD has changes to files under a filter; copy them into the workspace, and remove it" >&2
    exit 1
}

branch_hidden_work() {
    [ "$GIT_DIR" = . ] || keep_staged
    keep_suspended
    git for-each-ref --format='update refs/heads/notes-%(refname:lstrip=2) %(objectname)' refs/notes | git update-ref --stdin
    number=0
    # A rebase or a merge that has stopped keeps its --autostash apart from the other stashes.
    own=$(git rev-parse --git-dir)
    apart=$(cat "$own/rebase-merge/autostash" "$own/rebase-apply/autostash" "$own/MERGE_AUTOSTASH" 2>/dev/null) || :
    for stash in $(git stash list --format=%H) $apart; do
        keep_stash "stashed-$number" "$stash"
        number=$((number + 1))
    done
    number=0
    git worktree list --porcelain | sed -n '2,$s/^worktree //p' | while IFS= read -r tree; do
        number=$((number + 1))
        [ -d "$tree" ] || continue
        keep_worktree "worktree-$number" "$tree"
        (cd "$tree"; keep_staged; keep_suspended; refuse_filtered_edits)
    done
}

