/** One file in a tree stream, the format of the file routes. */
import { Kosa8Error } from "./transport.js";

const MAGIC = Buffer.from("kosa8 tree\n\x00\x01");
const [MODE_AT, TIME_AT, SIZE_AT, ENTRY_SIZE] = [1, 3, 19, 29];

function entry(kind: string, mode: number, time: number, size: number): Buffer {
  const bytes = Buffer.alloc(ENTRY_SIZE);
  bytes.write(kind);
  bytes.writeUInt16BE(mode, MODE_AT);
  bytes.writeBigInt64BE(BigInt(time) * 1_000_000n, TIME_AT);
  bytes.writeBigUInt64BE(BigInt(size), SIZE_AT);
  return bytes;
}

export function packFile(content: Uint8Array, mode: number): Buffer {
  const head = entry("F", mode, Date.now(), content.length);
  return Buffer.concat([MAGIC, head, content, entry("E", 0, 0, 0)]);
}

export function unpackFile(stream: Buffer, path: string): Buffer {
  const start = MAGIC.length + ENTRY_SIZE;
  const head = stream.subarray(MAGIC.length, start);
  if (head.length === ENTRY_SIZE && head.toString("latin1", 0, 1) === "F") {
    const end = start + Number(head.readBigUInt64BE(SIZE_AT));
    if (end <= stream.length) return stream.subarray(start, end);
  }
  throw new Kosa8Error("file.invalid", `${path} is not a file`);
}
