import { setTimeout } from "node:timers/promises";
import { type Description, Sandbox } from "./sandbox.js";
import { type Kosa8Error, Transport, milliseconds, pathOf } from "./transport.js";

const BUSY_PATIENCE_MS = 60_000;

/** A value that the host adds to requests for `hosts`. The guest gets a placeholder. */
export interface Secret {
  value: string;
  hosts: string[];
}

export interface CreateOptions {
  name?: string;
  image?: string;
  cpus?: number;
  /** In bytes. */
  memory?: number;
  env?: Record<string, string>;
  labels?: Record<string, string>;
  egress?: "deny" | "any" | "fakenet";
  allow?: string[];
  secrets?: Record<string, Secret>;
  /** A company's HTTP proxy, as HOST:PORT. */
  proxy?: string;
  /** A company's own CAs, in PEM. */
  caCertificates?: string;
  /** In seconds. */
  ttl?: number;
  snapshot?: string;
  idempotencyKey?: string;
}

function requestFor(options: CreateOptions): object {
  const { egress, allow, secrets, proxy, caCertificates, ...others } = options;
  const { ttl, snapshot, idempotencyKey, ...rest } = others;
  const routes = Object.entries(secrets ?? {})
    .flatMap(([secret, { hosts }]) =>
      hosts.map((host) => ({ secret, upstream: `https://${host}` })),
    )
    .map((route, index) => ({ ...route, name: `secret-${index + 1}`, intercept: true }));
  const network = {
    egress,
    allow,
    routes: routes.length ? routes : undefined,
    proxy: proxy ? { address: proxy } : undefined,
    ca_certificates: caCertificates,
  };
  return {
    ...rest,
    network: Object.values(network).some(Boolean) ? network : undefined,
    ttl_ms: milliseconds(ttl),
    from: snapshot,
    idempotency_key: idempotencyKey,
  };
}

/** Reaches the daemon of `home`, or of $KOSA8_HOME, and starts it if need be. */
export class Client {
  readonly #transport: Transport;

  constructor({ home, token }: { home?: string; token?: string } = {}) {
    this.#transport = new Transport(home, token);
  }

  /** Any route of the API that takes and gives JSON. */
  call<T = Record<string, unknown>>(method: string, path: string, body?: object): Promise<T> {
    return this.#transport.call(method, path, body);
  }

  async #create(body: object): Promise<Description> {
    for (const deadline = Date.now() + BUSY_PATIENCE_MS; ; await setTimeout(500)) {
      try {
        return await this.call<Description>("POST", pathOf("sandboxes"), body);
      } catch (error) {
        if (!(error as Kosa8Error).code?.endsWith(".busy") || Date.now() > deadline) throw error;
      }
    }
  }

  /** Waits up to a minute for a busy host. */
  async create(options: CreateOptions = {}): Promise<Sandbox> {
    const described = await this.#create(requestFor(options));
    const sandbox = new Sandbox(this.#transport, described.name);
    try {
      for (const [name, { value }] of Object.entries(options.secrets ?? {}))
        await sandbox.setSecret(name, value);
    } catch (error) {
      if (!described.existed) await sandbox.remove();
      throw error;
    }
    return sandbox;
  }

  /** `await using`, for JavaScript that lacks it. */
  async withSandbox<T>(options: CreateOptions, work: (box: Sandbox) => Promise<T>): Promise<T> {
    const sandbox = await this.create(options);
    try {
      return await work(sandbox);
    } finally {
      await sandbox[Symbol.asyncDispose]();
    }
  }

  async get(name: string): Promise<Sandbox> {
    const described = await this.call<Description>("GET", pathOf("sandboxes", name));
    return new Sandbox(this.#transport, described.name);
  }

  /** Those that have all of `labels`. */
  async sandboxes(labels: Record<string, string> = {}): Promise<Sandbox[]> {
    const { sandboxes } = await this.call<{ sandboxes: Description[] }>("GET", pathOf("sandboxes"));
    return sandboxes
      .filter((each) =>
        Object.entries(labels).every(([key, value]) => each.labels?.[key] === value),
      )
      .map(({ name }) => new Sandbox(this.#transport, name));
  }
}
