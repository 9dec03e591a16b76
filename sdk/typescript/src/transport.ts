/** HTTP on the daemon's socket. */
import { execFile } from "node:child_process";
import { type IncomingMessage, request } from "node:http";
import { type Socket, connect } from "node:net";
import { homedir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";

/** A refusal or failure, with a stable `code` such as "sandbox.not_found". */
export class Kosa8Error extends Error {
  override name = "Kosa8Error";

  constructor(
    readonly code: string,
    message: string,
    readonly fix: string | null = null,
  ) {
    super(`${message} [${code}]${fix ? ` ${fix}` : ""}`);
  }
}

export interface Failure {
  error: { code: string; message: string; fix?: string | null };
}

export function errorFrom({ error }: Failure): Kosa8Error {
  return new Kosa8Error(error.code, error.message, error.fix);
}

export function lost(): Kosa8Error {
  return new Kosa8Error("daemon.lost", "the daemon did not finish its answer");
}

export function pathOf(...segments: (string | number)[]): string {
  return "/v1/" + segments.map(encodeURIComponent).join("/");
}

export function milliseconds(seconds?: number): number | undefined {
  return seconds === undefined ? undefined : Math.max(1, Math.round(seconds * 1000));
}

function defaultHome(): string {
  const state = process.env.XDG_STATE_HOME || join(homedir(), ".local/state");
  return process.env.KOSA8_HOME || join(state, "kosa8");
}

async function resultOf(response: IncomingMessage): Promise<unknown> {
  const result = await json(response).catch(() => Promise.reject(lost()));
  if (response.statusCode !== 200) throw errorFrom(result as Failure);
  return result;
}

export class Transport {
  readonly #home: string;
  readonly #headers: Record<string, string>;

  constructor(home = defaultHome(), token = process.env.KOSA8_TOKEN) {
    this.#home = home;
    this.#headers = token ? { Authorization: `Bearer ${token}` } : {};
  }

  #tryToConnect(): Promise<Socket | undefined> {
    return new Promise((resolve) => {
      const socket = connect(join(this.#home, "kosa8.sock"), () => resolve(socket));
      socket.on("error", () => resolve(undefined));
    });
  }

  async #connect(): Promise<Socket> {
    const running = await this.#tryToConnect();
    if (running) return running;
    const env = { ...process.env, KOSA8_HOME: this.#home };
    const why = await new Promise<string>((resolve) =>
      execFile("kosa8", ["daemon", "start"], { env }, (error, _, stderr) =>
        resolve(stderr.trim() || (error?.message ?? "")),
      ),
    );
    const started = await this.#tryToConnect();
    if (started) return started;
    throw new Kosa8Error("daemon.not_running", `no daemon serves ${this.#home}: ${why}`);
  }

  /** Gives the answer's JSON or, after a 101, the socket. */
  async #send(method: string, path: string, body: object | undefined, headers: object) {
    const bytes = body instanceof Buffer ? body : Buffer.from(body ? JSON.stringify(body) : "");
    const socket = await this.#connect();
    return new Promise<unknown>((resolve, reject) => {
      request({
        method,
        path,
        headers: { ...this.#headers, ...headers, Host: "kosa8", "Content-Length": bytes.length },
        createConnection: () => socket,
      })
        .on("response", (response) => resolve(resultOf(response).finally(() => socket.destroy())))
        .on("upgrade", (_, upgraded, rest) => {
          upgraded.unshift(rest);
          resolve(upgraded);
        })
        .on("error", () => reject(lost()))
        .end(bytes);
    });
  }

  async call<T>(method: string, path: string, body?: object): Promise<T> {
    return (await this.#send(method, path, body, {})) as T;
  }

  async upgrade(path: string, body: object): Promise<Socket> {
    const headers = { Connection: "Upgrade", Upgrade: "kosa8-stream/1" };
    return (await this.#send("POST", path, body, headers)) as Socket;
  }
}
