# Prints the login environment as NUL-ended pairs, and then an empty one.
# The traps print it also when a profile exits, or hangs until its time is up.
exec 7>&1 >/dev/null 2>&1
trap 'command -p env -0 >&7 && printf "\000" >&7' EXIT
trap exit TERM

evermore_path=$PATH:
if [ -r /etc/profile ]; then command . /etc/profile; fi
set +eu

# Debian's /etc/profile replaces PATH, which would hide the tools that the sandbox came with.
evermore_lost=
while [ -n "$evermore_path" ]; do
  evermore_folder=${evermore_path%%:*}
  evermore_path=${evermore_path#*:}
  case ":$PATH:" in
    *":$evermore_folder:"*) ;;
    *) evermore_lost=$evermore_lost${evermore_folder:+$evermore_folder:} ;;
  esac
done
export PATH="$evermore_lost$PATH"

evermore_bash=.bash_profile
[ -r "$HOME/.bash_profile" ] || evermore_bash=.bashrc
for evermore_file in .profile "$evermore_bash" .zprofile; do
  if [ -r "$HOME/$evermore_file" ]; then command . "$HOME/$evermore_file"; fi
  set +eu
done

# nvm installs itself at the end of ~/.bashrc, which most often returns early without a prompt.
if ! command -v nvm && [ -s "${NVM_DIR:-$HOME/.nvm}/nvm.sh" ]; then
  export NVM_DIR="${NVM_DIR:-$HOME/.nvm}"
  command . "$NVM_DIR/nvm.sh"
fi
