# Run in the workspace. `listing.sh sent TIME` notes what the host has just sent. `listing.sh since`
# prints that note and what is there now, each entry as a letter, a value and a NUL.
note=$HOME/.evermore-sent
# A file's value is a stamp, a slash and its path. The inode tells a file from one that was moved there.
list() {
  find . -mindepth 1 \
    \( -path ./.git -o -name node_modules -o -name .paperclip-runtime -o -name .evermore-runtime \) \
    -prune -o -printf "$1%i:%s:%C@/%P\\0"
}

if [ "$1" = sent ]; then
  mkdir -p "$HOME"
  printf 't%s\0b%s\0' "$2" "$(cat .git/evermore-base 2>/dev/null)" >"$note"
  list s >>"$note"
elif [ -f "$note" ]; then
  cat "$note"
  # The agent may have left a folder that can't be read.
  list p || true
fi
