// `host-harness agent`, as the README has it: real agents, real dependencies, and no option.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { before, suite, test } from "node:test";
import { until } from "../rig/waiting.ts";
import { newDeveloper, type Developer } from "./rig/developer.ts";
import type { Step } from "./rig/models.ts";
import { AGENTS, pause, pinned, type Office } from "./rig/office.ts";
import { newProject } from "./rig/project.ts";

export const PROJECTS = {
  Node: {
    source: "sum.js",
    check: "npm install --no-package-lock && npm test",
    files: {
      ".gitignore": "node_modules\n",
      "package.json": '{"type":"module","scripts":{"test":"node test.js"},"dependencies":{"ms":"2.1.3"}}',
      "sum.js": "export const sum = (a, b) => a - b;\n",
      "test.js": `import assert from "assert"; import ms from "ms"; import { sum } from "./sum.js";
        assert.equal(ms(sum(2000, 3000)), "5s");`,
    },
  },
  Python: {
    source: "sums.py",
    check: "python3 -m venv .venv && .venv/bin/pip install -qr requirements.txt && .venv/bin/pytest -q",
    files: {
      ".gitignore": ".venv\n__pycache__\n",
      "requirements.txt": "pytest==8.3.4\n",
      "sums.py": "def add(a, b):\n    return a - b\n",
      "test_sums.py": "from sums import add\n\ndef test_add():\n    assert add(2, 3) == 5\n",
    },
  },
  Rust: {
    source: "src/lib.rs",
    check: "cargo test -q",
    files: {
      ".gitignore": "target\nCargo.lock\n",
      "Cargo.toml": '[package]\nname = "sums"\nedition = "2021"\n[dependencies]\nitoa = "1"\n',
      "src/lib.rs": `pub fn sum(a: i32, b: i32) -> i32 { a - b }
        #[test] fn adds() { assert_eq!(itoa::Buffer::new().format(sum(2, 3)), "5"); }\n`,
    },
  },
};
type Kind = (typeof PROJECTS)[keyof typeof PROJECTS];

const WAYS = {
  "Claude Code": { program: "claude", job: "--print", prompt: /bypass permissions on/, quit: "/exit" },
  Codex: { program: "codex", job: "exec", prompt: /Ask Codex/, quit: "/quit" },
} as const;
const NAMES = Object.keys(WAYS) as (keyof typeof WAYS)[];

function mending({ source, check }: Kind): Step[] {
  return [
    { shell: `if (${check}) >/tmp/said 2>&1; then echo passed; else echo failed; fi` },
    { shell: `sed -i 's/a - b/a + b/' ${source} && (${check}) && git commit -am 'Mend the sum'` },
  ];
}

/** These come after the count of installs. */
export function ownProject({ models, workerd }: Pick<Office, "models" | "workerd">) {
  let user: Developer;

  function begin(name: keyof typeof WAYS, kind: Kind, steps: Step[]) {
    const project = newProject({}, kind.files);
    project.git("config", "user.name", "Developer");
    project.git("config", "user.email", "developer@example.invalid");
    const script = models.script(AGENTS[name].prefix, steps);
    return { ...project, script, key: { [AGENTS[name].variable]: script.key } };
  }

  /** Does what `fetch` says, and runs the project's own tests on this machine. */
  async function take(cwd: string, { check }: Kind, options = "", variables = {}) {
    const fetched = await user.sh(cwd, `host-harness ${options} fetch`, variables);
    const merge = /^to merge: +(.*)/m.exec(fetched)?.[1] ?? assert.fail(fetched);
    const subject = await user.sh(cwd, `{ ${merge}; ${check}; } >&2; git log -1 --format=%s`);
    assert.match(subject, /Mend the sum\n$/);
  }

  suite("an agent in a project's own sandbox", () => {
    before(() => void (user = newDeveloper()));

    for (const name of NAMES) {
      const { program, prompt, quit } = WAYS[name];
      test(`${name} is installed, works on with its terminal closed, and is joined again`, async () => {
        const silence = pause();
        const looking = "env; cat ~/.codex/auth.json ~/.claude.json; curl -s https://example.org";
        const steps = [{ shell: looking }, silence.step, ...mending(PROJECTS.Node)];
        const { cwd, script, key, git } = begin(name, PROJECTS.Node, steps);
        const first = await user.terminal(cwd, `host-harness agent ${program}`, key);
        await first.shows(prompt);
        await first.enter("Mend the sum", /I will now/);
        await silence.reached();
        await first.close();
        silence.goOn();
        assert.match(await until("the commit", () => script.results[3]), /1 file changed/);
        assert.match(script.results[0], /evermore_placeholder[^]*Blocked by the sandbox/);
        assert.ok(!script.results[0].includes(script.key));
        assert.match(script.results[2], /failed/);

        const second = await user.terminal(cwd, `host-harness agent ${program}`, key);
        await second.shows(/I will now take the next step/);
        await second.enter(quit, /[Rr]esume/);
        await second.shows(/changed: 1 commit, 1 file: sum.js[^]*to undo this run: .*\n/);
        const screen = await second.screen();
        assert.match(screen, /to allow it: host-harness lease network --allow example.org/);
        assert.equal(git("status", "--short"), "");
        const undone = await user.sh(cwd, /to undo this run: (.*)/.exec(screen)![1]);
        assert.equal(await user.sh(cwd, "host-harness exec -- git log --format=%s"), "Begin\n");
        await user.sh(cwd, /to take this back: (.*)/.exec(undone)![1]);
        await take(cwd, PROJECTS.Node);
        await user.sh(cwd, "host-harness lease destroy");
      });
    }

    test("the guide's database starts with the sandbox, and has its rows after a sleep", async () => {
      const guide = readFileSync(new URL("../../../docs/project.md", import.meta.url), "utf8");
      const { cwd, write } = begin("Codex", PROJECTS.Node, []);
      write({ "sandbox.toml": /```toml\n([^`]+)/.exec(guide)![1] });
      const ask = (sql: string) => `host-harness exec -- sh -c 'psql -At "$DATABASE_URL" -c "${sql}"'`;
      await user.sh(cwd, `npm install --package-lock-only; ${ask("create table t as select 42")}`);
      await user.sh(cwd, "host-harness lease sleep");
      assert.equal(await user.sh(cwd, ask("table t")), "42\n");
      assert.match(await user.sh(cwd, "host-harness logs db"), /database system was shut down/);
    });

    test("with --config the same job is done on workerd", async () => {
      const { cwd, key, script } = begin("Claude Code", PROJECTS.Node, mending(PROJECTS.Node));
      const variables = { ...key, BRIDGE_AUTH_TOKEN: workerd.token };
      await user.sh(cwd, `echo '{"bridgeBaseUrl":"${workerd.url}"}' > ~/bridge.json`);
      const options = "--config ~/bridge.json";
      const said = await user.sh(cwd, `host-harness ${options} agent claude -- --print Mend`, variables);
      assert.match(said, /changed: 1 commit/, script.results.join("\n"));
      await take(cwd, PROJECTS.Node, options, variables);
      await user.sh(cwd, `host-harness ${options} lease destroy`, variables);
    });

    suite("that the user has among their own toolchains", () => {
      let own: { PATH: string };
      before(async () => {
        const packages = ["@anthropic-ai/claude-code", "@openai/codex"].map(pinned).join(" ");
        const install = `npm install --global --prefix ~/node --no-audit --no-fund ${packages}`;
        await user.sh(user.home, `cp "$(command -v node)" node/bin; ${install}`);
        own = { PATH: `${user.home}/node/bin:${user.path}` };
      });

      for (const name of NAMES) {
        for (const language of ["Python", "Rust"] as const) {
          test(`${name} mends a test in a ${language} project`, async () => {
            const kind = PROJECTS[language];
            const { cwd, script, key } = begin(name, kind, mending(kind));
            const command = `host-harness agent ${WAYS[name].program} -- ${WAYS[name].job} Mend`;
            const said = await user.sh(cwd, command, { ...key, ...own });
            assert.match(script.results[0], /failed/);
            assert.match(said, /changed: 1 commit, 1 file/, script.results.join("\n"));
            assert.doesNotMatch(said, /installing/);
            await take(cwd, kind);
          });
        }
      }

      test("a login outlasts a sleep and its sandbox, is in no snapshot, and ends with a logout", async () => {
        const { cwd } = begin("Codex", PROJECTS.Node, []);
        const sh = (script: string) => user.sh(cwd, script, own);
        const status = "host-harness agent codex -- login status || :";
        await sh("echo sk-made-up-login | host-harness agent codex -- login --with-api-key");
        const id = /^\w\S+/m.exec((await sh("host-harness lease show")).replace(/.*\n/, ""))![0];
        await sh(`host-harness snapshot create ${id} mine`);
        const search = "grep -rls sk-made-up-login ~/.local/state/host-harness || :";
        assert.equal(await sh(search), "");
        for (const end of ["lease sleep", "lease destroy"])
          assert.match(await sh(`host-harness ${end}; ${status}`), /API key/);
        await sh("host-harness agent codex -- logout; host-harness lease sleep");
        assert.match(await sh(status), /Not logged in/);
      });
    });
  });
}
