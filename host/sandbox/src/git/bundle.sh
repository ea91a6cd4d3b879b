# Writes a bundle of the commits that only the sandbox has, or nothing if there are none. Stdin has
# those that its owner has, and $2 says whether those that were noted as copied still have their copy.
# $3 is `whole` if the bundle can't stand on the history that its owner sent.
fetched=$(cat) history=$3
cd "$folder"
[ -e .git ] || export GIT_DIR=. GIT_WORK_TREE=.
# A linked worktree's commits are its repository's, and a `.git` may be no repository at all.
if grep -qs /worktrees/ .git || ! store=$(git rev-parse --git-dir 2>/dev/null); then exit 0; fi
branch_hidden_work >&2

known() {
    # What the host did not send was cloned, from remotes that have it still.
    if [ -e "$store/host-heads" ]; then refs=refs/host/refs; else refs=refs/remotes; fi
    git for-each-ref --format='^%(objectname)' "$refs"
    cat "$store/host-heads" "$store/shallow" 2>/dev/null | sed 's/^/^/'
}

# A copy may be deleted, so a bundle does not stand on its commits. They are only no reason to write one.
[ "$2" = true ] || rm -f "$store/host-copied"
elsewhere() {
    known
    printf '%s\n' $fetched $(cat "$store/host-copied" 2>/dev/null) | sed '/^$/d; s/^/^/'
}

set -- --branches --tags
! git rev-parse --quiet --verify HEAD >/dev/null || set -- "$@" HEAD
made=$(elsewhere | git rev-list -n 1 --ignore-missing "$@" --stdin --)
# A tag's message is work too. In a clone there is no telling whose a tag is.
if [ -z "$made" ] && [ -e "$store/host-heads" ]; then
    made=$(elsewhere | git rev-list --objects --ignore-missing --tags --stdin --)
fi
[ -n "$made" ] || exit 0
if [ "$history" != whole ]; then
    [ ! -e "$store/host-heads" ] || report stands-on-sent
    known | git bundle create --quiet - --ignore-missing "$@" --stdin --
elif [ -s "$store/shallow" ] || ls "$store"/objects/pack/*.promisor >/dev/null 2>&1; then
    echo "its commits need the shallow or partial clone that was synced, which has gone or been rewritten" >&2
    exit 1
else
    git bundle create --quiet - "$@" --
fi
