import { Client } from "kosa8";

await using box = await new Client().create();
await box.writeFile("/tmp/answer.py", "print(6 * 7)");
await box.checkpoint();
await box.run("rm /tmp/answer.py");
await box.rewind();
for (const clone of await box.fork(2)) {
  process.stdout.write((await clone.run(["python3", "/tmp/answer.py"])).text);
}
