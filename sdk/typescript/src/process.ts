/** A running command, over kosa8-stream/1. */
import type { Socket } from "node:net";
import { type Failure, Kosa8Error, errorFrom, lost } from "./transport.js";

const [STDIN, STDOUT, STDERR, EXIT, RESIZE, SIGNAL] = [0, 1, 2, 3, 4, 5];
const HEAD_SIZE = 5;
const MAX_PAYLOAD = 65536;

export interface Output {
  stream: "stdout" | "stderr";
  data: Buffer;
}

export interface Result {
  status: number;
  stdout: Buffer;
  stderr: Buffer;
  /** The standard output, decoded. */
  readonly text: string;
}

/** Iterate over it for output as it comes; `status` is then set. Closing it hangs up. */
export class Process implements AsyncIterable<Output>, Disposable {
  status: number | undefined;
  readonly #socket: Socket;
  #unread = Buffer.alloc(0);

  constructor(socket: Socket) {
    this.#socket = socket;
    // A failed write would destroy the socket, with the output and the exit that it still holds.
    const write = socket._write.bind(socket);
    socket._write = (chunk, encoding, done) => write(chunk, encoding, () => done());
    socket._writev = undefined;
  }

  /** A command may end without reading its input. Its exit frame says how it went. */
  #send(kind: number, payload: Uint8Array): Promise<void> {
    const head = Buffer.alloc(HEAD_SIZE, kind);
    head.writeUInt32BE(payload.length, 1);
    if (!this.#socket.writable) return Promise.resolve();
    return new Promise((done) => this.#socket.write(Buffer.concat([head, payload]), () => done()));
  }

  /** Waits while the command does not read. */
  async write(data: Uint8Array | string): Promise<void> {
    const bytes = typeof data === "string" ? Buffer.from(data) : data;
    for (let start = 0; start < bytes.length; start += MAX_PAYLOAD)
      await this.#send(STDIN, bytes.subarray(start, start + MAX_PAYLOAD));
  }

  endInput(): Promise<void> {
    return this.#send(STDIN, Buffer.alloc(0));
  }

  signal(number: number): Promise<void> {
    return this.#send(SIGNAL, Buffer.of(number));
  }

  resize(rows: number, columns: number): Promise<void> {
    return this.#send(RESIZE, Buffer.of(rows >> 8, rows, columns >> 8, columns));
  }

  #more(): Promise<void> {
    return new Promise((resolve) => {
      const wake = () => {
        this.#socket.off("readable", wake).off("close", wake);
        resolve();
      };
      this.#socket.on("readable", wake).on("close", wake);
    });
  }

  async #read(size: number): Promise<Buffer> {
    while (this.#unread.length < size) {
      const part: Buffer | null = this.#socket.read();
      if (part) this.#unread = Buffer.concat([this.#unread, part]);
      else if (this.#socket.destroyed) throw lost();
      else await this.#more();
    }
    const taken = this.#unread.subarray(0, size);
    this.#unread = this.#unread.subarray(size);
    return taken;
  }

  async *[Symbol.asyncIterator](): AsyncIterator<Output> {
    while (this.status === undefined) {
      const head = await this.#read(HEAD_SIZE);
      const data = await this.#read(head.readUInt32BE(1));
      if (head[0] === STDOUT) yield { stream: "stdout", data };
      if (head[0] === STDERR) yield { stream: "stderr", data };
      if (head[0] === EXIT) {
        const end: { status: number } & Partial<Failure> = JSON.parse(data.toString());
        this.status = end.status;
        this.close();
        if (end.error) throw errorFrom({ error: end.error });
      }
    }
  }

  /** Sends all of `input`, and gathers the rest of the output. */
  async finish(input?: Uint8Array | string, maxOutput = 256 << 20): Promise<Result> {
    if (input !== undefined) void this.write(input).then(() => this.endInput());
    const gathered = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
    let size = 0;
    for await (const { stream, data } of this) {
      gathered[stream].push(data);
      if ((size += data.length) > maxOutput) {
        this.close();
        const fix = "Raise maxOutput, or read the output as a stream.";
        throw new Kosa8Error("output.too_large", `the command wrote over ${maxOutput} bytes`, fix);
      }
    }
    const stdout = Buffer.concat(gathered.stdout);
    return {
      status: this.status ?? 0,
      stdout,
      stderr: Buffer.concat(gathered.stderr),
      get text() {
        return stdout.toString();
      },
    };
  }

  close(): void {
    this.#socket.destroy();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
