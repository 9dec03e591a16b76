// sdk_scenes.mjs SCENE [ARGUMENT...]: uses the installed npm package. sdk_scenes.py is its twin.
import { deepEqual, equal, rejects } from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { Client } from "kosa8";

const client = new Client();

async function useCommands(box) {
  const noise = randomBytes(700_000);
  const result = await box.run("cat; echo $WHO >&2; exit 3", { input: noise, env: { WHO: "é" } });
  deepEqual([result.status, result.stdout, `${result.stderr}`], [3, noise, "é\n"]);
  equal((await box.run(["true"], { input: noise })).status, 0);
  equal((await box.run(["sleep", "60"], { timeout: 0.2 })).status, 124);
  const child = await box.spawn("echo ready; read word; echo $word; exec sleep 60", {
    stdin: true,
  });
  const seen = [];
  for await (const { stream, data } of child) {
    seen.push(`${stream} ${data}`);
    await (seen.length === 1 ? child.write("go\n") : child.signal(15));
  }
  deepEqual([seen, child.status], [["stdout ready\n", "stdout go\n"], 143]);
  const deaf = await box.spawn("head -c 150000 /dev/zero; touch /tmp/ended", { stdin: true });
  await box.run("until [ -e /tmp/ended ]; do sleep 0.1; done");
  await setTimeout(300);
  equal((await deaf.finish("too late")).stdout.length, 150_000);
  await rejects((await box.spawn(["yes"])).finish(undefined, 1000), { code: "output.too_large" });
  await rejects(box.run([]), { code: /\.invalid$/ });

  await box.writeFile("/tmp/a b", noise, 0o600);
  deepEqual(await box.readFile("/tmp/a b"), noise);
  equal((await box.run(["stat", "-c", "%a %U", "/tmp/a b"])).text, "600 agent\n");
  await rejects(box.readFile("/tmp/none"), { code: "file.failed" });
  await rejects(box.readFile("/home"), { code: "file.invalid" });
}

async function tour() {
  const options = { image: "busybox", labels: { job: "tour" }, idempotencyKey: "tour" };
  let name;
  const work = client.withSandbox(options, async (box) => {
    name = box.name;
    equal((await client.create(options)).name, name);
    await rejects(client.create({ ...options, cpus: 1 }), { code: "idempotency.conflict" });
    await rejects(client.create({ ...options, name: "other" }), { code: "idempotency.conflict" });
    equal((await client.sandboxes({ job: "tour" }))[0].name, name);
    deepEqual(await client.sandboxes({ job: "other" }), []);
    await useCommands(box);

    await box.writeFile("/tmp/index.html", "before");
    await box.run("httpd -p 8000 -h /tmp");
    const port = await box.publish(8000);
    deepEqual(await box.ports(), new Map([[port, 8000]]));
    const saved = await box.checkpoint();
    await box.writeFile("/tmp/index.html", "after");
    await box.checkpoint();
    await box.rewind(saved);
    equal(await (await fetch(`http://127.0.0.1:${port}`)).text(), "before");
    await box.unpublish(port);
    equal((await box.ports()).size, 0);
    equal(`${await (await box.fork())[0].readFile("/tmp/index.html")}`, "before");
    throw new RangeError();
  });
  await rejects(work, RangeError);
  await rejects(client.get(name), { code: "sandbox.not_found" });
}

async function secret(host, value) {
  const script = `echo $TOKEN; curl -sS -H "Authorization: Bearer $TOKEN" https://${host}`;
  const secrets = { TOKEN: { value, hosts: [host] } };
  const options = { secrets, caCertificates: readFileSync(process.env.SSL_CERT_FILE, "utf8") };
  console.log((await client.withSandbox(options, (box) => box.run(script))).text);
  const proxy = "proxy.example.test:3128";
  const proxied = await client.withSandbox({ image: "busybox", proxy }, (box) => box.inspect());
  equal(proxied.network.proxy.address, proxy);
  await rejects(client.create({ secrets: { TOKEN: { value: "a\nb", hosts: [host] } } }));
}

async function crowd(count, atOnce) {
  const squares = [];
  let next = 0;
  async function worker() {
    while (next < count) {
      const number = next++;
      const options = { image: "busybox", env: { N: `${number}` } };
      const result = await client.withSandbox(options, (box) => box.run("echo $((N * N))"));
      equal(result.status, 0, result.stderr.toString());
      squares[number] = result.text.trim();
    }
  }
  await Promise.all(Array.from({ length: atOnce }, worker));
  console.log(squares.join(" "));
}

await { tour, secret, crowd }[process.argv[2]](...process.argv.slice(3));
