# Run in the workspace. `note` marks the start of a copy back, and `forget` takes that mark away.
# `find` succeeds if a commit, or a file that git does not ignore, has been written since.
mark=$HOME/.evermore-taken
case $1 in
  note) touch "$mark" ;;
  forget) rm -f "$mark" ;;
  find)
    [ -f "$mark" ]
    [ -z "$(find .git/logs -type f -newer "$mark" 2>/dev/null)" ] || exit 0
    late=$(find . \( -name .git -o -name node_modules -o -name .paperclip-runtime -o -name .evermore-runtime \) \
      -prune -o ! -type d -newer "$mark" -print 2>/dev/null) || true
    [ -n "$late" ]
    ignored=$(printf '%s\n' "$late" | git -c core.fsmonitor= check-ignore --stdin 2>/dev/null | wc -l)
    [ "$(printf '%s\n' "$late" | wc -l)" -gt "$ignored" ]
    ;;
esac
