// Builds the folder that is its argument, starts Redis from it, and prints what Redis answered.
const net = require("node:net");
const { GenericContainer, Wait } = require("testcontainers");

function ask(container, line) {
  return new Promise((resolve, reject) => {
    const socket = net.connect(container.getMappedPort(6379), container.getHost());
    socket.on("error", reject).write(line + "\r\n");
    socket.once("data", (answer) => resolve(answer.toString(), socket.destroy()));
  });
}

async function main() {
  const image = await GenericContainer.fromDockerfile(process.argv[2]).build("localhost/redis:test");
  const container = await image
    .withExposedPorts(6379)
    .withCopyContentToContainer([{ content: "maxmemory 7340032\n", target: "/etc/redis.conf" }])
    .withWaitStrategy(Wait.forAll([Wait.forLogMessage("Ready to accept"), Wait.forListeningPorts()]))
    .withStartupTimeout(240000)
    .start();
  const answers = [];
  for (const line of ["SET greeting hello", "GET greeting", "CONFIG GET maxmemory"])
    answers.push(await ask(container, line));
  answers.push((await container.exec(["redis-cli", "GET", "greeting"])).output);
  await container.stop();
  console.log(JSON.stringify(answers));
}

main();
