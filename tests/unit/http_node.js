// Reads each message that test_http_node.c wrote with Node's parser, and compares the readings.
const { HTTPParser, methods } = require("_http_common");
const fs = require("fs");

const FRAMING = ["content-length", "transfer-encoding"];
const decode = (text) => Buffer.from(text, "base64").toString("latin1");

function read(bytes, response) {
  const parser = new HTTPParser();
  const seen = { head: "", body: "", messages: 0 };
  parser.initialize(response ? HTTPParser.RESPONSE : HTTPParser.REQUEST, {});
  parser[HTTPParser.kOnHeadersComplete] = (major, minor, headers, method, url, status) => {
    seen.head += response ? `${status}\n` : `${methods[method]} ${url}\n`;
    for (let i = 0; i < headers.length; i += 2) {
      if (!FRAMING.includes(headers[i].toLowerCase())) {
        seen.head += `${headers[i]}=${headers[i + 1]}\n`;
      }
    }
    return status === 304 ? 1 : 0; // As Node's own client does: no body follows.
  };
  parser[HTTPParser.kOnBody] = (chunk, start = 0, length = chunk.length) => {
    seen.body += chunk.toString("latin1", start, start + length);
  };
  parser[HTTPParser.kOnMessageComplete] = () => void seen.messages++;
  const used = parser.execute(bytes);
  seen.problem = used === bytes.length ? parser.finish()?.code : (used.code ?? "bytes left over");
  return seen;
}

let compared = 0;
let differences = 0;
for (const ours of JSON.parse(fs.readFileSync(process.argv[2]))) {
  const head = decode(ours.head);
  // Node knows only a fixed list of methods, and refuses the others outright.
  if (!ours.response && !methods.includes(head.split(" ")[0])) continue;
  const theirs = read(Buffer.from(ours.sent, "base64"), ours.response);
  compared++;
  const same = theirs.head === head && theirs.body === decode(ours.body);
  if ((!same || theirs.problem || theirs.messages !== 1) && differences++ < 10) {
    console.log(JSON.stringify({ sent: decode(ours.sent), theirs }));
  }
}
console.log(`${compared} compared, ${differences} read differently`);
process.exitCode = compared > 0 && differences === 0 ? 0 : 1;
