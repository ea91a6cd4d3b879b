// Reads the commands of a page, and compares what they print with what the page shows.
//
// In a `console` block, a line that begins with `$ ` is a command, and the lines after it are its
// stdout and stderr. A block is left out if the line before it is `<!-- Not run: REASON -->`.

export interface Step {
  line: number;
  command: string;
  shown: string;
}

export function stepsOf(page: string): Step[] {
  const steps: Step[] = [];
  const lines = page.split("\n");
  let isRun = false;
  for (const [index, text] of lines.entries()) {
    if (text.startsWith("```")) {
      isRun = text === "```console" && !lines[index - 1]?.startsWith("<!-- Not run: ");
    } else if (isRun && text.startsWith("$ ")) {
      steps.push({ line: index + 1, command: text.slice(2), shown: "" });
    } else if (isRun) {
      const step = steps.at(-1);
      if (!step) throw new Error(`line ${index + 1} shows output before any command`);
      step.shown += `${text}\n`;
    }
  }
  return steps;
}

/** A hex id, a time of day or a port that the system chose: new in each run, but then constant. */
const NAME = /(?<![\da-z])[\da-f]{7,}\b|\d\d:\d\d:\d\d\.\d+|(?<=localhost:)[3-6]\d{4}\b/g;
/** It has too few digits to be an id, such as `3644184d`. */
const SPAN = /\b\d{1,5}(\.\d+)?(ms|s|m|h|d)\b/.source;
/** What differs each time that it is printed. */
const AMOUNTS = {
  DATE: /\d{4}-\d\d-\d\d(T[\d:.]+Z)?/g,
  COST: /\$\d+\.\d+( +[█-▏]+)?/g,
  SIZE: /\b\d+(\.\d+)? (B|[KMG]iB)\b/g,
  TIME: new RegExp(`${SPAN}( ${SPAN})*|\\b\\d+ ms\\b`, "g"),
};

function withoutAmounts(text: string) {
  for (const [kind, amount] of Object.entries(AMOUNTS)) text = text.replace(amount, `<${kind}>`);
  // A table's columns are as wide as its amounts.
  return text.replace(/(?<=\S) +/g, " ").replace(/ +$/gm, "");
}

/** What each name on a page stands for in this run. */
export class Names {
  #real = new Map<string, string>();

  fill(text: string) {
    return text.replace(NAME, (name) => this.#real.get(name) ?? name);
  }

  /** Says whether `printed` is what the page shows, where `…` stands for any text or lines. */
  match(shown: string, printed: string) {
    const fresh: string[] = [];
    const pattern = withoutAmounts(shown)
      .replace(/[$()*+?[\\\]^{|}]/g, "\\$&")
      .replace(NAME, (name) => {
        if (fresh.includes(name)) return `(?:\\${fresh.indexOf(name) + 1})`;
        if (this.#real.has(name)) return this.#real.get(name) ?? "";
        fresh.push(name);
        return `([\\da-f:.]{${name.length}})`;
      })
      .replaceAll(".", "\\.")
      .replace(/^…\n/gm, "(?:.*\n)*")
      .replaceAll("…", ".*");
    const found = new RegExp(`^${pattern}$`).exec(withoutAmounts(printed));
    found?.slice(1).forEach((real, index) => this.#real.set(fresh[index] ?? "", real));
    return found !== null;
  }
}
