# Arguments: the folder of the host's launchers, and the names of the variables that the host sets.
# The agent's shell has that folder for its home, and reads the profiles there.
cd "$1"
shift
saved=$PWD/variables
unset "$@" PWD OLDPWD SHLVL TERM
# A shell that the agent starts reads them again, and must not undo what the agent has set.
export EVERMORE_HAS_VARIABLES=1
export -p >"$saved"
# The host starts its daemon with a mask that would make each of the agent's files private.
echo "umask $(umask)" >>"$saved"
quoted=$(printf %s "$saved" | command -p sed "s/'/'\\\\''/g")
for profile in .profile .bash_profile .bashrc .zshenv; do
  printf '\n%s\n' "[ -n \"\${EVERMORE_HAS_VARIABLES-}\" ] || . '$quoted'" >>"$profile"
done
