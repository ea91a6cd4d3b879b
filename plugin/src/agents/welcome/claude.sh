# With no key its own first steps must run, since they have the login.
if [ ! -s "$HOME/.claude.json" ]; then
  has_key=false
  [ -z "${ANTHROPIC_API_KEY-}${ANTHROPIC_AUTH_TOKEN-}${CLAUDE_CODE_OAUTH_TOKEN-}" ] || has_key=true
  printf '{"hasCompletedOnboarding":%s,"bypassPermissionsModeAccepted":true,"customApiKeyResponses":{"approved":["%s"]},"projects":{"%s":{"hasTrustDialogAccepted":true}}}\n' \
    "$has_key" "$(printf %s "${ANTHROPIC_API_KEY-}" | tail -c 20)" "$(git rev-parse --show-toplevel 2>/dev/null || pwd)" >"$HOME/.claude.json"
fi
