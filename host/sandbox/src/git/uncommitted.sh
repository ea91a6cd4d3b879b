# Puts on branches all the work that is on none. $2 is `fetch` or `copy`: how it will leave the sandbox.
cd "$folder"
way_out=$2
# A workspace that is no repository can only be copied.
[ -e .git ] || way_out=copy

# Sets `file` to a free name for the bundle of the repository $1, and deletes its earlier bundle.
clear_place() {
    note=$(git -C "$1" rev-parse --absolute-git-dir 2>/dev/null)/host-bundle || return
    file=$2.bundle
    number=1
    while [ -e "$file" ] || [ -L "$file" ]; do
        if [ -f "$file" ] && [ "$(cksum <"$file")" = "$(cat "$note" 2>/dev/null)" ]; then
            rm "$file"
        else
            number=$((number + 1))
            file=$2-$number.bundle
        fi
    done
}

# Git refuses to write a bundle with no commit.
write_bundle() {
    git -C "$1" bundle create "$PWD/$file" --all --not --remotes 2>/dev/null || return 0
    cksum <"$file" >"$note"
}

needs_bundle() {
    [ ! -f "$1/.git/evermore-base" ] && ! grep -qs /worktrees/ "$1/.git"
}

# The commits of a repository that the agent made or cloned go into a file beside it.
find . \( -name node_modules -o -name .paperclip-runtime -o -name .evermore-runtime \) -prune \
    -o -name .git -prune -print 2>/dev/null | while IFS= read -r store; do
    inner=${store%/.git}
    if [ "$inner" = . ] || ! needs_bundle "$inner" || ! clear_place "$inner" "$inner"; then continue; fi
    # A fetch reaches a submodule that was sent.
    if [ "$way_out" = copy ] || [ ! -e "${note%/*}/host-heads" ]; then write_bundle "$inner"; fi
done

if [ ! -e .git ]; then
    report no-repository
    exit 0
fi

clear_place . workspace
keep_worktree uncommitted-work .
branch_hidden_work
# A copy has no `.git`.
if [ "$way_out" = copy ]; then write_bundle .; fi
