# What git in a sandbox runs in place of each of the host's filters, such as Git LFS or git-crypt.
# It has neither their programs nor their keys, and knows only what syncs have shown it:
#
#   content/ID        a file as it was in the host's working tree
#   content-of/BLOB   the ID of the content that a blob stands for, and blob-of/ID the other way
#   synced            an index, with the ID that each path had at the last sync
#   ../host-edits/    for each worktree, the edits that commits have left out, by a hash of the path
#
# It speaks git's protocol for a long-running filter. A plain `clean` would lose to the `process`
# of a Git LFS that is installed in the sandbox.
set -eu
export LC_ALL=C
store=${0%/*}
edits=$(git rev-parse --git-dir)/host-edits
given=$store/given.$$ answer=$store/answer.$$
trap 'rm -f "$given" "$answer"' EXIT
newline='
'

say() {
    printf 'host-harness: %s\n' "$*" >&2
}

id_of() {
    git hash-object --no-filters --stdin <"$1"
}

# The command that git was given, and its arguments, a line each. Empty if that can't be told.
git_command() {
    tr '\0' '\n' <"/proc/$PPID/cmdline" | sed 1d | while IFS= read -r word; do
        case $word in
        -c | -C | --git-dir | --work-tree) read -r _ ;;
        -*) ;;
        *) echo "$word" && cat ;;
        esac
    done
}

# Whether git only compares what it is told with the index, and stores it nowhere.
only_compares() {
    case $command in
    checkout* | switch* | restore*) ! printf '%s\n' "$command" | grep -qxE -e '-[a-z]*[mp][a-z]*|--(merge|patch|conflict.*)' ;;
    *) printf '%s\n' "${command%%"$newline"*}" |
        grep -qxE 'status|diff|describe|ls-files|reset|rm|mv|stash|merge|pull|rebase|cherry-pick|revert' ;;
    esac
}

# Sets `file` to what $path holds while the index has the blob $1, or to nothing.
find_content() {
    file=
    if [ -f "$edit" ]; then
        file=$edit
    elif [ -f "$store/content-of/$1" ]; then
        file=$store/content/$(cat "$store/content-of/$1")
    elif synced=$(GIT_INDEX_FILE="$store/synced" git rev-parse --quiet --verify ":0:$path"); then
        file=$store/content/$synced
    fi
}

smudge() {
    blob=$(id_of "$given")
    [ "${command%%"$newline"*}" != restore ] || rm -f "$edit"
    find_content "$blob"
    if [ -z "$file" ]; then
        say "no sync has sent the content of $path, so it is written as git stores it"
        file=$given
        echo "$blob" >"$store/blob-of/$blob"
    elif [ "$file" != "$edit" ] && [ ! -f "$store/content-of/$blob" ]; then
        say "no sync has sent this version of $path, so it stays as it was synced"
    fi
}

clean() {
    content=$(id_of "$given")
    blob=$(git rev-parse --quiet --verify ":0:$path" || git rev-parse --quiet --verify ":2:$path") || blob=
    # `git add --intent-to-add` leaves an empty blob, which is no version of the file.
    if [ "$blob" = "$(id_of /dev/null)" ] && ! git cat-file -e "HEAD:$path" 2>/dev/null; then blob=; fi
    file=
    [ -z "$blob" ] || find_content "$blob"
    if [ -n "$file" ] && [ "$(id_of "$file")" = "$content" ]; then
        :
    elif known=$(cat "$store/blob-of/$content" 2>/dev/null) && git cat-file -e "$known"; then
        rm -f "$edit"
        blob=$known
    elif [ "$content" = "$blob" ]; then
        rm -f "$edit"
    elif only_compares; then
        file=$answer
        echo "Changed in the sandbox, to content with the hash $content." >"$file"
        return
    elif [ -n "$blob" ]; then
        # Git will now take the file for unchanged, and feel free to write it again.
        mkdir -p "$edits"
        mv "$given" "$edit"
        say "git leaves out the change to $path, which needs a filter that only the host has; the file keeps it, for a pull to bring back"
    else
        say "$path can't be added, since it needs a filter that only the host has; a pull brings it back"
        say "to add the rest: git add -A -- ':(top,exclude,literal)$path'"
        file=
        return
    fi
    file=$answer
    git cat-file blob "$blob" >"$file"
}

# Sets `length` to that of the next packet's data. False at the end of a list.
read_length() {
    length=$(dd bs=1 count=4 2>/dev/null)
    [ -n "$length" ] || exit 0
    length=$((0x$length - 4))
    [ "$length" -ge 0 ]
}

read_list() {
    while read_length; do
        text=
        while [ "${#text}" -lt "$length" ]; do
            IFS= read -r line
            text=$text$line$newline
        done
        text=${text%"$newline"}
        case $text in
        command=*) wanted=${text#*=} ;;
        pathname=*) path=${text#*=} ;;
        esac
    done
}

write_list() {
    for text; do printf '%04x%s\n' $((${#text} + 5)) "$text"; done
    printf 0000
}

read_content() {
    while read_length; do
        [ "$length" = 0 ] || dd bs="$length" count=1 iflag=fullblock 2>/dev/null
    done
}

write_content() {
    left=$(($(wc -c <"$1")))
    while [ "$left" -gt 0 ]; do
        length=$((left < 65516 ? left : 65516))
        printf %04x $((length + 4))
        dd bs="$length" count=1 iflag=fullblock 2>/dev/null
        left=$((left - length))
    done <"$1"
    printf 0000
}

command=$(git_command 2>/dev/null)
read_list
write_list git-filter-server version=2
read_list
write_list capability=clean capability=smudge
while :; do
    read_list
    read_content >"$given"
    edit=$edits/$(printf %s "$path" | git hash-object --stdin)
    case $wanted in
    clean) clean ;;
    smudge) smudge ;;
    esac </dev/null >&2
    if [ -n "$file" ]; then
        write_list status=success
        write_content "$file"
        write_list
    else
        write_list status=error
    fi
done
