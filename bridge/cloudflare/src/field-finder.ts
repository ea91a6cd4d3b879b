// Finds one short string field of a JSON object as the text streams by, without parsing the rest.
// A 0.1 command names its lease in a body of up to 100 MB, and a Worker has 128 MB of memory.

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const COLON = 0x3a;
const COMMA = 0x2c;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;
const OPEN_LIST = 0x5b;
const CLOSE_LIST = 0x5d;
/** Enough for a lease id with every character escaped. A longer string is passed over. */
const MAX_STRING_BYTES = 512;

export class FieldFinder {
  readonly #name: string;
  #depth = 0;
  /** The start of the string that is being read, if one is. */
  #string: number[] | undefined;
  #escaped = false;
  #key: string | undefined;
  #inValue = false;

  constructor(name: string) {
    this.#name = name;
  }

  /** The field's value, once it has gone by. Whether the whole is valid JSON is not checked. */
  push(chunk: Uint8Array): string | undefined {
    for (const byte of chunk) {
      if (!this.#string) {
        this.#structure(byte);
      } else if (byte !== QUOTE || this.#escaped) {
        this.#escaped = byte === BACKSLASH && !this.#escaped;
        if (this.#string.length <= MAX_STRING_BYTES) this.#string.push(byte);
      } else {
        const text = this.#depth === 1 ? decode(this.#string) : undefined;
        this.#string = undefined;
        if (!this.#inValue) this.#key = text;
        else if (this.#key === this.#name && text !== undefined) return text;
      }
    }
    return undefined;
  }

  #structure(byte: number): void {
    if (byte === QUOTE) this.#string = [];
    else if (byte === OPEN_OBJECT || byte === OPEN_LIST) this.#depth++;
    else if (byte === CLOSE_OBJECT || byte === CLOSE_LIST) this.#depth--;
    else if (this.#depth === 1 && (byte === COLON || byte === COMMA))
      this.#inValue = byte === COLON;
  }
}

function decode(bytes: number[]): string | undefined {
  if (bytes.length > MAX_STRING_BYTES) return undefined;
  try {
    return JSON.parse(`"${new TextDecoder().decode(new Uint8Array(bytes))}"`) as string;
  } catch {
    return undefined;
  }
}
