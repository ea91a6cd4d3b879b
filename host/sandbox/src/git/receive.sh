# Makes a repository match the host's, from the `git upload-pack` on stdin and stdout.
# `offer.rs` says what is on offer. Working files are not touched.
exec 3<&0 4>&1 </dev/null >&2
export GIT_NO_LAZY_FETCH=1
unescape "$2"
store=$PWD/$unescaped object_format=$3 shallow=$4 missing=$5 refetch=$6

mkdir -p "$folder" "${store%/*}"
cd "$folder"
if ! git rev-parse --git-dir >/dev/null 2>&1; then
    # A submodule's commits are kept under the top repository, where deleting its folder spares them.
    [ "$folder" = ./ ] && set -- || set -- --separate-git-dir "$store"
    (unset GIT_DIR && git init --quiet --template= --object-format="$object_format" "$@")
fi
store=$(git rev-parse --absolute-git-dir)
mkdir -p "$store/info" "$store/hooks"

# One whose client was killed may still be at work. It is given five seconds.
earlier=$(cat "$store/host-receiver" 2>/dev/null) || :
waited=0
while [ "${earlier:-$$}" != $$ ] && [ $((waited += 1)) -le 50 ] && grep -qs host-harness-git "/proc/$earlier/cmdline"; do
    sleep 0.1
done
echo $$ >"$store/host-receiver"

offered() {
    git cat-file blob "refs/host/files/$1"
}

# The host's tags and remote branches.
mirrored() {
    git for-each-ref --format='refs/%(refname:lstrip=3) %(objectname)' refs/host/refs/tags refs/host/refs/remotes
}

fetch() {
    set -- fetch --quiet --prune --no-tags --no-recurse-submodules --no-write-fetch-head $refetch
    if [ -s "$store/shallow" ] && [ "$shallow" != "$(git config host.shallow)" ]; then
        # Git deepens only the refs that it updates.
        git for-each-ref --format='delete %(refname)' refs/host/refs | git update-ref --stdin
        set -- "$@" --unshallow
    fi
    if [ -n "$missing" ]; then
        # Only a promisor may leave objects out.
        set -- -c remote.host.promisor=true -c remote.host.partialCloneFilter=blob:none "$@"
    fi
    git -c protocol.fd.allow=always -c remote.host.url=fd::3,4 -c fetch.fsckObjects=false -c fetch.pruneTags=false \
        "$@" --update-shallow host '+refs/offer/*:refs/host/refs/*' '+refs/tags/*:refs/host/files/*'
    git config host.shallow "$shallow"
}

# Puts what $1 points at on a branch of its own, if nothing else holds the commits made there.
keep_commits() {
    tip=$(git rev-parse --quiet --verify "$1^{commit}") || return 0
    made=$(sed 's/^/^/' "$store/host-heads" | git rev-list -n 1 --ignore-missing "$tip" --stdin --not --exclude="${1#refs/heads/}" --branches)
    if [ -n "$made" ]; then
        kept=kept-$(git rev-parse --short "$tip")
        git update-ref "refs/heads/$kept" "$tip"
        # Its owner is told to fetch them, so they are saved even if a snapshot has them too.
        rm -f "$store/host-copied"
        report kept "$tip" "$kept" "${1#refs/heads/}"
    fi
}

# Files that were added here in spite of an ignore rule, and that the new index lacks. Git won't list
# them again, and the sync has not seen them.
keep_forced() (
    forced=$(GIT_INDEX_FILE="$store/index" git ls-files --cached --ignored --exclude-standard)
    [ -n "$forced" ] || exit 0
    git ls-files >"$store/host-listed"
    forced=$(printf '%s\n' "$forced" | grep -vxFf "$store/host-listed") || exit 0
    copy_index
    git read-tree "${head:---empty}"
    before=$(git write-tree --missing-ok)
    printf '%s\n' "$forced" | git update-index --add --remove --replace --stdin
    tree=$(git write-tree --missing-ok)
    [ "$tree" = "$before" ] || keep "ignored-$(git rev-parse --short "$tree")" "$tree" "$head" "Work that git ignores"
)

mirrored >"$store/host-mirrored"
fetch
head=$(git rev-parse --quiet --verify refs/host/refs/HEAD) || :
branch=$(offered branch)

# A partial clone gets its files' contents as it needs them, so the host's may have some by now
# for commits that are here already.
if [ -n "$missing" ] && [ -n "$head" ] && [ -z "$refetch" ] &&
    [ "$(git rev-list --objects --no-walk --missing=print "$head" | grep -c '^?')" -gt "$missing" ]; then
    report incomplete
    exit 0
fi

learn_filtered

# The rest is quick, and half of it would leave an index that doesn't go with HEAD.
trap '' TERM
[ ! -e "$store/index" ] || keep_staged
touch "$store/host-heads"
keep_suspended
[ -z "$head" ] || grep -qx "$head" "$store/host-heads" || echo "$head" >>"$store/host-heads"
git symbolic-ref --quiet HEAD >/dev/null || keep_commits HEAD
if [ -n "$branch" ]; then
    # `a` and `a/b` can't both be branches. Given the old value, git spares a commit made just now.
    for other in $(git for-each-ref --format='%(refname)' refs/heads); do
        case $other/ in "$branch"/*) ;; *) case $branch in "$other"/*) ;; *) continue ;; esac ;; esac
        keep_commits "$other"
        if [ "$other" = "$branch" ] && [ -n "$head" ]; then
            git update-ref -m 'host-harness: sync' "$branch" "$head" "$tip"
        else
            git update-ref -d "$other" "$tip"
        fi
    done
    [ -z "$head" ] || git show-ref --quiet --verify "$branch" || git update-ref -m 'host-harness: sync' "$branch" "$head" ''
    git symbolic-ref HEAD "$branch"
else
    git update-ref -m 'host-harness: sync' --no-deref HEAD "$head"
fi
if [ -n "$head" ]; then
    for merged in $(git for-each-ref --format='%(refname)' --merged "$head" 'refs/heads/kept-*'); do
        [ "$merged" = "$branch" ] || git update-ref -d "$merged"
    done
fi

# A tag that the host has dropped goes, unless it was moved here. The sandbox's own stay.
mirrored | sort - "$store/host-mirrored" "$store/host-mirrored" | uniq -c | while read -r count name id; do
    [ "$count" != 2 ] || git update-ref -d "$name" "$id" 2>/dev/null || :
done
rm "$store/host-mirrored"
mirrored | sed 's/^/update /' | git update-ref --stdin

# Settings changed here stay until the host's change.
touch "$store/host-settings"
if [ "$(offered settings)" != "$(cat "$store/host-settings")" ]; then
    offered settings | cat "$store/host-settings" - | while IFS= read -r key && read -r _; do
        git config --unset-all -- "$key" || :
    done
    offered settings | while IFS= read -r key && IFS= read -r value; do
        git config --add -- "$key" "$value"
    done
    git config core.excludesFile "$store/info/user-exclude"
    git config core.attributesFile "$store/info/user-attributes"
    offered settings >"$store/host-settings"
fi
for file in exclude attributes sparse-checkout user-exclude user-attributes; do
    offered "$file" >"$store/info/$file"
done

# What was under way here was on another HEAD. Quitting, unlike aborting, keeps what it stashed.
[ ! -e "$store/rebase-apply/applying" ] || git am --quit
[ ! -e "$store/rebase-merge" ] && [ ! -e "$store/rebase-apply" ] || git rebase --quit
git merge --quit
git cherry-pick --quit
merging=$(git for-each-ref --format='%(objectname)' refs/host/refs/merging)
[ -z "$merging" ] || echo "$merging" >"$store/MERGE_HEAD"

export GIT_INDEX_FILE="$store/host-index"
rm -f "$GIT_INDEX_FILE" "$GIT_INDEX_FILE.lock"
git read-tree --empty
offered index | git update-index -z --index-info
for flag in skip-worktree assume-unchanged; do
    offered $flag | git update-index -z --$flag --stdin
done
if [ "$(git cat-file -s refs/host/files/intent-to-add^{})" != 0 ]; then
    offered intent-to-add | git update-index -z --force-remove --stdin
    offered intent-to-add | git --literal-pathspecs add --force --intent-to-add --pathspec-from-file=- --pathspec-file-nul
fi
refresh_and_filter
keep_forced
git ls-files --stage | cksum >"$store/host-staged"
mv "$GIT_INDEX_FILE" "$store/index"
rm -f "$store/host-receiver"
