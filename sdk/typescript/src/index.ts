/** A client for kosa8's API: sealed microVMs on your own machine. */
export { Client, type CreateOptions, type Secret } from "./client.js";
export { Process, type Output, type Result } from "./process.js";
export { Sandbox, type Description, type RunOptions, type SpawnOptions } from "./sandbox.js";
export { Kosa8Error } from "./transport.js";
