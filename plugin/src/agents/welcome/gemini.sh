if [ ! -e "$HOME/.gemini/settings.json" ]; then
  printf '{"general":{"enableAutoUpdate":false},"privacy":{"usageStatisticsEnabled":false},"security":{"auth":{%s}}}\n' \
    "${GEMINI_API_KEY:+\"selectedType\":\"gemini-api-key\"}" >"$HOME/.gemini/settings.json"
fi
