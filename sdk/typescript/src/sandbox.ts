import { posix } from "node:path";
import { Process, type Result } from "./process.js";
import { Kosa8Error, type Transport, milliseconds, pathOf } from "./transport.js";
import { packFile, unpackFile } from "./tree.js";

interface Port {
  host: number;
  guest: number;
}

export interface Description {
  name: string;
  id: string;
  state: "running" | "stopped" | "suspended";
  image: string;
  labels: Record<string, string> | null;
  ports: Port[];
  [more: string]: unknown;
}

interface CommandOptions {
  env?: Record<string, string>;
  user?: string;
  workdir?: string;
  /** In seconds, after which the status is 124. */
  timeout?: number;
  detach?: boolean;
}

export interface SpawnOptions extends CommandOptions {
  stdin?: boolean;
  tty?: boolean;
}

export interface RunOptions extends CommandOptions {
  input?: Uint8Array | string;
}

/** Leaving an `await using` block removes it, and the clones forked from this object. */
export class Sandbox implements AsyncDisposable {
  readonly #transport: Transport;
  readonly #clones: Sandbox[] = [];

  constructor(
    transport: Transport,
    readonly name: string,
  ) {
    this.#transport = transport;
  }

  #call<T>(method: string, segments: (string | number)[], body?: object): Promise<T> {
    return this.#transport.call(method, pathOf("sandboxes", this.name, ...segments), body);
  }

  async #open(segments: string[], body: object): Promise<Process> {
    const path = pathOf("sandboxes", this.name, ...segments);
    return new Process(await this.#transport.upgrade(path, body));
  }

  inspect(): Promise<Description> {
    return this.#call("GET", []);
  }

  /** Starts an argument list, or a string for `sh -c`. */
  spawn(command: string | string[], { timeout, ...rest }: SpawnOptions = {}): Promise<Process> {
    const argv = typeof command === "string" ? ["sh", "-c", command] : command;
    return this.#open(["exec"], { ...rest, argv, timeout_ms: milliseconds(timeout) });
  }

  /** Runs a command to its end. A status other than 0 is a result, not an error. */
  async run(command: string | string[], { input, ...rest }: RunOptions = {}): Promise<Result> {
    return (await this.spawn(command, { ...rest, stdin: input !== undefined })).finish(input);
  }

  async #useFiles(route: string, args: [string, string], input?: Buffer): Promise<Buffer> {
    if (!args[0].startsWith("/"))
      throw new Kosa8Error("path.invalid", `${args[0]} is relative`, "Start it with a slash.");
    const result = await (await this.#open(["files", route], { args })).finish(input);
    if (result.status !== 0) throw new Kosa8Error("file.failed", result.stderr.toString().trim());
    return result.stdout;
  }

  async writeFile(path: string, content: Uint8Array | string, mode = 0o644): Promise<void> {
    const bytes = typeof content === "string" ? Buffer.from(content) : content;
    await this.#useFiles("write", [path, posix.basename(path)], packFile(bytes, mode));
  }

  async readFile(path: string): Promise<Buffer> {
    return unpackFile(await this.#useFiles("read", [path, "--follow-link"]), path);
  }

  /** The guest's port for each published port on the host's loopback. */
  async ports(): Promise<Map<number, number>> {
    const { ports } = await this.#call<{ ports: Port[] }>("GET", ["ports"]);
    return new Map(ports.map(({ host, guest }) => [host, guest]));
  }

  /** Returns the port on the host's loopback; by default a free one. */
  async publish(guest: number, host = 0): Promise<number> {
    const body = { ports: [{ host, guest }] };
    const { ports } = await this.#call<{ ports: Port[] }>("POST", ["ports"], body);
    return host || ports.filter((port) => port.guest === guest).at(-1)!.host;
  }

  async unpublish(host: number): Promise<void> {
    await this.#call("DELETE", ["ports", host]);
  }

  /** Gives or rotates the value of a secret that was named at creation. */
  async setSecret(name: string, value: string): Promise<void> {
    await this.#call("PUT", ["secrets", name], Buffer.from(value));
  }

  /** Saves memory and disk. Returns what `rewind` takes. */
  async checkpoint(label?: string): Promise<string> {
    return String((await this.#call<{ id: unknown }>("POST", ["checkpoints"], { label })).id);
  }

  async rewind(to?: string): Promise<void> {
    await this.#call("POST", ["rewind"], { to });
  }

  async fork(count = 1, { keepSecrets = false } = {}): Promise<Sandbox[]> {
    const body = { count, keep_secrets: keepSecrets };
    const { sandboxes } = await this.#call<{ sandboxes: Description[] }>("POST", ["fork"], body);
    const clones = sandboxes.map(({ name }) => new Sandbox(this.#transport, name));
    this.#clones.push(...clones);
    return clones;
  }

  /** Removes it with whatever it holds. One that is gone already is no error. */
  async remove(): Promise<void> {
    try {
      await this.#call("DELETE", [], { force: true });
    } catch (error) {
      if ((error as Kosa8Error).code !== "sandbox.not_found") throw error;
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    const removals = this.#clones.map((clone) => clone[Symbol.asyncDispose]());
    await Promise.allSettled(removals);
    await Promise.all([this.remove(), ...removals]);
  }
}
