# How a sync sets up `filter.sh`, which says what the files here are.

# Sets `path` to what one of `filtered.rs`'s escaped paths stands for.
unescape_filtered() {
    path=./$1
    case $1 in *\\*) path=$(printf "./$1.") && path=${path%.} ;; esac
}

# Keeps the working files, which a sync has just sent, as what the index's blobs stand for.
learn_filtered() (
    [ -n "$(offered filters)" ] || exit 0
    known=$store/host-filtered
    mkdir -p "$known/content" "$known/content-of" "$known/blob-of"
    offered filter >"$known/new" && mv "$known/new" "$known/filter.sh"
    offered filtered | while read -r state blob escaped; do
        unescape_filtered "$escaped"
        if [ -f "$path" ] && [ ! -L "$path" ]; then printf '%s %s "%s"\n' "$state" "$blob" "$escaped"; fi
    done >"$known/present"
    cut -d ' ' -f 3 "$known/present" | git hash-object --no-filters --stdin-paths >"$known/ids"
    rm -rf "$store/host-edits" "$known/synced" "$known/synced.lock"
    mkdir "$store/host-edits"
    while read -r state blob quoted && read -r content <&5; do
        escaped=${quoted#\"}
        unescape_filtered "${escaped%\"}"
        if [ ! -f "$known/content/$content" ]; then
            cp "$path" "$known/new" && chmod u+w "$known/new" && mv "$known/new" "$known/content/$content" || exit
        fi
        if [ "$state" = same ]; then
            echo "$content" >"$known/content-of/$blob"
            echo "$blob" >"$known/blob-of/$content"
        else
            cp "$known/content/$content" "$store/host-edits/$(printf %s "${path#./}" | git hash-object --stdin)"
        fi
        printf '100644 %s\t%s\n' "$content" "$quoted"
    done <"$known/present" 5<"$known/ids" >"$known/entries"
    GIT_INDEX_FILE="$known/synced" git update-index --index-info <"$known/entries"
    rm "$known/present" "$known/ids" "$known/entries"
)

# Refreshes a new index. The filtered files were read a moment ago, so git is told without another
# reading that each is its blob. A `process` in any config would come before that answer.
refresh_and_filter() (
    offered filters | while IFS= read -r name; do
        git config --remove-section "filter.$name" 2>/dev/null || :
        git config "filter.$name.required" true
        git config "filter.$name.clean" 'git cat-file blob :0:%f'
    done
    GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null git update-index -q --unmerged --refresh >/dev/null || :
    offered filters | while IFS= read -r name; do
        git config "filter.$name.process" 'exec sh "$(git rev-parse --git-common-dir)/host-filtered/filter.sh"'
        git config --unset "filter.$name.clean"
    done
)
