//! The coding agents that a sandbox can be given. All that differs between them is here.

use bridge_wire::protocol::is_runner;

/// An npm package, and the program that it installs.
pub struct Package {
    pub name: &'static str,
    pub version: &'static str,
    pub program: &'static str,
}

/// The program by which a host speaks the Agent Client Protocol to a CLI that doesn't.
pub struct AcpAdapter {
    pub package: Package,
    /// Names the CLI for it to run, in place of a copy of its own.
    pub cli_variable: &'static str,
}

/// Variables that may hold a key, the host that takes it, and the variable that may name another.
pub struct Keys {
    pub variables: &'static [&'static str],
    pub host: &'static str,
    pub address_variable: &'static str,
}

/// What an agent needs when a person starts it, and no host. See WIT's `recipe`.
pub struct ForAPerson {
    pub arguments: &'static [&'static str],
    pub variables: &'static [(&'static str, &'static str)],
    pub welcome_script: &'static str,
    pub hosts: &'static [&'static str],
    pub keys: &'static [Keys],
    pub login_files: &'static [&'static str],
    pub login_folder_variable: Option<&'static str>,
}

const ANTHROPIC: Keys = Keys {
    variables: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
    host: "api.anthropic.com",
    address_variable: "ANTHROPIC_BASE_URL",
};
const OPENAI: Keys = Keys {
    variables: &["OPENAI_API_KEY", "CODEX_API_KEY"],
    host: "api.openai.com",
    address_variable: "OPENAI_BASE_URL",
};
const GOOGLE: Keys = Keys {
    variables: &["GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"],
    host: "generativelanguage.googleapis.com",
    address_variable: "GOOGLE_GEMINI_BASE_URL",
};
const OPENROUTER: Keys = Keys {
    variables: &["OPENROUTER_API_KEY"],
    host: "openrouter.ai",
    address_variable: "OPENROUTER_BASE_URL",
};

pub struct Agent {
    pub name: &'static str,
    /// The host's `adapterType`.
    pub adapter: &'static str,
    pub cli: Package,
    pub acp: Option<AcpAdapter>,
    /// Where its own maker's models are; none for an agent that has many providers.
    pub model_host: Option<&'static str>,
    /// Variables that it is started with.
    pub variables: &'static [(&'static str, &'static str)],
    /// More of them, which turn its own sandbox off, for where ours confines it.
    pub when_confined: &'static [(&'static str, &'static str)],
    pub for_a_person: ForAPerson,
}

pub const AGENTS: [Agent; 4] = [
    Agent {
        name: "Claude Code",
        adapter: "claude_local",
        cli: Package { name: "@anthropic-ai/claude-code", version: "2.1.358", program: "claude" },
        acp: Some(AcpAdapter {
            package: Package {
                name: "@agentclientprotocol/claude-agent-acp",
                version: "0.117.1",
                program: "claude-agent-acp",
            },
            cli_variable: "CLAUDE_CODE_EXECUTABLE",
        }),
        model_host: Some(ANTHROPIC.host),
        variables: &[("DISABLE_AUTOUPDATER", "1")],
        when_confined: &[],
        for_a_person: ForAPerson {
            arguments: &["--dangerously-skip-permissions"],
            variables: &[
                // As root it refuses that argument without this.
                ("IS_SANDBOX", "1"),
                // What it asks for by itself would be listed as blocked, as if the job needed it.
                ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
                ("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1"),
            ],
            welcome_script: include_str!("agents/welcome/claude.sh"),
            hosts: &["anthropic"],
            keys: &[ANTHROPIC],
            login_files: &[".claude/.credentials.json", ".claude.json"],
            login_folder_variable: Some("CLAUDE_SECURESTORAGE_CONFIG_DIR"),
        },
    },
    Agent {
        name: "Codex",
        adapter: "codex_local",
        cli: Package { name: "@openai/codex", version: "0.177.3", program: "codex" },
        acp: Some(AcpAdapter {
            package: Package {
                name: "@agentclientprotocol/codex-acp",
                version: "2.13.0",
                program: "codex-acp",
            },
            cli_variable: "CODEX_PATH",
        }),
        model_host: Some(OPENAI.host),
        variables: &[],
        // Its own sandbox lets it neither write `.git` nor reach the network.
        when_confined: &[("INITIAL_AGENT_MODE", "agent-full-access")],
        for_a_person: ForAPerson {
            // Its daemon would work on after it has been quit, with the variables of an earlier start.
            arguments: &["--no-daemon", "--dangerously-bypass-approvals-and-sandbox"],
            variables: &[],
            welcome_script: include_str!("agents/welcome/codex.sh"),
            hosts: &["openai"],
            keys: &[OPENAI],
            login_files: &[".codex/auth.json"],
            login_folder_variable: None,
        },
    },
    Agent {
        name: "opencode",
        adapter: "opencode_local",
        cli: Package { name: "opencode-ai", version: "1.19.5", program: "opencode" },
        acp: None,
        model_host: None,
        variables: &[("OPENCODE_DISABLE_AUTOUPDATE", "1")],
        when_confined: &[],
        for_a_person: ForAPerson {
            arguments: &[],
            variables: &[("OPENCODE_PERMISSION", r#"{"*":"allow"}"#)],
            welcome_script: "",
            hosts: &["models", "opencode.ai", "models.opencode.ai", "models.dev"],
            keys: &[ANTHROPIC, OPENAI, GOOGLE, OPENROUTER],
            login_files: &[".local/share/opencode/auth.json"],
            login_folder_variable: None,
        },
    },
    Agent {
        name: "Gemini CLI",
        adapter: "gemini_local",
        cli: Package { name: "@google/gemini-cli", version: "0.72.0", program: "gemini" },
        acp: None,
        model_host: Some(GOOGLE.host),
        variables: &[],
        when_confined: &[],
        for_a_person: ForAPerson {
            arguments: &["--yolo"],
            variables: &[("GEMINI_CLI_TRUST_WORKSPACE", "true"), ("NO_BROWSER", "true")],
            welcome_script: include_str!("agents/welcome/gemini.sh"),
            hosts: &["gemini"],
            keys: &[GOOGLE],
            login_files: &[".gemini/oauth_creds.json", ".gemini/gemini-credentials.json"],
            login_folder_variable: None,
        },
    },
];

/// The host's own Runner takes exactly one version of Codex, which `agentVersions` knows by this name.
pub const RUNNER_CODEX: Package =
    Package { name: "runner-codex", version: "0.153.4", program: "runner-codex" };

impl Agent {
    pub fn of_adapter(adapter: &str) -> Option<&'static Self> {
        let own = AGENTS.iter().find(|agent| agent.adapter == adapter);
        own.or_else(|| is_runner(adapter).then(Self::on_runner))
    }

    /// The host doesn't say which agent its Runner will start. It brings any but Codex itself.
    pub fn on_runner() -> &'static Self {
        Self::of_adapter("codex_local").expect("the table has Codex")
    }

    /// The CLI's first.
    pub fn packages(&self) -> impl Iterator<Item = &Package> {
        [&self.cli].into_iter().chain(self.acp.iter().map(|acp| &acp.package))
    }
}
