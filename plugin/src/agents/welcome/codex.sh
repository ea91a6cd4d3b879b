# Plugins and tips come from GitHub, which would be listed as blocked, as if the job needed it.
if [ ! -e "$HOME/.codex/config.toml" ]; then
  printf 'check_for_update_on_startup = false\n\n[analytics]\nenabled = false\n\n[features]\nplugins = false\n\n[tui]\nshow_tooltips = false\n\n[projects."%s"]\ntrust_level = "trusted"\n' \
    "$(git rev-parse --show-toplevel 2>/dev/null || pwd)" >"$HOME/.codex/config.toml"
fi
# On a terminal it takes a key only from its login. A person's own login stays.
key=${CODEX_API_KEY:-${OPENAI_API_KEY-}}
if [ ! -s "$HOME/.codex/auth.json" ] || grep -q evermore_placeholder "$HOME/.codex/auth.json"; then
  if [ -n "$key" ]; then
    printf '{"auth_mode":"apikey","OPENAI_API_KEY":"%s"}\n' "$key" >"$HOME/.codex/auth.json"
  else
    rm -f "$(readlink -f "$HOME/.codex/auth.json")"
  fi
fi
