# Arguments: the folder of the host's launchers, the agent's name and address, and git-shim.sh.
cd "$1"

# The host keeps its files, keys among them, in the workspace.
echo '*' >../../.gitignore
# Its launchers are CommonJS, which a project's own package.json may say that they are not.
echo '{"type":"commonjs"}' >../../package.json
# In a sandbox that is used again, the host's first poll would take the last run's output for this one's.
rm -f ../../*/*-bridge/queue/logs/run-*

# As the global config, this yields to the repository's own, and to a GitHub connection.
if command -v git >/dev/null; then
  git config --file gitconfig user.name "$2"
  git config --file gitconfig user.email "$3"
fi
mkdir -p host
for program in git gh; do
  mv "$program" "host/$program"
  printf %s "$4" >"$program"
  chmod 700 "$program"
done
