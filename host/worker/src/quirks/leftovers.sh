# Run in the workspace after the host's copy back, which takes HEAD and most of the files. It fails if
# there is other work, and otherwise prints HEAD. Arguments: the names that the host passes over.
git() {
  command git --no-optional-locks -c core.fsmonitor= "$@"
}
none() {
  found=$("$@")
  [ -z "$found" ]
}
search() {
  find . \( -name node_modules -o -name .paperclip-runtime -o -name .evermore-runtime \
    -o -name .paperclip-repositories \) -prune -o "$@" 2>/dev/null || true
}

# The host takes no commit from a repository that it did not bring.
search -name .git -prune -print | while IFS= read -r store; do
  if [ -f "$store/evermore-base" ] || grep -qs /worktrees/ "$store"; then continue; fi
  if [ "$store" != ./.git ] && git check-ignore --quiet "${store%/.git}" 2>/dev/null; then continue; fi
  none git -C "${store%/.git}" rev-list --max-count=1 --all --not --remotes --tags
done

if [ ! -f .git/evermore-base ]; then
  [ -f "$HOME/.evermore-sent" ] || exit 0
  for name; do
    none search -name .git -prune -o \( -path "*/$name/*" -o -name "$name" \) -type f \
      -cnewer "$HOME/.evermore-sent" -print
  done
  exit
fi

taken="$(git rev-parse HEAD) $(cat .git/evermore-base)"
none git rev-list --max-count=1 --branches --glob='refs/stas[h]' --not --remotes $taken
git worktree list --porcelain | sed -n '2,$s/^worktree //p' | while IFS= read -r tree; do
  [ -d "$tree" ] || continue
  none git -C "$tree" rev-list --max-count=1 HEAD --not --remotes $taken
  none git -C "$tree" status --porcelain
done

for name; do
  shift
  set -- "$@" ":(glob)**/$name" ":(glob)**/$name/**"
done
none git status --porcelain --untracked-files=no -- "$@"
# A project that does not ignore installed packages has not made them work.
none git status --porcelain --untracked-files=all -- "$@" \
  ':(glob,exclude)**/node_modules' ':(glob,exclude)**/node_modules/**'

git rev-parse HEAD
