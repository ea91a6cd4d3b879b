//! The coding agents that a sandbox can be given. All that differs between them is here.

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
        model_host: Some("api.anthropic.com"),
        variables: &[("DISABLE_AUTOUPDATER", "1")],
        when_confined: &[],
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
        model_host: Some("api.openai.com"),
        variables: &[],
        // Its own sandbox lets it neither write `.git` nor reach the network.
        when_confined: &[("INITIAL_AGENT_MODE", "agent-full-access")],
    },
    Agent {
        name: "opencode",
        adapter: "opencode_local",
        cli: Package { name: "opencode-ai", version: "1.19.5", program: "opencode" },
        acp: None,
        model_host: None,
        variables: &[("OPENCODE_DISABLE_AUTOUPDATE", "1")],
        when_confined: &[],
    },
    Agent {
        name: "Gemini CLI",
        adapter: "gemini_local",
        cli: Package { name: "@google/gemini-cli", version: "0.72.0", program: "gemini" },
        acp: None,
        model_host: Some("generativelanguage.googleapis.com"),
        variables: &[],
        when_confined: &[],
    },
];

impl Agent {
    pub fn of_adapter(adapter: &str) -> Option<&'static Self> {
        AGENTS.iter().find(|agent| agent.adapter == adapter)
    }

    /// The CLI's first.
    pub fn packages(&self) -> impl Iterator<Item = &Package> {
        [&self.cli].into_iter().chain(self.acp.iter().map(|acp| &acp.package))
    }
}
