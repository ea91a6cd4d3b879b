// What offline.ts and the tests that run under it agree on.

/** The names that lead to internet.ts. */
export const HOSTS = {
  anthropic: "api.anthropic.com",
  openai: "api.openai.com",
  npm: "registry.npmjs.org",
  pypi: "pypi.org",
  wheels: "files.pythonhosted.org",
  crateIndex: "index.crates.io",
  crates: "static.crates.io",
  // Codex asks this for a list of models, and waits 5 s for each name that has no address.
  chatgpt: "chatgpt.com",
};

/** Those of them that mirror.ts serves. */
export const REGISTRIES = [HOSTS.npm, HOSTS.pypi, HOSTS.wheels, HOSTS.crateIndex, HOSTS.crates];

/**
 * Their address, from a range kept for documentation. A route makes it local, but no interface has it,
 * so a sandbox's gateway takes it for a host on the internet and not for this machine.
 */
export const ADDRESS = "203.0.113.1";

export const AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt";

/** Names the folder that has the certificate of those hosts, and the mirror's socket. */
export const FOLDER_VARIABLE = "EVERMORE_TEST_OFFLINE";
