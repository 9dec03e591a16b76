// node mcp_sdk.mjs ERA (stdio | URL) CALLS: makes the calls with an official client, and prints
// what came back. ERA is "1.x", "legacy", "auto" or a modern version. TOOLS is where the SDKs are.
import { createRequire } from "node:module";

const [era, place, calls] = process.argv.slice(2);
const load = createRequire(`${process.env.TOOLS}/`);
const { Client, StdioClientTransport, StreamableHTTPClientTransport } =
  era === "1.x"
    ? Object.assign(
        {},
        ...["index", "stdio", "streamableHttp"].map((name) =>
          load(`@modelcontextprotocol/sdk/client/${name}.js`),
        ),
      )
    : { ...load("@modelcontextprotocol/client"), ...load("@modelcontextprotocol/client/stdio") };

const transport =
  place === "stdio"
    ? new StdioClientTransport({ command: "kosa8", args: ["mcp", "serve"], env: process.env })
    : new StreamableHTTPClientTransport(new URL(place), {
        requestInit: { headers: { Authorization: `Bearer ${process.env.TOKEN}` } },
      });

let heardOfChange;
const changed = new Promise((resolve) => (heardOfChange = resolve));
const client = new Client(
  { name: "test", version: "1" },
  {
    versionNegotiation: { mode: era.startsWith("20") ? { pin: era } : era },
    listChanged: { tools: { onChanged: (error, tools) => heardOfChange(tools) } },
  },
);
await client.connect(transport);

const names = (tools) => tools.map((tool) => tool.name);
const report = { tools: names((await client.listTools()).tools), results: [] };
report.version = client.getNegotiatedProtocolVersion?.();
for (const [name, args] of JSON.parse(calls)) {
  if (name === "await a change") report.after = names(await changed);
  else report.results.push(await client.callTool({ name, arguments: args }));
}
await client.close();
console.log(JSON.stringify(report));
